"""An encoder's vectors as points, in NumPy."""

from functools import cache
from typing import Any

import numpy as np

from pllkit._backend import to_numpy
from pllkit._checks import first_few, row_blocks
from pllkit.labels import NEIGHBOURS, Block, Ids, Table, sample_of


class VectorSpace:
    """Centres the vectors and gives them length 1. Columns are scaled first, unless all rows had one length."""

    def __init__(self, features: Any, shape: tuple[int, int]) -> None:
        table = to_numpy(features)
        if table.ndim != 2 or len(table) != shape[0] or table.dtype.kind not in "fiub":
            raise ValueError(
                f"features must hold a vector of numbers for each of the {shape[0]} rows, but has {table.dtype} of"
                f" shape {list(table.shape)}."
            )
        if (bad := ~np.isfinite(table).all(1)).any():
            raise ValueError(f"features holds NaN or infinity in rows {first_few(np.flatnonzero(bad))}.")
        self.points = (table - table.mean(0, np.float64)).astype(np.float32)
        lengths = np.linalg.norm(table.astype(np.float32), axis=1)
        if not np.allclose(lengths, lengths.mean(), rtol=0.02):
            self.points /= self.points.std(0).clip(1e-12)
        self.points /= np.linalg.norm(self.points, axis=1, keepdims=True).clip(1e-12)
        self.sample = sample_of(np.random.default_rng(0).permutation(len(table)), table.shape[1], shape[1])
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
