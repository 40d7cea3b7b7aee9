"""The rows of a fit, and the plan by which they are worked on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from pllkit._checks import row_blocks
from pllkit.estimator._folds import deal
from pllkit.estimator._labels import Labels
from pllkit.estimator.learners import FeatureSpace
from pllkit.labels import Block, Ids, Plan

FOLDS = 5
_SMALL_ROWS, _SMALL_CELLS = 1800, 100_000  # such data misses a fifth of its rows more than it minds twice the folds
_LARGE_CELLS = 2_000_000  # rows x classes; each chain keeps a table of that size
_SETTLED, _SETTLED_LARGE = 0.003, 0.01
_WEIGHED_ROWS = 500  # or _SMALL_CELLS if that is more; a few weights need no larger sample
_ROUNDS, _ROUND_CELLS = (5, 20), 2_000_000  # large tables get fewer rounds


@dataclass(frozen=True)
class Job:
    """The labels, the features if any of them varies, and how the rows are cut up.

    Attributes:
        groups: Rows with one number are held out together.
    """

    labels: Labels
    groups: Ids
    space: FeatureSpace | None
    plan: Plan
    seed: int
    verbose: bool

    @classmethod
    def of(cls, table: Any, labels: Labels, groups: Ids, device: torch.device, seed: int, verbose: bool) -> "Job":
        (num_rows, width), order = labels.shape, np.random.default_rng([seed, 1]).permutation(len(groups))
        space = None if table is None else FeatureSpace(table, groups, order, width, device, seed)
        if space is None or not space.width:
            return cls(labels, groups, None, Plan.of(labels.shape), seed, verbose)
        small = num_rows <= _SMALL_ROWS and num_rows * width <= _SMALL_CELLS
        large = len(space.sample) < num_rows or num_rows * width > _LARGE_CELLS
        folds = deal(groups, 2 * FOLDS if small or large else FOLDS, seed)
        chains = 1 if large else int(folds.max()) + 1
        weighed = np.sort(order[folds[order] < chains][: max(_WEIGHED_ROWS, _SMALL_CELLS // width)])
        others = np.delete(np.arange(num_rows), weighed)
        blocks = [others[rows] for rows in row_blocks(len(others), max(chains * width, space.width, 256))]
        plan = Plan([*map(Block, [weighed, *blocks])], folds, chains, _SETTLED_LARGE if large else _SETTLED)
        return cls(labels, groups, space, plan, seed, verbose)

    @property
    def is_large(self) -> bool:
        return self.labels.shape[0] * self.labels.shape[1] > _LARGE_CELLS

    def rounds(self, description: str, most: int | None = None) -> Iterable[int]:
        """Count rounds under a progress bar: by default, as many as the learners have time for."""
        most = most or int(np.clip(_ROUND_CELLS // (self.labels.shape[0] * self.labels.shape[1]), *_ROUNDS))
        bar: Iterable[int] = tqdm(range(most), desc=description, leave=False, disable=not self.verbose)
        return bar
