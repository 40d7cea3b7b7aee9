"""Predicts each row's label from its vector, without that row's own target."""

import numpy as np

from pllkit._checks import row_blocks
from pllkit.labels import Ids, Table, log_share
from pllkit.updaters._soft import SoftTable
from pllkit.updaters._vectors import RowVectors

_PENALTY = 1.0  # on vectors of length 1; from 0.2 to 1 the accuracy is the same


class Ridge:
    """A ridge regression from the vectors to the targets, in time that is linear in the rows.

    Args:
        teaching: The rows to learn from. Each has a vector.
    """

    def __init__(self, vectors: RowVectors, targets: SoftTable, teaching: Ids) -> None:
        self.vectors = vectors
        self.targets = targets
        self.taught = np.zeros(targets.shape[0], np.float32)
        self.taught[teaching] = 1
        self.centre, self.spread = vectors.moments()
        gram = _PENALTY * np.eye(vectors.width)
        products = np.zeros((vectors.width, targets.shape[1]))
        point_sum = np.zeros(vectors.width)
        target_sum = np.zeros(targets.shape[1])
        for block in row_blocks(len(teaching), max(vectors.width, targets.shape[1])):
            points = self._points(teaching[block])
            table = targets.read(teaching[block])
            gram += points.T @ points
            products += points.T @ table
            point_sum += points.sum(0)
            target_sum += table.sum(0)
        self.mean = (target_sum / len(teaching)).astype(np.float32)
        inverse = np.linalg.inv(gram)
        self.inverse = inverse.astype(np.float32)
        self.coefficients = (inverse @ (products - np.outer(point_sum, self.mean))).astype(np.float32)

    def _points(self, rows: Ids) -> Table:
        """Standardised, and of length 1. A row without a vector is at the origin."""
        points = (self.vectors.read(rows) - self.centre) / self.spread
        lengths = np.linalg.norm(points, axis=1).clip(1e-12)
        return np.asarray(points * (self.vectors.present[rows] / lengths)[:, None])

    def scores(self, rows: Ids) -> Table:
        """Logits ``[n, K]``, as if each row had been left out. The rows' targets must be those that were taught."""
        points = self._points(rows)
        leverage = (np.einsum("nd,nd->n", points @ self.inverse, points) * self.taught[rows])[:, None]
        own_part = leverage * (self.targets.read(rows) - self.mean)
        return log_share(self.mean + (points @ self.coefficients - own_part) / (1 - leverage))
