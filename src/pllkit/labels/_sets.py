"""Candidate sets, such as the names in a caption. A single label is a set of one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import backend_of
from pllkit.functional import evidence, missing_rates, tally
from pllkit.labels._base import Known, LabelModel
from pllkit.labels._slips import SLIPS, slip_profile
from pllkit.labels._tables import Ids, Table, log, ramp, softmax

_SLIP_COST = 10.0  # in nats: where the predictions tell little, the sets are trusted, and slip once in this many
_TELLING_GAIN = 150.0  # nats that predictions must explain for that cost to turn round, in favour of trusting them
_ABOUT_HALF = (0.4, 0.6)  # a ramp and not a step, since the bound on an accuracy is noisy
_SUREST_SHARE = 0.05  # of the predictions; even a weak network is right on most of so few
_LEAST_ROOM = 0.1  # or one miss of a class that is in nearly all sets would outweigh many hits
_SUREST_ROWS = 100  # the fewest that show a rate to within a tenth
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

    def _labelled(self, rows: Ids, prediction: Table) -> tuple[NDArray[np.bool_], Table]:
        """The sets and the predictions of those of the rows on which something was said."""
        labelled = ~self.silent[rows]
        return self.label_weights[rows[labelled]].toarray() > 0, prediction[labelled]

    def competence(self, rows: Ids, prediction: Table) -> float:
        """From 0 for a prediction that is shown to be wrong on most rows, to 1 for one that may be right on most.

        A right prediction is in its set more often than a blind one, by a margin that depends on the slips. The surest
        predictions show how large that margin is at least. The mean margin of all, over that, bounds their accuracy.
        """
        mask, prediction = self._labelled(rows, prediction)
        if len(mask) < _SUREST_ROWS:
            return 1.0
        predicted = prediction.argmax(1)
        blind_hits = mask.mean(0)[predicted]
        room = np.maximum(1 - blind_hits, _LEAST_ROOM)  # a common class can beat chance only by little
        margins = (mask[np.arange(len(mask)), predicted] - blind_hits) / room
        count = max(int(_SUREST_SHARE * len(mask)), _SUREST_ROWS)
        surest = margins[np.argsort(-prediction.max(1))[:count]]
        least_margin = surest.mean() - BEYOND_CHANCE[0] * surest.std() / np.sqrt(count)
        if least_margin <= 0:
            return 1.0
        return float(ramp(margins.mean() / least_margin, *_ABOUT_HALF))

    def learn_from_network(self, rows: Ids, prediction: Table, competence: float) -> None:
        """Set ``slip`` from how often the surest predictions miss their set, as far as they have the ``competence``.

        A network's likelihood would say little: it rises as the network memorises the sets.
        """
        mask, prediction = self._labelled(rows, prediction)
        if not len(mask):
            return
        xp = backend_of(mask)
        totals = tally(xp, evidence(xp, prediction, mask))
        counted, missed, _ = totals.sum(1)
        miss_by_chance = max(1 - mask.mean(0)[prediction.argmax(1)].mean(), SLIPS[0])
        error = np.sqrt(counted * miss_by_chance * (1 - miss_by_chance) + 1)
        trust = competence * ramp((counted * miss_by_chance - missed) / error, *BEYOND_CHANCE)
        slip = trust * missing_rates(xp, totals).shown / miss_by_chance
        self.slip = float(np.clip(slip, SLIPS[0], SLIPS[-1]))
