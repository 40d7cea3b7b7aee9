"""PiCO (Wang et al., ICLR 2022): the confidence follows class prototypes, which a contrastive term shapes."""

from typing import Any

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._networks import Projected, queue_length
from pllkit.methods._run import Batch, Run
from pllkit.methods._settings import takes_settings_of
from pllkit.nn import EmaTeacher, PicoLoss

_PUBLISHED_QUEUE = 8192
_PUBLISHED_TEACHER_MOMENTUM = 0.999


class PrototypeMethod(Method):
    """The step that PiCO and PiCO+ share. A subclass sets ``warmup``, ``projected`` and ``loss_fn``."""

    warmup: float
    projected: Projected
    loss_fn: PicoLoss

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        self.teacher = EmaTeacher(self.projected, final_momentum=_PUBLISHED_TEACHER_MOMENTUM)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        self.last_view, strong = batch.view("weak"), batch.view("strong")
        logits, queries = self.projected(self.last_view)
        _, keys = self.teacher(strong)
        self.last_outputs = logits.detach(), queries.detach(), keys
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index, queries, keys, warmup=progress < self.warmup)
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        logits, queries, keys = self.last_outputs
        self.loss_fn.update(logits, batch.mask, batch.index, queries, keys, warmup=progress < self.warmup)
        self.teacher.update()


class Pico(PrototypeMethod):
    """The confidence stands still for the share ``warmup`` of the run. The other settings are the loss's.

    Its ``momentum`` stays where the authors' begins, since a lower one locks in the early picks of a short run.
    """

    @takes_settings_of(PicoLoss)
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        warmup: float = 0.025,
        feature_dim: int = 128,
        queue_size: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, candidates)
        self.warmup = check_number("warmup", warmup, 0, 1, "[]")
        self.projected = Projected(network, candidates.num_classes, feature_dim)
        queue_size = queue_length(queue_size, _PUBLISHED_QUEUE, candidates)
        self.loss_fn = PicoLoss(*candidates.shape, feature_dim=feature_dim, queue_size=queue_size, **settings)
