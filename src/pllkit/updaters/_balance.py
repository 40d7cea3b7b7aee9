"""Offsets to the logits that bring each class to a given weight."""

import numpy as np

from pllkit.labels import Table, log, softmax

_MAX_ROUNDS = 200  # of Sinkhorn's scaling; sure predictions under class weights need about 100
_TOLERANCE = 1e-3
_REACH = 20.0  # keeps the scales within float32


def class_offsets(logits: Table, shares: Table, firmness: float = np.inf) -> Table:
    """Return what to add to ``logits`` ``[n, K]``, so that the mean of their softmax nears ``shares`` ``[K]``.

    A class that is still a tenth short then has its odds raised by about ``firmness`` tenths.
    """
    probs = softmax(logits)
    wanted = log(len(probs) * shares + 1)  # one more row on each side steadies the classes that have few
    offsets = np.zeros_like(wanted)
    give = 1 / (1 + firmness)
    for _ in range(_MAX_ROUNDS):
        scales = np.exp(offsets)
        found = scales * (1 / (probs @ scales) @ probs)
        change = (1 - give) * (wanted - log(found + 1)) - give * offsets
        offsets = (offsets + change).clip(-_REACH, _REACH)
        if np.ptp(change) < _TOLERANCE:
            break
    return offsets
