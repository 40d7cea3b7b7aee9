"""Learns the model of :mod:`pllkit.functional._set_model` from a stream of batches."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pllkit._backend import HIDDEN, SAFE, Array, Backend, torch_backend
from pllkit.functional import evidence, normalise_, set_model as model
from pllkit.nn._noise_aware import RateLearner
from pllkit.nn._stores import Summary

_MIN_WARMUP = 10_000  # rows, or one pass if that is more. Pairs learnt from a poorer network lock in shifted classes
_ROWS_PER_FIT = 1024  # or half a pass, if that is less
_THINNING = 4  # after two warm-ups the model changes slowly, and learning from one row in four saves most of the cost
_MIN_FITS, _CLASSES_PER_FIT = 4, 5  # the sums fade by a factor e over this many fits: about 200 rows a class


class Parts(NamedTuple):
    """Which parts of the model are in use."""

    popularity: bool = False
    skew: bool = False  # popularity counts in full, whether or not a class is seen to take over
    pairs: bool = False
    doubt: bool = False  # the pairs count only as far as they explain the sets
    sizes: bool = False


class SetLearner(RateLearner):
    """Keeps running sums over the rows, and now and then fits the model to them.

    Where values can be read for free, it skips the work that is not due. Elsewhere it does all of it at each step, and
    keeps only what is due, so that both give the same state.
    """

    def _set_model(self, num_examples: int, num_classes: int, parts: Parts) -> None:
        self._parts = parts
        self._warmup = max(num_examples, _MIN_WARMUP)
        self._rows_per_fit = min(_ROWS_PER_FIT, math.ceil(num_examples / 2))
        self._fade = math.exp(-1 / max(_MIN_FITS, min(num_classes / _CLASSES_PER_FIT, num_examples / _ROWS_PER_FIT)))
        self._set_rates(None, None, 1.0)

        paired = num_classes if parts.pairs else 0
        self._clock = Summary(2)  # rows since the last fit, and rows before that up to two warm-ups
        self._class_sums = Summary(4, num_classes)  # the first three of model.Sums, and the predictions
        self._pair_sums = Summary(2, paired, paired)
        self._offsets, self._links = Summary(num_classes, signed=True), Summary(paired, paired, signed=True)
        self._size_sums, self._neutral_size, self._size_slope = Summary(5, num_classes), Summary(), Summary()
        self._wrong_rate, self._pair_trust = Summary(largest=1), Summary(largest=1)

    @property
    def pair_weight(self) -> float:
        """How far the sets are now read as class-dependent, from 0 to 1. Reading it waits for the device."""
        return float(self._pair_trust.values)

    @property
    def class_shares(self) -> Tensor:
        """The network's mean prediction over the recent training rows, ``[K]``."""
        predicted = self._class_sums.read()[-1]
        shares: Tensor = normalise_(torch_backend(), predicted + 1 / len(predicted))
        return shares

    def _believe(self, xp: Backend, logits: Tensor, inside: Tensor) -> Tensor:
        """The posterior of the true label. An empty set gives no meaningful row."""
        slope = self._size_slope.read()
        if self._parts.sizes and not (xp.on_host(slope) and slope.item() == 0):
            logits = xp.add_product(logits, logits.softmax(-1), slope * (xp.sum(inside) - self._neutral_size.read()))
        belief: Tensor = model.posterior(xp, logits, self._blur(xp, self._given_by_the_set(xp, inside)))
        return belief

    def _blur(self, xp: Backend, probs: Tensor) -> Array:
        rate = self._wrong_rate.read()
        return model.blur(xp, probs, rate.item() if xp.on_host(rate) else rate)

    def _given_by_the_set(self, xp: Backend, inside: Tensor) -> Tensor:
        """The chance of each candidate being the given label, judging by the set alone."""
        scores: Tensor = xp.add_product(xp.cast(self._offsets.read(), inside), 1 - inside, HIDDEN)
        if self._parts.pairs and not (xp.on_host(inside) and self.pair_weight == 0):
            scores += xp.matmul(inside, xp.cast(self._links.read(), inside))
        return scores.softmax(-1)

    def _write(self, logits: Tensor, mask: Tensor) -> None:
        """Take in every rank's rows ``[B, K]``."""
        xp, (logits, mask) = torch_backend(), self._gather(logits, mask)
        inside = xp.cast(mask, logits)
        usable = xp.max(inside) + 0 * xp.max(logits) > 0  # not padding; and 0 times inf or NaN is NaN
        clock: Array = self._clock.values
        on_host = xp.on_host(clock)
        clock, counted = (clock.numpy(), usable.numpy()) if on_host else (clock, usable)
        clock[0] += counted.sum()
        rows_to_go = self._rows_per_fit * (1 + (_THINNING - 1) * (clock[1] >= 2 * self._warmup)) - clock[0]
        learning, due = rows_to_go < self._rows_per_fit, rows_to_go <= 0
        if not on_host or learning:
            self._add_rows(xp, logits.softmax(-1), inside, usable if on_host else usable & learning)
        if not on_host or due:
            self._fit(xp, torch.tensor(True) if on_host else due)
        self._note_write()

    def _write_nothing(self) -> None:
        nothing = self._offsets.values[None][:0]
        self._write(nothing, nothing.bool())

    def _add_rows(self, xp: Backend, probs: Tensor, inside: Tensor, usable: Tensor) -> None:
        if not (xp.on_host(usable) and usable.all()):
            probs, inside = torch.where(usable, probs, 0), inside * usable
        self._learn_rate(evidence(xp, probs, inside))
        given = self._given_by_the_set(xp, inside).mul_(self._blur(xp, probs).clamp_min_(SAFE))
        given = normalise_(xp, given.mul_(inside))
        listed_sizes = xp.matmul(xp.sum(inside).T, inside)[0]
        self._class_sums.values += torch.stack([given.sum(0), inside.sum(0), listed_sizes, probs.sum(0)])
        if self._parts.sizes:
            self._size_sums.values += model.size_moments(xp, probs, inside)
        if self._parts.pairs:
            self._pair_sums.values[0] += xp.matmul(given.T, inside)
        if self._parts.doubt:
            self._pair_sums.values[1] += xp.matmul(inside.T, inside)

    def _fit(self, xp: Backend, due: Tensor) -> None:
        sums, seen = model.Sums(*self._class_sums.values[:-1], *self._pair_sums.values), self._clock.values.sum()
        popular = model.popularity(xp, sums)
        if not self._parts.popularity:
            offsets = torch.zeros_like(popular)
        elif self._parts.skew:
            offsets = -popular.log()
        else:
            offsets = -popular.maximum(model.least_popularity(xp, sums)).log()
        warm = model.ramp(xp, seen, self._warmup, 2 * self._warmup)

        def store(summary: Summary, values: Tensor) -> None:
            summary.values.copy_(torch.where(due, values, summary.values))

        store(self._wrong_rate, model.wrong_rate(xp, sums, self._rate.values)[0])
        if self._parts.sizes:
            neutral_size, slope = model.size_evidence(xp, self._class_sums.values[-1], self._size_sums.values)
            store(self._neutral_size, neutral_size)
            store(self._size_slope, warm * slope)
        if self._parts.pairs:
            trust = warm * model.trust_in_pairs(xp, sums) if self._parts.doubt else warm
            pair_offsets, links = model.pair_scores(xp, sums, popular)
            offsets = offsets.lerp(pair_offsets, trust)
            store(self._pair_trust, trust)
            store(self._links, trust * links)
        store(self._offsets, offsets)
        store(self._clock, torch.stack([0 * seen, seen.clamp_max(2 * self._warmup)]))
        for summary in (self._class_sums, self._size_sums, self._pair_sums):
            store(summary, self._fade * summary.values)
