"""The rows of a job as the learners see them: scaled, a block at a time, on a device."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pllkit.estimator._features import Features, FeatureScaler
from pllkit.estimator.learners._predictors import search
from pllkit.labels import NEIGHBOURS, Block, Ids, Table, sample_of

T = TypeVar("T")

_KEPT_ROWS = 25_000  # up to here, the scaled features and kernels of all rows take under a gigabyte


class FeatureSpace:
    """Scales rows when they are asked for, and finds their neighbours in a sample.

    Args:
        table: The validated features.
        groups: Rows with one number are not each other's neighbours.
    """

    def __init__(self, table: Any, groups: Ids, num_classes: int, device: torch.device, seed: int) -> None:
        self.table, self.groups, self.device = table, torch.as_tensor(groups), device
        self.order = np.random.default_rng([seed, 1]).permutation(len(groups))
        self.scaler = FeatureScaler.fit(table, seed)
        self.width = int(self.scaler.varies.sum())
        self.sample = sample_of(self.order, self.width, num_classes)
        self.of_sample = self.scaler(table[self.sample], torch.float32, device)
        self.features = self.remembering(self._features)
        self.nearest = cache(self._nearest)

    def remembering(self, work: Callable[[Block], T]) -> Callable[[Block], T]:
        """Keep the result for every block of small data, and for the last block of large data."""
        return lru_cache(None if len(self.order) <= _KEPT_ROWS else 1)(work)

    def _features(self, block: Block) -> Features:
        if len(self.sample) == len(self.order):
            return self.of_sample.take(torch.as_tensor(block.rows))
        return self.scaler(self.table[block.rows], torch.float32, self.device)

    def vectors(self, block: Block) -> Table:
        return self.features(block)["even"].cpu().numpy()

    def _nearest(self, block: Block) -> Ids:
        groups = self.groups[block.rows], self.groups[self.sample]
        return search(self.features(block)["even"], self.of_sample["even"], NEIGHBOURS, groups).int().cpu().numpy()

    def to_device(self, table: Table) -> Tensor:
        return torch.from_numpy(table).to(self.device)
