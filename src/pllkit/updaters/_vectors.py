"""A vector for each row: an encoder's, or the mean of those that the network has shown."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, to_numpy
from pllkit._checks import first_few, row_blocks
from pllkit._storage import Arrays
from pllkit.candidates import Ints
from pllkit.labels import Block, Ids, Plan, Ridge, Table
from pllkit.updaters._soft import SoftTable

_WIDTH = 512  # wider vectors are projected, which bounds their memory to a kilobyte a row
_PENALTY = 1.0  # on vectors of length 1; from 0.2 to 1 the accuracy is the same
_LEAST_SPREAD = 1e-3  # of the usual size of a column; float16 cannot tell less from rounding


def read_features(features: Array, leading: tuple[int, ...]) -> NDArray[Any]:
    """Return the vectors ``[..., D]`` of rows ``[...]`` as a flat host table."""
    table = to_numpy(features)
    if table.shape[:-1] != leading or table.shape[-1:] in ((), (0,)) or table.dtype.kind not in "fiub":
        raise ValueError(
            f"features must hold a vector of numbers for each of the {np.prod(leading, dtype=int)} rows, shape"
            f" {[*leading, 'D']}, but has {table.dtype} of shape {list(table.shape)}."
        )
    return table.reshape(-1, table.shape[-1])


def read_all_features(features: Array, num_rows: int) -> NDArray[Any]:
    table = read_features(features, (num_rows,))
    bad = np.flatnonzero(~np.isfinite(table).all(1))
    if len(bad):
        raise ValueError(f"features holds NaN or infinity in rows {first_few(bad)}.")
    return table


@cache
def _projection(width: int) -> Table:
    return np.asarray(np.random.default_rng(0).standard_normal((width, _WIDTH), np.float32) / np.float32(width**0.5))


def narrowed(table: NDArray[Any], widest: int = _WIDTH) -> NDArray[Any]:
    """A random projection of a table that has more than ``widest`` columns."""
    if table.shape[1] <= widest:
        return table
    return np.asarray(table.astype(np.float32, copy=False) @ _projection(table.shape[1]))


def directions(table: NDArray[Any]) -> Table:
    """A network's vectors at length 1, since they grow as it trains and the late ones would drown the early."""
    table = narrowed(table).astype(np.float32, copy=False)
    return np.asarray(table / np.linalg.norm(table, axis=1, keepdims=True).clip(1e-12))


class RowVectors:
    """Keeps the mean over all epochs, since the early vectors have not yet learnt the wrong labels.

    Attributes:
        values: Float16 ``[N, D]``. ``D`` is 0 until a vector has come.
        counts: How many vectors each row's mean holds.
    """

    def __init__(self, num_rows: int) -> None:
        self.values = np.zeros((num_rows, 0), np.float16)
        self.counts = np.zeros(num_rows, np.int32)

    @classmethod
    def of_encoder(cls, table: NDArray[Any]) -> "RowVectors":
        vectors = cls(len(table))
        centre = table.mean(0, np.float64)
        spread = table.std(0, np.float64).clip(1e-12)
        for block in row_blocks(*table.shape):
            vectors.add(np.arange(block.start, block.stop), narrowed((table[block] - centre) / spread))
        return vectors

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.counts > 0

    def read(self, rows: Ints) -> Table:
        return self.values[rows].astype(np.float32)

    def check_width(self, table: Table) -> None:
        if self.width not in (0, table.shape[1]):
            raise ValueError(
                f"features has vectors of another length than the earlier ones, which had {self.width}"
                f"{' or more' if self.width == _WIDTH else ''} numbers. Always pass those of the same layer."
            )

    def add(self, rows: Ints, table: Table) -> None:
        """Average in one more vector for each of these distinct rows."""
        if not self.width:
            self.values = np.zeros((len(self.counts), table.shape[1]), np.float16)
        self.counts[rows] += 1
        means = self.read(rows)
        self.values[rows] = means + (table - means) / self.counts[rows, None].astype(np.float32)

    def moments(self) -> tuple[Table, Table]:
        """The mean and the standard deviation of each column."""
        rows = np.flatnonzero(self.present)
        sums = np.zeros((2, self.width))
        for block in row_blocks(len(rows), self.width):
            table = self.read(rows[block])
            sums += table.sum(0, np.float64), np.square(table).sum(0, np.float64)
        mean, square = sums / len(rows)
        spread = np.sqrt((square - mean**2).clip(0)) + _LEAST_SPREAD * np.sqrt(square) + 1e-12
        return mean.astype(np.float32), spread.astype(np.float32)

    def ridge(self, targets: SoftTable, teaching: Ids) -> Ridge:
        """A regression from the vectors to the targets of the rows ``teaching``, each of which has a vector."""
        centre, spread = self.moments()

        @lru_cache(1)
        def points(block: Block) -> Table:
            """Standardised, and of length 1. A row without a vector is at the origin."""
            table = (self.read(block.rows) - centre) / spread
            lengths = np.linalg.norm(table, axis=1).clip(1e-12)
            return np.asarray(table * ((self.counts[block.rows] > 0) / lengths)[:, None])

        folds = np.zeros(len(self.counts), np.intp)  # the one chain holds out fold 0
        folds[teaching] = 1
        blocks = [Block(teaching[rows]) for rows in row_blocks(len(teaching), max(self.width, targets.shape[1]))]
        ridge = Ridge(points, _PENALTY * np.eye(self.width), Plan(blocks, folds))
        for block in blocks:
            ridge.accumulate(block, targets.read(block.rows)[:, None])
        ridge.solve()
        return ridge

    def state(self) -> Arrays:
        return {"vectors.values": self.values, "vectors.counts": self.counts}

    def load(self, arrays: Arrays) -> None:
        """Take the state of these rows, or of the first of them."""
        missing = len(self.counts) - len(arrays["vectors.counts"])
        self.values = np.pad(arrays["vectors.values"], ((0, missing), (0, 0)))
        self.counts = np.pad(arrays["vectors.counts"], (0, missing))
