"""The annotations of a job over its classes: their plain labels, and the model that suits them."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._checks import row_blocks
from pllkit.candidates import Annotations, CandidateSet, Ints
from pllkit.labels._base import Known, LabelModel
from pllkit.labels._counts import Counts, in_votes
from pllkit.labels._guesses import Guesses
from pllkit.labels._people import People
from pllkit.labels._popularity import Joining, how_classes_join
from pllkit.labels._ratings import GradeCounts, Raters
from pllkit.labels._rules import Rules
from pllkit.labels._sets import Sets
from pllkit.labels._tables import Ids, Table, sparse
from pllkit.labels._votes import Votes

_FEW_ROWS = 1 / 3  # where fewer have a second vote or candidate, there is in effect one label a row
_NEXT_RANK = 0.3  # a label is this much as likely as the one before it
_NEXT_GRADE = 0.1  # on a scale, a label also names the classes beside it with this weight


class Given:
    """Annotations, over the classes that are ``seen``.

    Attributes:
        votes: With the annotators' names, if there are any.
        label_weights: Sparse ``[N, K]``: the votes for each class, its score, or a weight for its rank.
        leaders: Sparse ``[N, K]``: the classes that lead in each row, which is all of a set's.
        is_single: Whether there is nothing to weigh against each row's leading label. That goes for one label a row,
            whoever made it; for a model's lower ranks, which err with its first; and for rules, which seldom overlap.
    """

    def __init__(self, labels: Annotations | CandidateSet, seen: NDArray[np.bool_], known: Known) -> None:
        self.known = known
        self.shape = len(labels), int(seen.sum())
        self.votes: Votes | None = None
        places = (np.cumsum(seen) - 1).astype(np.int32)
        if isinstance(labels, CandidateSet):
            self.kind = "sets"
            self.label_weights = self._of_sets(labels, places)
        else:
            self.kind = labels.kind
            self.label_weights = self._of_annotations(labels, places)
        self.leaders = _row_maxima(self.label_weights)

        heard = np.diff(self.label_weights.indptr) > 0
        if self.votes is not None:
            has_second = np.diff(self.votes.table.indptr) > 1
        elif self.kind in ("votes", "sets"):
            has_second = self.label_weights.sum(1) > 1.5
        else:
            has_second = np.diff(self.leaders.indptr) > 1
        self.is_single = bool(has_second.sum() <= _FEW_ROWS * heard.sum())
        if self.are_rules:
            self.is_single = known.shares is None

    def _of_sets(self, sets: CandidateSet, places: Ints) -> Any:
        starts, ids, _ = sets._rows
        is_partial = np.repeat(sets.sizes < self.shape[1], sets.sizes)  # a row that lists every class says nothing
        table = scipy.sparse.csr_array((is_partial.astype(np.float32), places[ids], starts.copy()), self.shape)
        table.eliminate_zeros()
        return table

    def _of_annotations(self, labels: Annotations, places: Ints) -> Any:
        entries = labels._entries._replace(labels=places[labels._entries.labels])
        if labels.annotators is not None:
            self.votes = Votes(entries, self.shape, labels.annotators)
            return self.votes.by_class(self.votes.weights[self.votes.annotator])
        table = sparse(entries.rows, entries.labels, entries.values, self.shape)
        if labels.kind == "votes":
            table.data = in_votes(table.data, len(labels))
        elif labels.kind == "ranks" or entries.values.min() <= 0 or table.sum(1).max() > 1.02:  # no probabilities
            table = sparse(entries.rows, entries.labels, _NEXT_RANK ** entries.sources.clip(max=20), self.shape)
        return table

    @property
    def are_rules(self) -> bool:
        return self.votes is not None and self.known.source == "rules"

    @cached_property
    def agreed(self) -> Ids:
        """The label on which each row's annotations agree, or -1. It is overruled only on evidence."""
        named = self.leaders if self.is_single else self.label_weights
        is_agreed = np.diff(named.indptr) == 1
        if not self.is_single and (self.are_sets or self.known.shares is not None):
            is_agreed[:] = False  # the rows with several candidates, or the shares, speak for these too
        return np.where(is_agreed, np.append(named.indices, -1)[named.indptr[:-1]], -1)

    @property
    def are_sets(self) -> bool:
        """Whether nothing ranks a row's candidates."""
        return self.votes is None and (self.kind != "votes" or bool((self.label_weights.data == 1).all()))

    @cached_property
    def joining(self) -> Joining:
        """How the false candidates get into the sets."""
        if self.is_single:
            return "random"
        return how_classes_join(self.leaders)

    def model(self) -> LabelModel:
        """A new model of the annotations, which has learnt nothing yet."""
        if self.is_single or self.are_sets:
            return self.as_sets(discounts_popular=self.joining == "popular")
        is_scale = self.known.scale is not None
        if self.votes is None:
            if is_scale:
                return GradeCounts(self.label_weights, self.known)
            return Counts(self.label_weights, self.known)
        if self.are_rules:
            return Rules(self.votes, self.known)
        if is_scale:
            return Raters(self.votes, self.known)
        return People(self.votes, self.known)

    def as_sets(self, discounts_popular: bool = False) -> Sets:
        """A model of each row's leading classes alone."""
        return Sets(self._with_next_grades(self.leaders), self.known, discounts_popular)

    def as_guesses(self, power: float = 1.0) -> Guesses:
        """The annotations at their word."""
        return Guesses(self._with_next_grades(self.label_weights), self.known, power)

    def _with_next_grades(self, weights: Any) -> Any:
        if (scale := self.known.scale) is None:
            return weights
        is_next = np.abs(scale - scale[:, None]) == 1
        return weights @ scipy.sparse.csr_array(np.eye(len(scale)) + _NEXT_GRADE * is_next, dtype=np.float32)

    def plain_labels(self, belief: Table, rows: Ids | None = None) -> Ids:
        """The majority vote or first guess of all rows or of some, or -1 where nothing was said.

        Their ``belief`` breaks a tie, which so counts as no change.
        """
        leaders = self.leaders if rows is None else self.leaders[rows]
        blocks = row_blocks(*belief.shape)
        labels = np.concatenate([np.where(leaders[block].toarray(), belief[block], -1).argmax(1) for block in blocks])
        return np.where(np.diff(leaders.indptr) > 0, labels, -1)


def _row_maxima(table: Any) -> Any:
    """1 in the cells of a sparse table that are the largest of their row, but for rounding."""
    largest = np.repeat(table.max(1).toarray().ravel(), np.diff(table.indptr))
    maxima = table.copy()
    maxima.data = (table.data >= largest * (1 - 1e-6)).astype(np.float32)
    maxima.eliminate_zeros()
    return maxima
