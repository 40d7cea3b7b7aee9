"""The rows of a job as the learners see them: scaled, a block at a time, on a device."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pllkit.estimator._features import Features, FeatureScaler
from pllkit.estimator.learners._predictors import search
from pllkit.labels import NEIGHBOURS, Block, Ids, Table

T = TypeVar("T")

# The sample's bounds keep its tables small, and the search among its rows to a few seconds.
_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS, _SEARCH_PRODUCTS = 25_000, 1000, 5_000_000, 4e10


class FeatureSpace:
    """Scales rows when they are asked for, and finds their neighbours in a sample.

    Args:
        table: The validated features.
        groups: Rows with one number are not each other's neighbours.
        order: All rows, shuffled. The sample is its start.
    """

    def __init__(self, table: Any, groups: Ids, order: Ids, num_classes: int, device: torch.device, seed: int) -> None:
        self.table, self.groups, self.order, self.device = table, torch.as_tensor(groups), order, device
        self.scaler = FeatureScaler.fit(table, seed)
        self.width = int(self.scaler.varies.sum())
        size = min(_SAMPLE_ROWS, int((_SEARCH_PRODUCTS / max(self.width, 1)) ** 0.5), _SAMPLE_CELLS // num_classes)
        self.sample = np.sort(order[: max(size, _FEWEST_ROWS)])
        self.of_sample = self.scaler(table[self.sample], torch.float32, device)
        self.features = self.remembering(self._features)
        self.nearest = cache(self._nearest)

    def remembering(self, work: Callable[[Block], T]) -> Callable[[Block], T]:
        """Keep the result for every block of small data, and for the last block of large data."""
        return lru_cache(None if len(self.order) <= _SAMPLE_ROWS else 1)(work)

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
