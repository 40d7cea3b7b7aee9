"""PiCO, with its confidence, prototypes and queue."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_number
from pllkit.functional import best_candidate, moved_prototypes, read_logits, read_outside
from pllkit.nn._base import ExampleLoss, Reduction, confidence_table, void_unless_finite
from pllkit.nn._stores import Queue, Summary


def move_prototypes(prototypes: Summary, vectors: Tensor, labels: Tensor, momentum: float) -> None:
    """Move each prototype towards its ``vectors`` ``[B, D]``. ``labels`` ``[B, K]`` is one-hot or zero."""
    moved = moved_prototypes(torch_backend(), prototypes.values, vectors, labels, momentum)
    prototypes.values.copy_(torch.where(labels.sum(0)[:, None] > 0, moved, prototypes.values))


class PicoLoss(ExampleLoss):
    r"""Cross-entropy against a confidence that follows class prototypes, plus a contrastive term.

    .. math:: \ell_i = \mathrm{CE}(w_i, z_i) + \lambda C_i, \qquad
        w_i \leftarrow \phi w_i + (1 - \phi) \, \mathrm{onehot}\big(\arg\max_{j \in S_i} f_i \cdot \mu_j\big)

    :math:`C` is :func:`~pllkit.functional.pico_contrast_loss`. The loss uses the :math:`w` that ``update`` is about
    to store, so call the loss first and ``update`` after it, with the same arguments. Besides logits and mask
    ``[..., K]`` and the index ``[...]``, both take the network's ``features`` of a weak view and the
    ``teacher_features`` of a strong one, ``[..., D]``, from an :class:`EmaTeacher` with ``final_momentum=0.999``. With
    ``warmup=True`` :math:`w` stands still and :math:`C` is :func:`~pllkit.functional.pico_warmup_loss`.

    Args:
        num_examples: Rows in the training set.
        num_classes: Number of classes, ``K``.
        feature_dim: Width of the projection heads, ``D``.
        queue_size: How many earlier teacher vectors to keep.
        temperature: Of the contrastive term.
        contrast_weight: :math:`\lambda`.
        momentum: :math:`\phi`. The authors lower it from 0.95 to 0.8 over the run. Starting low locks in early picks.
        prototype_momentum: Share of a prototype :math:`\mu` that each of its examples leaves.
        max_candidates: As in :class:`ProdenLoss`.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        Wang et al., "PiCO: Contrastive Label Disambiguation for Partial Label Learning", ICLR 2022. Our queue starts
        empty and takes any batch size.

    Example:
        >>> loss_fn = PicoLoss(10, 2, feature_dim=2)
        >>> batch = torch.zeros(2, 2), torch.eye(2).bool(), torch.tensor([3, 7])
        >>> loss_fn(*batch, torch.eye(2), torch.eye(2), warmup=True)
        tensor(0.6931)
        >>> loss_fn.update(*batch, torch.eye(2), torch.eye(2), warmup=True)
        >>> loss_fn.prototype_logits(torch.tensor([0.0, 5.0]))
        tensor([0., 1.])
    """

    part_of_method = "pico"

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        feature_dim: int = 128,
        queue_size: int = 8192,
        temperature: float = 0.07,
        contrast_weight: float = 0.5,
        momentum: float = 0.95,
        prototype_momentum: float = 0.99,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(confidence_table(num_examples, num_classes, max_candidates), reduction, sync)
        self.temperature = check_number("temperature", temperature, ends="()")
        self.contrast_weight = check_number("contrast_weight", contrast_weight)
        self.momentum = check_number("momentum", momentum, 0, 1)
        self.prototype_momentum = check_number("prototype_momentum", prototype_momentum, 0, 1)
        self._queue = Queue(queue_size, feature_dim, num_classes)
        self._prototypes = Summary(num_classes, feature_dim, signed=True, largest=1.1)

    def prototype_logits(self, features: Tensor) -> Tensor:
        """Return the cosine of each vector ``[..., D]`` with each class's prototype, ``[..., K]``, without gradient."""
        vectors = self._queue.read_vectors("features", features.detach(), features.shape[:-1]).float()
        cosines: Tensor = torch_backend().matmul(vectors, self._prototypes.read().T)
        return cosines

    def _read_vectors(self, logits: Tensor, mask: Tensor, features: Tensor, teacher_features: Tensor) -> list[Tensor]:
        """Return the batch's unit queries and keys and its one-hot pseudo-labels."""
        _, logits = read_logits(logits.detach())
        return [
            self._queue.read_vectors("features", features, logits.shape[:-1]),
            self._queue.read_vectors("teacher_features", teacher_features.detach(), logits.shape[:-1]).float(),
            best_candidate(torch_backend(), logits, read_outside(torch_backend(), mask, logits)).float(),
        ]

    def _contrast(self, queries: Tensor, keys: Tensor, labels: Tensor, warmup: bool) -> Any:
        pool = self._queue.pool(keys.reshape(-1, keys.shape[-1]), labels.reshape(-1, labels.shape[-1]))
        term = F.pico_warmup_loss if warmup else F.pico_contrast_loss
        return term(queries, labels, *pool, temperature=self.temperature)

    def _next_weights(self, mask: Tensor, rows: Tensor, queries: Tensor, warmup: bool) -> Any:
        weights = self._weights(mask, rows)
        if warmup:
            return weights
        nearest = best_candidate(torch_backend(), self.prototype_logits(queries), torch_backend().cast(~mask, weights))
        return nearest.lerp(weights, self.momentum)

    def forward(
        self,
        logits: Tensor,
        mask: Tensor,
        index: Tensor,
        features: Tensor,
        teacher_features: Tensor,
        *,
        warmup: bool = False,
    ) -> Tensor:
        """Return the loss, and leave the state as it is."""
        logits, mask, rows = self._read_batch(logits, mask, index)
        queries, keys, labels = self._read_vectors(logits, mask, features, teacher_features)
        losses = F.soft_cross_entropy(logits, self._next_weights(mask, rows, queries, warmup))
        return self._finish(losses + self.contrast_weight * self._contrast(queries, keys, labels, warmup), mask, rows)

    def update(
        self,
        logits: Tensor,
        mask: Tensor,
        index: Tensor,
        features: Tensor,
        teacher_features: Tensor,
        *,
        warmup: bool = False,
    ) -> None:
        """Write confidence, prototypes and queue. Does nothing in ``eval()`` mode; skips rows that are not finite."""
        if self.training:
            logits, mask, rows = self._read_batch(logits, mask, index)
            queries, keys, labels = self._read_vectors(logits, mask, features.detach(), teacher_features)
            self._write(
                rows, void_unless_finite(self._next_weights(mask, rows, queries, warmup), logits, queries, keys)
            )
            labels = void_unless_finite(labels, logits, queries, keys).nan_to_num(0.0)
            self._push(*(part.reshape(-1, part.shape[-1]).float() for part in (queries.nan_to_num(0.0), keys, labels)))

    def _push(self, queries: Tensor, keys: Tensor, labels: Tensor) -> None:
        queries, keys, labels = self._gather(queries, keys, labels)
        self._queue.push(keys, labels)
        move_prototypes(self._prototypes, queries, labels, self.prototype_momentum)

    def _write_nothing(self) -> None:
        super()._write_nothing()
        self._push(self._queue.values[:0], self._queue.values[:0], self._queue.confidence[:0])
