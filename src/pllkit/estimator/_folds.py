"""Folds of one size, so that their models can be trained as one batch."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Folds:
    """The last fold wraps round to the first rows, which are then held out twice.

    Attributes:
        order: All rows, shuffled.
        held: The rows that each fold holds out, ``[F, n]``.
        train: The others, ``[F, N - n]``.
        trains: Whether each row trains each fold, ``[N, F]``.
    """

    def __init__(self, num_rows: int, count: int, seed: int) -> None:
        self.count = min(count, num_rows)
        size = math.ceil(num_rows / self.count)
        self.order = torch.as_tensor(np.random.default_rng(seed).permutation(num_rows))
        turned = torch.stack([self.order.roll(-fold * size) for fold in range(self.count)])
        self.held, self.train = turned[:, :size], turned[:, size:]
        self.trains = torch.ones(num_rows, self.count, dtype=torch.bool).scatter_(0, self.held.T, False)

    def join(self, held_out: Tensor) -> Tensor:
        """Put each fold's values ``[F, n, K]`` for its held-out rows in the order of the data, ``[N, K]``."""
        return held_out.flatten(0, 1)[self.order.argsort()]

    def training_part(self, table: Tensor) -> Tensor:
        """From ``[N, F, K]``, take each fold's values for its training rows, ``[F, N - n, K]``."""
        return table[self.train, torch.arange(self.count)[:, None]]

    def held_part(self, table: Tensor) -> Tensor:
        """From ``[N, F, K]``, take each row's value in the fold that holds it out."""
        return self.join(table[self.held, torch.arange(self.count)[:, None]])


def random_folds(num_rows: int, count: int, seed: int) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """The rows that each fold trains on, and those that it holds out. Each row is held out once."""
    order = np.random.default_rng(seed).permutation(num_rows)
    return [(np.setdiff1d(order, held), held) for held in np.array_split(order, min(count, num_rows))]
