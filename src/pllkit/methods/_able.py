"""ABLE (Xia et al., IJCAI 2022): PRODEN, and a contrastive term between examples that share candidates."""

import torch
from torch import Tensor

from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._networks import Projected
from pllkit.methods._run import Batch
from pllkit.nn import AbleLoss


class Able(Method):
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        feature_dim: int = 128,
        temperature: float = 0.07,
        contrast_weight: float = 1.0,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.projected = Projected(network, candidates.num_classes, feature_dim)
        self.loss_fn = AbleLoss(
            *candidates.shape, temperature=temperature, contrast_weight=contrast_weight, max_candidates=max_candidates
        )

    def loss(self, batch: Batch, progress: float) -> Tensor:
        logits, vectors = self.projected(torch.cat([batch.view("weak"), batch.view("strong")]))
        weak_logits = logits[: len(batch.index)]
        self.last_logits = weak_logits.detach()
        loss: Tensor = self.loss_fn(weak_logits, batch.mask, batch.index, vectors.unflatten(0, (2, -1)))
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        self.loss_fn.update(self.last_logits, batch.mask, batch.index)
