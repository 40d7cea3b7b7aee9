"""PaPi, with its confidence and prototypes."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_count, check_number, check_shape
from pllkit.functional import Mix, alignment_loss, best_candidate, read_constant, unit
from pllkit.nn._base import ExampleLoss, Reduction, confidence_table, void_unless_finite
from pllkit.nn._prototypes import move_prototypes
from pllkit.nn._stores import Summary


class PapiLoss(ExampleLoss):
    r"""Cross-entropy against a moving confidence, which the blended views' similarities to prototypes must match too.

    .. math:: \ell_i = \mathrm{CE}(w_i, z_i) + \alpha \sum_v [l \, \mathrm{KL}(w_i \,\|\, s_{iv})
        + (1 - l) \, \mathrm{KL}(w_{i'} \,\|\, s_{iv})], \qquad s_{iv} = \mathrm{softmax}(e_{iv} \cdot \mu / \tau)

    Each view of example :math:`i` is blended with that of :math:`i'`, in the shares :math:`l` and :math:`1 - l`, and
    embedded as :math:`e_{iv}`. The loss uses the :math:`w` that ``update`` is about to store, so call the loss first.

    Args:
        num_examples: Rows in the training set.
        num_classes: Number of classes, ``K``.
        feature_dim: Width of the projection head, ``D``.
        temperature: :math:`\tau`.
        momentum: Share of the old confidence that ``update`` keeps.
        prototype_momentum: Share of a prototype :math:`\mu` that each of its examples leaves.
        max_candidates: As in :class:`ProdenLoss`.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        Xia et al., "Towards Effective Visual Representations for Partial-Label Learning", CVPR 2023.

    Example:
        >>> batch = torch.zeros(2, 2), torch.eye(2).bool(), torch.tensor([3, 7])
        >>> PapiLoss(10, 2, feature_dim=4)(*batch, torch.ones(2, 2, 4), Mix(0.5, torch.tensor([1, 0])))  # 3 log 2
        tensor(2.0794)
    """

    part_of_method = "papi"

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        feature_dim: int = 128,
        temperature: float = 0.3,
        momentum: float = 0.9,
        prototype_momentum: float = 0.9,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(confidence_table(num_examples, num_classes, max_candidates), reduction, sync)
        self.temperature = check_number("temperature", temperature, ends="()")
        self.momentum = check_number("momentum", momentum, 0, 1)
        self.prototype_momentum = check_number("prototype_momentum", prototype_momentum, 0, 1)
        self._prototypes = Summary(num_classes, check_count("feature_dim", feature_dim), signed=True, largest=1.1)

    def _next_weights(self, logits: Tensor, mask: Tensor, rows: Tensor) -> Any:
        return F.candidate_posterior(logits, mask).float().lerp(self._weights(mask, rows), self.momentum)

    def _read_views(self, name: str, vectors: Tensor, logits: Tensor) -> Any:
        """Check two views' vectors ``[2, ..., D]``, and return them as ``[2, B, D]`` at unit length."""
        xp, width = torch_backend(), self._prototypes.values.shape[1]
        check_shape(name, tuple(vectors.shape), (2, *logits.shape[:-1], width))
        return unit(xp, xp.working(vectors)).reshape(2, logits.shape[:-1].numel(), width)

    def forward(
        self, logits: Tensor, mask: Tensor, index: Tensor, mixed_features: Tensor, mix: Mix, *, weight: float = 1.0
    ) -> Tensor:
        r"""Return the loss of the weak view's logits and both blended views' vectors. ``weight`` is :math:`\alpha`."""
        logits, mask, rows = self._read_batch(logits, mask, index)
        xp, vectors = torch_backend(), self._read_views("mixed_features", mixed_features, logits)
        confidence = self._next_weights(logits, mask, rows)
        prototypes = self._prototypes.read().to(vectors, copy=True)  # update() may come before the backward pass
        flat = confidence.reshape(-1, logits.shape[-1])
        alignment = alignment_loss(xp, vectors, prototypes, flat, mix, self.temperature).reshape(logits.shape[:-1])
        return self._finish(F.soft_cross_entropy(logits, confidence) + weight * alignment, mask, rows)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor, strong_logits: Tensor, features: Tensor) -> None:
        """Write the confidence, and move the prototypes to ``features`` ``[2, ..., D]``, of the unblended views.

        Does nothing in ``eval()`` mode, and skips rows that are not finite.
        """
        if not self.training:
            return
        logits, mask, rows = self._read_batch(logits, mask, index)
        xp, vectors = torch_backend(), self._read_views("features", features.detach(), logits).float()
        scores = torch.stack([logits.detach(), read_constant(xp, "strong_logits", strong_logits, logits)])
        labels = best_candidate(xp, scores, xp.cast(~mask, scores).expand_as(scores)).float()
        labels = void_unless_finite(labels, scores).reshape(*vectors.shape[:2], logits.shape[-1])
        self._write(rows, void_unless_finite(self._next_weights(logits, mask, rows), logits))
        labels = void_unless_finite(labels, vectors).nan_to_num(0.0).float()
        self._move_prototypes(vectors.nan_to_num(0.0), labels)

    def _move_prototypes(self, vectors: Tensor, labels: Tensor) -> None:
        """Take in every rank's weak views, then their strong ones."""
        gathered = self._gather(vectors.transpose(0, 1), labels.transpose(0, 1))
        vectors, labels = (part.transpose(0, 1).flatten(0, 1) for part in gathered)
        move_prototypes(self._prototypes, vectors, labels, self.prototype_momentum)

    def _write_nothing(self) -> None:
        super()._write_nothing()
        prototypes = self._prototypes.values
        num_classes, width = prototypes.shape
        self._move_prototypes(prototypes.new_empty(2, 0, width), prototypes.new_empty(2, 0, num_classes))
