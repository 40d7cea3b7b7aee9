"""Votes with the names of their annotators, and how much each one counts."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import scipy.sparse

from pllkit.candidates import Entries
from pllkit.labels._tables import Ids, Table, ramp, runs_of_rows, sparse, sparse_above

_COPIED = (0.94, 1.0)  # the share of equal votes over which two annotators come to count as one
TELLING = (10, 30)  # the votes over which a habit, such as agreeing with another, comes to be more than chance
NEGLIGIBLE = 1e-3  # smaller beliefs are not counted, which keeps the counts of many classes sparse
_CROWDED = 100  # equal votes on one row, such as a test question, whose pairs would not fit in memory


class Votes:
    """An annotator has one vote on a row, and copies of an annotator share theirs.

    Attributes:
        annotator: Of each column. There is one for each annotator and class that they ever voted for.
        label: The class of each column.
        table: Sparse ``[N, columns]``.
        cast: The votes in each column.
        weights: What each annotator's votes count for.
    """

    def __init__(self, entries: Entries, shape: tuple[int, int], names: Sequence[Hashable]) -> None:
        self.shape = shape
        self.names = names
        rows = entries.rows.astype(np.int64)
        annotators = entries.sources.astype(np.int64)
        _, visit, repeats = np.unique(rows * len(names) + annotators, return_inverse=True, return_counts=True)
        keys, column = np.unique(annotators * shape[1] + entries.labels, return_inverse=True)
        self.annotator, self.label = np.divmod(keys, shape[1])
        self.table = sparse(rows, column, 1 / repeats[visit], (shape[0], len(keys)))
        self.cast = np.asarray(self.table.sum(0), np.float32)
        self.repeats = len(rows) - len(repeats)
        self.likeness = self._likeness()
        copies = self.likeness.sum(1)
        voting = self.by_annotator(self.cast) > 0
        # Two who always agree may both be right. It takes a third voice to tell, and until then they keep the lead.
        third_voice = ramp((voting / (1 + copies)).sum(), 1, 3)
        self.weights = np.asarray(1 / (1 + third_voice * copies), np.float32)

    def by_annotator(self, of_columns: Any) -> Any:
        """Add up an array ``[columns, ...]``, dense or sparse, for each annotator."""
        columns = np.arange(len(self.annotator))
        return sparse(self.annotator, columns, np.ones(len(columns)), (len(self.names), len(columns))) @ of_columns

    def by_class(self, weights: Any) -> Any:
        """Sparse ``[N, K]``: each row's votes for each class, where each column has a weight."""
        columns = np.arange(len(self.label))
        table = self.table @ sparse(columns, self.label, weights, (len(columns), self.shape[1]))
        table.eliminate_zeros()
        return table

    def _likeness(self) -> Any:
        """Sparse ``[annotators, annotators]``: how nearly each is a copy of each other."""
        votes = self.table.tocoo()
        _, cell = np.unique(votes.row.astype(np.int64) * self.shape[1] + self.label[votes.col], return_inverse=True)
        weights = votes.data * (np.bincount(cell)[cell] <= _CROWDED)
        who = sparse(self.annotator[votes.col], cell, weights, (len(self.names), len(cell)))
        who.eliminate_zeros()
        equal = scipy.sparse.coo_array(who @ who.T)
        cast = (equal.diagonal()[equal.row] + equal.diagonal()[equal.col]) / 2
        likeness = ramp(equal.data / cast, *_COPIED) * ramp(cast, *TELLING) * (equal.row != equal.col)
        return sparse(equal.row, equal.col, likeness, equal.shape)

    def seen_in(self, rows: Ids, belief: Table) -> Any:
        """Sparse ``[columns, K]``: how often such a vote was cast on one of these rows of each true class."""
        return self.table[rows].T @ sparse_above(belief, NEGLIGIBLE)

    def tally(self, believe: Callable[[Ids], Table]) -> Any:
        """The same for all rows."""
        return reduce(add, (self.seen_in(rows, believe(rows)) for rows in runs_of_rows(self.shape))).tocsr()

    def right(self, seen: Any) -> Any:
        """How many of each column's votes were for the true class."""
        columns = np.arange(len(self.label))
        return seen.multiply(sparse(columns, self.label, np.ones(len(columns)), seen.shape)).sum(1)

    def accuracies(self, seen: Any) -> tuple[Any, Any]:
        """Each annotator's number of votes, and the share of them that is right."""
        cast = self.by_annotator(self.cast).round().astype(int)
        return cast, self.by_annotator(self.right(seen)) / np.where(cast > 0, cast, np.nan)

    def copies(self) -> list[tuple[Hashable, Hashable]]:
        """The pairs of annotators that are more copies of each other than not."""
        pairs = zip(*scipy.sparse.triu(self.likeness > 0.5).nonzero(), strict=True)
        return [(self.names[first], self.names[second]) for first, second in pairs]

    def notes(self) -> list[str]:
        notes = []
        if self.repeats:
            notes.append(
                f"{self.repeats:,} votes come from an annotator who had already voted on that row. Each annotator"
                " counts once on a row, and differing answers share that one vote."
            )
        if pairs := [f"{first} and {second}" for first, second in self.copies()]:
            shown = pairs[:5]
            if len(pairs) > 5:
                shown.append(f"and {len(pairs) - 5:,} more pairs")
            notes.append(f"Some annotators nearly always vote alike, and count as one: {'; '.join(shown)}.")
        return notes
