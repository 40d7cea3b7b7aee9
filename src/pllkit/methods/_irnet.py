"""IRNet (Lian et al., 2022), on PRODEN: an updater adds a label that beats every candidate in two views."""

from typing import Any

import torch

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.methods._run import Batch
from pllkit.methods._settings import pop_settings, takes_settings_of
from pllkit.nn import ProdenLoss
from pllkit.updaters import IrnetUpdater


class Irnet(OneView):
    """The updater joins at the share ``start`` of the run, since a label is added for good.

    The other settings are those of the updater and of :class:`~pllkit.nn.ProdenLoss`.
    """

    updater: IrnetUpdater

    @takes_settings_of(ProdenLoss, IrnetUpdater)
    def __init__(
        self, network: torch.nn.Module, candidates: CandidateSet, *, start: float = 0.5, **settings: Any
    ) -> None:
        super().__init__(network, candidates, ProdenLoss(*candidates.shape, **pop_settings(ProdenLoss, settings)))
        self.start = check_number("start", start, 0, 1, "[]")
        self.updater = IrnetUpdater(candidates, **settings)
        self.observing = False

    def after_step(self, batch: Batch, progress: float) -> None:
        super().after_step(batch, progress)
        self.observing = progress >= self.start
        if self.observing:
            logits = torch.stack([self.last_logits, self.network(batch.view("weak"))])
            self.updater.observe(logits.softmax(-1), batch.index)

    def after_epoch(self, progress: float) -> None:
        if self.observing:
            self.updater.step()
