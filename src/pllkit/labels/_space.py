"""The rows of a job as the learners see them: scaled, a block at a time, and with their nearest neighbours."""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from pllkit._checks import row_blocks
from pllkit.labels._plan import CACHED_ROWS, Block
from pllkit.labels._scaler import FeatureScaler, ScaledRows
from pllkit.labels._tables import Ids, Table

T = TypeVar("T")

NEIGHBOURS = 20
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
    """Scales rows when they are asked for, and finds their neighbours.

    Args:
        table: The features, ``[N, D]``, dense or sparse.
        groups: Rows with one number are not each other's neighbours.

    Attributes:
        order: All rows, shuffled.
        width: The number of columns that vary.
        is_searchable: Whether it has neighbours. Among very many rows, the search would take longer than all the rest.
    """

    def __init__(self, table: Any, groups: Ids, seed: int) -> None:
        self.table = table
        self.groups = groups
        self.order = np.random.default_rng([seed, 1]).permutation(len(groups))
        self.scaler = FeatureScaler.fit(table, seed)
        self.width = int(self.scaler.varies.sum())
        self.is_searchable = len(groups) <= CACHED_ROWS and len(groups) ** 2 * self.width <= _SEARCH_PRODUCTS
        self.scaled = self.remembering(self._scaled)
        self.nearest = cache(self._nearest)

    def remembering(self, work: Callable[[Block], T]) -> Callable[[Block], T]:
        """Keep the result for every block of small data, and for the last block of large data."""
        return lru_cache(None if len(self.order) <= CACHED_ROWS else 1)(work)

    @cached_property
    def all_rows(self) -> ScaledRows:
        return self.scaler(self.table)

    def _scaled(self, block: Block) -> ScaledRows:
        if self.is_searchable:
            return self.all_rows.take(block.rows)
        return self.scaler(self.table[block.rows])

    def vectors(self, block: Block) -> Table:
        """Centred, and of length about 1, ``[n, D]``."""
        return self.scaled(block)["even"]

    def _nearest(self, block: Block) -> Ids:
        """The numbers of each row's nearest others, ``[n, NEIGHBOURS]``, with -1 for none."""
        groups = self.groups[block.rows], self.groups
        return search(self.vectors(block), self.all_rows["even"], NEIGHBOURS, groups)
