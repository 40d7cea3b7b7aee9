"""ABLE (Xia et al., IJCAI 2022): PRODEN, and a contrastive term between examples that share candidates."""

from typing import Any

import torch
from torch import Tensor

from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._networks import Projected
from pllkit.methods._run import Batch
from pllkit.methods._settings import takes_settings_of
from pllkit.nn import AbleLoss


class Able(Method):
    @takes_settings_of(AbleLoss)
    def __init__(
        self, network: torch.nn.Module, candidates: CandidateSet, *, feature_dim: int = 128, **settings: Any
    ) -> None:
        super().__init__(network, candidates)
        self.projected = Projected(network, candidates.num_classes, feature_dim)
        self.loss_fn = AbleLoss(*candidates.shape, **settings)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        logits, vectors = self.projected(torch.cat([batch.view("weak"), batch.view("strong")]))
        weak_logits = logits[: len(batch.index)]
        self.last_logits = weak_logits.detach()
        loss: Tensor = self.loss_fn(weak_logits, batch.mask, batch.index, vectors.unflatten(0, (2, -1)))
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        self.loss_fn.update(self.last_logits, batch.mask, batch.index)
