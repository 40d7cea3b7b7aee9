"""Finds clusters of rows that seem to belong to none of the classes."""

import numpy as np
import scipy.sparse
import scipy.stats
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from pllkit.estimator._neighbours import NEIGHBOURS, search
from pllkit.estimator._problem import Problem

_SPREADS = 3  # steps of averaging over neighbours, which reach some fifty rows
_STRAY_GAIN = 0.35  # of the usual row's
_STRAY_ROWS = 20
_APART = 0.88  # the share of a cluster's neighbours that are in it
_SIGNIFICANT = 4.0  # standard errors
_CHANCE = 0.01  # that random annotations fail the test for being so
_TESTED_ROWS = 300  # a larger cluster would fail the test for any slight unevenness


def find_strays(problem: Problem, gains: Tensor) -> Tensor:
    """Find clusters that stand apart, and in which the features explain nothing although they do elsewhere.

    Rows of a class that is not listed look like that. Rows where two classes overlap do not stand apart.

    Returns:
        Whether each of the problem's rows is in one.
    """
    sample = problem.sample
    nearest, smoothed = sample.graph.nearest.cpu()[:, : NEIGHBOURS // 2], gains[:, None].to(problem.device)
    for _ in range(_SPREADS):
        smoothed = sample.graph.mean(smoothed, 1.0)
    low = (smoothed[:, 0] < _STRAY_GAIN * smoothed.quantile(0.6)).cpu()
    low = low[nearest].float().mean(1) > 0.5
    row, place = (low[:, None] & low[nearest] & (nearest >= 0)).nonzero(as_tuple=True)
    links = scipy.sparse.coo_array((np.ones(len(row)), (row, nearest[row, place])), shape=(len(low),) * 2)
    cluster = torch.as_tensor(connected_components(links, directed=False)[1])
    strays = torch.zeros_like(low)
    for number in (cluster.bincount() >= _STRAY_ROWS).nonzero()[:, 0]:
        inside = cluster == number
        if inside.float().mean() > 0.5 or inside[nearest[inside]].float().mean() < _APART:
            continue
        shortfall = (gains[~inside].mean() - gains[inside].mean()) / (gains[~inside].std() / inside.sum().sqrt())
        if shortfall > _SIGNIFICANT and _looks_random(problem, sample.rows[inside]):
            strays |= inside

    everywhere = torch.zeros(problem.shape[0], dtype=torch.bool)
    everywhere[sample.rows] = strays
    for rows in problem.blocks(problem.others) if strays.any() else ():
        everywhere[rows] = strays[search(problem.features(rows)["even"], sample.features["even"], 1)[:, 0].cpu()]
    return everywhere


def _looks_random(problem: Problem, rows: Tensor) -> bool:
    """Whether these rows' annotations are spread evenly, or as all rows' are, by a chi-squared test.

    Where a few classes overlap, or the commonest lies, the features gain little too, but those classes stand out.
    """
    guess = problem.evidence.guess(rows)
    if (guess.amax(1) == guess.amin(1)).float().mean() > 0.5:  # these rows are merely unlabelled
        return False
    shares, variances = guess.mean(0), guess.var(0).clamp(min=float(guess.var(0).mean()) / 2 + 1e-12)
    limit = scipy.stats.chi2.isf(_CHANCE, len(shares)) / min(len(rows), _TESTED_ROWS)
    spreads = torch.full_like(shares, 1 / len(shares)), problem.evidence.mean_guess()
    return any(((shares - expected).square() / variances).sum() < limit for expected in spreads)
