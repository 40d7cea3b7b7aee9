"""Tells a class that is in many sets because it is common from one that is a popular false candidate.

A set is taken to be one given label, which each other class joins with a chance of its own. How often a class is listed
does not tell its share from that chance. Which classes come together does: a common class seldom shares its sets with
the other common ones, and a popular one joins them all.
"""

from typing import Any

import numpy as np

from pllkit.labels._tables import Table, shares_of

_MIN_GAIN_NATS = 3.0  # odds of 20 to 1 against the plain reading, in which a set's candidates are equally likely
_NOISE = 3.0  # standard errors that chance can explain
_LEAST_SHARE = 0.1  # of an even share; an estimate near 0 is mostly noise
_LEAST_CHANCE = 1e-4
_PAIRED_CLASSES = 100  # the most listed ones; all pairs of thousands of classes would not fit in memory


def weigh_candidates(listed: Any) -> Any:
    """Scale sparse sets ``[N, K]`` by how likely each candidate is to be the given label, judging by the sets alone."""
    sizes = np.diff(listed.indptr)
    if sizes.max(initial=0) <= 1:
        return listed
    sets = listed[sizes > 0].astype(np.float64)
    frequency = _frequency(sets)
    plain_shares = shares_of(sets.T @ (1 / sizes[sizes > 0]) + _LEAST_CHANCE)

    def log_likelihood(shares: Table) -> float:
        chances = _chances_of_joining(frequency, shares)
        of_joining = frequency * np.log(chances) + (1 - frequency) * np.log1p(-chances)
        return float(sets.shape[0] * of_joining.sum() + np.log(sets @ (shares / chances)).sum())

    rivals = [shares for shares in (shares_if_random(sets), _shares_if_even(frequency)) if shares is not None]
    shares = max(rivals, key=log_likelihood, default=plain_shares)
    if log_likelihood(shares) < log_likelihood(plain_shares) + _MIN_GAIN_NATS or not _explains_pairs(sets, shares):
        return listed
    weighted = listed.copy()
    weighted.data *= (shares / _chances_of_joining(frequency, shares))[weighted.indices]
    return weighted


def shares_if_random(sets: Any) -> Table | None:
    """The shares of the classes if all join equally often, unless one is listed too seldom for that."""
    frequency = _frequency(sets)
    num_rows, num_classes = sets.shape
    chance = max(frequency.sum() - 1, 0) / (num_classes - 1)
    if frequency.min() < chance - _NOISE * np.sqrt(chance * (1 - chance) / num_rows):
        return None
    return shares_of(((frequency - chance) / (1 - chance)).clip(_LEAST_SHARE / num_classes))


def _shares_if_even(frequency: Any) -> Table | None:
    """Even shares, unless a class is listed too seldom for that."""
    if frequency.min() < 1 / len(frequency):
        return None
    return shares_of(np.ones(len(frequency)))


def _frequency(sets: Any) -> Any:
    return (sets.sum(0) / sets.shape[0]).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)


def _chances_of_joining(frequency: Any, shares: Table) -> Any:
    return ((frequency - shares) / (1 - shares)).clip(_LEAST_CHANCE)


def _explains_pairs(sets: Any, shares: Table) -> bool:
    """A chi-squared test of how often two classes are listed together. Look-alikes and coarse labels fail it."""
    frequency = _frequency(sets)
    by_being_given = frequency - _chances_of_joining(frequency, shares)
    classes = np.argsort(-frequency)[:_PAIRED_CLASSES]
    first, second = (classes[places] for places in np.triu_indices(len(classes), 1))
    expected = frequency[first] * frequency[second] - by_being_given[first] * by_being_given[second]
    found = (sets[:, classes].T @ sets[:, classes]).toarray()[np.triu_indices(len(classes), 1)]
    variance = sets.shape[0] * expected * (1 - expected)
    misfit = (np.square(found - sets.shape[0] * expected) / (variance.clip(0) + 1)).sum()
    return bool(misfit < len(found) + _NOISE * np.sqrt(2 * len(found)))
