"""Candidate sets, such as the names in a caption."""

from typing import Any

import numpy as np

from pllkit._backend import backend_of
from pllkit.functional import evidence, missing_rates, tally
from pllkit.labels._base import Known, LabelModel
from pllkit.labels._slips import least_slip
from pllkit.labels._tables import Ids, Table, log, ramp, shares_of, softmax

_SLIPS = np.linspace(0.001, 0.9, 60, dtype=np.float32)
_SLIP_COST = 10.0  # in nats: where the predictions tell little, the sets are trusted, and slip once in this many
_TELLING_GAIN = 150.0  # nats that predictions must explain for that cost to turn round, in favour of trusting them
# Vague predictions with sound sets explain nearly as much as sharp ones with unsound sets. So each slip is tried with
# the predictions sharpened too, or the loop would stay with the first.
_POWERS = (1, 2, 4)
_BEYOND_CHANCE = (2.0, 6.0)  # standard errors by which predictions must beat chance, to count a little and in full


class Sets(LabelModel):
    """A set holds the true label, unless it slipped and has nothing to do with the row.

    ``P(S | y) / P(S) = (1 - slip) P(y | S) / P(y) + slip``, where ``P(y | S)`` is even over the candidates and ``P(y)``
    is its mean over the rows. The usual losses leave out that divisor, which lets a class that is a candidate in most
    rows swallow the rare ones. ``slip`` is learnt from held-out predictions.
    """

    hidden = 0.0  # that is what a slip is
    learnt = (*LabelModel.learnt, "slip")

    def __init__(self, said: Any, known: Known) -> None:
        super().__init__(said, known)
        self.slip = 1 / _SLIP_COST
        self._fits = np.zeros((len(_POWERS), len(_SLIPS)))

    def _of_annotations(self, rows: Ids) -> Table:
        return log((1 - self.slip) * self.own(rows) / self.own_shares + self.slip)

    def observe(self, rows: Ids, belief: Table, prediction: Table | None = None) -> None:
        super().observe(rows, belief)
        if prediction is not None:
            said = ~self.silent[rows]
            ratios, prediction = self.own(rows[said]) / self.own_shares, np.maximum(prediction[said], 1e-8)
            for fits, power in zip(self._fits, _POWERS, strict=True):
                explained = np.einsum("nk,nk->n", shares_of(prediction**power), ratios)[:, None]
                fits += np.log((1 - _SLIPS) * explained + _SLIPS).sum(0)

    def learn_slip(self, rows: Ids, prediction: Table) -> None:
        """Set ``slip`` from how often the surest predictions miss their set.

        This is for a network's predictions, whose likelihood says little: it rises as the network memorises the sets.
        """
        said = ~self.silent[rows]
        mask = self.said[rows[said]].toarray() > 0
        if not len(mask):
            return
        xp = backend_of(mask)
        totals = tally(xp, evidence(xp, prediction[said], mask))
        counted, missed, _ = totals.sum(1)
        miss_by_chance = max(1 - mask.mean(0)[prediction[said].argmax(1)].mean(), _SLIPS[0])
        error = np.sqrt(counted * miss_by_chance * (1 - miss_by_chance) + 1)
        trust = ramp((counted * miss_by_chance - missed) / error, *_BEYOND_CHANCE)
        slip = trust * missing_rates(xp, totals).shown / miss_by_chance
        if (mask.sum(1) == 1).all():  # a single label is overruled only on evidence
            slip = min(slip, least_slip(log(prediction[said]), mask.astype(np.float32)))
        self.slip = float(np.clip(slip, _SLIPS[0], _SLIPS[-1]))

    def update(self) -> None:
        super().update()
        if self._fits.any():
            fits = self._fits.max(0)
            cost = _SLIP_COST * (1 - 2 * ramp(fits.max(), 0, _TELLING_GAIN))
            self.slip = float(softmax(fits - cost * _SLIPS) @ _SLIPS)
        self._fits[:] = 0
