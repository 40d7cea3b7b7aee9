"""Estimates the missing rate: how often the label that a model is surest of lies outside the set.

Rows are tallied by confidence, so that the estimate can be kept batch by batch in a few hundred numbers.
"""

from typing import NamedTuple

from pllkit._backend import Array, Backend
from pllkit.functional._sets import TINY

NUM_BINS = 128  # of -log(1 - confidence), an eighth wide each
_LEAST_DOUBT = 2e-7  # about float32's step below 1. It falls in bin 123
SUREST_SHARE = 0.3
MAX_RATE = 0.9
_TREND_VARIANCE = (1.5**2 + 0.5**2) / SUREST_SHARE  # that of the trend's end, against that of the mean of all rows


def evidence(xp: Backend, probs: Array, mask: Array) -> Array:
    """Return, for rows ``[B, K]``, ``[B, 3]``: 1, whether the prediction is outside the set, and its confidence.

    A row that is not finite gives zeros. So does an empty or a full set, which says nothing about noise.
    """
    inside, predicted = xp.cast(mask, probs), xp.argmax(probs)
    size, confidence = xp.sum(inside), xp.pick(probs, predicted)
    counts = size % probs.shape[-1] * confidence > 0
    return xp.where(counts, xp.concat([counts, 1 - xp.pick(inside, predicted), confidence], -1), 0)


def tally(xp: Backend, rows: Array) -> Array:
    """Add up rows of :func:`evidence` by confidence, into ``[3, NUM_BINS]``."""
    bins = -8 * xp.log(xp.clip(1 - rows[:, 2:], _LEAST_DOUBT))
    return xp.sum_by(rows, bins[:, 0], NUM_BINS)


def _of_surest(xp: Backend, totals: Array, share: Array) -> tuple[Array, Array]:
    """Return the rate and the mean confidence of the surest rows, for one ``share`` or for several, ``[n, 1]``."""
    counts = totals[0]
    so_far = counts.cumsum(0)
    among_surest = so_far + so_far[-1] * (share - 1)  # how far each bin reaches into that share
    taken = xp.clip(among_surest / xp.clip(counts, 1e-9), 0, 1)
    surest = xp.matmul(taken, totals.T)
    means = surest[..., 1:] / xp.clip(surest[..., :1], TINY)
    return xp.clip(xp.min(means)[..., 0], None, MAX_RATE), means[..., 1]


def missing_rate_of(xp: Backend, totals: Array, share: float = SUREST_SHARE) -> Array:
    """The share of predictions outside their set, among the surest rows of a :func:`tally`.

    It is capped by those rows' mean confidence. An untrained model misses most sets, and believing it would
    flatten the loss before learning starts.
    """
    return _of_surest(xp, totals, share)[0]


class MissingRates(NamedTuple):
    estimate: Array
    """That of :func:`missing_rate_of`."""
    shown: Array
    """The part of it that a weak model cannot account for."""
    confidence: Array
    """Of the surest rows, on the mean."""


def missing_rates(xp: Backend, totals: Array, errors: float = 1.0) -> MissingRates:
    """Tell missing labels from a model's own errors, which thin out as it grows surer.

    The trend from the next surest rows to the surest is carried on to the very surest. That many standard
    ``errors`` then come off.
    """
    shares = xp.cast(xp.arange(3, totals)[1:, None], totals) * SUREST_SHARE
    (estimate, wider), (confidence, _) = _of_surest(xp, totals, shares)
    variance = _TREND_VARIANCE * wider * (1 - wider) / xp.clip(totals[0].sum(), 1)
    shown = xp.clip(estimate - xp.clip(wider - estimate, 0) - errors * variance**0.5, 0)
    return MissingRates(estimate, shown, confidence)
