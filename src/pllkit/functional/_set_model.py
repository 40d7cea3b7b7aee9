"""A model of how candidate sets are made, and its fit to running sums.

One label is given first. It is the true one, but for a share ``wrong_rate`` of the rows. Each other class ``j`` then
joins by itself, with a chance that is either its own popularity, or ``T[given, j]``. Where the sets depend on the
example, their size may also tell how far to believe the network.
"""

from typing import NamedTuple

from pllkit._backend import HIDDEN, LOWEST, SAFE, Array, Backend
from pllkit.functional._sets import TINY

_PRIOR_ROWS = 10  # a class's chances start from the common ones, with the weight of this many rows
_LEAST_CHANCE = 1e-3  # so that no single candidate can rule a class out
_MAX_WRONG_RATE = 0.8
# Up to this popularity a class may just be common: faces in captions and objects in scenes reach 0.4. To count it
# against the class would hand its rows to the rare ones, and a network that can memorise them never gives them back.
_HARMLESS_POPULARITY = 0.4
# A class that is a false candidate in these shares of the sets starts to take over the others, and then surely does.
_TAKEOVER = 0.4, 0.55
# The chance of a class's likeliest companion. Up to the first number the network tells the two apart unaided, and a
# table only locks in its mistakes: real sets of faces, objects and birds have 0.4 to 0.5.
_COMPANION = 0.55, 0.7
# Pairs are trusted in full where the classes leave less than the first share of the candidates' covariance unexplained,
# and not at all above the second. After two passes, class-dependent sets leave 0.4 at most, and instance-dependent 0.8.
_UNEXPLAINED = 0.2, 0.6
# Only a companion that does not return the visit tells the two classes apart. In class-dependent sets the share of such
# false candidates rises towards 1. Among look-alikes it stays at 0.4 to 0.7, and in coarse labels at 0.
_ONE_WAY = 0.55, 0.85
# The size of the candidates' unexpected covariances, against that of their variances. Popular classes join every class
# alike, and leave under 0.1. Look-alikes have 0.2 to 0.9, and their popular classes do no harm.
_CLUSTERED = 0.08, 0.16
# Sets of one size, such as a model's best three, were not made class by class. Their size varies by 0 times what the
# model predicts; that of class-dependent sets by 0.5 at first, and then by 1.
_SIZE_VARIANCE = 0.1, 0.3
# Logits for a standard deviation of the size, for each unit of correlation beyond the first number. Instance-dependent
# sets have correlations near 0.5 and want 1 to 2 logits. Other kinds stay below 0.1.
_CHANCE_CORRELATION, _SIZE_GAIN = 0.1, 4.0
_NEUTRAL_BELOW_MEAN = 0.5  # standard deviations: a network is mostly right, so a set of the mean size speaks for it


class Sums(NamedTuple):
    """Sums over rows. ``given`` is the posterior of the label that was given first."""

    given: Array  # [K]
    listed: Array  # [K], of the masks
    listed_sizes: Array  # [K], of the masks times their sizes
    listed_with_given: Array  # [K, K], given x mask
    listed_together: Array  # [K, K], mask x mask


def ramp(xp: Backend, value: Array, start: float, end: float) -> Array:
    """Rise from 0 at ``start`` to 1 at ``end``."""
    return xp.clip((value - start) / (end - start), 0, 1)


def popularity(xp: Backend, sums: Sums) -> Array:
    """Each class's chance of being a false candidate, ``[K]``, as far as the sets alone tell.

    It takes the classes for even. Reading their shares from the posterior would feed back: a class that wins rows
    would look less popular, and win more.
    """
    num_classes = len(sums.listed)
    common = (xp.sum(sums.listed) + 1) / (xp.sum(sums.given) + num_classes) / num_classes
    frequency = (sums.listed + _PRIOR_ROWS) / (xp.sum(sums.given) + _PRIOR_ROWS / common)
    return frequency - xp.clip(frequency / 2, None, 1 / num_classes)


def least_popularity(xp: Backend, sums: Sums) -> Array:
    """The popularity below which all classes count alike, ``[1]``. It falls to 0 where one would take over.

    A class may be in most sets as the true label or as a false one. Only as a false one does it make them larger.
    """
    rows, total_size = xp.clip(xp.sum(sums.given), 1), xp.sum(sums.listed)
    size_with = sums.listed_sizes / xp.clip(sums.listed, 1)
    size_without = (total_size - sums.listed_sizes + 1) / (xp.clip(rows - sums.listed, 0) + 1)  # 1, if there are none
    false = sums.listed / rows * xp.clip(size_with - size_without, 0, 1)
    return _HARMLESS_POPULARITY * (1 - ramp(xp, xp.max(false), *_TAKEOVER))


def wrong_rate(xp: Backend, sums: Sums, missing_rate: Array) -> Array:
    """The share of rows whose given label is wrong, ``[1]``. Their true class may still have joined by chance.

    It is lowered where some class is a false candidate far more often than the rest. Its presence then says little,
    and a model that also doubts its absence lets it drift.
    """
    false = xp.clip((sums.listed - sums.given) / xp.clip(xp.sum(sums.given), 1), 0, 1)
    mean = xp.sum(false) / len(false)
    joins = xp.clip(xp.sum(false) / max(len(false) - 1, 1), None, 0.99)
    most = min(_MAX_WRONG_RATE, 1 - 1 / len(false))  # beyond 1 - 1 / K, a label would count against itself
    return xp.clip(missing_rate / (1 - joins), None, most) * (1 - (xp.max(false) - mean))


