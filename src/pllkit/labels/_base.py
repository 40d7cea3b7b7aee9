"""What every model of the annotations offers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pllkit.labels._tables import Ids, Table, log, shares_of, softmax

Source = Literal["people", "rules", "model"]

PRIOR_COUNT = 5  # the imagined rows with which a class's share or an annotator's skill starts; fewer tell nothing
SHARES_FIRMNESS = 2.0  # a class that is a tenth short of its given share has its odds raised by about a fifth
_OTHERWISE_ODDS = 19.0  # of that class in a silent row, before its features are seen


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

    An E step shows it all rows through :meth:`accumulate`, and :meth:`m_step` then learns from those.

    Args:
        label_weights: Sparse ``[N, K]``: how strongly each row's annotations name each class.

    Attributes:
        silent: Which rows have no annotation.
        annotation_shares: How often each class is named.
        shares: How common each class is, as given or as believed so far.
        prior_correction: Added to the logits of every row, to bring the belief near the given shares.
    """

    kept = 0.0
    """The share of every belief that stays with the annotations as they were given."""

    def __init__(self, label_weights: Any, known: Known) -> None:
        self.label_weights = label_weights
        self.known = known
        self.shape = int(label_weights.shape[0]), int(label_weights.shape[1])
        self.totals = np.asarray(label_weights.sum(1), np.float32)
        self.silent = self.totals == 0

        named = label_weights.T @ (1 / np.where(self.silent, 1, self.totals)) + 1 / self.shape[1]
        if known.otherwise is not None:
            named[known.otherwise] += self.silent.sum()
        self.annotation_shares = shares_of(named)
        self.learns_shares = known.shares is None
        self.first_shares = self.annotation_shares if known.shares is None else known.shares
        self.shares = self.first_shares
        self.prior_correction = np.zeros(self.shape[1], np.float32)
        self._believed = np.zeros(self.shape[1])

    @property
    def prior_logits(self) -> Table:
        """Of a row that nothing has predicted."""
        return log(softmax(log(self.shares) + self.prior_correction))

    def annotation_probs(self, rows: Ids) -> Table:
        """What the annotations of some rows say by themselves, as probabilities ``[n, K]``."""
        weights = self.label_weights[rows].astype(np.float32)
        weights.data /= np.repeat(self.totals[rows], np.diff(weights.indptr)).clip(1e-30)
        table: Table = weights.toarray()
        table[self.silent[rows]] = softmax(log(self.shares) + self._of_silence())
        return table

    def log_likelihood(self, rows: Ids) -> Table:
        """``log P(the annotations | the true label)``, ``[n, K]``, up to a constant in each row."""
        table = self._of_annotations(rows)
        table[self.silent[rows]] = self._of_silence()
        return table

    def _of_annotations(self, rows: Ids) -> Table:
        raise NotImplementedError

    def _of_silence(self) -> Table:
        table = np.zeros(self.shape[1], np.float32)
        if (otherwise := self.known.otherwise) is not None:
            share = self.first_shares[otherwise]
            table[otherwise] = np.log(max(_OTHERWISE_ODDS * (1 - share) / share, 1))
        return table

    def evidence_weight(self, rows: Ids) -> Table:
        """What the log-likelihood of each row counts for, ``[n, 1]``."""
        return np.ones((len(rows), 1), np.float32)

    def belief(self, rows: Ids, logits: Table, log_likelihood: Table) -> Table:
        """Bayes' rule on the ``logits`` of a prediction, beside the share ``kept`` of the annotations as given."""
        belief = softmax(logits + log_likelihood)
        if self.kept:
            kept = np.float32(self.kept) * ~self.silent[rows, None]
            belief *= 1 - kept
            belief += kept * self.annotation_probs(rows)
        return belief

    def accumulate(self, rows: Ids, belief: Table) -> None:
        """Note the belief about some rows."""
        self._believed += belief.sum(0)

    def learn_from_held_out(self, rows: Ids, prediction: Table) -> None:
        """Learn whatever only a prediction can show that has not seen these rows' annotations."""

    def m_step(self) -> None:
        """Learn from all that was accumulated since the last call."""
        start = self.annotation_shares if self.learns_shares else self.shares
        believed = shares_of(self._believed + PRIOR_COUNT * self.shape[1] * start)
        self._believed = np.zeros(self.shape[1])
        if self.learns_shares:
            self.shares = believed
        elif self.known.shares is not None:
            wanted = SHARES_FIRMNESS * (log(self.shares) - log(believed))
            self.prior_correction += (wanted - self.prior_correction) / (1 + SHARES_FIRMNESS)  # a full step overshoots
