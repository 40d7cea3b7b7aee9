"""The rows of a job as the learners see them: scaled, a block at a time, and with their nearest neighbours."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np

from pllkit._checks import row_blocks
from pllkit.labels._plan import Block
from pllkit.labels._scaler import FeatureScaler, ScaledRows
from pllkit.labels._tables import Ids, Table

T = TypeVar("T")

NEIGHBOURS = 20
_SAMPLE_ROWS = 25_000  # up to here, the scaled features and kernels of all rows take under a gigabyte
_FEWEST_ROWS = 1000
_SAMPLE_CELLS = 5_000_000  # rows x classes
_SEARCH_PRODUCTS = 4e10  # rows x rows x columns, which take a few seconds


def search(rows: Any, reference: Any, count: int, groups: tuple[Ids, Ids] | None = None) -> Ids:
    """Return the numbers of each row's ``count`` nearest reference rows, nearest first.

    Args:
        rows: ``[n, D]``.
        reference: ``[R, D]``.
        groups: The group of each row and of each reference row. A row's own group is passed over, and where too few
            rows are left, the last numbers are -1.
    """
    count = min(count, len(reference))
    half_squares = np.square(reference).sum(1) / 2
    found = []
    for block in row_blocks(len(rows), len(reference), 1 << 22):
        distances = half_squares - rows[block] @ reference.T
        if groups is not None:
            distances[groups[0][block, None] == groups[1]] = np.inf
        nearest = np.argpartition(distances, count - 1, 1)[:, :count]
        distances = np.take_along_axis(distances, nearest, 1)
        nearest[np.isinf(distances)] = -1
        found.append(np.take_along_axis(nearest, distances.argsort(1), 1).astype(np.int32))
    return np.concatenate(found)


class FeatureSpace:
    """Scales rows when they are asked for, and finds their neighbours in a sample.

    Args:
        table: The features, ``[N, D]``, dense or sparse.
        groups: Rows with one number are not each other's neighbours.

    Attributes:
        order: All rows, shuffled.
        sample: The rows that can be neighbours: all, unless there are very many.
        width: The number of columns that vary.
    """

    def __init__(self, table: Any, groups: Ids, num_classes: int, seed: int) -> None:
        self.table = table
        self.groups = groups
        self.order = np.random.default_rng([seed, 1]).permutation(len(groups))
        self.scaler = FeatureScaler.fit(table, seed)
        self.width = int(self.scaler.varies.sum())

        searchable = int((_SEARCH_PRODUCTS / max(self.width, 1)) ** 0.5)
        size = max(min(_SAMPLE_ROWS, searchable, _SAMPLE_CELLS // num_classes), _FEWEST_ROWS)
        self.sample = np.sort(self.order[:size])
        self.is_sampled = size < len(groups)
        self.of_sample = self.scaler(table[self.sample])
        self.scaled = self.remembering(self._scaled)
        self.nearest = cache(self._nearest)

    def remembering(self, work: Callable[[Block], T]) -> Callable[[Block], T]:
        """Keep the result for every block of small data, and for the last block of large data."""
        return lru_cache(None if len(self.order) <= _SAMPLE_ROWS else 1)(work)

    def _scaled(self, block: Block) -> ScaledRows:
        if self.is_sampled:
            return self.scaler(self.table[block.rows])
        return self.of_sample.take(block.rows)

    def vectors(self, block: Block) -> Table:
        """Centred, and of length about 1, ``[n, D]``."""
        return self.scaled(block)["even"]

    def _nearest(self, block: Block) -> Ids:
        """The places in ``sample`` of each row's nearest others, ``[n, NEIGHBOURS]``, with -1 for none."""
        groups = self.groups[block.rows], self.groups[self.sample]
        return search(self.vectors(block), self.of_sample["even"], NEIGHBOURS, groups)
