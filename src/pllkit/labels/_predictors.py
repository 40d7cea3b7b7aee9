"""What is kept of the learners for new rows. Each is a few arrays, and maps scaled rows to scores ``[n, K]``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit.labels._scaler import Scale, ScaledRows
from pllkit.labels._space import search
from pllkit.labels._tables import IMPOSSIBLE, log_share

Values = NDArray[Any]
Predictor = Callable[[ScaledRows], Values]

CENTRE_SHARPNESS = 20.0  # as if a class had a variance of 0.05 in each direction, in rows of length 1


@dataclass
class Kernel:
    """``exp(-gamma * distance)`` to some anchor rows.

    The distance is the sum of the columns' squared differences, or with ``laplace`` of their absolute ones. The latter
    finds steps in single columns, as a forest does, for a fraction of the time.
    """

    anchors: Values
    gamma: float
    laplace: bool = False

    def distances(self, rows: Values) -> Values:
        if self.laplace:
            from scipy.spatial.distance import cdist  # slow to load, and votes alone do without it

            return np.asarray(cdist(rows, self.anchors, "cityblock"), rows.dtype)
        anchors = self.anchors.astype(rows.dtype, copy=False)
        distances = rows @ (-2 * anchors.T)
        distances += np.square(anchors).sum(1)
        distances += np.square(rows).sum(1, keepdims=True)
        return np.asarray(distances.clip(0))

    def __call__(self, rows: Values) -> Values:
        return np.asarray(np.exp((-self.gamma * self.distances(rows)).clip(IMPOSSIBLE)))


@dataclass
class KernelModel:
    scale: Scale
    kernel: Kernel | None
    coefficients: Values
    intercept: Values

    def __call__(self, rows: ScaledRows) -> Values:
        basis = rows[self.scale]
        if self.kernel is not None:
            basis = self.kernel(basis)
        return log_share(basis @ self.coefficients + self.intercept)


@dataclass
class NeighbourModel:
    scale: Scale
    reference: Values
    targets: Values
    count: int
    fade: float

    def __call__(self, rows: ScaledRows) -> Values:
        nearest = search(rows[self.scale], self.reference.astype(rows[self.scale].dtype), self.count)
        weights = self.fade ** np.arange(nearest.shape[1])
        total = sum(weight * self.targets[column] for weight, column in zip(weights, nearest.T, strict=True))
        return log_share(total / weights.sum())


@dataclass
class CentreModel:
    centres: Values

    def __call__(self, rows: ScaledRows) -> Values:
        half_squares = np.square(self.centres, dtype=np.float64).sum(1) / 2
        return np.asarray(CENTRE_SHARPNESS * (rows["even"] @ self.centres.T - half_squares))


@dataclass
class Ensemble:
    """The sum of the models' scores, each times its weight, and a bias."""

    models: dict[str, Predictor]
    weights: dict[str, float]
    bias: Values

    def __call__(self, rows: ScaledRows) -> Values:
        scores = (self.weights[name] * np.asarray(model(rows)) for name, model in self.models.items())
        return np.asarray(sum(scores) + self.bias)
