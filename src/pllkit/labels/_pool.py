"""Weighs several learners by how well their held-out predictions explain the annotations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pllkit.labels._base import ROWS_PER_CLASS, LabelModel
from pllkit.labels._tables import Table, log, shares_of, softmax

_PENALTY = 0.1  # in nats, on each squared weight and offset; it only keeps a perfect fit finite
_STEPS = 10  # of L-BFGS in each round of the loop


class Pool:
    """The logits of a prediction are a bias plus the learners' scores, each times a weight that is not negative.

    Args:
        weights: Fixed ones, with no bias. By default both are learnt.
    """

    def __init__(self, num_classes: int, weights: Mapping[str, float] | None = None) -> None:
        self.weights, self.learns = dict(weights or {}), weights is None
        self.bias = self._offsets = np.zeros(num_classes, np.float32)

    def logits(self, scores: Mapping[str, Table], shape: tuple[int, ...]) -> Table:
        """Join scores ``[..., K]``. Those without weight may be absent."""
        total = np.full(shape, self.bias)
        for name, table in scores.items():
            total += np.float32(self.weights[name]) * table
        return total

    def fit(
        self, scores: Mapping[str, Table], min_gains: Mapping[str, float], log_likelihood: Table, model: LabelModel
    ) -> None:
        """Raise the likelihood of some rows' annotations, going on from the last call. The tables are ``[n, K]``."""
        self.bias = log(model.shares)
        if not scores:
            return
        import scipy.optimize  # slow to load, and votes alone do without it

        tables, likelihood = np.stack(list(scores.values())), softmax(log_likelihood)
        for _ in range(0 if model.learns_shares else _STEPS):  # else leaning to a class would pass for skill
            likelihood = shares_of(likelihood * model.shares / (shares_of(likelihood * model.shares).mean(0) + 1e-6))
        means, (count, num_rows, width) = tables.mean(1), tables.shape
        tables -= means[:, None]
        tables = (tables - tables.mean(2, keepdims=True)).reshape(count, -1)
        costs = num_rows * np.concatenate([[min_gains[name] for name in scores], np.zeros(width)])
        # In these units the slopes are of one size, so that a few steps are enough.
        units = np.concatenate([1 / (tables.std(1) + 0.1), np.full(width, 2)]).astype(np.float32)

        def objective(scaled: Any) -> tuple[float, Any]:
            point = scaled.astype(np.float32) * units
            prediction = softmax((point[:count] @ tables).reshape(num_rows, width) + (self.bias + point[count:]))
            joint = prediction * likelihood
            errors = prediction - shares_of(joint)
            loss = (costs + _PENALTY * point) @ point - np.log(joint.sum(1)).sum(dtype=np.float64)
            slopes = np.concatenate([tables @ errors.ravel(), errors.sum(0)]) + costs + 2 * _PENALTY * point
            return float(loss) / num_rows, slopes.astype(np.float64) * units / num_rows

        free = model.learns_shares and num_rows >= ROWS_PER_CLASS * width
        reach = np.full(width, np.inf if free else 0)
        bounds = scipy.optimize.Bounds(np.r_[np.zeros(count), -reach], np.r_[np.full(count, np.inf), reach])
        start = np.concatenate([[self.weights.get(name, 1 / count) for name in scores], self._offsets]) / units
        found = scipy.optimize.minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": _STEPS})
        weights, self._offsets = np.split(found.x.astype(np.float32) * units, [count])
        self.weights = dict(zip(scores, weights.tolist(), strict=True))
        self.bias = self.bias + self._offsets - weights @ means
