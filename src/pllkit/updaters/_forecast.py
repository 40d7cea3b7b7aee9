"""Joins what a network predicts with what the rows' vectors say, and keeps the classes in balance."""

import numpy as np
from numpy.typing import NDArray

from pllkit.labels import BEYOND_CHANCE, Block, Ids, LabelModel, Pool, Ridge, Table, log, ramp, softmax
from pllkit.updaters._balance import class_offsets
from pllkit.updaters._soft import SoftTable

# The weights add up to about 2.5, which sharpens the prediction. The targets must settle in the first epochs, before
# the network has memorised them. With 1.5 it learns wrong labels first, and with 3 it locks in its own errors.
_NETWORK_ALONE = 2.5
_NETWORK_WEIGHT = 1.8
_RIDGE_WEIGHT = 0.6
# The share of that sharpness at which the classes are balanced. The rest favours the common classes. At 1, rare
# classes would keep the rows that they got at first by chance; at 0.4, they would lose their own.
_BALANCED_AT = 0.7
# The trust in a network that is wrong on most rows. More would lock in its errors; with none, classes merge.
_WEAK_TRUST = 0.25


def _trust(logits: Table, likelihood: Table) -> float:
    """From 0 to 1. To sharpen a network that has learnt nothing yet would lock in its random start."""
    agreement = np.einsum("nk,nk->n", logits - logits.mean(0), likelihood - likelihood.mean(0))
    return float(ramp(agreement.sum() / (np.linalg.norm(agreement) + 1e-12), *BEYOND_CHANCE))


class Predictions(SoftTable):
    """The network's last prediction for each row that has one."""

    def __init__(self, num_rows: int, num_classes: int) -> None:
        super().__init__(num_rows, num_classes)
        self.present = np.zeros(num_rows, bool)


class Forecast:
    """The logits of each row's true label, before its annotations are heard.

    Class weights and balanced samplers shift a network's predictions, and so does sharpening. Fed back, such a shift
    would grow at every step. So the predictions are rescaled until their mean is that of the targets.

    Args:
        sample: Rows on which the network trains, and of which something is known. The scales are fitted on them.
        heard: For each row, whether the network's prediction counts.
        competence: From 0 to 1: whether the network may be right on most rows.
    """

    def __init__(
        self,
        model: LabelModel,
        predictions: Predictions,
        targets: SoftTable,
        ridge: Ridge | None,
        sample: Ids,
        heard: NDArray[np.bool_],
        competence: float,
    ) -> None:
        self.predictions = predictions
        self.targets = targets
        self.heard = heard
        self.ridge = ridge
        log_likelihood = model.log_likelihood(sample)
        known = heard[sample]
        trust = 1.0
        if known.any():
            trust = _trust(log(predictions.read(sample[known])), softmax(log_likelihood[known]))
        trust = min(trust, max(competence, _WEAK_TRUST))
        full_sharpness = _NETWORK_ALONE if ridge is None else _NETWORK_WEIGHT
        self.sharpness = 1 + trust * (full_sharpness - 1)

        scores = self._scores(sample)
        self.pool = Pool(model.shape[1])
        self.pool.fit(scores, log_likelihood, model)
        self.pool.bias += model.prior_correction

        logits = self._joined(sample, scores)
        balanced_at = 1 + trust * (_BALANCED_AT - 1)
        self.offsets = np.zeros((2, model.shape[1]), np.float32)  # for rows without the network, and with it
        for with_network in (False, True):
            rows = heard[sample] == with_network
            if rows.any() and (with_network or ridge is not None):
                shares = targets.read(sample[rows]).mean(0)
                self.offsets[int(with_network)] = class_offsets(balanced_at * logits[rows], shares) / balanced_at
        self.of_sample = logits + self.offsets[heard[sample].astype(int)]

    def _scores(self, rows: Ids) -> dict[str, Table]:
        if self.ridge is None:
            return {}
        return {"ridge": self.ridge.scores(Block(rows), self.targets.read(rows)[:, None])[:, 0]}

    def _joined(self, rows: Ids, scores: dict[str, Table]) -> Table:
        held_out = self.pool.logits(scores, (len(rows), self.predictions.shape[1]))
        joined = log(self.predictions.read(rows))
        joined *= self.sharpness
        if self.ridge is not None:
            joined += _RIDGE_WEIGHT * held_out
        unheard = ~self.heard[rows]
        joined[unheard] = held_out[unheard]
        return joined

    def logits(self, rows: Ids) -> Table:
        """``[n, K]``. A row with no prediction goes by its vector, or else by the shares of the classes."""
        logits = self._joined(rows, self._scores(rows))
        logits += self.offsets[self.heard[rows].astype(int)]
        return logits
