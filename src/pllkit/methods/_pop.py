"""POP (Xu et al., ICML 2023): PRODEN, while an updater removes the candidates whose confidence stays low."""

import math
from functools import partial
from typing import Any

import torch

from pllkit import functional as F
from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.methods._run import Batch, Run
from pllkit.methods._settings import pop_settings, takes_settings_of
from pllkit.nn import ProdenLoss
from pllkit.updaters import PopUpdater


class Pop(OneView):
    """Removals begin after the share ``warmup`` of the run, or after ``warmup_epochs`` if that is given.

    The other settings are those of :class:`~pllkit.nn.ProdenLoss` and the updater.
    """

    updater: PopUpdater

    @takes_settings_of(ProdenLoss, PopUpdater)
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        warmup: float = 0.125,
        warmup_epochs: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, candidates, ProdenLoss(*candidates.shape, **pop_settings(ProdenLoss, settings)))
        self.warmup = check_number("warmup", warmup, 0, 1, "[]")
        self.warmup_epochs = warmup_epochs
        self.make_updater = partial(PopUpdater, candidates, **settings)

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        epochs = math.ceil(self.warmup * run.epochs) if self.warmup_epochs is None else self.warmup_epochs
        self.updater = self.make_updater(warmup_epochs=epochs)

    def after_step(self, batch: Batch, progress: float) -> None:
        super().after_step(batch, progress)
        self.updater.observe(F.candidate_posterior(self.last_logits, batch.mask), batch.index)

    def after_epoch(self, progress: float) -> None:
        self.updater.step()
