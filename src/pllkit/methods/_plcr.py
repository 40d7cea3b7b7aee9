"""PLCR (Wu, Wang and Zhang, ICML 2022): rule out the non-candidates, and make three views agree."""

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch
from pllkit.nn import PlcrLoss


class Plcr(Method):
    """The weight of the agreement rises from 0 to ``consistency_weight`` over the share ``ramp`` of the run."""

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        ramp: float = 0.5,
        consistency_weight: float = 1.0,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.ramp = check_number("ramp", ramp, ends="()")
        self.consistency_weight = consistency_weight
        self.loss_fn = PlcrLoss(*candidates.shape, consistency_weight=consistency_weight, max_candidates=max_candidates)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        self.loss_fn.consistency_weight = self.consistency_weight * min(1, progress / self.ramp)
        logits = self.view_logits(batch, "weak", "strong", "strong")
        self.last_logits = logits.detach()
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index)
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        self.loss_fn.update(self.last_logits, batch.mask, batch.index)
