"""When a class counts as being lost."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._checks import first_few
from pllkit.candidates import CandidateSet, Rows
from pllkit.labels import shares_if_random

_LOST = 0.25  # of the weight that a class had at first


def class_weights(rows: Rows) -> NDArray[Any]:
    """The rows of each class, ``[K]``, if every row is shared out evenly among its candidates."""
    return np.bincount(rows.ids, np.repeat(1 / rows.sizes, rows.sizes), rows.width)


def least_weights(given: CandidateSet, first_weights: NDArray[Any]) -> NDArray[Any]:
    """The weight among the labels below which each class is being lost, ``[K]``.

    A rare class may owe most of its first weight to being a false candidate, and it is no loss if that goes.
    """
    starts, ids, _ = given._rows
    sets = scipy.sparse.csr_array((np.ones(len(ids), np.float32), ids, starts), given.shape)
    telling = sets[given.sizes < given.num_classes]
    if telling.shape[0] and (shares := shares_if_random(telling)) is not None:
        first_weights = np.minimum(first_weights, shares * first_weights.sum())
    return np.asarray(_LOST * first_weights)


def say_lost(classes: tuple[Any, ...]) -> str:
    """The end of a report."""
    if not classes:
        return ""
    return f"; losing {first_few(classes)}"
