"""A model's guesses: one label, a ranked list, or scores."""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from pllkit.candidates import Entries
from pllkit.labels._base import LabelModel
from pllkit.labels._tables import Ids, Table, log, runs_of_rows, shares_of

_NEXT_RANK = 0.3  # a label is this much as likely as the one before it
_NEGLIGIBLE = 0.01  # of a row's best probability


class Guesses(LabelModel):
    """The guess stands, and a prediction only says how sure it is.

    A model errs alike on similar rows, so whatever learns from its guesses learns its errors too. Such a prediction
    cannot overrule a guess. But where it fails to foresee one, that guess is more often wrong.
    """

    kept = 0.6  # the rest is the prediction

    def worth(self, rows: Ids) -> Table:
        return np.asarray(self.silent[rows, None], np.float32)

    def belief(self, rows: Ids, logits: Table, log_likelihood: Table) -> Table:
        belief, own = super().belief(rows, logits, log_likelihood), self.own(rows)
        best = (own == own.max(1, keepdims=True)) | self.silent[rows, None]
        belief[np.arange(len(rows)), (belief * best).argmax(1)] = (1 + _NEGLIGIBLE) * belief.max(1)
        return shares_of(belief)

    def _of_annotations(self, rows: Ids) -> Table:
        return log(self.own(rows) + _NEGLIGIBLE / self.shape[1])


def as_guesses(believe: Callable[[Ids], Table], base: LabelModel, *, everywhere: bool = False) -> Guesses:
    """A belief in the place of the annotations that it came from: where they say something, or ``everywhere``."""
    parts = []
    for rows in runs_of_rows(base.shape):
        belief, said = believe(rows), everywhere | ~base.silent[rows, None]
        parts.append(scipy.sparse.csr_array(belief * (said & (belief > _NEGLIGIBLE * belief.max(1, keepdims=True)))))
    return Guesses(scipy.sparse.vstack(parts, "csr"), base.known)


def with_confidence(guesses: Guesses) -> Guesses:
    """One label a row, whose strength is how sure the model was. The rest is spread over all classes."""
    sure = guesses.totals[:, None]
    return as_guesses(lambda rows: sure[rows] * guesses.own(rows) + (1 - sure[rows]) / guesses.shape[1], guesses)


def strengths(entries: Entries, scored: bool) -> Table:
    """How strongly each ranked or scored label is named. Scores that cannot be probabilities count by their order."""
    if scored and entries.values.min() >= 0 and np.bincount(entries.rows, entries.values).max() < 1.02:
        return entries.values
    return np.asarray(_NEXT_RANK ** entries.sources.clip(max=20), np.float32)
