"""What all votes have in common, and counts of votes whose voters have no names."""

from typing import Any

import numpy as np

from pllkit.labels._base import Known, LabelModel
from pllkit.labels._tables import Ids, Table, softmax

_INDEPENDENT = 2.0  # votes on a row; real voters err together, so four times as many say only twice as much
_STEP = 2.0  # on a scale, the log-odds against a class for each step that the votes are from it on the mean
_MOST_VOTES = 20  # on a mean row; a smaller unit than that share is taken for rounding


class Crowd(LabelModel):
    """Votes of people or of models."""

    kept = 0.25  # without it, a few voters who err alike can pull a whole class over

    def annotation_probs(self, rows: Ids) -> Table:
        """On a scale, the votes speak for their median, and not for the commonest among them."""
        table = super().annotation_probs(rows)
        if (scale := self.known.scale) is not None:
            voted = ~self.silent[rows]
            table[voted] = softmax(-_STEP * table[voted] @ np.abs(scale[:, None] - scale))
        return table

    def evidence_weight(self, rows: Ids) -> Table:
        return np.asarray(np.sqrt(_INDEPENDENT / np.maximum(self.totals[rows, None], _INDEPENDENT)))


class Counts(Crowd):
    """Every vote is wrong with one chance, which is learnt, and is then for any other class.

    Without names, a class that is often mistaken cannot be told from one that is rare, so no confusions are learnt.
    """

    def __init__(self, label_weights: Any, known: Known) -> None:
        super().__init__(label_weights, known)
        self.error = 0.5
        self._errors = 0.0
        self._cast = 0.0

    def _of_annotations(self, rows: Ids) -> Table:
        log_odds = np.log((self.shape[1] - 1) * (1 / self.error - 1))
        return np.asarray(self.label_weights[rows].toarray() * log_odds, np.float32)

    def errors(self, belief: Table) -> Table:
        """How wrong a vote for each class is by a belief, ``[n, K]``."""
        return 1 - belief

    def accumulate(self, rows: Ids, belief: Table) -> None:
        super().accumulate(rows, belief)
        self._errors += float(self.label_weights[rows].multiply(self.errors(belief)).sum())
        self._cast += float(self.totals[rows].sum())

    def m_step(self) -> None:
        super().m_step()
        self.error = (self._errors + 1) / (self._cast + 2)
        self._errors = 0.0
        self._cast = 0.0


def in_votes(counts: Table, num_rows: int) -> Table:
    """Take the smallest count for one vote, so that percentages or weights do as well as counts."""
    if not len(counts):
        return counts
    unit = max(counts.min(), counts.sum(dtype=np.float64) / num_rows / _MOST_VOTES)
    return np.asarray((counts / unit).round(3), np.float32)
