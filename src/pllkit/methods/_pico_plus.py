"""PiCO+ (Wang et al., arXiv:2201.08984): PiCO that doubts the sets of examples far from their prototype."""

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._checks import check_count, check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._mixup import draw_mix
from pllkit.methods._networks import Projected, queue_length
from pllkit.methods._pico import _PUBLISHED_QUEUE, PrototypeMethod
from pllkit.methods._run import Batch
from pllkit.nn import PicoPlusLoss

_MIXUP_CONCENTRATION = 4.0  # the authors'


class PicoPlus(PrototypeMethod):
    """The share ``warmup`` of the run is PiCO's warm-up. Each later epoch trusts ``reliable_share`` of the sets.

    From the share ``neighbour_start`` of the run, each other row is also drawn to its ``neighbours`` nearest vectors.
    The other settings are PiCO's. The authors warm up for 5 epochs of a long run. In a short run, selecting that early
    leaves the looser classes without a reliable row, and the network then stops predicting them.
    """

    loss_fn: PicoPlusLoss

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        warmup: float = 0.5,
        reliable_share: float = 0.6,
        neighbour_start: float = 0.75,
        neighbours: int = 16,
        feature_dim: int = 128,
        queue_size: int | None = None,
        temperature: float = 0.07,
        momentum: float = 0.95,
        prototype_momentum: float = 0.99,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.warmup = check_number("warmup", warmup, 0, 1, "(]")
        self.reliable_share = check_number("reliable_share", reliable_share, 0, 1, "(]")
        self.neighbour_start = check_number("neighbour_start", neighbour_start, 0, 1, "[]")
        self.neighbours = check_count("neighbours", neighbours)
        self.projected = Projected(network, candidates.num_classes, feature_dim)
        self.loss_fn = PicoPlusLoss(
            *candidates.shape,
            feature_dim=feature_dim,
            queue_size=queue_length(queue_size, _PUBLISHED_QUEUE, candidates),
            temperature=temperature,
            momentum=momentum,
            prototype_momentum=prototype_momentum,
            max_candidates=max_candidates,
        )

    def before_epoch(self, progress: float) -> None:
        if progress >= self.warmup:
            self.loss_fn.select(self.reliable_share)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        self.loss_fn.neighbours = self.neighbours if progress >= self.neighbour_start else 0
        loss = super().loss(batch, progress)
        if progress >= self.warmup:
            weak, queries = self.last_view, self.last_outputs[1]
            mix, targets = draw_mix(weak, _MIXUP_CONCENTRATION), self.loss_fn.target(batch.mask, batch.index, queries)
            loss = loss + F.soft_cross_entropy(self.network(mix.blend(weak)), mix.blend(targets)).mean()
        return loss
