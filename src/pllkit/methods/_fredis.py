"""FREDIS (Qiao et al., ICML 2023): train on three views, and rewrite the candidate sets in rounds."""

from typing import Any, Literal

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch
from pllkit.methods._settings import pop_settings, takes_settings_of
from pllkit.nn import FredisLoss
from pllkit.updaters import FredisUpdater

_PAPER_START = 0.75


class Fredis(Method):
    """A round follows each epoch once the share ``start`` of the run is done; with ``start=None`` there is none.

    By default rounds begin at once, or after three quarters of the run if a threshold is given, since the paper's rule
    needs a trained network. Without a ``seed``, the updater's is drawn from torch's generator. The other settings are
    the loss's and the updater's.
    """

    updater: FredisUpdater

    @takes_settings_of(FredisLoss, FredisUpdater)
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        start: float | Literal["auto"] | None = "auto",
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, candidates)
        if seed is None:
            seed = int(torch.randint(2**31, ()))
        self.loss_fn = FredisLoss(*candidates.shape, **pop_settings(FredisLoss, settings))
        self.updater = FredisUpdater(candidates, seed=seed, **settings)
        if start == "auto":
            start = 0.0 if self.updater.remove_threshold is None else _PAPER_START
        self.start = None if start is None else check_number("start", start, 0, 1, "[]")

    def loss(self, batch: Batch, progress: float) -> Tensor:
        logits = self.view_logits(batch, "weak", "strong", "strong")
        self.last_logits = logits.detach()
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index)
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        self.loss_fn.update(self.last_logits, batch.mask, batch.index)
        self.updater.observe((self.last_logits[0] / self.loss_fn.temperature).softmax(-1), batch.index)

    def after_epoch(self, progress: float) -> None:
        if self.start is not None and progress >= self.start:
            self.updater.step()
