"""A fit says what it cannot know, and nothing on sound data."""

import numpy as np
import pytest

from pllkit import Annotations, PartialLabelClassifier
from pllkit.corruption import flip, unreliable
from tests.sources import accuracy, gaussian_classes, guessed_by_a_model, voted


def fit(features, labels, source=None, **given):
    return PartialLabelClassifier(random_state=0, source=source).fit(features, labels, **given)


def said(model, words):
    return any(words in warning for warning in model.warnings_)


@pytest.mark.parametrize("spread", [1.0, 3.0])
@pytest.mark.parametrize("kind", ["clean", "flipped", "unreliable", "paired", "votes"])
def test_sound_data_gets_no_warning(kind, spread):
    features, _, truth = gaussian_classes(0, rows=250, spread=spread)
    labels = {
        "clean": truth,
        "flipped": flip(truth, 5, flip_rate=0.3, seed=0),
        "unreliable": unreliable(truth, 5, missing_rate=0.2, flip_rate=0.3, seed=0),
        "paired": [{label, (label + 1) % 5} for label in truth.tolist()],
        "votes": Annotations.from_matrix(voted(truth, np.full(8, 0.7), 4, seed=0)),
    }
    model = fit(features, labels[kind], "people")
    assert len(model.warnings_) == said(model, "There is one label a row") == (kind == "clean")
    assert said(fit(features, labels[kind]), "as a model's guesses do") == (kind == "paired")


@pytest.mark.parametrize("top", [1, 2, 5])
def test_a_models_guesses_cannot_be_verified(top):
    features, guesses, _ = guessed_by_a_model(0, top)
    assert said(fit(features, guesses), "cannot be verified")


@pytest.mark.parametrize(("checked", "warned"), [(1, True), (10, True), (50, False)])
def test_only_enough_checked_rows_answer_a_warning(checked, warned):
    features, guesses, truth = guessed_by_a_model(0, rows=200)
    drawn = np.arange(len(truth)) < checked
    assert said(fit(features, guesses, checked=np.where(drawn, truth, -1), drawn=drawn), "cannot be verified") == warned


@pytest.mark.parametrize("noise", [0, 1], ids=["constant", "noise"])
@pytest.mark.parametrize("named", [True, False])
def test_useless_features_change_next_to_nothing(noise, named):
    truth = np.arange(200) % 3
    matrix = voted(truth, np.linspace(0.4, 0.9, 6), 3, seed=0)
    counts = (matrix[..., None] == np.arange(3)).sum(1)
    votes = Annotations.from_matrix(matrix) if named else Annotations.from_counts(counts)
    model = fit(noise * np.random.default_rng(0).normal(size=(200, 20)), votes)
    np.testing.assert_allclose(model.label_probs_, fit(None, votes).label_probs_, atol=0.05 * noise)
    assert said(model, "features tell nothing")


@pytest.mark.parametrize("jitter", [0, 1e-3], ids=["copies", "groups"])
def test_repeated_rows_do_not_confirm_each_other(jitter):
    rng = np.random.default_rng(0)
    features, mask = rng.normal(size=(150, 10)), flip(rng.integers(5, size=150), 5, flip_rate=0.4, seed=0).to_numpy()
    twice = np.r_[features, features + jitter], np.r_[mask, mask]
    model = fit(*twice, groups=[f"scene {row % 150}" for row in range(300)] if jitter else None)
    assert model.label_probs_.max(1).mean() < fit(features, mask).label_probs_.max(1).mean() + 0.03
    assert said(model, "repeat the features") == (not jitter)


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "one name for each"), (["a", None, "b"], r"blank in rows \[1\]"), ([7] * 3, "one group")],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        fit(np.eye(3), [0, 1, 0], groups=groups)


def test_a_cluster_of_no_listed_class_is_named():
    features, _, truth = gaussian_classes(0, rows=820, classes=6, spread=3)
    stray = truth == 5
    labels = np.where(stray, np.random.default_rng(0).integers(5, size=820), truth)
    model = fit(features, flip(labels, 5, flip_rate=0.3, seed=0))
    assert (model.label_probs_[~stray].max(1) > 0.9).mean() > 0.95
    (count,) = (int(warning.split()[0]) for warning in model.warnings_ if "rows form a cluster" in warning)
    assert count == pytest.approx(stray.sum(), rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_the_missing_rate_is_found_or_said_to_be_open(seed):
    features, _, truth = gaussian_classes(seed, rows=600, spread=0.7)
    model = fit(features, unreliable(truth, 5, missing_rate=0.2, flip_rate=0.3, seed=seed))
    assert model.missing_rate_ == pytest.approx(0.2, abs=0.07) or said(model, "too weakly")
    assert not said(model, "cluster of their own")


def test_weak_features_leave_the_missing_rate_open():
    features, _, truth = gaussian_classes(0, rows=600, classes=10, spread=0.35)
    assert said(fit(features, flip(truth, 10, flip_rate=0.2, seed=0)), "too weakly")


def test_annotators_who_err_together_are_doubted():
    truth = np.arange(400) % 4
    hard = np.arange(400)[:, None] < 150
    votes = np.where(hard, *(voted(truth, np.full(8, skill), 8, seed=0) for skill in (0.35, 0.95)))
    assert said(fit(None, Annotations.from_matrix(votes)), "err on the same rows")


def test_sets_alone_are_only_restated():
    model = fit(None, Annotations.from_ranked([["b", "a"], ["a", "c"], ["c"]]), "people")
    assert model.label_probs_.argmax(1).tolist() == [1, 0, 2]
    assert said(model, "only restate")
    assert np.isnan(model.missing_rate_)


@pytest.mark.parametrize("wild", [1e200, -1e308, 1e12])
def test_one_wild_value_spoils_nothing(wild):
    features, _, truth = gaussian_classes(0, rows=150, width=3, spread=3)
    sets = flip(truth, 5, flip_rate=0.3, seed=0)
    usual = accuracy(fit(features, sets), truth)
    features[7, 1] = wild
    model = fit(features, sets)
    assert accuracy(model, truth) > usual - 0.03
    assert np.isfinite(model.predict_proba(features)).all()
