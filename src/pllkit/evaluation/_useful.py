"""Picks the rows whose answers would teach most about the rows around them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from pllkit.estimator import TABLE, on_the_host
from pllkit.labels import FeatureScaler, Ids, Kernel, Table

_POOL_ROWS, _PICKS_PER_POOL = 4000, 250  # a pick takes a pass over the pool's pairs; a larger review takes more pools
_KNOWN_ROWS = 2000  # the most answers that are allowed for, at a cost that grows as their cube
_REACH, _NOISE = 2.0, 0.1  # the kernel's gamma and ridge; about those through which the default model spreads an answer


def useful_rows(
    count: int, features: Any, doubt: NDArray[Any], checked: NDArray[np.bool_], rng: np.random.Generator, seed: int
) -> Ids | None:
    """``None`` if the features are the same in all rows."""
    table, free = check_array(on_the_host(features), **TABLE), np.flatnonzero(~checked)
    scaler, useful = FeatureScaler.fit(table, seed), free[:0]
    if not scaler.varies.any():
        return None
    while len(useful) < count:
        pool = np.sort(rng.permutation(np.setdiff1d(free, useful))[:_POOL_ROWS])
        known = np.sort(rng.permutation(np.concatenate([np.flatnonzero(checked), useful]))[:_KNOWN_ROWS])
        rows = scaler(table[np.concatenate([pool, known])])["even"]
        picks = min(_PICKS_PER_POOL, count - len(useful))
        useful = np.concatenate([useful, pool[_most_telling(picks, rows, doubt[pool].astype(np.float32))]])
    return useful


def _most_telling(count: int, rows: Table, doubt: Table) -> list[int]:
    """Pick, one after another, the row whose answer would remove the most doubt from the rows around it.

    The labels are taken for a Gaussian process, whose variance each answer lowers. The most doubtful rows themselves
    are often oddities, which teach no others. Those of ``rows`` beyond ``doubt`` have answers already.
    """
    size, kernel = len(doubt), Kernel(rows, _REACH)(rows)
    among_known = kernel[size:, size:] + _NOISE * np.eye(len(rows) - size, dtype=rows.dtype)
    shared = kernel[:size, :size] - kernel[:size, size:] @ np.linalg.solve(among_known, kernel[size:, :size])
    picked: list[int] = []
    for _ in range(count):
        variances = shared.diagonal() + _NOISE
        worth = doubt @ np.square(shared) / variances
        worth[picked] = -1
        picked.append(int(worth.argmax()))
        column = shared[picked[-1]].copy()
        shared -= np.outer(column, column / variances[picked[-1]])
    return picked
