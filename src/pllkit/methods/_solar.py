"""SoLar (Wang et al., NeurIPS 2022): on long-tailed classes, match the targets to estimated class shares."""

import copy
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import LOWEST, Array, Backend
from pllkit._checks import check_count, check_number, check_shape
from pllkit.candidates import CandidateSet
from pllkit.functional import (
    TINY,
    best_candidate,
    cross_entropy,
    hide,
    nonempty,
    read_logits,
    read_outside,
    restricted_softmax,
)
from pllkit.methods._base import Method
from pllkit.methods._mixing import draw_mix, group_weights
from pllkit.methods._networks import queue_length
from pllkit.methods._run import Batch, Run
from pllkit.methods._settings import takes_settings_of
from pllkit.nn import ExampleLoss, Queue, Reduction, Summary, confidence_table

# The authors' settings.
_PUBLISHED_QUEUE = 64 * 256
_MIXUP_CONCENTRATION = 4.0
_TRIAL_PRIOR_RATE, _PRIOR_RATE = 0.1, 0.01  # an epoch
_PUBLISHED_EPOCHS = 100 + 1000  # of the trial, and after it
_FIRST_SHARE = 0.2


def transport_target(
    xp: Backend, logits: Array, outside: Array, earlier: Array, prior: Array, power: float, iterations: int
) -> Array:
    """Scale the candidates' probabilities, raised to ``power``, so that rows sum to 1 and columns follow ``prior``.

    ``earlier``, ``[M, K]``, holds the probabilities of earlier rows on their sets. They share in the columns' totals,
    unless they are all zeros. A class that is nobody's candidate is left out.
    """
    log_plan = power * xp.clip(xp.concat([xp.log_softmax(xp.constant(logits)), xp.log(earlier)], 0), LOWEST)
    barred = xp.concat([outside, xp.cast(earlier == 0, outside)], 0)
    log_prior = xp.log(xp.clip(prior, TINY))
    for _ in range(iterations):  # Sinkhorn's steps, on logarithms: the powers themselves underflow
        log_plan = xp.log_softmax(hide(xp, log_plan, barred).T).T + log_prior
        log_plan = xp.log_softmax(hide(xp, log_plan, barred))
    return restricted_softmax(xp, log_plan[: len(logits)], outside)


def select_by_class(xp: Backend, logits: Array, target: Array, prior: Array, share: float, threshold: float) -> Array:
    """Return whether each row's target is trusted, ``[B]``. A row whose target is all zeros is not.

    A class takes the rows with the smallest loss among those that it leads: ``share`` of as many as ``prior`` expects,
    rounded up, and at least one. A row that the model agrees with beyond ``threshold`` is trusted too.
    """
    logits, present = xp.constant(logits), target.sum(-1) > 0
    losses, labels, place = cross_entropy(xp, logits, target), xp.argmax(target)[:, 0], xp.arange(len(target), target)
    better = (losses < losses[:, None]) | ((losses == losses[:, None]) & (place < place[:, None]))
    rank = (better & present & (labels == labels[:, None])).sum(-1)
    quota = share * xp.cast(present, prior).sum() * prior[labels]
    agreed = (target * xp.softmax(logits)).sum(-1) > threshold
    return present & ((rank == 0) | (rank < quota) | agreed)


def solar_loss(
    xp: Backend,
    logits: Array,
    strong_logits: Array,
    outside: Array,
    confidence: Array,
    target: Array,
    selected: Array,
    weight: float,
) -> Array:
    """Return ``[B]`` losses whose mean is SoLar's, but for its mixup term.

    That is ``weight`` times both views' mean loss on the ``selected`` rows' targets, and the rest of the weight times
    the other rows' mean loss on their confidence.
    """
    present, selected = nonempty(xp, outside)[:, 0], xp.cast(selected, logits)
    on_target = xp.run(cross_entropy, logits, target) + xp.run(cross_entropy, strong_logits, target)
    on_confidence = xp.run(cross_entropy, logits, confidence)
    return (
        weight * group_weights(selected, present) * on_target
        + (1 - weight) * group_weights(1 - selected, present) * on_confidence
    )


class Selection(NamedTuple):
    target: Tensor  # [B, K]
    selected: Tensor  # [B], bool


