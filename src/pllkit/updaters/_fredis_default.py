"""FREDIS's round without given thresholds: the surest additions, paid for by the safest removals."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import backend_of
from pllkit._storage import Arrays
from pllkit.candidates import Ints, Rows, id_type
from pllkit.functional import missing_rates, tally
from pllkit.labels import log

_LEAD = math.log(2)  # by which a label must beat every candidate to be added, and a row's best one that is removed
_ADDITIONS_PER_LACK = 1.5  # the shown missing rate is a lower bound, and about a third of the additions are wrong
# A candidate is safe to remove if it trails its row's best by the first number, and leads a typical non-candidate by
# less than the second. On real sets, that takes about one true label in a hundred.
_FAR_BEHIND = math.log(10)
_LOW_STANDING = 1.0
_SHARE_PRIOR = 0.1  # of an even share, so that a class that is never predicted does not look infinitely rare
# A row's n-th round counts n ** -1.5 in the mean, since the network has memorised it more each time. With 1 for 1.5,
# 60 epochs on weak features took the true label from a fifth of the rows.
_ROUND_WEIGHTS = np.arange(1, 101, dtype=np.float32) ** -1.5


class OwnThresholds:
    """One round of the rule. ``arrays`` are the updater's, and are changed in place.

    A label's *standing* is its log-probability less the mean of those of the row's non-candidates. It does not need a
    sure network. And a true label keeps a high one even when the network has memorised another candidate.

    Args:
        given: The sets as first given.
    """

    def __init__(self, current: Rows, given: Rows, settings: dict[str, Any], arrays: Arrays) -> None:
        self.current = current
        self.given = given
        self.settings = settings
        self.arrays = arrays

    @staticmethod
    def blank(rows: Rows) -> Arrays:
        return {
            # For each candidate: its standing in this round, and on the mean of its row's rounds.
            "standing": np.zeros(len(rows.ids), np.float16),
            "mean_standing": np.zeros(len(rows.ids), np.float16),
            # For each row: the likeliest class or -1, its probability and its standing, and how often it was observed.
            "top": np.full(rows.num_rows, -1, id_type(rows.width)),
            "confidence": np.zeros(rows.num_rows, np.float32),
            "top_standing": np.zeros(rows.num_rows, np.float16),
            "rounds": np.zeros(rows.num_rows, np.int8),
            "missing_rate": np.zeros(1),
        }

    def digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        standings = log(probs)
        sizes = self.given.starts[rows + 1] - self.given.starts[rows]
        _, of_candidates = self.given.pick(rows, standings)
        inside = np.bincount(np.repeat(np.arange(len(rows)), sizes), of_candidates, len(rows))
        num_outside = self.given.width - sizes
        typical = (np.einsum("nk->n", standings) - inside) / num_outside.clip(1)
        standings -= typical[:, None].astype(np.float32)
        standings[num_outside == 0] = 0  # a full set gives no measure
        top = probs.argmax(1)
        return standings, top, probs[np.arange(len(rows)), top].astype(np.float32)

    def record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        standings, top, confidence = digest
        places, of_candidates = self.current.pick(rows, standings)
        self.arrays["standing"][places] = of_candidates
        self.arrays["top"][rows] = top
        self.arrays["confidence"][rows] = confidence
        self.arrays["top_standing"][rows] = standings[np.arange(len(rows)), top]

    def rewrite(self, observed: NDArray[np.bool_], floors: NDArray[Any], added: int) -> tuple[Rows, int, int]:
        """Return the new rows, and how many labels were added and removed.

        Args:
            floors: The number of sets that each class must stay in.
            added: How many labels the earlier rounds added.
        """
        self._average_in(observed)
        counts = np.bincount(self.arrays["top"][self.arrays["top"] >= 0], minlength=self.current.width)
        rarity = -np.log(counts / counts.mean() + _SHARE_PRIOR).astype(np.float32)
        room = max(self._allowance(observed) - added, 0)
        gaining = self._additions(observed, rarity)[:room][: self.settings["max_additions"]]
        removable, num_safe = self._removals(observed, rarity, floors)

        ratio = self.settings["removal_ratio"]
        if ratio:
            gaining = gaining[: int(len(removable) / ratio)]
        share = self.settings["removal_share"] if ratio else 1
        removed = removable[: math.ceil(max(ratio * len(gaining), share * num_safe))]
        return self._apply(np.sort(gaining), removed), len(gaining), len(removed)

    def _average_in(self, observed: NDArray[np.bool_]) -> None:
        rounds = self.arrays["rounds"]
        shares = _ROUND_WEIGHTS / _ROUND_WEIGHTS.cumsum()
        weights = np.repeat(observed * shares[rounds], self.current.sizes)
        rounds[:] = np.minimum(rounds + observed, len(shares) - 1)
        self.arrays["mean_standing"] += weights * (self.arrays["standing"] - self.arrays["mean_standing"])

    def _best(self, standings: NDArray[Any]) -> NDArray[Any]:
        """Of each row's candidates."""
        return np.maximum.reduceat(standings, self.current.starts[:-1])

    def _deficits(self, standings: NDArray[Any]) -> NDArray[Any]:
        """How far each candidate is behind its row's best."""
        return np.asarray(np.repeat(self._best(standings), self.current.sizes) - standings)

    def _additions(self, observed: NDArray[np.bool_], rarity: NDArray[Any]) -> Ints:
        """The rows whose likeliest class should join them, surest first.

        It must also lead once the shares of the classes are taken out, or common classes would join rare ones' rows.
        """
        top = self.arrays["top"]
        standing = self.arrays["standing"].astype(np.float32)
        lead = self.arrays["top_standing"] - self._best(standing)
        fair_lead = self.arrays["top_standing"] + rarity[top] - self._best(standing + rarity[self.current.ids])
        lead = np.minimum(lead, fair_lead)
        rows = np.flatnonzero(observed & (lead > _LEAD))
        return rows[np.argsort(-lead[rows], kind="stable")]

    def _allowance(self, observed: NDArray[np.bool_]) -> int:
        """How many labels may be added in all, by the evidence of the surest predictions."""
        telling = self.given.sizes < self.given.width
        top = self.arrays["top"]
        listed = np.logical_or.reduceat(self.given.ids == np.repeat(top, self.given.sizes), self.given.starts[:-1])
        rows = observed & telling & (self.arrays["rounds"] > 1)  # a network in its first epoch misses most sets
        evidence = np.stack([np.ones(rows.sum()), ~listed[rows], self.arrays["confidence"][rows]], 1)
        xp = backend_of(evidence)
        rate = self.arrays["missing_rate"]
        rate[0] = max(rate[0], missing_rates(xp, tally(xp, evidence)).shown)  # it sinks as the network memorises
        return int(_ADDITIONS_PER_LACK * rate[0] * telling.sum())

    def _removals(self, observed: NDArray[np.bool_], rarity: NDArray[Any], floors: NDArray[Any]) -> tuple[Ints, int]:
        """Where the candidates that may go are stored, safest first, and how many of them are safe."""
        mean = self.arrays["mean_standing"].astype(np.float32)
        bonus = rarity[self.current.ids]
        now = self._deficits(self.arrays["standing"].astype(np.float32))
        deficit = np.minimum.reduce([now, self._deficits(mean), self._deficits(mean + bonus)])
        places = np.flatnonzero(np.repeat(observed, self.current.sizes) & (now > _LEAD) & (deficit > 0))
        risk = np.maximum(mean[places] + bonus[places].clip(0) - _LOW_STANDING, _FAR_BEHIND - deficit[places])
        order = np.argsort(risk, kind="stable")
        order = order[self._within_floors(self.current.ids[places[order]], floors)]
        return places[order], int((risk[order] < 0).sum())

    def _within_floors(self, classes: Ints, floors: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether each of these removals, made in turn, leaves its class in enough sets."""
        spare = np.bincount(self.current.ids, minlength=self.current.width) - floors
        by_class = np.argsort(classes, kind="stable")
        earlier = np.empty(len(classes), np.intp)
        earlier[by_class] = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
        return np.asarray(earlier + 1 <= spare[classes])

    def _apply(self, gaining: Ints, removed: Ints) -> Rows:
        stays = np.ones(len(self.current.ids), bool)
        stays[removed] = False
        kept = self.current.keep(stays)
        labels = self.arrays["top"][gaining]
        places = np.searchsorted(kept.cells(), gaining * kept.width + labels)
        for name in ("standing", "mean_standing"):
            self.arrays[name] = np.insert(self.arrays[name][stays], places, self.arrays["top_standing"][gaining])
        return kept.add(gaining, labels)
