"""Picks the rows that a person should check."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit.labels import Ids


def pick_rows(count: int, features: Any, doubt: NDArray[Any], checked: NDArray[np.bool_], seed: int) -> tuple[Ids, Ids]:
    """Return the useful rows and the random ones, half each, from those that are not checked.

    The random ones are drawn last, so that they stand for exactly the rows that will be left unchecked.
    """
    rng, free = np.random.default_rng([seed, int(checked.sum())]), np.flatnonzero(~checked)
    count, useful = min(count, len(free)), None
    if features is not None:
        from pllkit.estimator import host_by_default  # these need torch
        from pllkit.evaluation._useful import useful_rows

        with host_by_default():
            useful = useful_rows(count // 2, features, doubt, checked, rng, seed)
    if useful is None:
        free = rng.permutation(free)
        useful = free[np.argsort(-doubt[free], kind="stable")[: count // 2]]
    return useful, rng.choice(np.setdiff1d(free, useful), count - len(useful), replace=False)
