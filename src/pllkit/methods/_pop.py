"""POP (Xu et al., ICML 2023): PRODEN, while an updater removes the candidates whose confidence stays low."""

import math
from functools import partial

import torch

from pllkit import functional as F
from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.methods._run import Batch, Run
from pllkit.nn import ProdenLoss
from pllkit.updaters import PopUpdater


class Pop(OneView):
    """Removals begin after the share ``warmup`` of the run, or after ``warmup_epochs`` if that is given.

    The other settings are those of :class:`~pllkit.nn.ProdenLoss` and the updater.
    """

    updater: PopUpdater

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        warmup: float = 0.125,
        warmup_epochs: int | None = None,
        remove_threshold: float = 0.01,
        threshold_growth: float = 0.001,
        window: int = 2,
        momentum: float = 0.0,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(
            network, candidates, ProdenLoss(*candidates.shape, momentum=momentum, max_candidates=max_candidates)
        )
        self.warmup, self.warmup_epochs = check_number("warmup", warmup, 0, 1, "[]"), warmup_epochs
        self.make_updater = partial(
            PopUpdater, candidates, remove_threshold=remove_threshold, threshold_growth=threshold_growth, window=window
        )

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        epochs = math.ceil(self.warmup * run.epochs) if self.warmup_epochs is None else self.warmup_epochs
        self.updater = self.make_updater(warmup_epochs=epochs)

    def after_step(self, batch: Batch, progress: float) -> None:
        super().after_step(batch, progress)
        self.updater.observe(F.candidate_posterior(self.last_logits, batch.mask), batch.index)

    def after_epoch(self, progress: float) -> None:
        self.updater.step()