class SolarLoss(ExampleLoss):
    r"""For long-tailed classes: learn from trusted targets :math:`Q` that follow the class shares, and else as PRODEN.

    .. math:: \ell = \eta \, \mathrm{mean}_\text{selected} [\mathrm{CE}(Q, z) + \mathrm{CE}(Q, z^\text{strong})]
        + (1 - \eta) \, \mathrm{mean}_\text{others} \mathrm{CE}(w, z)

    The loop adds mixup of the selected rows, and calls :meth:`move_prior` after each epoch.

    Args:
        queue_size: How many earlier rows share in the class totals, once there are that many.
        power: Sharpens the probabilities before they are scaled.
        iterations: Sinkhorn's steps.
        threshold: A row is always selected if its target and its prediction agree by more than this.
    """

    part_of_method = "solar"

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        queue_size: int = 64 * 256,
        power: float = 3.0,
        iterations: int = 50,
        threshold: float = 0.99,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(confidence_table(num_examples, num_classes, max_candidates), reduction, sync)
        self.power = check_number("power", power, ends="()")
        self.iterations = check_count("iterations", iterations)
        self.threshold = check_number("threshold", threshold, 0, 1, "[]")
        self._queue = Queue(queue_size, num_classes, 1)  # probabilities on the set, and their total
        self._prior = Summary(num_classes, largest=1.001)
        self._prior.values.fill_(1 / num_classes)

    def select(self, logits: Tensor, mask: Tensor, share: float = 0.2) -> Selection:
        r"""Return the targets of a batch, flat, and the rows to trust: about ``share``, :math:`\rho`, of each class."""
        xp, logits = read_logits(logits.detach())
        outside = read_outside(xp, mask, logits).reshape(-1, logits.shape[-1])
        logits, prior = logits.reshape(outside.shape), xp.cast(self._prior.read(), logits)
        earlier, totals = self._queue.pool(self._queue.values[:0], self._queue.confidence[:0])
        earlier = xp.cast(earlier * (totals > 0).all(), logits)
        target = transport_target(xp, logits, outside, earlier, prior, self.power, self.iterations)
        return Selection(target, select_by_class(xp, logits, target, prior, share, self.threshold))

    def forward(
        self,
        logits: Tensor,
        mask: Tensor,
        index: Tensor,
        strong_logits: Tensor | None = None,
        selection: Selection | None = None,
        *,
        weight: float = 0.9,
    ) -> Tensor:
        r"""Return the loss, at ``weight`` :math:`\eta`. Without ``strong_logits`` it is PRODEN's."""
        logits, mask, rows = self._read_batch(logits, mask, index)
        confidence = self._weights(mask, rows)
        if strong_logits is None:
            return self._finish(F.soft_cross_entropy(logits, confidence), mask, rows)
        xp, strong_logits = read_logits(strong_logits, "strong_logits")
        check_shape("strong_logits", tuple(strong_logits.shape), tuple(logits.shape))
        target, selected = self.select(logits, mask) if selection is None else selection
        weak, strong, outside, confidence = (
            xp.cast(part, logits).reshape(target.shape) for part in (logits, strong_logits, ~mask, confidence)
        )
        losses = solar_loss(xp, weak, strong, outside, confidence, target, selected, weight)
        return self._finish(losses.reshape(logits.shape[:-1]), mask, rows)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor) -> None:
        """Write confidence and queue. Does nothing in ``eval()`` mode, and skips rows that are not finite."""
        if self.training:
            logits, mask, rows = self._read_batch(logits, mask, index)
            self._write(rows, F.candidate_posterior(logits, mask))
            self._push((logits.detach().softmax(-1) * mask).float().reshape(-1, logits.shape[-1]))

    def move_prior(self, logits: Tensor, mask: Array, rate: float) -> None:
        """Move the class shares by ``rate`` towards those of the best candidates, given all rows' logits ``[N, K]``."""
        xp, logits = read_logits(logits.detach())
        counts = best_candidate(xp, logits, read_outside(xp, mask, logits)).sum(0).float()
        self._prior.values.lerp_(counts / counts.sum().clamp_min(1), rate)

    def restart(self) -> None:
        """Forget everything but the class shares."""
        for store in (self._table, self._queue):
            for tensor in store.saved().values():
                tensor.zero_()

    def _push(self, probs: Tensor) -> None:
        (probs,) = self._gather(probs)
        self._queue.push(probs, probs.sum(-1, True))

    def _write_nothing(self) -> None:
        super()._write_nothing()
        self._push(self._queue.values[:0])


class Solar(Method):
    """The share ``trial`` of the run only estimates the class shares. Training then starts again, and keeps those.

    Each time, the first epoch is PRODEN's. Over the share ``ramp`` of the run, the weight of the selected rows then
    rises from 0 to ``weight``, and their share of each class from 0.2 to ``share``. The other settings are the loss's.
    """

    @takes_settings_of(SolarLoss)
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
        **settings: Any,
    ) -> None:
        super().__init__(network, candidates)
        self.trial = check_number("trial", trial, 0, 1)
        self.ramp = check_number("ramp", ramp, ends="()")
        self.weight = check_number("weight", weight, 0, 1, "[]")
        self.share = check_number("share", share, 0, 1, "[]")
        self.untrained = copy.deepcopy(network).requires_grad_(False)
        queue_size = queue_length(queue_size, _PUBLISHED_QUEUE, candidates)
        self.loss_fn = SolarLoss(*candidates.shape, queue_size=queue_size, **settings)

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
