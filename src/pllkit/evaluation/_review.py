"""Picks the rows that a person should check."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit.labels import CONTESTED_ROWS, Ids

_MOST_CONTESTED = 2 / 3  # of a review, so that some rows always measure


def most_contested(count: int) -> int:
    """How many of a review's ``count`` rows may be contested ones."""
    return min(CONTESTED_ROWS, round(_MOST_CONTESTED * count))


def pick_rows(
    count: int, features: Any, doubt: NDArray[Any], suggestions: Ids, taken: NDArray[np.bool_], seed: int
) -> dict[str, Ids]:
    """Return the rows for each mark, from those that are not ``taken``.

    The contested ones come first, by lot among those with a suggestion. The rest are half useful and half random. The
    random ones are drawn last, so that they stand for exactly the rows that will be left unchecked.
    """
    rng = np.random.default_rng([seed, int(taken.sum())])
    count = min(count, int((~taken).sum()))
    contested = rng.permutation(np.flatnonzero((suggestions >= 0) & ~taken))
    contested = contested[: most_contested(count)]
    taken = taken.copy()
    taken[contested] = True
    count -= len(contested)

    useful = None
    if features is not None:
        from pllkit.evaluation._useful import useful_rows  # which needs scikit-learn

        useful = useful_rows(count // 2, features, doubt, taken, rng, seed)
    if useful is None:
        free = rng.permutation(np.flatnonzero(~taken))
        useful = free[np.argsort(-doubt[free], kind="stable")[: count // 2]]
    taken[useful] = True
    random = rng.choice(np.flatnonzero(~taken), count - len(useful), replace=False)
    return {"contested": contested, "useful": useful, "random": random}
