"""Rules, which fire on some rows and name a class."""

import numpy as np

from pllkit.labels._base import Known, LabelModel
from pllkit.labels._counts import Crowd
from pllkit.labels._tables import Ids, Table, log, softmax
from pllkit.labels._votes import Votes

_PRECISION = 0.85  # expected of a rule
_RECALL = 0.8  # a rule that fires on more rows than this share of its class must be wrong on the rest


class Rules(LabelModel):
    """A rule is taken to be right with a fixed chance, or with less if it fires more often than that can be.

    Nothing is learnt from beliefs: rules seldom overlap, so a belief would only confirm the rule that it came from.
    It needs the shares of the classes. Where those are not given it takes them for even, and then only suggests.
    Silence is no evidence, since rules fall silent together, unless the user says what it means.
    """

    kept = Crowd.kept

    def __init__(self, votes: Votes, known: Known) -> None:
        num_rows, width = votes.shape
        shares = np.full(width, 1 / width, np.float32) if known.shares is None else known.shares
        fires = votes.cast / num_rows
        share = shares[votes.label]
        precision = np.clip(_RECALL * share / fires, share, np.maximum(_PRECISION, (1 + share) / 2))
        odds = precision / (1 - precision) * (1 - share) / share
        weights = np.maximum(np.log(odds), 0.01)  # even the broadest rule breaks a tie
        super().__init__(votes.by_class(weights * votes.weights[votes.annotator]), known)
        self._log_shares = log(shares)
        if known.otherwise is None:
            self.shares = shares
            self.learns_shares = False

    def annotation_probs(self, rows: Ids) -> Table:
        return softmax(self._log_shares + self.log_likelihood(rows))

    def _of_annotations(self, rows: Ids) -> Table:
        return np.asarray(self.label_weights[rows].toarray())
