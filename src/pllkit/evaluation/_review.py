"""Picks the rows that a person should check."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_array
from torch import Tensor

from pllkit.estimator._features import FeatureScaler
from pllkit.estimator._inputs import TABLE
from pllkit.estimator.learners import Kernel

Rows = NDArray[np.intp]

_POOL_ROWS, _PICKS_PER_POOL = 4000, 250  # a pick takes a pass over the pool's pairs; a larger review takes more pools
_KNOWN_ROWS = 2000  # the most answers that are allowed for, at a cost that grows as their cube
_REACH, _NOISE = (
    2.0,
    0.1,
)  # gamma and ridge of the kernel; about those through which the default model spreads an answer


def pick_rows(
    count: int, features: Any, doubt: NDArray[Any], checked: NDArray[np.bool_], seed: int
) -> tuple[Rows, Rows]:
    """Return the useful rows and the random ones, half each, from those that are not checked.

    The random ones are drawn last, so that they stand for exactly the rows that will be left unchecked.
    """
    rng, free = np.random.default_rng([seed, int(checked.sum())]), np.flatnonzero(~checked)
    count = min(count, len(free))
    table = None if features is None else check_array(features, **TABLE)
    scaler = None if table is None else FeatureScaler.fit(table, seed)
    if table is None or scaler is None or not scaler.varies.any():
        free = rng.permutation(free)
        useful = free[np.argsort(-doubt[free], kind="stable")[: count // 2]]
    else:
        useful = free[:0]
        while len(useful) < count // 2:
            pool = np.sort(rng.permutation(np.setdiff1d(free, useful))[:_POOL_ROWS])
            known = np.sort(rng.permutation(np.concatenate([np.flatnonzero(checked), useful]))[:_KNOWN_ROWS])
            rows = scaler(table[np.concatenate([pool, known])], torch.float32)["even"]
            picks = min(_PICKS_PER_POOL, count // 2 - len(useful))
            useful = np.concatenate([useful, pool[_most_telling(picks, rows, torch.tensor(doubt[pool]).float())]])
    return useful, rng.choice(np.setdiff1d(free, useful), count - len(useful), replace=False)


def _most_telling(count: int, rows: Tensor, doubt: Tensor) -> list[int]:
    """Pick, one after another, the row whose answer would remove the most doubt from the rows around it.

    The labels are taken for a Gaussian process, whose variance each answer lowers. The most doubtful rows themselves
    are often oddities, which teach no others. Those of ``rows`` beyond ``doubt`` have answers already.
    """
    size, kernel = len(doubt), Kernel(rows, _REACH)(rows)
    among_known = kernel[size:, size:] + _NOISE * torch.eye(len(rows) - size, dtype=rows.dtype)
    shared = kernel[:size, :size] - kernel[:size, size:] @ torch.linalg.solve(among_known, kernel[size:, :size])
    picked: list[int] = []
    for _ in range(count):
        variances = shared.diagonal() + _NOISE
        worth = doubt @ shared.square() / variances
        worth[picked] = -1
        picked.append(int(worth.argmax()))
        column = shared[picked[-1]].clone()
        shared.addr_(column, column / variances[picked[-1]], alpha=-1)
    return picked
