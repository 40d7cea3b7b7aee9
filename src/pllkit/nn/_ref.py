"""REF, with its queue."""

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_number, check_probs
from pllkit.functional import read_constant
from pllkit.nn._base import Loss, Reduction
from pllkit.nn._stores import Queue


class RefLoss(Loss):
    r""":func:`~pllkit.functional.ref_loss` against the batch and a queue of earlier teacher vectors.

    .. math:: \ell_i = -\sum_{j \in P_i} u_{ij} \log \mathrm{softmax}_{j \in A_i}(f_i \cdot f_j / \tau)

    Add it to :class:`DirkLoss` with a weight from 0.1 to 1. Vectors are scaled to unit length here. Any batch size
    works, and unfilled slots take no part.

    Args:
        feature_dim: Width of the projection heads, ``D``.
        num_classes: Number of classes, ``K``.
        queue_size: How many earlier teacher vectors to keep.
        temperature: :math:`\tau`.
        similarity_temperature: Temperature of the weights :math:`u`.
        reduction: ``"mean"`` over the rows that have any confidence, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, push every rank's vectors on to every queue.

    References:
        Wu, Wang and Zhang, "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning", AAAI 2024.

    Example:
        >>> loss_fn, vectors, confidence = RefLoss(2, 2, temperature=1.0), torch.eye(2), torch.eye(2)
        >>> loss_fn(vectors, vectors, confidence)  # log(1 + 2/e)
        tensor(0.5514)
        >>> loss_fn.update(vectors, confidence)
    """

    part_of_method = "dirk_ref"

    def __init__(
        self,
        feature_dim: int,
        num_classes: int,
        queue_size: int = 4096,
        *,
        temperature: float = 0.07,
        similarity_temperature: float = 0.4,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(reduction, sync)
        self.temperature = check_number("temperature", temperature, ends="()")
        self.similarity_temperature = check_number("similarity_temperature", similarity_temperature, ends="()")
        self._queue = Queue(queue_size, feature_dim, num_classes)
        self._expect_update_within(queue_size)

    def _teacher_rows(self, teacher_features: Tensor, confidence: Tensor, leading: torch.Size) -> tuple[Tensor, Tensor]:
        """Check the teacher's side of a batch, and return it flat, in float32."""
        keys = self._queue.read_vectors("teacher_features", teacher_features.detach(), leading).float()
        num_classes = self._queue.confidence.shape[1]
        confidence = read_constant(torch_backend(), "confidence", confidence, keys, (*leading, num_classes))
        confidence = confidence.reshape(-1, num_classes)
        if torch_backend().on_host(confidence):
            check_probs("confidence", confidence.numpy(), finite=False, padding=True)
        return keys.reshape(-1, keys.shape[-1]), confidence

    def forward(
        self, features: Tensor, teacher_features: Tensor, confidence: Tensor, *, warmup: bool = False
    ) -> Tensor:
        """Return the loss, and leave the queue as it is.

        Args:
            features: The student's vectors, shape ``[..., D]``.
            teacher_features: The teacher's vectors of the same examples, shape ``[..., D]``.
            confidence: Their :func:`~pllkit.functional.rectify` confidences, shape ``[..., K]``.
            warmup: Use the first epoch's form, :func:`~pllkit.functional.ref_warmup_loss`.
        """
        keys, key_confidence = self._teacher_rows(teacher_features, confidence, features.shape[:-1])
        anchors = self._queue.read_vectors("features", features, features.shape[:-1])
        batch = anchors, confidence, *self._queue.pool(keys, key_confidence)
        if warmup:
            losses = F.ref_warmup_loss(*batch, temperature=self.temperature)
        else:
            losses = F.ref_loss(
                *batch, temperature=self.temperature, similarity_temperature=self.similarity_temperature
            )
        self._note_read(len(keys))
        return self._reduce(losses, confidence > 0)

    def update(self, teacher_features: Tensor, confidence: Tensor) -> None:
        """Push the batch on to the queue. Does nothing in ``eval()`` mode, and skips rows that are not finite."""
        if self.training:
            self._write(*self._teacher_rows(teacher_features, confidence, teacher_features.shape[:-1]))

    def _write(self, keys: Tensor, confidence: Tensor) -> None:
        self._queue.push(*self._gather(keys, confidence))
        self._note_write()

    def _write_nothing(self) -> None:
        self._write(self._queue.values[:0], self._queue.confidence[:0])
