"""The learners' shortcuts against refitting."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge as ReferenceRidge

from pllkit.labels import Block, Centres, FeatureSpace, Neighbours, Plan
from pllkit.labels._ridge import _RIDGE, Basis, FeatureRidge
from pllkit.labels._scaler import _quantiles
from pllkit.labels._tables import log_share

ROWS = np.arange(23)
PLAN = Plan([Block(ROWS[:10]), Block(ROWS[10:])], ROWS % 5, 5)
LEARNERS = {
    "centres": lambda space: Centres(space, PLAN),
    "neighbours": lambda space: Neighbours(space, PLAN),
    "ridge": lambda space: FeatureRidge(space, PLAN, Basis("standard")),
    "kernel": lambda space: FeatureRidge(space, PLAN, Basis("even", 1.0)),
    "Laplace kernel": lambda space: FeatureRidge(space, PLAN, Basis("even", 2.0, laplace=True)),
}


@pytest.fixture
def space():
    return FeatureSpace(np.random.default_rng(0).normal(size=(23, 4)), ROWS, 0)


@pytest.fixture
def targets():
    return np.random.default_rng(1).dirichlet(np.ones(3), (23, 5)).astype(np.float32)


def scores(learner, targets):
    for block in PLAN.blocks:
        learner.accumulate(block, targets[block.rows])
    learner.solve()
    return np.concatenate([learner.scores(block, targets[block.rows]) for block in PLAN.blocks])


def test_the_ridge_shortcut_equals_refitting_without_the_row(space, targets):
    learner, rows = LEARNERS["ridge"](space), space.all_rows["standard"]
    found, rows = scores(learner, targets), rows / np.sqrt(np.square(rows).sum(1).mean())
    for row in ROWS:
        others = (row != ROWS) & (PLAN.folds != 4)
        expected = ReferenceRidge(_RIDGE).fit(rows[others], targets[others, 4]).predict(rows[[row]])[0]
        np.testing.assert_allclose(found[row, 4], log_share(expected), atol=2e-3)


def test_the_centres_shortcut_equals_refitting_without_the_row(space, targets):
    found, rows = scores(LEARNERS["centres"](space), targets), space.all_rows["even"]
    for row in ROWS:
        others = (row != ROWS) & (PLAN.folds != 4)
        centres = targets[others, 4].T @ rows[others] / (targets[others, 4].sum(0)[:, None] + 1)
        np.testing.assert_allclose(found[row, 4], 20 * (centres @ rows[row] - np.square(centres).sum(1) / 2), atol=1e-4)


def test_the_kept_kernel_is_a_ridge_regression_on_all_rows(space, targets):
    learner, rows, mean = LEARNERS["Laplace kernel"](space), space.all_rows["even"], targets.mean((0, 1))
    scores(learner, targets)
    ridge = KernelRidge(_RIDGE, kernel="laplacian", gamma=learner.kernel.gamma)
    expected = ridge.fit(rows, targets.mean(1) - mean).predict(rows) + mean
    np.testing.assert_allclose(learner.predictor(targets.mean(1))(space.all_rows), log_share(expected), atol=1e-4)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_reads_neither_the_rows_own_target_nor_a_held_out_one(space, targets, name):
    learner, changed = LEARNERS[name](space), targets.copy()
    changed[PLAN.folds == 0, 0] = changed[1, 0] = [1, 0, 0]
    before, after = scores(learner, targets), scores(learner, changed)
    np.testing.assert_allclose(after[1, 0], before[1, 0], atol=2e-3)
    assert not np.allclose(after, before, atol=0.02)


@pytest.mark.parametrize("name", ["centres", "ridge"])
def test_the_kept_predictor_scores_a_row_as_the_learner_does_one_that_it_never_saw(name, space, targets):
    plan = Plan([Block(ROWS)], np.minimum(ROWS, 1), 1)
    learner = Centres(space, plan) if name == "centres" else FeatureRidge(space, plan, Basis("even"))
    learner.accumulate(plan.blocks[0], targets[:, :1])
    learner.solve()
    expected = learner.scores(plan.blocks[0], targets[:, :1])[0]
    np.testing.assert_allclose(learner.predictor(None)(space.scaler(space.table[:1])), expected, atol=1e-4)


def test_the_kept_neighbours_score_a_row_as_the_learner_does(space, targets):
    plan = Plan([Block(ROWS)], np.ones(23, int), 1)
    learner = Neighbours(space, plan)
    learner.accumulate(plan.blocks[0], targets[:, :1])
    learner.solve()
    kept = learner.predictor(targets[:, 0])
    without_first_row = replace(kept, reference=kept.reference[1:], targets=kept.targets[1:])
    expected = learner.scores(plan.blocks[0], targets[:, :1])[0]
    np.testing.assert_allclose(without_first_row(space.scaler(space.table[:1])), expected, atol=1e-4)


def test_quantiles_are_numpys():
    values = np.random.default_rng(0).normal(size=(40, 3))
    values[::3, 1] = np.nan
    levels = np.linspace(0, 1, 7)
    np.testing.assert_allclose(_quantiles(values, levels), np.nanquantile(values, levels, axis=0))
