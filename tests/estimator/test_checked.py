"""What checked rows teach, and what they measure."""

import numpy as np
import pandas as pd
import pytest

from pllkit import Annotations, CandidateSet, PartialLabelClassifier
from pllkit.corruption import flip
from pllkit.estimator._calibrate import _sharpness_by_answers, conformal_threshold
from pllkit.metrics import accuracy_interval
from tests.sources import accuracy, gaussian_classes, guessed_by_a_model, voted


def fit(features, labels, **given):
    return PartialLabelClassifier(random_state=0).fit(features, labels, **given)


@pytest.mark.parametrize("checked", [["owl", None, "", None], pd.Series(["owl", *[np.nan] * 3]), [2, -1, -1, -1]])
def test_an_answer_stands_even_if_its_class_is_never_a_candidate(checked):
    sets = CandidateSet.from_labels(["cat", "cat", "dog", "dog"], classes=["cat", "dog", "owl"])
    model = fit([[0.0], [0.1], [5.0], [5.1]], sets, checked=checked)
    assert model.label_probs_[0].tolist() == [0, 0, 1]
    assert model.estimated_accuracy_ is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"checked": ["dgo", None, None]}, r"'dgo' in rows \[0\].*Did you mean 'dog'"),
        ({"checked": [-1, 2, -1]}, r"has 2 in rows \[1\]"),
        ({"checked": np.ones(3, bool)}, "must hold a class for each"),
        ({"checked": [0]}, "each of the 3 rows"),
        ({"drawn": [0, 1, 2]}, "True or False"),
    ],
)
def test_bad_answers_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        fit(np.eye(3), ["cat", "dog", "cat"], **given)


@pytest.mark.parametrize("checked", [[0, 2, -1], [1, 3, None], [1.0, 3.0, np.nan], ["1", "3", ""], [1, 3, -1]])
def test_classes_named_by_other_integers_take_ids_or_names(checked):
    assert fit(np.eye(3), [2, 1, 3], checked=checked).label_probs_[:2].tolist() == [[1, 0, 0], [0, 0, 1]]


def test_answers_that_could_be_ids_or_names_are_refused():
    with pytest.raises(ValueError, match="could be the ids of classes or their names"):
        fit(np.eye(3), [2, 1, 3], checked=[1, 2, -1])


def test_a_few_answers_mend_a_cluster_that_is_labelled_wrong_throughout():
    features, _, cluster = gaussian_classes(0, classes=4, spread=3)
    truth, given = np.array([0, 1, 2, 2])[cluster], np.array([0, 1, 2, 0])[cluster]
    checked = np.full(len(truth), -1)
    checked[np.flatnonzero(cluster == 3)[:8]] = 2
    assert accuracy(fit(features, given, checked=checked), truth) > 0.97 > 0.8 > (given == truth).mean()


def test_a_few_answers_mend_a_models_errors_on_similar_rows():
    features, _, cluster = gaussian_classes(0, classes=4, spread=3)
    truth, given = np.array([0, 1, 2, 2])[cluster], np.array([0, 1, 2, 0])[cluster]
    checked = np.where(np.arange(len(truth)) < 40, truth, -1)
    assert accuracy(fit(features, Annotations.from_ranked(given[:, None].tolist()), checked=checked), truth) > 0.97


def test_answers_mend_a_class_that_all_voters_mistake():
    truth = np.arange(300) % 3
    votes = voted(np.array([0, 2, 1])[truth], np.full(30, 0.9), 3, seed=0)
    checked = np.where(np.arange(300) < 30, truth, -1)
    assert accuracy(fit(None, Annotations.from_matrix(votes), checked=checked), truth) > 0.9


