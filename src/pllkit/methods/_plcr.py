"""PLCR (Wu, Wang and Zhang, ICML 2022): rule out the non-candidates, and make three views agree."""

from typing import Any

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch
from pllkit.methods._settings import takes_settings_of
from pllkit.nn import PlcrLoss


class Plcr(Method):
    """The weight of the agreement rises from 0 to ``consistency_weight`` over the share ``ramp`` of the run."""

    @takes_settings_of(PlcrLoss)
    def __init__(
        self, network: torch.nn.Module, candidates: CandidateSet, *, ramp: float = 0.5, **settings: Any
    ) -> None:
        super().__init__(network, candidates)
        self.ramp = check_number("ramp", ramp, ends="()")
        self.loss_fn = PlcrLoss(*candidates.shape, **settings)
        self.consistency_weight = self.loss_fn.consistency_weight

    def loss(self, batch: Batch, progress: float) -> Tensor:
        self.loss_fn.consistency_weight = self.consistency_weight * min(1, progress / self.ramp)
        logits = self.view_logits(batch, "weak", "strong", "strong")
        self.last_logits = logits.detach()
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index)
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        self.loss_fn.update(self.last_logits, batch.mask, batch.index)
