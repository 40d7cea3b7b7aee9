"""Weighs several learners by how well their held-out predictions explain the annotations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pllkit.labels._base import PRIOR_COUNT, LabelModel
from pllkit.labels._tables import Table, log, shares_of, softmax

_PENALTY = 0.1  # in nats, on each squared weight and offset; it only keeps a perfect fit finite
_STEPS = 10  # of L-BFGS in each round of the loop


class Pool:
    """The logits of a prediction are a bias plus the learners' scores, each times a weight that is not negative.

    Args:
        weights: Fixed ones, with no bias. By default both are learnt.
    """

    def __init__(self, num_classes: int, weights: Mapping[str, float] | None = None) -> None:
        self.weights = dict(weights or {})
        self.learns = weights is None
        self.bias = np.zeros(num_classes, np.float32)
        self._offsets = np.zeros(num_classes, np.float32)

    def logits(self, scores: Mapping[str, Table], shape: tuple[int, ...]) -> Table:
        """Join scores ``[..., K]``. Those without weight may be absent."""
        total = np.full(shape, self.bias)
        for name, table in scores.items():
            total += np.float32(self.weights[name]) * table
        return total

    def fit(self, scores: Mapping[str, Table], log_likelihood: Table, model: LabelModel) -> None:
        """Raise the likelihood of some rows' annotations, going on from the last call. The tables are ``[n, K]``."""
        self.bias = log(model.shares)
        if not scores:
            return
        import scipy.optimize  # slow to load, and votes alone do without it

        likelihood = softmax(log_likelihood)
        if not model.learns_shares:
            likelihood = _with_shares(likelihood, model.shares)
        tables = np.stack(list(scores.values()))
        count, num_rows, num_classes = tables.shape
        # Each learner's own class shares are taken out, since the bias has them. Its mean logits would not do: those
        # of a class that lies far out are low, however common it is.
        log_priors = log(softmax(tables).mean(1))
        tables -= log_priors[:, None]
        tables = (tables - tables.mean(2, keepdims=True)).reshape(count, -1)
        # In these units the slopes are of one size, so that a few steps are enough.
        units = np.concatenate([1 / (tables.std(1) + 0.1), np.full(num_classes, 2)]).astype(np.float32)

        def objective(scaled: Any) -> tuple[float, Any]:
            point = scaled.astype(np.float32) * units
            weights, offsets = np.split(point, [count])
            prediction = softmax((weights @ tables).reshape(num_rows, num_classes) + (self.bias + offsets))
            joint = prediction * likelihood
            errors = prediction - shares_of(joint)
            loss = _PENALTY * point @ point - np.log(joint.sum(1)).sum(dtype=np.float64)
            slopes = np.concatenate([tables @ errors.ravel(), errors.sum(0)]) + 2 * _PENALTY * point
            return float(loss) / num_rows, slopes.astype(np.float64) * units / num_rows

        learns_offsets = model.learns_shares and num_rows >= PRIOR_COUNT * num_classes
        reach = np.full(num_classes, np.inf if learns_offsets else 0)
        bounds = scipy.optimize.Bounds(np.r_[np.zeros(count), -reach], np.r_[np.full(count, np.inf), reach])
        start = np.concatenate([[self.weights.get(name, 1 / count) for name in scores], self._offsets]) / units
        found = scipy.optimize.minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": _STEPS})
        weights, self._offsets = np.split(found.x.astype(np.float32) * units, [count])
        self.weights = dict(zip(scores, weights.tolist(), strict=True))
        self.bias = self.bias + self._offsets - weights @ log_priors


def _with_shares(likelihood: Table, shares: Table) -> Table:
    """Rescale the classes until they get their shares, since leaning to a class would otherwise pass for skill."""
    for _ in range(_STEPS):
        found = shares_of(likelihood * shares).mean(0)
        likelihood = shares_of(likelihood * shares / (found + 1e-6))
    return likelihood