def pair_scores(xp: Backend, sums: Sums, popular: Array) -> tuple[Array, Array]:
    """Return ``offsets`` and ``links``, so that ``offsets + mask @ links`` is log P(the rest of the set | given)."""
    chances = (sums.listed_with_given + _PRIOR_ROWS * popular) / (sums.given[:, None] + _PRIOR_ROWS)
    chances = xp.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    absent, present = xp.fill_diagonal_(xp.log1p(-chances), 0), xp.fill_diagonal_(xp.log(chances), 0)
    return absent.sum(-1), (present - absent).T


def trust_in_pairs(xp: Backend, sums: Sums) -> Array:
    """From 0 to 1: how well the classes explain which candidates come together, and how much that is needed.

    In class-dependent sets, candidates are independent once the class is known. In sets that depend on the example
    they are not, and a model that is told so would bend its classes to explain them.
    """
    by_class = sums.listed_with_given / xp.clip(sums.given, TINY)[:, None]
    within = sums.listed_together - xp.matmul(by_class.T, sums.listed_with_given)
    total = _covariances(xp, sums)
    size_variance = within.sum() / xp.clip(within.diagonal().sum(), 1)
    left, whole = ((xp.fill_diagonal_(part, 0) ** 2).sum() ** 0.5 for part in (within, total))
    unexplained = left / xp.clip(whole, 1)
    explained = (1 - ramp(xp, unexplained, *_UNEXPLAINED)) * ramp(xp, size_variance, *_SIZE_VARIANCE)
    others = xp.fill_diagonal_(sums.listed_with_given + 0, 0)  # on a copy, since the sums are the caller's state
    companion = xp.max(others).sum() / xp.clip(sums.given.sum(), 1)
    one_way = 1 - (others * by_class.T).sum() / xp.clip(others.sum(), 1)
    needed = ramp(xp, companion, *_COMPANION) * ramp(xp, one_way, *_ONE_WAY)
    return explained * needed


def _covariances(xp: Backend, sums: Sums) -> Array:
    """Of the classes' being listed, ``[K, K]``, times the number of rows."""
    return sums.listed_together - sums.listed[:, None] * sums.listed / xp.clip(xp.sum(sums.given), TINY)


def trust_in_popularity(xp: Backend, sums: Sums) -> Array:
    """From 0 to 1: how far the classes join each by itself, so that one chance for each describes them."""
    covariances = _covariances(xp, sums)
    variances = (covariances.diagonal() ** 2).sum() ** 0.5
    rows = xp.clip(sums.given.sum(), 1)
    by_being_given = (1 - sums.listed / rows) / (len(covariances) - 1)  # only one class can be, which keeps them apart
    unexpected = covariances + rows * by_being_given[:, None] * by_being_given
    together = (xp.fill_diagonal_(unexpected, 0) ** 2).sum() ** 0.5
    by_chance = variances * (len(covariances) / rows) ** 0.5
    return 1 - ramp(xp, (together - by_chance) / xp.clip(variances, 1), *_CLUSTERED)


def size_moments(xp: Backend, probs: Array, size: Array) -> Array:
    """Sum the moments of the sets' ``size`` ``[B, 1]`` and of the network's confidence, by predicted class."""
    sure = xp.max(probs)
    return xp.matmul(xp.concat([size, sure, size * size, sure * sure, size * sure], -1).T, probs)


def size_evidence(xp: Backend, predicted: Array, moments: Array) -> tuple[Array, Array]:
    """Return the size that tells nothing, and the logits that each candidate beyond it adds to a sure prediction.

    Where false candidates share out the doubt about an example, one strong rival crowds out the others. A small set
    then marks a hard example, on which the obvious class is often wrong. The sign of that is a network that is surer
    of the larger sets, within each class.
    """
    size, sure, size_size, sure_sure, size_sure = moments
    usual_size, usual_sure = (part / xp.clip(predicted, SAFE) for part in (size, sure))
    count = xp.clip(predicted.sum(), 1)
    size_spread = xp.clip((size_size - usual_size * size).sum() / count, 0.25) ** 0.5
    sure_spread = xp.clip((sure_sure - usual_sure * sure).sum() / count, 1e-4) ** 0.5
    correlation = (size_sure - usual_size * sure).sum() / count / size_spread / sure_spread
    neutral = xp.clip(size.sum() / count - _NEUTRAL_BELOW_MEAN * size_spread, 0)
    return neutral, _SIZE_GAIN * xp.clip(correlation - _CHANCE_CORRELATION, 0, 1) / size_spread


def blur(xp: Backend, probs: Array, rate: Array) -> Array:
    """Move the share ``rate`` of each class's probability evenly to the others. The same map serves both ways."""
    num_classes = probs.shape[-1]
    return xp.add_product(probs, 1 / num_classes - probs, rate * (num_classes / max(num_classes - 1, 1)))


def posterior(xp: Backend, logits: Array, likelihood: Array) -> Array:
    """``softmax(logits + log likelihood)``. A likelihood of 0 outweighs any logit."""
    if xp.on_host(logits):
        joint = xp.multiply_(xp.softmax(logits), likelihood)
        if xp.surely_above(total := xp.sum(joint), SAFE):
            return xp.divide_(joint, total)
    shifted = xp.clip(logits, LOWEST)
    shifted -= xp.max(shifted)  # or large logits would round the likelihood away
    return xp.softmax(shifted + xp.clip_(xp.log(likelihood), HIDDEN))
