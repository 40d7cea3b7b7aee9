"""Candidate sets, such as the names in a caption. A single label is a set of one."""

from typing import Any

import numpy as np

from pllkit._backend import backend_of
from pllkit.functional import evidence, missing_rates, tally
from pllkit.labels._base import Known, LabelModel
from pllkit.labels._slips import SLIPS, slip_profile
from pllkit.labels._tables import Ids, Table, log, ramp, softmax

_SLIP_COST = 10.0  # in nats: where the predictions tell little, the sets are trusted, and slip once in this many
_TELLING_GAIN = 150.0  # nats that predictions must explain for that cost to turn round, in favour of trusting them
BEYOND_CHANCE = (2.0, 6.0)  # standard errors by which predictions must beat chance, to count a little and in full


class Sets(LabelModel):
    """A set holds the true label, unless it slipped and has nothing to do with the row.

    ``P(S | y)`` is proportional to ``(1 - slip) [y in S] / (|S| false_shares[y]) + slip``.

    Args:
        discounts_popular: Whether a class is a false candidate as often as it is listed, so that being listed says
            less of a popular one. Otherwise all false candidates are equally likely, as the usual losses assume.

    Attributes:
        most_slip: A bound on ``slip``.
    """

    def __init__(self, label_weights: Any, known: Known, discounts_popular: bool = False) -> None:
        super().__init__(label_weights, known)
        even = np.full(self.shape[1], 1 / self.shape[1], np.float32)
        self.false_shares = self.annotation_shares if discounts_popular else even
        self.slip = 1 / _SLIP_COST
        self.most_slip = float(SLIPS[-1])

    def _ratios(self, rows: Ids) -> Table:
        return np.asarray(self.annotation_probs(rows) / self.false_shares)

    def _of_annotations(self, rows: Ids) -> Table:
        slip = min(self.slip, self.most_slip)
        return log((1 - slip) * self._ratios(rows) + slip)

    def learn_from_held_out(self, rows: Ids, prediction: Table) -> None:
        """Set ``slip`` to its posterior mean."""
        labelled = ~self.silent[rows]
        profile = slip_profile(log(prediction[labelled]), self._ratios(rows[labelled]))
        cost = _SLIP_COST * (1 - 2 * ramp(profile.max(), 0, _TELLING_GAIN))
        self.slip = float(softmax(profile - cost * SLIPS) @ SLIPS)

    def learn_from_network(self, rows: Ids, prediction: Table) -> None:
        """Set ``slip`` from how often the surest predictions miss their set.

        A network's likelihood would say little: it rises as the network memorises the sets.
        """
        labelled = ~self.silent[rows]
        mask = self.label_weights[rows[labelled]].toarray() > 0
        prediction = prediction[labelled]
        if not len(mask):
            return
        xp = backend_of(mask)
        totals = tally(xp, evidence(xp, prediction, mask))
        counted, missed, _ = totals.sum(1)
        miss_by_chance = max(1 - mask.mean(0)[prediction.argmax(1)].mean(), SLIPS[0])
        error = np.sqrt(counted * miss_by_chance * (1 - miss_by_chance) + 1)
        trust = ramp((counted * miss_by_chance - missed) / error, *BEYOND_CHANCE)
        slip = trust * missing_rates(xp, totals).shown / miss_by_chance
        self.slip = float(np.clip(slip, SLIPS[0], SLIPS[-1]))
