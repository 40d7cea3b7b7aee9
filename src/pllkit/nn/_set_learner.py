"""Learns the model of :mod:`pllkit.functional._set_model` from a stream of batches."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pllkit._backend import HIDDEN, SAFE, Array, Backend, to_numpy, torch_backend
from pllkit.functional import evidence, normalise_, set_model as model
from pllkit.nn._noise_aware import RateLearner
from pllkit.nn._stores import Summary

_MIN_WARMUP = 10_000  # rows, or one pass if that is more. Pairs learnt from a poorer network lock in shifted classes
_ROWS_FOR_PAIRS = 100  # in a class; with fewer, the table learns the network's mistakes
_ROWS_PER_FIT = 1024  # or half a pass, if that is less
_THINNING = 4  # after two warm-ups the model changes slowly, and learning from one row in four saves most of the cost
_MIN_FITS, _CLASSES_PER_FIT = 4, 5  # the sums fade by a factor e over this many fits: about 200 rows a class


class Parts(NamedTuple):
    """Which parts of the model are in use."""

    popularity: bool = False
    skew: bool = False  # popularity counts in full, whether or not a class is seen to take over
    pairs: bool = False
    doubt: bool = False  # popularity and pairs count only as far as they explain the sets
    sizes: bool = False


def _recording_a_graph() -> bool:
    return torch.compiler.is_compiling() or (torch.cuda.is_available() and torch.cuda.is_current_stream_capturing())


class SetLearner(RateLearner):
    """Keeps running sums over the rows, and now and then fits the model to them.

    A clock of rows says what is due, and the rest is skipped. For a device the host keeps a copy of the clock, and
    since it cannot see the rows without waiting, padding counts there. A compiled or captured graph cannot skip: it
    does all the work at each step, and keeps only what is due.
    """

    _clock_copy: Array = None  # in NumPy; None once a graph moves the clock without the host

    def _set_model(self, num_examples: int, num_classes: int, parts: Parts) -> None:
        self._parts = parts
        self._has_rows_for_pairs = num_examples >= _ROWS_FOR_PAIRS * num_classes
        self._warmup = max(num_examples, _MIN_WARMUP)
        self._rows_per_fit = min(_ROWS_PER_FIT, math.ceil(num_examples / 2))
        self._fade = math.exp(-1 / max(_MIN_FITS, min(num_classes / _CLASSES_PER_FIT, num_examples / _ROWS_PER_FIT)))
        self._set_rates(None, None, 1.0)

        paired = num_classes if parts.pairs else 0
        self._clock = Summary(2)  # rows since the last fit, and rows before that up to two warm-ups
        self._clock_copy = np.zeros(2, np.float32)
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

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        if self._clock.values.is_cpu:
            self._copy_clock()
        return super()._apply(fn, recurse)

    def _load_kept(self, source: str, given: dict[str, Any], version: int, assign: bool) -> None:
        super()._load_kept(source, given, version, assign)
        if not self._clock.values.is_meta:
            self._copy_clock()

    def _copy_clock(self) -> None:
        self._clock_copy = to_numpy(self._clock.values).copy()

    def _believe(self, xp: Backend, logits: Tensor, inside: Tensor) -> Tensor:
        """The posterior of the true label. An empty set gives no meaningful row."""
        slope = self._size_slope.read()
        if self._parts.sizes and not (xp.on_host(slope) and slope.item() == 0):
            logits = xp.add_product(logits, logits.softmax(-1), slope * (xp.sum(inside) - self._neutral_size.read()))
        likelihood = self._blur(xp, self._given_by_the_set(xp, inside))
        belief: Tensor = model.posterior(xp, logits, likelihood.maximum(xp.min(inside)))  # a full set says nothing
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
        clock = self._advance_clock(xp, usable)
        rows_to_go = self._rows_per_fit * (1 + (_THINNING - 1) * (clock[1] >= 2 * self._warmup)) - clock[0]
        learning, due = rows_to_go < self._rows_per_fit, rows_to_go <= 0
        if isinstance(clock, Tensor):
            self._add_rows(xp, logits.softmax(-1), inside, usable & learning)
            self._fit(xp, due)
        elif learning:
            self._add_rows(xp, logits.softmax(-1), inside, usable)
            if due:
                self._fit(xp, None)
                clock[:] = self._restarted(clock)  # the host's copy, where the clock is on a device
        self._note_write()

    def _advance_clock(self, xp: Backend, usable: Tensor) -> Array:
        """Count a batch. Return the clock in NumPy where the host knows it, and else as a tensor."""
        clock = self._clock.values
        if xp.on_host(clock):
            clock.numpy()[0] += usable.numpy().sum()
            return clock.numpy()
        clock[0].add_(usable.sum() if clock.is_cpu else len(usable))
        if clock.is_cpu or _recording_a_graph() or self._clock_copy is None:
            self._clock_copy = None
            return clock
        self._clock_copy[0] += len(usable)
        return self._clock_copy

    def _restarted(self, clock: Array) -> Array:
        """The clock after a fit: its recent rows have joined the earlier ones."""
        restarted = clock.cumsum(0).clip(max=2 * self._warmup)
        restarted[0] = 0
        return restarted

    def _write_nothing(self) -> None:
        nothing = self._offsets.values[None][:0]
        self._write(nothing, nothing.bool())

    def _add_rows(self, xp: Backend, probs: Tensor, inside: Tensor, usable: Tensor) -> None:
        if not (xp.on_host(usable) and usable.all()):
            probs, inside = torch.where(usable, probs, 0), inside * usable
        self._learn_rate(evidence(xp, probs, inside))
        sizes = xp.sum(inside)
        inside = inside * (1 - xp.min(inside))  # a full set says nothing of its classes
        given = self._given_by_the_set(xp, inside).mul_(self._blur(xp, probs).clamp_min_(SAFE))
        given = normalise_(xp, given.mul_(inside))
        listed_sizes = xp.matmul(sizes.T, inside)[0]
        self._class_sums.values += torch.stack([given.sum(0), inside.sum(0), listed_sizes, probs.sum(0)])
        if self._parts.sizes:
            self._size_sums.values += model.size_moments(xp, probs, sizes)
        if self._parts.pairs:
            self._pair_sums.values[0].add_(xp.matmul(given.T, inside))
        if self._parts.doubt:
            self._pair_sums.values[1].add_(xp.matmul(inside.T, inside))

    def _fit(self, xp: Backend, due: Tensor | None) -> None:
        """Fit the model to the sums, and keep the result if it is ``due``. None says that it surely is."""
        sums, seen = model.Sums(*self._class_sums.values[:-1], *self._pair_sums.values), self._clock.values.sum()
        popular = model.popularity(xp, sums)
        if not self._parts.popularity:
            offsets = torch.zeros_like(popular)
        elif self._parts.skew:
            offsets = -popular.log()
        else:
            offsets = -popular.maximum(model.least_popularity(xp, sums)).log()
        if self._parts.doubt:
            offsets = offsets * model.trust_in_popularity(xp, sums)
        warm = model.ramp(xp, seen, self._warmup, 2 * self._warmup)

        def store(summary: Summary, values: Tensor) -> None:
            summary.values.copy_(values if due is None else torch.where(due, values, summary.values))

        store(self._wrong_rate, model.wrong_rate(xp, sums, self._rate.values)[0])
        if self._parts.sizes:
            neutral_size, slope = model.size_evidence(xp, self._class_sums.values[-1], self._size_sums.values)
            store(self._neutral_size, neutral_size)
            store(self._size_slope, warm * slope)
        if self._parts.pairs:
            trust = warm
            if self._parts.doubt:
                trust = warm * self._has_rows_for_pairs * model.trust_in_pairs(xp, sums)
            pair_offsets, links = model.pair_scores(xp, sums, popular)
            offsets = offsets.lerp(pair_offsets, trust)
            store(self._pair_trust, trust)
            store(self._links, trust * links)
        store(self._offsets, offsets)
        store(self._clock, self._restarted(self._clock.values))
        for summary in (self._class_sums, self._size_sums, self._pair_sums):
            store(summary, self._fade * summary.values)
