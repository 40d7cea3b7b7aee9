"""What the default model learns from candidate sets and features."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from pllkit import Annotations, CandidateSet, PartialLabelClassifier
from pllkit.corruption import flip, unreliable
from pllkit.estimator._folds import find_copies
from pllkit.labels import assign_folds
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
    assert np.isnan(model.missing_rate_)


def test_half_of_the_true_labels_may_be_missing():
    """A first, vague prediction explains such sets nearly as well if they are taken to be sound."""
    features, labels = (part[:900] for part in load_digits(return_X_y=True))
    sets = unreliable(labels, 10, missing_rate=0.5, flip_rate=0.1, seed=0)
    model = PartialLabelClassifier(random_state=0).fit(features, sets)
    assert (model.label_probs_.argmax(1) == labels).mean() > 0.9
    assert model.missing_rate_ == pytest.approx(0.5, abs=0.05)


def test_the_loop_says_how_it_ended(blobs, monkeypatch):
    settled = PartialLabelClassifier(random_state=0).fit(*blobs[:2])
    monkeypatch.setattr("pllkit.estimator._fitting.tqdm", lambda rounds, **_: rounds[:1])
    cut_short = PartialLabelClassifier(random_state=0).fit(*blobs[:2])
    assert (settled.converged_, 1 < settled.n_iter_ < 20) == (True, True)
    assert (cut_short.converged_, cut_short.n_iter_) == (False, 1)


def test_a_class_that_is_always_a_candidate_does_not_swallow_the_others(blobs):
    features, _, labels = blobs
    mask = np.eye(4, dtype=bool)[labels] | [True, False, False, False]  # predicting class 0 would cover every row
    assert PartialLabelClassifier(random_state=0).fit(features, mask).score(features, labels) > 0.95


def test_votes_and_features_together_beat_either():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=400)
    features = 1.5 * np.eye(4)[labels] + rng.normal(size=(400, 4))
    votes = rng.multinomial(5, 0.16 + 0.36 * np.eye(4)[labels])

    def right(y):
        model = PartialLabelClassifier(random_state=0).fit(features, y)
        return (model.label_probs_.argmax(1) == labels).mean()

    assert right(Annotations.from_counts(votes)) > 0.04 + max(right(votes > 0), (votes.argmax(1) == labels).mean())


@pytest.mark.parametrize("num_groups", [2, 6, 23])
def test_a_group_is_held_out_whole_and_once(num_groups):
    groups = np.arange(50) % num_groups
    folds = assign_folds(groups, 5, 0)
    assert len(set(zip(groups, folds, strict=True))) == num_groups
    assert len(set(folds)) == min(5, num_groups)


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
