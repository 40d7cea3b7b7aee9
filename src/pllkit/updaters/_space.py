"""An encoder's vectors as points, in NumPy."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import row_blocks
from pllkit.labels import NEIGHBOURS, Block, Ids, Table, sample_of

_ONE_LENGTH = 0.01  # of the rows' distance from their mean; lengths that vary less were made equal by an encoder


class VectorSpace:
    """Centres the vectors and gives them length 1. Columns are scaled first, unless all rows had one length."""

    def __init__(self, table: NDArray[Any], num_classes: int) -> None:
        self.points = (table - table.mean(0, np.float64)).astype(np.float32)
        spreads = self.points.std(0)
        lengths = np.linalg.norm(table.astype(np.float64), axis=1)
        if lengths.std() > _ONE_LENGTH * np.linalg.norm(spreads):
            self.points /= spreads.clip(1e-12)
        self.points /= np.linalg.norm(self.points, axis=1, keepdims=True).clip(1e-12)
        self.sample = sample_of(np.random.default_rng(0).permutation(len(table)), table.shape[1], num_classes)
        self.nearest = cache(self._nearest)

    def vectors(self, block: Block) -> Table:
        return np.asarray(self.points[block.rows])

    def _nearest(self, block: Block) -> Ids:
        reference, count, found = self.points[self.sample], min(NEIGHBOURS, len(self.sample) - 1), []
        for rows in (block.rows[part] for part in row_blocks(len(block.rows), len(reference), 1 << 22)):
            apart = np.where(rows[:, None] == self.sample, np.inf, -self.points[rows] @ reference.T)
            nearest = np.argpartition(apart, count - 1, 1)[:, :count]
            found.append(np.take_along_axis(nearest, np.take_along_axis(apart, nearest, 1).argsort(1), 1))
        return np.concatenate(found)
