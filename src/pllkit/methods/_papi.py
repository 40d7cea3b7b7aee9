"""PaPi (Xia et al., CVPR 2023): the classifier's confidence teaches class prototypes, with no contrastive term."""

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._mixup import draw_mix
from pllkit.methods._networks import Projected
from pllkit.methods._run import Batch
from pllkit.nn import PapiLoss

_FIRST_MOMENTUM = 0.99  # the authors', for confidence and prototypes alike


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
