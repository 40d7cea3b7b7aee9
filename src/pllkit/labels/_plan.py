"""How the rows of a job are cut into blocks, and held out."""

from dataclasses import dataclass, replace

import numpy as np

from pllkit._checks import row_blocks
from pllkit.labels._tables import Ids, Table


@dataclass(frozen=True, eq=False)
class Block:
    """Rows that are worked on together. It is a key under which their features can be kept."""

    rows: Ids


@dataclass(frozen=True)
class Plan:
    """The loop runs several chains side by side, each of which never sees the labels of one fold.

    Leaving one row out is not enough: its label shapes the other rows', and comes back through them, until pure noise
    seems to predict the annotations. Large data has fewer chains than folds, and the rows of the other folds are
    predicted by the first chain, without their own label.

    Attributes:
        blocks: All rows. Those of the first block are held out, and the learners are weighed on them.
        folds: The fold of each row. Chain ``c`` holds out fold ``c``.
        settled: The loop ends when a row's target changes by less than this on the mean. About half that share of
            the labels still moves.
    """

    blocks: list[Block]
    folds: Ids
    chains: int
    settled: float = 0.001

    @classmethod
    def of(cls, shape: tuple[int, int]) -> "Plan":
        """One chain, which holds out nothing."""
        blocks = [Block(np.arange(rows.start, rows.stop)) for rows in row_blocks(*shape)]
        return cls(blocks, np.ones(shape[0], np.intp), 1)

    def whole(self) -> "Plan":
        """The same blocks in one chain, which holds out nothing."""
        return replace(self, folds=np.ones_like(self.folds), chains=1)

    def trains(self, rows: Ids) -> Table:
        """1 where a row teaches a chain, ``[n, chains, 1]``."""
        return np.asarray(self.folds[rows, None] != np.arange(self.chains), np.float32)[..., None]

    def held_part(self, table: Table, rows: Ids) -> Table:
        """From ``[n, chains, K]``, take each row's values in the chain that predicts it."""
        return np.asarray(table[np.arange(len(rows)), np.where(self.folds[rows] < self.chains, self.folds[rows], 0)])
