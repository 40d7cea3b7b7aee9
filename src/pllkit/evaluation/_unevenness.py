"""Finds classes that are in far more sets than the others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import first_few

_POPULAR_SHARE, _POPULAR_RATIO = 0.5, 2.0  # of the sets, and to the median class
_IMBALANCE = 10  # of the commonest class's rows to those of the rarest quarter; below it, balancing gains little
_HEAD_RATIO, _HEAD_SHARE = 3, 0.8  # the commonest class has this many even shares or, with few classes, this share
_STANDARD_ERRORS = 5


def unevenness_warnings(counts: NDArray[np.int64], num_rows: int, classes: tuple[Any, ...]) -> list[str]:
    """``counts`` says in how many of the ``num_rows`` sets each class is."""
    frequency, num_classes = counts / num_rows, len(counts)
    mean, head = frequency.mean(), frequency.argmax()
    if num_classes < 2 or frequency[head] - mean <= _STANDARD_ERRORS * np.sqrt(mean * (1 - mean) / num_rows):
        return []
    popular = np.flatnonzero(frequency > max(_POPULAR_SHARE, _POPULAR_RATIO * np.median(frequency)))
    if len(popular):
        return [
            f"{first_few([classes[k] for k in popular])} {'is' if len(popular) == 1 else 'are'} in most sets, and may"
            " take over the other classes. Check some rows that got such a label."
        ]
    # If all classes joined by the same chance, these would be their shares of the true labels.
    chance = (frequency.sum() - 1) / (num_classes - 1)
    shares = (frequency - chance) / (1 - chance)
    large = shares[head] >= min(_HEAD_RATIO / num_classes, _HEAD_SHARE)
    if large and shares[head] >= _IMBALANCE * np.quantile(shares, 0.25, method="lower"):
        return [
            f"The classes look very uneven: {classes[head]!r} is in {frequency[head]:.0%} of the sets, and"
            f" {classes[frequency.argmin()]!r} in {frequency.min():.0%}. A model may neglect the rare ones, so"
            " look at each class's recall."
        ]
    return []
