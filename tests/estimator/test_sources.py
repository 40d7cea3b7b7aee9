"""Labels from a model, from a crowd and from rules."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from pllkit import Annotations, PartialLabelClassifier, io
from tests.sources import accuracy, gaussian_classes, guessed_by_a_model, majority, voted


def fit(features, labels, **given):
    return PartialLabelClassifier(random_state=0).fit(features, labels, **given)


def first_candidates(ranked):
    return ranked._entries.labels[ranked._entries.sources == 0]


@pytest.mark.parametrize("ranked", [True, False])
def test_a_models_guesses_are_corrected_and_not_imitated(ranked):
    features, guesses, truth = guessed_by_a_model(0, rows=700)
    model = fit(features[:500], (guesses if ranked else guesses.candidates).take(slice(500)))
    guessed = (first_candidates(guesses) == truth).mean()
    assert min(accuracy(model, truth[:500]), model.score(features[500:], truth[500:])) > guessed + 0.1


@pytest.mark.parametrize(("classes", "top"), [(2, 2), (3, 2), (3, 3)])
def test_a_ranking_of_nearly_all_classes_is_corrected_too(classes, top):
    features, guesses, truth = guessed_by_a_model(3, top, classes=classes)
    assert accuracy(fit(features, guesses), truth) > (first_candidates(guesses) == truth).mean() + 0.04


@pytest.mark.parametrize(("seen", "gain"), [(12, -0.01), (20, 0.05)])
def test_a_model_that_knows_more_than_the_features_is_not_overruled(seen, gain):
    features, guesses, truth = guessed_by_a_model(0, rows=1000, width=30, spread=0.6)
    model = fit(features[:, :seen], guesses)
    assert accuracy(model, truth) > (first_candidates(guesses) == truth).mean() + gain
    assert "cannot be verified" in model.warnings_[0]


def test_a_models_single_labels_are_kept_but_the_wrong_ones_are_less_sure():
    features, guesses, truth = guessed_by_a_model(0, top=1)
    probs, given = fit(features, guesses).label_probs_, first_candidates(guesses)
    assert (probs.argmax(1) == given).mean() > 0.9
    assert probs.max(1)[given != truth].mean() < probs.max(1)[given == truth].mean() - 0.1


def test_many_uneven_classes_are_not_evened_out():
    shares = 0.05 ** np.linspace(0, 1, 150)
    features, guesses, truth = guessed_by_a_model(0, 3, rows=2000, classes=150, width=32, shares=shares / shares.sum())
    assert accuracy(fit(features, guesses), truth) > (first_candidates(guesses) == truth).mean() + 0.1


def test_the_weight_of_each_rank_is_learnt_even_if_the_last_is_best():
    features, _, truth = gaussian_classes(0, spread=0.6)
    rng = np.random.default_rng(0)
    other = (truth + rng.integers(1, 5, len(truth))) % 5
    rows = np.where(rng.random((len(truth), 1)) < 0.95, np.c_[other, truth], np.c_[truth, other])
    ranked = Annotations.from_ranked(rows.tolist())
    assert accuracy(fit(features, ranked), truth) > 0.03 + accuracy(fit(features, ranked.candidates), truth)


def test_scores_say_more_than_their_order():
    features, _, truth = gaussian_classes(0, rows=600, classes=3, spread=0.35)
    rng = np.random.default_rng(0)
    sure = rng.random((600, 1)) < 0.5
    scores = np.where(sure, 8 * np.eye(3)[truth], 0) + rng.normal(size=(600, 3)) / 3
    by_score = fit(features, Annotations.from_scores(scores, top=3))
    by_order = fit(features, Annotations.from_ranked(np.argsort(-scores, 1).tolist()))
    assert accuracy(by_score, truth) > accuracy(by_order, truth) + 0.02


def test_each_annotators_own_confusions_are_learnt_without_features():
    truth = np.arange(600) % 3
    votes = voted(truth, np.array([0.75, 0.75, 0.34, 0.34, 0.34, 0.95]), 6, seed=0)
    votes[:, 5] = (votes[:, 5] + 1) % 3  # careful, but with the names of the classes mixed up
    names = ["Ana", "Bo", "Cy", "Di", "Ed", "Flo"]
    model = fit(None, Annotations.from_matrix(pd.DataFrame(votes, columns=names)))
    assert accuracy(model, truth) > 0.9 > 0.75 > (majority(votes) == truth).mean()
    assert (model.annotators_["annotator"].tolist(), set(model.annotators_["votes"])) == (names, {600})
    np.testing.assert_allclose(model.annotators_["accuracy"], (votes == truth[:, None]).mean(0), atol=0.04)
    assert model.warnings_ == []
    with pytest.raises(ValueError, match="fitted without features"):
        model.predict([[0.0]])


def test_annotators_with_few_votes_are_pooled_and_features_help():
    features, _, truth = gaussian_classes(0, spread=0.5)
    votes = voted(truth, np.full(300, 0.65), 3, seed=0)
    alone, joined = (fit(given, Annotations.from_matrix(votes)) for given in (None, features))
    assert accuracy(joined, truth) - 0.04 > accuracy(alone, truth) > (majority(votes) == truth).mean() - 0.02
    assert joined.label_probs_.max(1).mean() == pytest.approx(accuracy(joined, truth), abs=0.06)


def test_a_class_of_one_row_in_ten_is_neither_lost_nor_inflated():
    features, _, truth = gaussian_classes(0, rows=600, classes=2, spread=0.6, shares=[0.9, 0.1])
    model = fit(features, Annotations.from_matrix(voted(truth, np.full(20, 0.75), 3, seed=0)))
    assert accuracy(model, truth) > 0.94
    assert (model.label_probs_.argmax(1)[truth == 1] == 1).mean() > 0.6


def test_a_rule_that_fires_on_most_rows_is_not_believed():
    features, _, truth = gaussian_classes(0, rows=600, classes=4)
    rng = np.random.default_rng(0)
    narrow = [np.where(rng.random(600) < np.where(truth == label, 0.3, 0.01), label, -1) for label in range(4)]
    votes = np.stack([*narrow, np.where(rng.random(600) < 0.7, 0, -1)], 1)
    model = fit(features, Annotations.from_matrix(votes))
    assert accuracy(model, truth) > 0.8 > 0.5 > (majority(votes) == truth).mean()
    assert model.annotators_["accuracy"].iloc[-1] < 0.35


def test_rules_that_never_overlap_are_believed_without_features():
    truth = np.repeat([0, 1, 2], [80, 65, 55])
    assert accuracy(fit(None, Annotations.from_matrix(np.where(np.eye(3)[truth], truth[:, None], -1))), truth) == 1


def test_annotators_of_one_vote_each_are_not_taken_to_err_together():
    truth = np.arange(300) % 3
    votes = voted(truth, np.full(3, 0.8), 3, seed=0)
    model = fit(None, Annotations.from_long(np.arange(300).repeat(3), np.arange(900), votes.ravel()))
    assert model.warnings_ == []
    assert model.label_probs_.max(1).mean() == pytest.approx(accuracy(model, truth), abs=0.05)


def test_scikit_learn_splits_annotations():
    features, _, truth = gaussian_classes(0, rows=60, classes=3, spread=3)
    votes = Annotations.from_matrix(np.c_[truth, truth])
    assert cross_val_score(PartialLabelClassifier(random_state=0), features, votes, cv=2).min() > 0.95


def test_a_named_method_takes_annotations_and_answers():
    features, _, truth = gaussian_classes(0, rows=100, classes=3)
    votes = Annotations.from_matrix(voted(truth, np.array([0.9, 0.9, 0.34]), 3, seed=0))
    model = PartialLabelClassifier("cc", model="linear", input_noise=0.2, epochs=20, random_state=0)
    model.fit(features, votes, checked=[(truth[0] + 1) % 3] + [-1] * 99)
    assert model.label_probs_[0, (truth[0] + 1) % 3] == 1
    assert model.annotators_["accuracy"].argmin() == 2
    with pytest.raises(ValueError, match="a network needs features"):
        model.fit(None, votes)


@pytest.mark.parametrize(("name", "least"), [("dog", 0.835), ("duck", 0.88)])
def test_real_crowds(data_folder, name, least):
    votes = io.read(data_folder / "weak" / f"{name}.votes.csv").annotations
    truth = pd.read_csv(data_folder / "weak" / f"{name}.truth.csv", dtype=str).set_index("question")["truth"]
    model = fit(None, votes)
    labels = model.classes_[model.label_probs_.argmax(1)].astype(str)
    assert (labels == truth[list(map(str, votes.items))]).mean() > least
