"""DIRK (Wu, Wang and Zhang, AAAI 2024): learn from a moving-average teacher, rectified by the sets."""

from typing import Literal

import torch
from torch import Tensor

from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch, Run
from pllkit.nn import DirkLoss, EmaTeacher

Buffers = Literal["average", "copy", "own"]


class Dirk(Method):
    """Teacher and student classify the same strong view. The settings are the teacher's and the loss's."""

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        momentum: float | None = None,
        buffers: Buffers = "own",
        candidate_mass: float | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.momentum = momentum
        self.buffer_policy = buffers
        self.loss_fn = DirkLoss(candidate_mass=candidate_mass)

    def student(self) -> torch.nn.Module:
        """What the teacher is an average of."""
        return self.network

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        self.teacher = EmaTeacher(self.student(), self.momentum, buffers=self.buffer_policy)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        view = batch.view("strong")
        loss: Tensor = self.loss_fn(self.network(view), self.teacher(view), batch.mask)
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        self.teacher.update()
