"""What every model of the annotations offers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pllkit.labels._tables import Ids, Table, log, shares_of, softmax

Source = Literal["people", "rules", "model"]

ROWS_PER_CLASS = 5  # fewer cannot tell anything about the share of one class
_OTHERWISE_ODDS = 19.0  # against all other classes together; only clear features overrule that
_HOLD = 2.0  # a class that is a tenth short of its given share has its odds raised by about a fifth


@dataclass(frozen=True)
class Known:
    """What the user knows, with the classes as columns.

    Attributes:
        shares: How common each class is.
        otherwise: The likely class of a row on which nothing was said.
        scale: The place of each class on a scale, if the classes are ordered.
    """

    source: Source
    shares: Table | None = None
    otherwise: int | None = None
    scale: Ids | None = None


class LabelModel:
    """How annotations arise from the true label.

    A round of learning shows it all rows through :meth:`observe`, and ends with :meth:`update`.

    Args:
        said: Sparse ``[N, K]``: how strongly each row's annotations name each class. An empty row says nothing.

    Attributes:
        shares: How common each class is, as given or as believed so far.
        lift: Added to the logits of every row, to bring the belief near the given shares.
        mends: Added to the log-likelihood, ``[N, K]``, where checked rows have shown it to be wrong.
    """

    kept = 0.0
    """The share of every belief that stays with the annotations as they were given."""
    hidden = 0.1
    """The share of rows on which the source is wrong in a way that leaves no trace. Only checked rows can show it."""
    learnt: tuple[str, ...] = ("shares", "lift")
    """The attributes that a checkpoint must hold."""

    def __init__(self, said: Any, known: Known) -> None:
        self.said, self.known, self.shape = said, known, (int(said.shape[0]), int(said.shape[1]))
        self.totals = np.asarray(said.sum(1), np.float32)
        self.silent = self.totals == 0
        named = said.T @ (1 / np.where(self.silent, 1, self.totals)) + 1 / self.shape[1]
        if known.otherwise is not None:
            named[known.otherwise] += self.silent.sum()
        self.own_shares = shares_of(named)
        self.shares = self.own_shares if known.shares is None else known.shares
        self.learns_shares = known.shares is None
        self.lift = np.zeros(self.shape[1], np.float32)
        self.mends: Table | None = None
        self._believed = np.zeros(self.shape[1])

    def own(self, rows: Ids) -> Table:
        """What the annotations of some rows say by themselves, as probabilities ``[n, K]``."""
        table = shares_of(self.said[rows].toarray())
        table[self.silent[rows]] = softmax(log(self.shares) + self._of_silence())
        return table

    def log_likelihood(self, rows: Ids) -> Table:
        """``log P(the annotations | the true label)``, ``[n, K]``, up to a constant in each row."""
        table = self._of_annotations(rows)
        table[self.silent[rows]] = self._of_silence()
        return table if self.mends is None else table + self.mends[rows]

    def _of_annotations(self, rows: Ids) -> Table:
        raise NotImplementedError

    def _of_silence(self) -> Table:
        table = np.zeros(self.shape[1], np.float32)
        if self.known.otherwise is not None:
            table[self.known.otherwise] = np.log(_OTHERWISE_ODDS * (self.shape[1] - 1))
        return table

    def worth(self, rows: Ids) -> Table:
        """What the log-likelihood of each row counts for, ``[n, 1]``."""
        return np.ones((len(rows), 1), np.float32)

    def belief(self, rows: Ids, logits: Table, log_likelihood: Table) -> Table:
        """Bayes' rule on the ``logits`` of a prediction, beside the share ``kept`` of the annotations as given."""
        belief = softmax(logits + log_likelihood)
        if self.kept:
            belief += self.kept * (self.own(rows) - belief) * ~self.silent[rows, None]
        return belief

    def posterior(self, rows: Ids, logits: Table) -> Table:
        """Bayes' rule alone. It is too sure of the labels, but fair to the annotators, whom ``kept`` would flatter."""
        return softmax(logits + self.log_likelihood(rows))

    def lesson(self, rows: Ids, prediction: Table, log_likelihood: Table) -> Table:
        """The belief that this model should learn from.

        It has the full log-likelihood, since a vaguer belief would flatten that, and grow vaguer still. And where there
        are many votes they judge each other, since a prediction may have learnt the errors of some.
        """
        say = np.square(self.worth(rows))
        return self.belief(rows, say * log(prediction) + (1 - say) * (log(self.shares) + self.lift), log_likelihood)

    def observe(self, rows: Ids, belief: Table, prediction: Table | None = None) -> None:
        """Note the belief about some rows and, if there is one, the held-out prediction that it came from."""
        self._believed += belief.sum(0)

    def update(self) -> None:
        """Learn from all that was observed since the last call."""
        start = self.own_shares if self.learns_shares else self.shares
        believed = shares_of(self._believed + ROWS_PER_CLASS * self.shape[1] * start)
        self._believed = np.zeros(self.shape[1])
        if self.learns_shares:
            self.shares = believed
        elif self.known.shares is not None:  # in small steps, since a full one could overshoot
            self.lift += (_HOLD * (log(self.shares) - log(believed)) - self.lift) / (1 + _HOLD)
