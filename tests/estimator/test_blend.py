"""What the default recipe learns, and the parts that it rests on."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.stats
import torch
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from pllkit import CandidateSet, PartialLabelClassifier
from pllkit.corruption import flip, unreliable
from pllkit.estimator._counts import CountEvidence
from pllkit.estimator._evidence import SetEvidence
from pllkit.estimator._folds import Folds, find_copies
from pllkit.estimator._forest import ForestModel
from pllkit.estimator._neighbours import Graph
from pllkit.estimator._ridge import Basis, RidgeSmoother, _choose_ridge
from pllkit.estimator._smoothers import CentreSmoother, NeighbourSmoother, log_share
from pllkit.metrics import covering_rate


def test_the_true_digits_are_recovered_even_where_the_set_lacks_them():
    features, labels = load_digits(return_X_y=True)
    sets = unreliable(labels, 10, missing_rate=0.3, flip_rate=0.2, seed=0)
    model = PartialLabelClassifier(random_state=0).fit(features, sets)
    right, missing = model.label_probs_.argmax(1) == labels, ~sets.contains(labels)
    assert right.mean() >= 0.97
    assert right[missing].mean() >= 0.95
    assert model.missing_rate_ == pytest.approx(missing.mean(), abs=0.02)
    assert roc_auc_score(missing, (model.label_probs_ * ~sets.to_numpy()).sum(1)) >= 0.98


def test_features_of_pure_noise_predict_nothing_and_overrule_no_set():
    rng = np.random.default_rng(0)
    sets = flip(rng.integers(6, size=300), 6, flip_rate=0.3, seed=0)
    model = PartialLabelClassifier(random_state=0).fit(rng.normal(size=(300, 100)), sets)
    assert covering_rate(model.held_out_probs_, sets) < sets.to_numpy().mean(0).max() + 0.05
    assert sets.contains(model.label_probs_.argmax(1)).all()
    assert model.missing_rate_ < 0.05


def test_a_class_that_is_always_a_candidate_does_not_swallow_the_others(blobs):
    features, _, labels = blobs
    mask = np.eye(4, dtype=bool)[labels] | [True, False, False, False]  # predicting class 0 would cover every row
    assert PartialLabelClassifier(random_state=0).fit(features, mask).score(features, labels) > 0.95


def test_votes_and_features_together_beat_either():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=400)
    features = 1.5 * np.eye(4)[labels] + rng.normal(size=(400, 4))
    votes = rng.multinomial(5, 0.16 + 0.36 * np.eye(4)[labels])

    def right(**extra):
        model = PartialLabelClassifier(random_state=0).fit(features, votes > 0, **extra)
        return (model.label_probs_.argmax(1) == labels).mean()

    assert right(votes=votes) > 0.04 + max(right(), (votes.argmax(1) == labels).mean())


def test_set_evidence_is_a_distribution_over_the_sets_seen(blobs):
    evidence, rows = SetEvidence(scipy.sparse.csr_array(blobs[1].astype(np.int8))), torch.arange(96)
    parameters = torch.randn(evidence.num_parameters, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(evidence.given(parameters)(rows).exp().mean(0), torch.ones(4))
    torch.testing.assert_close(evidence.given(parameters)(rows), evidence.sample(rows)(parameters))


def test_vote_evidence_is_a_mixture_of_two_dirichlet_multinomials():
    counts = np.array([[3, 1, 0], [0, 0, 2]])
    found = CountEvidence(scipy.sparse.csr_array(counts.astype(np.float32))).given(torch.zeros(13))(torch.arange(2))
    kinds = [8 * (skill * np.eye(3) + (1 - skill) / 3) for skill in scipy.special.expit([1, -1])]
    pmf = scipy.stats.dirichlet_multinomial.pmf
    expected = np.array([[sum(pmf(row, kind[y], row.sum()) for kind in kinds) for y in range(3)] for row in counts])
    np.testing.assert_allclose(found.softmax(1), expected / expected.sum(1, keepdims=True), atol=1e-4)


@pytest.fixture
def small():
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(23, 4, generator=generator)
    return {"standard": rows, "even": rows}, Folds(np.arange(23), 5, 0), torch.rand(23, 5, 3, generator=generator)


def test_the_ridge_shortcut_equals_refitting_without_the_row(small, monkeypatch):
    features, folds, targets = small
    monkeypatch.setattr("pllkit.estimator._ridge._choose_ridge", lambda *_: 0.5)
    found = RidgeSmoother(features, Basis("standard"), folds.order, folds, targets[:, 0])(targets)
    rows = (features["standard"] / features["standard"].square().sum(1).mean().sqrt()).numpy()
    for row in range(23):
        others = [other for other in folds.pairs()[4][0] if other != row]
        expected = Ridge(0.5).fit(rows[others], targets[others, 4]).predict(rows[[row]])[0]
        np.testing.assert_allclose(found[row, 4], log_share(torch.as_tensor(expected)), atol=2e-3)


def test_the_kept_model_is_a_kernel_ridge_regression_on_all_rows(small):
    features, folds, targets = small
    smoother = RidgeSmoother(features, Basis("even", 2.0, laplace=True), folds.order[:5], folds, targets[:, 0])
    mean = targets[:, 0].mean(0)
    ridge = KernelRidge(smoother.ridge, kernel="laplacian", gamma=smoother.kernel.gamma)
    expected = torch.as_tensor(ridge.fit(features["even"], targets[:, 0] - mean).predict(features["even"])) + mean
    np.testing.assert_allclose(smoother.model(targets[:, 0])(features), log_share(expected), atol=1e-4)


def test_the_forest_of_arrays_predicts_as_scikit_learns(small):
    features, _, targets = small
    rows = features["even"]
    forests = [ExtraTreesRegressor(3, random_state=seed).fit(rows[:15], targets[:15, seed]) for seed in range(2)]
    expected = np.mean([forest.predict(rows) for forest in forests], 0)
    np.testing.assert_allclose(ForestModel.of(forests)({"rank": rows}).exp() - 0.01, expected, atol=1e-5)


def test_noisy_targets_get_a_stronger_ridge_than_clean_ones():
    generator = torch.Generator().manual_seed(0)
    basis = torch.linalg.qr(torch.randn(100, 10, generator=generator))[0]
    noise = torch.randn(100, 10, generator=generator)
    assert _choose_ridge(basis, torch.ones(10), noise) > 10 * _choose_ridge(basis, torch.ones(10), basis)


def test_the_centres_shortcut_equals_refitting_without_the_row(small):
    features, folds, targets = small
    smoother = CentreSmoother(features["even"], folds.trains)
    for row in range(23):
        others = targets[:, 4] * (folds.trains[:, 4] & (torch.arange(23) != row))[:, None]
        torch.testing.assert_close(smoother(targets)[row, 4], smoother.model(others)(features)[row], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["kernel", "Laplace kernel", "neighbours"])
def test_a_smoother_reads_neither_the_rows_own_target_nor_a_held_out_one(small, kind):
    features, folds, targets = small
    smoother = NeighbourSmoother(features["even"], Graph.of(features["even"], folds.groups), folds)
    if kind != "neighbours":
        smoother = RidgeSmoother(features, Basis("even", 1.0, kind != "kernel"), folds.order, folds, targets[:, 0])
    row, changed = folds.pairs()[0][0][0], targets.clone()
    changed[folds.held[0], 0] = changed[row, 0] = 5.0
    torch.testing.assert_close(smoother(changed)[row, 0], smoother(targets)[row, 0], atol=2e-3, rtol=0)
    assert not torch.allclose(smoother(changed), smoother(targets), atol=0.1)


@pytest.mark.parametrize("num_groups", [2, 6, 23])
def test_a_group_is_held_out_whole_and_once(num_groups):
    groups = np.arange(50) % num_groups
    folds = Folds(groups, 5, 0)
    assert not folds.held_part(folds.trains[..., None], torch.arange(50)).any()
    assert sorted(np.concatenate([held for _, held in folds.pairs()])) == list(range(50))
    assert not any(set(groups[trains]) & set(groups[held]) for trains, held in folds.pairs())


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_copies_are_told_from_rows_that_are_equal_by_chance(convert):
    rng = np.random.default_rng(0)
    sets = CandidateSet.from_labels([0, 1] * 50)
    measured = np.tile(rng.normal(size=(50, 4)), (2, 1))
    assert np.array_equal(*find_copies(convert(measured), sets).reshape(2, 50))
    assert len(set(find_copies(convert(measured), CandidateSet.from_labels([0] * 50 + [1] * 50)))) == 100
    assert len(set(find_copies(convert(np.eye(10)[np.arange(100) % 10]), sets))) == 100


def test_lost_is_learnt_from_its_real_candidates(data_folder):
    data = scipy.io.loadmat(data_folder / "real" / "lost.mat")
    model = PartialLabelClassifier(random_state=0).fit(data["data"], data["partial_target"].T)
    assert (model.held_out_probs_.argmax(1) == data["target"].toarray().argmax(0)).mean() > 0.75
