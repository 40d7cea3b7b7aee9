"""Picks the rows that a person should check."""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from pllkit.estimator._features import FeatureScaler
from pllkit.estimator._inputs import TABLE
from pllkit.estimator._neighbours import search

Rows = NDArray[np.intp]

_CLUSTERED_ROWS, _ROWS_PER_CLUSTER = 10_000, 5  # whichever is more
_CLUSTER_STEPS = 15  # later steps hardly move the centres


def pick_rows(
    count: int, features: Any, doubt: NDArray[Any], checked: NDArray[np.bool_], seed: int
) -> tuple[Rows, Rows]:
    """Return the useful rows and the random ones, half each, from those that are not checked.

    The random ones are drawn last, so that they stand for exactly the rows that will be left unchecked.
    """
    rng, free = np.random.default_rng([seed, int(checked.sum())]), np.flatnonzero(~checked)
    count = min(count, len(free))
    free = rng.permutation(free)
    by_doubt = free[np.argsort(-doubt[free], kind="stable")]
    if features is not None and count > 1:
        pool = np.sort(free[: max(_CLUSTERED_ROWS, _ROWS_PER_CLUSTER * count)])
        typical = _typical_rows(count // 2, check_array(features, **TABLE), pool, doubt, np.flatnonzero(checked), seed)
        by_doubt = np.concatenate([typical, by_doubt[~np.isin(by_doubt, typical)]])
    useful = by_doubt[: count // 2]
    return useful, rng.choice(np.setdiff1d(free, useful), count - len(useful), replace=False)


def _typical_rows(count: int, table: Any, pool: Rows, doubt: NDArray[Any], checked: Rows, seed: int) -> Rows:
    """The rows nearest to the centres of k-means, which leans towards doubtful rows and away from checked ones.

    An answer there teaches many rows. The most doubtful rows themselves are often oddities, which teach none.
    """
    scaler = FeatureScaler.fit(table, seed)
    if not scaler.varies.any():
        return pool[:0]
    rows = scaler(table[pool], torch.float32)["even"]
    weights = doubt[pool] + doubt[pool].mean() + 1e-6
    if len(checked):
        known = scaler(table[checked[:_CLUSTERED_ROWS]], torch.float32)["even"]
        weights *= (rows - known[search(rows, known, 1)[:, 0]]).square().sum(1).numpy() + 1e-6
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # with few distinct rows, the doubtful ones fill up
        means = KMeans(count, n_init=1, max_iter=_CLUSTER_STEPS, random_state=seed).fit(
            rows.numpy(), sample_weight=weights
        )
    nearest: Rows = np.unique(pool[search(torch.as_tensor(means.cluster_centers_).to(rows), rows, 1)[:, 0].numpy()])
    return nearest