def test_answers_show_that_the_clusters_are_worse_than_the_guesses():
    """Each class is two clumps, of which one lies beside the other class."""
    rng, clump = np.random.default_rng(0), np.arange(600) % 6
    features = np.array([0, 0, 7, 9, 9, 2])[clump, None] * np.ones(8) + rng.normal(size=(600, 8)) / 2
    features, truth = features[(keep := (clump % 3 < 2) | (np.arange(600) < 200))], (clump // 3)[keep]
    guesses = Annotations.from_ranked(truth[:, None].tolist())
    checked = np.where(np.arange(len(truth)) < 120, truth, -1)
    assert accuracy(fit(features, guesses, checked=checked), truth) > 0.99


@pytest.mark.parametrize("source", ["sets", "model", "votes"])
def test_no_row_is_scored_by_a_model_that_saw_its_answer(source):
    """Answers that are random, and have nothing to do with the rows, can only be met by chance."""
    features, guesses, truth = guessed_by_a_model(0, rows=300)
    given = {
        "sets": (features, flip(truth, 5, flip_rate=0.3, seed=0)),
        "model": (features, guesses),
        "votes": (None, Annotations.from_matrix(voted(truth, np.full(200, 0.6), 2, seed=0))),
    }
    drawn = np.arange(300) < 150
    checked = np.where(drawn, np.random.default_rng(1).integers(5, size=300), -1)
    model = fit(*given[source], checked=checked, drawn=drawn)
    assert model.estimated_accuracy_ < 0.3
    assert (model.label_probs_[drawn, checked[drawn]] == 1).all()


@pytest.mark.parametrize(("share", "drawn", "unchecked"), [(0.56, 100, 3800), (0.9, 50, 1000), (0.8, 100, 100)])
def test_the_interval_covers_95_times_in_100(share, drawn, unchecked):
    rng = np.random.default_rng(0)
    intervals = np.array(
        [accuracy_interval(np.arange(drawn) < right, unchecked=unchecked) for right in range(drawn + 1)]
    )
    _, low, high = intervals[rng.binomial(drawn, share, 20_000)].T
    actual = rng.binomial(unchecked, share, 20_000) / unchecked
    assert 0.935 < ((low <= actual) & (actual <= high)).mean() < 0.975


def test_overconfidence_is_mended_and_a_chance_gap_is_left():
    probs = np.tile([0.99, 0.01], (100, 1))
    sharpness = _sharpness_by_answers(probs, (np.arange(100) >= 70).astype(int))
    assert probs[0, 0] ** sharpness / (probs[0] ** sharpness).sum() == pytest.approx(0.7, abs=0.03)
    assert _sharpness_by_answers(probs[:3], np.zeros(3, int)) == pytest.approx(1, abs=0.1)


@pytest.fixture(scope="module")
def reviewed():
    features, guesses, truth = guessed_by_a_model(1, rows=3000, spread=0.7)
    drawn = np.arange(1000) < 300
    model = fit(features[:1000], guesses.take(slice(1000)), checked=np.where(drawn, truth[:1000], -1), drawn=drawn)
    return model, features, truth


def test_random_rows_measure_the_accuracy_and_calibrate(reviewed):
    model, features, truth = reviewed
    right = model.label_probs_[300:].argmax(1) == truth[300:1000]
    assert model.accuracy_interval_[0] < right.mean() < model.accuracy_interval_[1]
    assert model.label_probs_[300:].max(1).mean() == pytest.approx(right.mean(), abs=0.05)
    confidence = model.predict_proba(features[1000:]).max(1).mean()
    assert confidence == pytest.approx(model.score(features[1000:], truth[1000:]), abs=0.05)


def test_conformal_sets_hold_the_truth_as_often_as_asked(reviewed):
    model, features, truth = reviewed
    sets = [model.predict_set(features[1000:], coverage) for coverage in (0.9, 0.97)]
    assert [one.contains(truth[1000:]).mean() for one in sets] == pytest.approx([0.925, 0.985], abs=0.025)
    assert sets[0].sizes.mean() < sets[1].sizes.mean() < 3.5


def test_conformal_sets_go_by_the_network_that_is_kept():
    """A few epochs leave the network far worse than the learners that settled its labels."""
    features, _, truth = gaussian_classes(0, rows=2600, spread=0.8)
    drawn = np.arange(600) < 300
    model = PartialLabelClassifier(model="mlp", input_noise=0.2, epochs=1, random_state=0, source="people")
    model.fit(features[:600], truth[:600], checked=np.where(drawn, truth[:600], -1), drawn=drawn)
    assert 0.88 < model.predict_set(features[600:]).contains(truth[600:]).mean() < 0.99


def test_calibration_lowers_the_probabilities_of_labels_that_prove_wrong():
    truth = np.arange(600) % 2
    given = np.where(np.random.default_rng(0).random(600) < 0.35, 1 - truth, truth)
    votes, drawn = Annotations.from_matrix(np.c_[given, given, given]), np.arange(600) < 200
    model = fit(None, votes, checked=np.where(drawn, truth, -1), drawn=drawn)
    assert model.label_probs_[200:].max(1).mean() == pytest.approx(0.65, abs=0.05)


def test_conformal_sets_need_enough_checked_rows():
    features, _, truth = gaussian_classes(0, rows=60)
    model = fit(features, truth, checked=np.where(np.arange(60) < 8, truth, -1))
    with pytest.raises(ValueError, match="at least 9 checked rows to judge by, and the model has 8"):
        model.predict_set(features)


@pytest.mark.parametrize("checked", [30, 100, 400])
def test_nine_models_in_ten_hold_their_coverage(checked):
    draws = np.random.default_rng(0).random((2000, checked))  # so that a threshold is its own share of misses
    coverages = np.array([1 - conformal_threshold(draw, 0.9) for draw in draws])
    assert (coverages >= 0.9).mean() > 0.89
    assert coverages.mean() < 0.97


def test_sets_by_class_hold_a_rare_class_too(tmp_path):
    features, _, truth = gaussian_classes(0, rows=6000, classes=3, spread=0.6, shares=[0.9, 0.095, 0.005])
    drawn = np.arange(1500) < 700
    fit(features[:1500], truth[:1500], checked=np.where(drawn, truth[:1500], -1), drawn=drawn).save(tmp_path / "m")
    model = PartialLabelClassifier.load(tmp_path / "m")
    overall, by_class = (model.predict_set(features[1500:], by_class=flag).to_numpy() for flag in (False, True))
    assert overall[truth[1500:] == 1, 1].mean() < 0.8
    assert by_class[truth[1500:] == 1, 1].mean() > 0.88
    assert by_class[:, 1].mean() < 0.6
    assert by_class[:, 2].all()


def test_a_model_without_checked_rows_does_not_claim_that_it_is_right_because_it_imitates_well():
    features, guesses, truth = guessed_by_a_model(1, top=1, rows=3000, spread=0.7)
    model = fit(features[:1500], guesses.candidates.take(slice(1500)))
    assert model.score(features[1500:], guesses.take(slice(1500, None))) > 0.9
    assert model.score(features[1500:], truth[1500:]) < 0.7
    assert model.predict_proba(features[1500:]).max(1).mean() < 0.8


def test_random_rows_that_were_skipped_are_mentioned():
    votes = Annotations.from_matrix([[0, 0], [1, 1], [0, 1], [1, 1]])
    model = fit(None, votes, checked=[0, -1, -1, -1], drawn=np.array([True, False, True, False]))
    assert any("1 of the 2 rows" in warning for warning in model.warnings_)


def test_two_hundred_answers_lift_the_other_rows_of_banking77_by_eight_points(data_folder):
    with np.load(data_folder / "suite" / "banking_minilm.npz") as arrays:
        features, ranked, truth = arrays["x"].astype(np.float32), arrays["ranked"], arrays["truth"]
    checked = np.where(np.random.default_rng(100).permutation(len(truth)) < 200, truth, -1)
    model = fit(features, Annotations.from_ranked(ranked.tolist(), classes=range(77)), checked=checked)
    assert (model.label_probs_.argmax(1) == truth)[checked < 0].mean() > 0.77  # 0.69 without them
