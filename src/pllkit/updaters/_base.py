"""What the updaters that rewrite sets have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pllkit.candidates import CandidateSet, Rows
from pllkit.updaters._lost import class_weights, least_weights, say_lost
from pllkit.updaters._protocol import Observer, fingerprint_of


@dataclass(frozen=True)
class UpdateReport:
    """What one step of an updater did.

    Example:
        >>> print(UpdateReport(round=3, observed=1000, added=12, removed=340, mean_size=2.5))
        round 3: 12 added, 340 removed, 1000 rows observed, 2.50 candidates a row
    """

    round: int
    """The number of the step, from 1."""
    observed: int
    """Rows observed since the step before."""
    added: int
    """Labels added."""
    removed: int
    """Labels removed."""
    mean_size: float
    """Candidates a row, afterwards."""
    lost: tuple[Any, ...] = ()
    """The classes that are down to a quarter of the weight in the sets that they began with."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "lost", tuple(self.lost))  # a checkpoint has a list

    def __str__(self) -> str:
        return (
            f"round {self.round}: {self.added} added, {self.removed} removed, {self.observed} rows observed,"
            f" {self.mean_size:.2f} candidates a row{say_lost(self.lost)}"
        )


class Updater(Observer[UpdateReport]):
    """A method fills in ``_digest``, ``_record`` and ``_rewrite``."""

    _version = 2
    _report = UpdateReport

    def __init__(self, candidates: CandidateSet, settings: dict[str, Any], sync: bool) -> None:
        super().__init__(candidates, settings, sync)
        self._start_from(candidates)

    def _start_from(self, given: CandidateSet) -> None:
        self._given = given
        self._first_weights = class_weights(given._rows)
        self._least_weights = np.ceil(least_weights(given, self._first_weights))

    def _rewrite(self) -> tuple[Rows, int, int]:
        """Apply the rule. Return the new rows, and how many labels were added and removed."""
        raise NotImplementedError

    def _step(self, number: int, observed: int) -> UpdateReport:
        rows, added, removed = self._rewrite()
        self._candidates = CandidateSet._from_rows(rows, self._candidates.classes)
        weights = class_weights(rows)
        lost = self._names_of((weights <= self._least_weights) & (2 * weights < self._first_weights))
        return UpdateReport(number, observed, added, removed, len(rows.ids) / max(rows.num_rows, 1), lost)

    def grow(self, candidates: CandidateSet) -> None:
        """Take on more rows. ``candidates`` has all of them as first given, with the new ones last.

        The earlier rows keep their rewritten sets. What was observed since the last step is dropped.
        """
        old = self._candidates
        count = len(self._candidates)
        fits = isinstance(candidates, CandidateSet) and candidates.classes == old.classes and len(candidates) >= count
        if not fits or fingerprint_of(candidates.take(slice(count))) != self._fingerprint:
            raise ValueError(f"candidates must be a CandidateSet that begins with the {count:,} sets as first given.")
        rows = Rows.stack([old._rows, candidates.take(slice(count, None))._rows], old.num_classes)
        self._candidates = CandidateSet._from_rows(rows, old.classes)
        self._fingerprint = fingerprint_of(candidates)
        self._start_from(candidates)
        self._observed = np.zeros(len(candidates), bool)
        self._begin_round()
