"""Votes of people, or of several models, who each have their own confusions."""

import math
from typing import Any

import numpy as np

from pllkit.labels._base import PRIOR_COUNT, Known
from pllkit.labels._counts import Crowd
from pllkit.labels._tables import Ids, Table, log, ramp, shares_of, sparse
from pllkit.labels._votes import NEGLIGIBLE, Votes

_VARIED = 0.3  # of the share of other answers on the same rows; an annotator who gives fewer counts for less
_KEPT_CELLS = 5_000_000  # up to 40 MB, the terms of all columns are worked out once a round


class People(Crowd):
    """Dawid and Skene's model: an annotator votes for each class with a chance that depends on the true one.

    An annotator's confusions start as the crowd's, scaled to that annotator's accuracy, so that a few votes go far.
    Whoever nearly always presses one button says little, and counts for that much.

    Attributes:
        seen: Sparse ``[columns of the votes, K]``: how often such a vote was cast on a row of each true class.
    """

    pull = 2.0
    """The votes for each true class with which an annotator starts, spread as expected."""

    def __init__(self, votes: Votes, known: Known) -> None:
        self.votes = votes
        self.weights = (votes.weights * _variety(votes))[votes.annotator]
        super().__init__(votes.by_class(self.weights), known)
        self._seen = sparse([], [], [], (len(votes.label), self.shape[1]))
        self.learn(self._seen)

    def accumulate(self, rows: Ids, belief: Table) -> None:
        super().accumulate(rows, belief)
        self._seen = self._seen + self.votes.seen_in(rows, belief)

    def m_step(self) -> None:
        super().m_step()
        self.learn(self._seen.tocsr())
        self._seen = sparse([], [], [], self._seen.shape)

    def learn(self, seen: Any) -> None:
        """Take the counts of a whole round."""
        votes = self.votes
        width = self.shape[1]
        columns = np.arange(seen.shape[0])
        self.seen = seen
        self._terms: tuple[Table, Table] | None = None
        self.true_totals = votes.by_annotator(seen).toarray()
        pooled = (sparse(votes.label, columns, self.weights, (width, len(columns))) @ seen).toarray().T
        self.mistakes = shares_of((pooled + PRIOR_COUNT / width) * (1 - np.eye(width)))  # [true, vote]
        self.skills = self.mean_by_annotator(votes.right(seen), (pooled.trace() + 1) / (pooled.sum() + 2))

    def mean_by_annotator(self, sums: Any, usual: float) -> Any:
        """From the sums over each column's votes to the mean over each annotator's, which starts at ``usual``."""
        return (self.votes.by_annotator(sums) + PRIOR_COUNT * usual) / (self.true_totals.sum(1) + PRIOR_COUNT)

    def expected(self, annotator: Ids, label: Ids) -> Any:
        """What :meth:`chances` would be, were the annotators like the crowd but for their skill."""
        expected = (1 - self.skills[annotator, None]) * self.mistakes.T[label]
        expected[np.arange(len(label)), label] = self.skills[annotator]
        return expected

    def chances(self, columns: Ids) -> Table:
        """``P(the annotator votes for that class | the true label)`` for some columns of the votes, ``[n, K]``."""
        annotator = self.votes.annotator[columns]
        counts = self.pull * self.expected(annotator, self.votes.label[columns]) + self.seen[columns].toarray()
        return np.asarray(counts / (self.pull + self.true_totals[annotator]))

    def _log_terms(self, columns: Ids) -> tuple[Table, Table]:
        """What a vote in each of these columns adds to the log-likelihood, in two tables ``[n, K]``.

        The first is for the vote itself. The second says how much commoner each class is among the annotator's rows
        than among all, as when those come in batches.
        """
        of_votes = self.weights[columns, None].astype(np.float32) * log(self.chances(columns))
        annotators, places = np.unique(self.votes.annotator[columns], return_inverse=True)
        totals = self.true_totals[annotators]
        expected = totals.sum(1, keepdims=True) * self.shares
        return of_votes, log((totals + 1) / (expected + 1))[places]

    def _of_annotations(self, rows: Ids) -> Table:
        votes = self.votes.table[rows]
        if math.prod(self.seen.shape) <= _KEPT_CELLS:
            self._terms = self._terms or self._log_terms(np.arange(votes.shape[1]))
            of_votes, of_batches = self._terms
        else:
            columns = np.flatnonzero(np.bincount(votes.indices))
            votes = votes[:, columns]
            of_votes, of_batches = self._log_terms(columns)
        table = votes @ of_batches
        table /= votes.sum(1)[:, None].clip(1)  # all may have had one batch
        table += votes @ of_votes
        return np.asarray(table)

    def error_correlation(self, rows: Ids, belief: Table) -> float:
        """How much more often two wrong votes fall on one of these rows than the annotators' skills would have them."""
        votes = self.votes.table[rows].tocoo()
        right = self.votes.label[votes.col] == belief.argmax(1)[votes.row]
        annotator = self.votes.annotator[votes.col]
        weights = self.weights[votes.col]
        usual = right.sum() / max(len(right), 1)
        skills = (np.bincount(annotator, right) + PRIOR_COUNT * usual) / (np.bincount(annotator) + PRIOR_COUNT)
        surprise = weights * (right - skills[annotator])
        together = np.square(np.bincount(votes.row, surprise)).sum() - np.square(surprise).sum()
        return float(together / (((np.bincount(votes.row)[votes.row] - 1) * np.square(surprise)).sum() + 1))


def _variety(votes: Votes) -> Table:
    """From 0 for an annotator who always gives one answer, to 1 for one who varies at all as the others do.

    The others are those on the same rows, since an annotator may have been given rows of one class.
    """
    answers = sparse(votes.annotator, votes.label, votes.cast, (len(votes.names), votes.shape[1])).toarray()
    varied = answers.sum(1) - answers.max(1)

    cast = votes.table.tocoo()
    annotator = votes.annotator[cast.col]
    favourite = answers.argmax(1)[annotator]
    weights = cast.data * votes.weights[annotator]
    counts = votes.by_class(votes.weights[votes.annotator])
    others = counts.sum(1)[cast.row] - weights
    others_for_favourite = counts[cast.row, favourite] - weights * (votes.label[cast.col] == favourite)
    disagreeing = (others - others_for_favourite) / others.clip(NEGLIGIBLE)
    expected = np.bincount(annotator, cast.data * disagreeing, len(votes.names))

    may_be_chance = ramp(expected, 2 * PRIOR_COUNT, PRIOR_COUNT)
    variety = np.maximum(ramp(varied / np.maximum(expected, 1), 0, _VARIED), may_be_chance)
    return np.asarray(variety.clip(NEGLIGIBLE))  # a row's only vote still stands
