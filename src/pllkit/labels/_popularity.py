"""Tells, from the sets alone, how their false candidates get in.

A set is taken to be one given label, which each other class joins with a chance of its own. How often a class is listed
does not tell its share from that chance. Which classes come together does: a common class seldom shares its sets with
the other common ones, and a popular one joins them all.
"""

from typing import Any, Literal

import numpy as np

from pllkit.labels._tables import RAREST, Table, runs_of_rows, shares_of

Joining = Literal["random", "popular", "clustered"]
"""All classes join with one chance, each joins with its own, or they come in groups."""

_NOISE = 3.0  # standard errors that chance can explain
_PAIRED_CLASSES = 100  # the most listed ones; all pairs of thousands of classes would not fit in memory
_CLUSTERED = 0.1  # unexplained covariance over variance; look-alikes and real sets have 0.2 or more
_MIN_GAIN_NATS = 0.02  # a row, to give up the simplest reading; leaving out the full sets alone makes it half that


def how_classes_join(listed: Any) -> Joining:
    """For sparse sets ``[N, K]``, of which the empty ones are left out."""
    return _best_reading(listed)[0]


def weigh_candidates(listed: Any) -> Any:
    """Scale sparse sets by how likely each candidate is to be the given label, judging by the sets alone."""
    joining, weights = _best_reading(listed)
    weighted = listed.copy()
    if joining != "clustered":
        weighted.data *= weights[weighted.indices] ** _beyond_chance(listed)
    return weighted


def _beyond_chance(listed: Any) -> float:
    """From 0 to 1: the share of the differences in how often classes are listed that chance cannot explain."""
    sets = listed[np.diff(listed.indptr) > 0]
    frequency = _frequency(sets)
    by_chance = (frequency * (1 - frequency)).mean() / sets.shape[0]
    return float(1 - by_chance / max(frequency.var(), by_chance))


def _best_reading(listed: Any) -> tuple[Joining, Table]:
    sizes = np.diff(listed.indptr)
    sets = listed[sizes > 0].astype(np.float64)
    frequency = _frequency(sets)

    def log_likelihood(shares: Table) -> float:
        chances = _chances_of_joining(frequency, shares)
        of_joining = frequency * np.log(chances) + (1 - frequency) * np.log1p(-chances)
        return float(of_joining.sum() + np.log(sets @ (shares / chances)).mean())

    as_listed = shares_of(sets.T @ (1 / sizes[sizes > 0]) + RAREST)
    shares = max((as_listed, shares_of(np.ones(len(frequency)))), key=log_likelihood)
    joining: Joining = "popular"
    if_random = shares_if_random(sets)
    if if_random is not None and log_likelihood(if_random) > log_likelihood(shares) - _MIN_GAIN_NATS:
        shares = if_random
        joining = "random"
    if not _explains_pairs(sets, shares):
        joining = "clustered"
    return joining, shares_of(shares / _chances_of_joining(frequency, shares))


def shares_if_random(sets: Any) -> Table | None:
    """The shares of the classes if all join equally often, unless one is listed too seldom for that."""
    frequency = _frequency(sets)
    num_rows, num_classes = sets.shape
    chance = max(frequency.sum() - 1, 0) / (num_classes - 1)
    error = np.sqrt(chance * (1 - chance) / num_rows)
    if frequency.min() < chance - _NOISE * error:
        return None
    # A share is about as large as its error where it seems to be 0, or chance would rule out the rare classes.
    excess = frequency - chance
    return shares_of(excess + np.hypot(excess, 2 * error) + RAREST)


def _frequency(sets: Any) -> Any:
    return (sets.sum(0) / sets.shape[0]).clip(RAREST, 1 - RAREST)


def _chances_of_joining(frequency: Any, shares: Table) -> Any:
    return ((frequency - shares) / (1 - shares)).clip(RAREST)


def _explains_pairs(sets: Any, shares: Table) -> bool:
    """Whether two classes are listed together about as often as they should be, allowing for chance."""
    frequency = _frequency(sets)
    by_being_given = frequency - _chances_of_joining(frequency, shares)
    classes = np.argsort(-frequency)[:_PAIRED_CLASSES]
    first, second = (classes[places] for places in np.triu_indices(len(classes), 1))
    expected = frequency[first] * frequency[second] - by_being_given[first] * by_being_given[second]
    found = (sets[:, classes].T @ sets[:, classes]).toarray()[np.triu_indices(len(classes), 1)] / sets.shape[0]
    variances = (frequency * (1 - frequency))[classes]
    misfit = 2 * np.square(found - expected).sum()
    by_chance = variances.sum() ** 2 / sets.shape[0]
    return bool(misfit - by_chance < _CLUSTERED**2 * np.square(variances).sum())


def asymmetry(listed: Any, belief: Table) -> float:
    """From 0 to 1: how unevenly a belief shares out the rows that list a pair of classes, on the mean of the pairs."""
    taken = np.zeros((belief.shape[1],) * 2)  # [listed, believed]
    for rows in runs_of_rows(belief.shape):
        taken += listed[rows].T @ belief[rows]
    np.fill_diagonal(taken, 0)
    return float(np.abs(taken - taken.T).sum() / (2 * taken.sum()))
