"""pllkit's own: cross-entropy against soft labels that a ``LabelUpdater`` rewrites after each epoch."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit.candidates import Annotations, CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch
from pllkit.methods._settings import takes_settings_of
from pllkit.updaters import LabelUpdater


class WithLabelUpdater(Method):
    """``candidates`` may be :class:`~pllkit.Annotations`. The settings are the updater's."""

    updater: LabelUpdater

    @takes_settings_of(LabelUpdater)
    def __init__(self, network: torch.nn.Module, candidates: Annotations | CandidateSet, **settings: Any) -> None:
        updater = LabelUpdater(candidates, **settings)
        super().__init__(network, updater.candidates)
        self.updater = updater

    def loss(self, batch: Batch, progress: float) -> Tensor:
        logits = self.network(batch.view("weak"))
        self.last_logits = logits.detach()
        loss: Tensor = F.soft_cross_entropy(logits, self.updater.targets[batch.index]).mean()
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        self.updater.observe(self.last_logits.float().softmax(-1), batch.index)

    def after_epoch(self, progress: float) -> None:
        self.updater.step()
