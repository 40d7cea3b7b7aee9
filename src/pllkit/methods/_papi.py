"""PaPi (Xia et al., CVPR 2023): the classifier's confidence teaches class prototypes, with no contrastive term."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_count, check_number, check_shape
from pllkit.candidates import CandidateSet
from pllkit.functional import best_candidate, cross_entropy, minus_entropy, read_constant, unit
from pllkit.methods._base import Method
from pllkit.methods._mixing import Mix, draw_mix
from pllkit.methods._networks import Projected
from pllkit.methods._run import Batch
from pllkit.nn import ExampleLoss, Reduction, Summary, confidence_table, move_prototypes, void_unless_finite

_FIRST_MOMENTUM = 0.99  # the authors', for confidence and prototypes alike


class PapiLoss(ExampleLoss):
    r"""Cross-entropy against a moving confidence, which the blended views' similarities to prototypes must match too.

    .. math:: \ell_i = \mathrm{CE}(w_i, z_i) + \alpha \sum_v [l \, \mathrm{KL}(w_i \,\|\, s_{iv})
        + (1 - l) \, \mathrm{KL}(w_{i'} \,\|\, s_{iv})], \qquad s_{iv} = \mathrm{softmax}(e_{iv} \cdot \mu / \tau)

    Each view of example :math:`i` is blended with that of :math:`i'`, in the shares :math:`l` and :math:`1 - l`, and
    embedded as :math:`e_{iv}`. The loss uses the :math:`w` that ``update`` is about to store, so call the loss first.

    Args:
        feature_dim: Width of the projection head, ``D``.
        temperature: :math:`\tau`.
        momentum: Share of the old confidence that ``update`` keeps.
        prototype_momentum: Share of a prototype :math:`\mu` that each of its examples leaves.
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
        xp = torch_backend()
        vectors = self._read_views("mixed_features", mixed_features, logits)
        confidence = self._next_weights(logits, mask, rows)
        prototypes = self._prototypes.read().to(vectors, copy=True)  # update() may come before the backward pass
        flat = confidence.reshape(-1, logits.shape[-1])
        scores = xp.matmul(vectors, prototypes.T) / self.temperature
        divergences = cross_entropy(xp, scores, mix.blend(flat)) + mix.blend(minus_entropy(xp, flat))
        alignment = (divergences.sum(0) * (flat.sum(-1) > 0)).reshape(logits.shape[:-1])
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


class Papi(Method):
    """The weight of the alignment rises from 0 to 1 over the share ``ramp`` of the run.

    After the first epoch, the momentum of the confidence and that of the prototypes each fall linearly between their
    two values. Blends are drawn from ``Beta(concentration, concentration)``. The other settings are the loss's.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        ramp: float = 0.05,
        concentration: float = 8.0,
        feature_dim: int = 128,
        temperature: float = 0.3,
        momentum: tuple[float, float] = (0.95, 0.8),
        prototype_momentum: tuple[float, float] = (0.9, 0.5),
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.ramp = check_number("ramp", ramp, ends="()")
        self.concentration = check_number("concentration", concentration, ends="()")
        self.momentum = _read_ends("momentum", momentum)
        self.prototype_momentum = _read_ends("prototype_momentum", prototype_momentum)
        self.projected = Projected(network, candidates.num_classes, feature_dim)
        self.loss_fn = PapiLoss(
            *candidates.shape, feature_dim=feature_dim, temperature=temperature, max_candidates=max_candidates
        )

    def loss(self, batch: Batch, progress: float) -> Tensor:
        self.loss_fn.momentum = _between(*self.momentum, progress)
        self.loss_fn.prototype_momentum = _between(*self.prototype_momentum, progress)
        weak, strong = batch.view("weak"), batch.view("strong")
        mix = draw_mix(weak, self.concentration, mostly_own=False)
        views = torch.cat([weak, strong, mix.blend(weak), mix.blend(strong)])
        logits, vectors = (part.unflatten(0, (4, -1)) for part in self.projected(views))
        self.last_outputs = logits[0].detach(), logits[1].detach(), vectors[:2].detach()
        weight = min(1, progress / self.ramp)
        loss: Tensor = self.loss_fn(logits[0], batch.mask, batch.index, vectors[2:], mix, weight=weight)
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        weak_logits, strong_logits, vectors = self.last_outputs
        self.loss_fn.update(weak_logits, batch.mask, batch.index, strong_logits, vectors)


def _read_ends(name: str, ends: tuple[float, float]) -> tuple[float, float]:
    if not isinstance(ends, tuple | list) or len(ends) != 2:
        raise TypeError(f"{name} must be a pair, its values at the start and at the end of the run, got {ends!r}.")
    return check_number(name, ends[0], 0, 1), check_number(name, ends[1], 0, 1)


def _between(start: float, end: float, progress: float) -> float:
    return start + progress * (end - start) if progress else _FIRST_MOMENTUM
