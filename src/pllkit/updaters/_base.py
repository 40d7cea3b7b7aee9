"""What the updaters that rewrite sets have in common."""

from dataclasses import dataclass

import numpy as np

from pllkit.candidates import CandidateSet, Rows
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

    def __str__(self) -> str:
        return (
            f"round {self.round}: {self.added} added, {self.removed} removed, {self.observed} rows observed,"
            f" {self.mean_size:.2f} candidates a row"
        )


class Updater(Observer[UpdateReport]):
    """A method fills in ``_digest``, ``_record`` and ``_rewrite``."""

    _report = UpdateReport

    def _rewrite(self) -> tuple[Rows, int, int]:
        """Apply the rule. Return the new rows, and how many labels were added and removed."""
        raise NotImplementedError

    def _step(self, number: int, observed: int) -> UpdateReport:
        rows, added, removed = self._rewrite()
        self._candidates = CandidateSet._from_rows(rows, self._candidates.classes)
        return UpdateReport(number, observed, added, removed, len(rows.ids) / max(rows.num_rows, 1))

    def grow(self, candidates: CandidateSet) -> None:
        """Take on more rows. ``candidates`` has all of them as first given, with the new ones last.

        The earlier rows keep their rewritten sets. What was observed since the last step is dropped.
        """
        old, count = self._candidates, len(self._candidates)
        fits = isinstance(candidates, CandidateSet) and candidates.classes == old.classes and len(candidates) >= count
        if not fits or fingerprint_of(candidates.take(slice(count))) != self._fingerprint:
            raise ValueError(f"candidates must be a CandidateSet that begins with the {count:,} sets as first given.")
        rows = Rows.stack([old._rows, candidates.take(slice(count, None))._rows], old.num_classes)
        self._candidates, self._fingerprint = CandidateSet._from_rows(rows, old.classes), fingerprint_of(candidates)
        self._observed = np.zeros(len(candidates), bool)
        self._begin_round()
