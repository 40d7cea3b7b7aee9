"""FREDIS (Qiao et al., ICML 2023): train on three views, and rewrite the candidate sets in rounds."""

from typing import Literal

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch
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

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        start: float | Literal["auto"] | None = "auto",
        consistency_weight: float = 1.0,
        complement_weight: float = 1.0,
        temperature: float = 1.0,
        max_candidates: int | None = None,
        refine_threshold: float | None = None,
        remove_threshold: float | None = None,
        removal_ratio: float = 1.5,
        removal_share: float = 0.3,
        max_additions: int | None = None,
        threshold_step: float | None = None,
        final_refine_threshold: float | None = None,
        final_remove_threshold: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.loss_fn = FredisLoss(
            *candidates.shape,
            consistency_weight=consistency_weight,
            complement_weight=complement_weight,
            temperature=temperature,
            max_candidates=max_candidates,
        )
        self.updater = FredisUpdater(
            candidates,
            refine_threshold=refine_threshold,
            remove_threshold=remove_threshold,
            removal_ratio=removal_ratio,
            removal_share=removal_share,
            max_additions=max_additions,
            threshold_step=threshold_step,
            final_refine_threshold=final_refine_threshold,
            final_remove_threshold=final_remove_threshold,
            seed=int(torch.randint(2**31, ())) if seed is None else seed,
        )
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
