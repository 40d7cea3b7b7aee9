"""SoLar (Wang et al., NeurIPS 2022): on long-tailed classes, match the targets to estimated class shares."""

import copy
import math

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._mixup import draw_mix
from pllkit.methods._networks import queue_length
from pllkit.methods._run import Batch, Run
from pllkit.nn import SolarLoss

# The authors' settings.
_PUBLISHED_QUEUE = 64 * 256
_MIXUP_CONCENTRATION = 4.0
_TRIAL_PRIOR_RATE, _PRIOR_RATE = 0.1, 0.01  # an epoch
_PUBLISHED_EPOCHS = 100 + 1000  # of the trial, and after it
_FIRST_SHARE = 0.2


class Solar(Method):
    """The share ``trial`` of the run only estimates the class shares. Training then starts again, and keeps those.

    Each time, the first epoch is PRODEN's. Over the share ``ramp`` of the run, the weight of the selected rows then
    rises from 0 to ``weight``, and their share of each class from 0.2 to ``share``. The other settings are the loss's.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        trial: float = 0.1,
        ramp: float = 0.05,
        weight: float = 0.9,
        share: float = 0.6,
        queue_size: int | None = None,
        power: float = 3.0,
        iterations: int = 50,
        threshold: float = 0.99,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.trial = check_number("trial", trial, 0, 1)
        self.ramp = check_number("ramp", ramp, ends="()")
        self.weight = check_number("weight", weight, 0, 1, "[]")
        self.share = check_number("share", share, 0, 1, "[]")
        self.untrained = copy.deepcopy(network).requires_grad_(False)
        self.loss_fn = SolarLoss(
            *candidates.shape,
            queue_size=queue_length(queue_size, _PUBLISHED_QUEUE, candidates),
            power=power,
            iterations=iterations,
            threshold=threshold,
            max_candidates=max_candidates,
        )

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        self.restart = math.floor(self.trial * run.epochs) / run.epochs  # the progress of an epoch's start

    def before_epoch(self, progress: float) -> None:
        if 0 < progress == self.restart:
            self.network.load_state_dict(self.untrained.state_dict())
            self.loss_fn.restart()

    def loss(self, batch: Batch, progress: float) -> Tensor:
        elapsed = progress if progress < self.restart else progress - self.restart
        weak = batch.view("weak")
        logits = self.network(weak)
        self.last_logits = logits.detach()
        if elapsed > 0:
            return self._selective_loss(batch, weak, logits, rise=min(1, elapsed / self.ramp))
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index)
        return loss

    def _selective_loss(self, batch: Batch, weak: Tensor, logits: Tensor, rise: float) -> Tensor:
        selection = self.loss_fn.select(logits, batch.mask, _FIRST_SHARE + rise * (self.share - _FIRST_SHARE))
        chosen = selection.selected.nonzero()[:, 0]  # the step's one wait: their number sizes the next pass
        strong, targets = batch.view("strong"), selection.target[chosen]
        mix = draw_mix(targets, _MIXUP_CONCENTRATION)
        outputs = self.network(torch.cat([strong, mix.blend(weak[chosen])]))
        strong_logits, mixed_logits = outputs.split([len(strong), len(targets)])
        weight = rise * self.weight
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index, strong_logits, selection, weight=weight)
        mixup: Tensor = F.soft_cross_entropy(mixed_logits, mix.blend(targets)).mean()
        return loss + weight * mixup

    def after_step(self, batch: Batch, progress: float) -> None:
        self.loss_fn.update(self.last_logits, batch.mask, batch.index)

    def after_epoch(self, progress: float) -> None:
        rate = _TRIAL_PRIOR_RATE if progress <= self.restart else _PRIOR_RATE
        # At the published rates a short run would keep the shares even, and force common classes into rare ones.
        rate = 1 - (1 - rate) ** max(1, _PUBLISHED_EPOCHS / self.run.epochs)
        self.loss_fn.move_prior(self.run.predict(self.network), self.candidates.to_numpy(), rate)
