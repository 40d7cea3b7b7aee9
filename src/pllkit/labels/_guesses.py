"""Labels taken at their word, with a fixed doubt."""

from typing import Any

import numpy as np
import scipy.sparse

from pllkit.labels._base import Known, LabelModel
from pllkit.labels._tables import Ids, Table, log, runs_of_rows, shares_of

_DOUBT = 0.3  # a usual share of wrong labels among a model's or a rule's; the file cannot show the true one
_NEGLIGIBLE = 0.01  # of a row's best probability


class Guesses(LabelModel):
    """Votes, ranks or scores say how likely each class is, and nothing is learnt about them.

    Args:
        label_weights: Where a row's add up to less than 1, the rest is spread over all classes.
        power: Of the likelihood.
    """

    def __init__(self, label_weights: Any, known: Known, power: float = 1.0) -> None:
        super().__init__(label_weights, known)
        self.power = power

    @classmethod
    def of_belief(cls, belief: Table, known: Known, silent: Any = False, power: float = 1.0) -> "Guesses":
        """A belief ``[N, K]`` in the place of annotations, except in the ``silent`` rows."""
        speaks = ~np.broadcast_to(silent, len(belief))
        parts = []
        for rows in runs_of_rows(belief.shape):
            table = belief[rows]
            matters = table > _NEGLIGIBLE * table.max(1, keepdims=True)
            parts.append(scipy.sparse.csr_array(shares_of(table * matters) * speaks[rows, None]))
        stacked = scipy.sparse.csr_array(scipy.sparse.vstack(parts))  # SciPy 1.11 stacks arrays into a matrix
        return cls(stacked, known, power)

    def _of_annotations(self, rows: Ids) -> Table:
        sure = (1 - _DOUBT) * self.totals[rows, None].clip(max=1)
        return self.power * log(sure * self.annotation_probs(rows) + (1 - sure) / self.shape[1])
