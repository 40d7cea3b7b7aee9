"""DIRK-REF (Wu, Wang and Zhang, AAAI 2024): DIRK, and a contrastive term weighted by the teacher's confidence."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._dirk import Dirk
from pllkit.methods._networks import Projected, queue_length
from pllkit.methods._run import Batch
from pllkit.methods._settings import pop_settings, takes_settings_of
from pllkit.nn import RefLoss

_PUBLISHED_QUEUE = 4096


class DirkRef(Dirk):
    """``ref_weight`` weighs :class:`~pllkit.nn.RefLoss`, on the vectors of two further strong views.

    It has its warm-up form in the first epoch.
    """

    @takes_settings_of(Dirk, RefLoss)
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        ref_weight: float = 0.1,
        feature_dim: int = 128,
        queue_size: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, candidates, **pop_settings(Dirk, settings))
        self.ref_weight = check_number("ref_weight", ref_weight)
        self.projected = Projected(network, candidates.num_classes, feature_dim)
        queue_size = queue_length(queue_size, _PUBLISHED_QUEUE, candidates)
        self.ref_loss = RefLoss(feature_dim, candidates.num_classes, queue_size, **settings)

    def student(self) -> torch.nn.Module:
        return self.projected

    def loss(self, batch: Batch, progress: float) -> Tensor:
        # Each view has its own pass: batch norm over two at once would not match the teacher's, and skew its targets.
        view = batch.view("strong")
        logits = self.network(view)
        teacher_logits, _ = self.teacher(view)
        _, vectors = self.projected(batch.view("strong"))
        _, keys = self.teacher(batch.view("strong"))
        confidence = F.rectify(teacher_logits, batch.mask, candidate_mass=self.loss_fn.candidate_mass)
        self.to_queue = keys, confidence
        contrast = self.ref_loss(vectors, keys, confidence, warmup=progress == 0)
        loss: Tensor = self.loss_fn(logits, teacher_logits, batch.mask) + self.ref_weight * contrast
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        super().after_step(batch, progress)
        self.ref_loss.update(*self.to_queue)
