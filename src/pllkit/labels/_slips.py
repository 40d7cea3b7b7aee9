"""Tells sets that lack their true label from predictions that are merely weak.

Both make predictions miss the sets. But a weak prediction misses less often the surer it is, at just the rate that its
probabilities say, while a set that slipped is missed however sure the prediction is.
"""

import numpy as np

from pllkit.labels._tables import Table, softmax

SLIPS = np.linspace(0.001, 0.9, 60, dtype=np.float32)
_POWERS = 2 ** np.arange(-2, 4.1, 0.5, dtype=np.float32)  # a prediction may be too sure, or too unsure
_EVIDENCE_NATS = 5.0  # chance alone gains as much once in a thousand times


def least_slip(logits: Table, sets: Table) -> float:
    """The smallest share of slipped sets that fits the ``logits`` ``[n, K]``; a profile likelihood's lower bound.

    Args:
        sets: ``[n, K]``: each row shared out among its candidates.
    """
    ratios = sets / sets.mean(0).clip(1e-12)
    best = np.full(len(SLIPS), -np.inf)
    for power in _POWERS:
        explained = np.einsum("nk,nk->n", softmax(power * logits), ratios)[:, None]
        best = np.maximum(best, np.log((1 - SLIPS) * explained + SLIPS).sum(0))
    return float(SLIPS[np.argmax(best > best.max() - _EVIDENCE_NATS)])
