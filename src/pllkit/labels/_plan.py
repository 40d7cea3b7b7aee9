"""How the rows of a job are cut into blocks, and held out."""

from dataclasses import dataclass

import numpy as np

from pllkit._checks import row_blocks
from pllkit.labels._tables import Ids, Table, runs_of_rows

FOLDS = 5
LARGE_CELLS = 2_000_000  # rows x classes; each chain keeps a table of that size
CACHED_ROWS = 25_000  # up to here, the scaled features and kernels of all rows take under a gigabyte
_WEIGHED_CELLS = 100_000  # a few weights need no larger sample, and are fitted in every round


def assign_folds(groups: Ids, count: int, seed: int) -> Ids:
    """The fold of each row. Whole groups are dealt to folds of about one size; few groups give fewer folds."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    largest_first = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -sizes))
    return np.asarray(np.argsort(largest_first) % count)[groups]


@dataclass(frozen=True, eq=False)
class Block:
    """Rows that are worked on together. It is a key under which their features can be kept."""

    rows: Ids


@dataclass(frozen=True)
class Plan:
    """The loop runs several chains side by side, each of which never sees the labels of one fold.

    Leaving one row out is not enough: its label shapes the other rows', and comes back through them, until pure noise
    seems to predict the annotations. Large data has one chain, and the rows of the other folds are predicted by that,
    without their own label.

    Attributes:
        blocks: All rows. Those of the first block are held out, and the learners are weighed on them.
        folds: The fold of each row. Chain ``c`` holds out fold ``c``.
        max_rounds: The most that the loop may take.
        tolerance: It ends sooner if a row's target changes by less than this on the mean.
        weights: How many rows each one counts as when it teaches, ``[N]``. By default, one.
    """

    blocks: list[Block]
    folds: Ids
    chains: int = 1
    max_rounds: int = 50
    tolerance: float = 0.001
    weights: Table | None = None

    @classmethod
    def of(cls, shape: tuple[int, int]) -> "Plan":
        """One chain, which holds out nothing."""
        return cls([*map(Block, runs_of_rows(shape))], np.ones(shape[0], np.intp))

    @classmethod
    def for_learners(cls, groups: Ids, num_classes: int, num_features: int, is_large: bool, seed: int) -> "Plan":
        """Rows of one group are held out together. Large data gets one chain, which misses only a tenth of the rows."""
        if is_large:
            folds = assign_folds(groups, 2 * FOLDS, seed)
            chains = 1
            tolerance = 0.01
        else:
            folds = assign_folds(groups, FOLDS, seed)
            chains = int(folds.max()) + 1
            tolerance = 0.003
        order = np.random.default_rng([seed, 1]).permutation(len(groups))
        held_out = order[folds[order] < chains]
        weighed = np.sort(held_out[: _WEIGHED_CELLS // min(num_classes, 200)])
        others = np.delete(np.arange(len(groups)), weighed)
        blocks = [others[rows] for rows in row_blocks(len(others), max(chains * num_classes, num_features, 256))]
        rounds = int(np.clip(LARGE_CELLS // (len(groups) * num_classes), 5, 20))
        return cls([*map(Block, [weighed, *blocks])], folds, chains, rounds, tolerance)

    def whole(self) -> "Plan":
        """The same blocks in one chain, which holds out nothing."""
        return Plan(self.blocks, np.ones_like(self.folds))

    def trains(self, rows: Ids) -> Table:
        """The weight with which each row teaches each chain, ``[n, chains, 1]``."""
        weights = np.asarray(self.folds[rows, None] != np.arange(self.chains), np.float32)
        if self.weights is not None:
            weights *= self.weights[rows, None]
        return weights[..., None]

    def held_part(self, table: Table, rows: Ids) -> Table:
        """From ``[n, chains, K]``, take each row's values in the chain that predicts it."""
        return np.asarray(table[np.arange(len(rows)), np.where(self.folds[rows] < self.chains, self.folds[rows], 0)])
