"""Labels from a model, from a crowd and from rules."""

import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_predict, cross_val_score

from pllkit import Annotations, PartialLabelClassifier, io
from pllkit.evaluation import resolve
from tests.sources import accuracy, gaussian_classes, guessed_by_a_model, majority, voted

BOLD = {"source": "model", "accept_suggestions": True}


def fit(features, labels, **told):
    return PartialLabelClassifier(random_state=0, **told).fit(features, labels)


def first_candidates(ranked):
    return ranked._entries.labels[ranked._entries.sources == 0]


@pytest.mark.parametrize("ranked", [True, False])
def test_accepted_suggestions_correct_a_models_guesses(ranked):
    features, guesses, truth = guessed_by_a_model(0, rows=700)
    model = fit(features[:500], (guesses if ranked else guesses.candidates).take(slice(500)), **BOLD)
    guessed = (first_candidates(guesses) == truth).mean()
    assert min(accuracy(model, truth[:500]), model.score(features[500:], truth[500:])) > guessed + 0.1


@pytest.mark.parametrize(("classes", "top"), [(2, 2), (3, 2), (3, 3)])
def test_a_ranking_of_nearly_all_classes_is_corrected_too(classes, top):
    features, guesses, truth = guessed_by_a_model(3, top, classes=classes)
    assert accuracy(fit(features, guesses, **BOLD), truth) > (first_candidates(guesses) == truth).mean() + 0.04


@pytest.mark.parametrize("seen", [4, 12, 20])
def test_a_model_that_knows_more_than_the_features_is_not_overruled(seen):
    features, guesses, truth = guessed_by_a_model(0, rows=1000, width=30, spread=0.6)
    model = fit(features[:, :seen], guesses)
    assert accuracy(model, truth) > (first_candidates(guesses) == truth).mean() - 0.01
    assert "cannot be verified" in model.warnings_[0]


def test_clusters_that_are_about_something_else_overrule_nothing():
    """The rows lie by topic, and the classes are sentiments that lean a little on it."""
    features, _, topic = gaussian_classes(0, rows=600, classes=3, spread=3)
    rng = np.random.default_rng(1)
    truth = np.where(rng.random(600) < 0.3, topic, rng.integers(3, size=600))
    assert accuracy(fit(features, np.where(np.arange(600) < 60, topic, truth), source="model"), truth) > 0.93


def test_blurred_clusters_overrule_nothing_though_they_agree_with_most_guesses():
    features, _, truth = gaussian_classes(0, rows=800, classes=2, width=4, spread=0.9)
    assert accuracy(fit(features, truth, source="model"), truth) > 0.99


def test_guesses_that_stand_are_less_sure_where_they_are_wrong():
    features, _, truth = gaussian_classes(0, rows=600, spread=0.5)
    given = np.where(np.arange(600) < 120, (truth + 1) % 5, truth)
    probs = fit(features, given, source="model").label_probs_
    assert (probs.argmax(1) == given).all()
    assert probs.max(1)[:120].mean() < probs.max(1)[120:].mean() - 0.07
    assert 0.55 < probs.max(1).mean() < 0.85


def test_a_sure_score_is_doubted_less_than_an_unsure_one():
    features, guesses, _ = guessed_by_a_model(0, top=1, rows=800)
    given, sure = first_candidates(guesses), np.arange(800) % 2 == 0
    scores = np.where(sure[:, None], 0.002 + 0.99 * np.eye(5)[given], 0.18 + 0.1 * np.eye(5)[given])
    doubt = resolve(features, Annotations.from_scores(scores, top=5)).doubt
    assert doubt[sure].mean() < doubt[~sure].mean() - 0.05


def test_several_models_are_weighed_and_then_mended():
    features, centres, truth = gaussian_classes(0, rows=600, spread=1.4)
    shared = centres + centres.std() * np.random.default_rng(1).normal(size=centres.shape)
    weights = shared + 0.4 * np.random.default_rng(2).normal(size=(3, *centres.shape))
    votes = (features @ weights.transpose(0, 2, 1)).argmax(2).T
    model = fit(features, Annotations.from_matrix(votes), **BOLD)
    assert accuracy(model, truth) > (majority(votes) == truth).mean() + 0.08
    assert len(model.annotators_) == 3


def test_each_annotators_own_confusions_are_learnt_without_features():
    truth = np.arange(600) % 3
    votes = voted(truth, np.array([0.75, 0.75, 0.34, 0.34, 0.34, 0.95]), 6, seed=0)
    votes[:, 5] = (votes[:, 5] + 1) % 3  # careful, but with the names of the classes mixed up
    names = ["Ana", "Bo", "Cy", "Di", "Ed", "Flo"]
    model = fit(None, Annotations.from_matrix(pd.DataFrame(votes, columns=names)))
    assert accuracy(model, truth) > 0.9 > 0.75 > (majority(votes) == truth).mean()
    assert (model.annotators_["annotator"].tolist(), set(model.annotators_["votes"])) == (names, {600})
    np.testing.assert_allclose(model.annotators_["accuracy"], (votes == truth[:, None]).mean(0), atol=0.09)
    assert model.annotators_["accuracy"].argsort().tolist()[0] == 5
    assert model.warnings_ == []
    with pytest.raises(ValueError, match="fitted without features"):
        model.predict([[0.0]])


def test_annotators_with_few_votes_are_pooled_and_features_help():
    features, _, truth = gaussian_classes(0, spread=0.5)
    votes = voted(truth, np.full(300, 0.65), 3, seed=0)
    alone, joined = (fit(given, Annotations.from_matrix(votes)) for given in (None, features))
    assert accuracy(joined, truth) - 0.04 > accuracy(alone, truth) > (majority(votes) == truth).mean() - 0.02
    assert joined.label_probs_.max(1).mean() == pytest.approx(accuracy(joined, truth), abs=0.08)


def test_a_class_of_one_row_in_ten_is_neither_lost_nor_inflated():
    features, _, truth = gaussian_classes(0, rows=600, classes=2, spread=0.6, shares=[0.9, 0.1])
    model = fit(features, Annotations.from_matrix(voted(truth, np.full(20, 0.75), 3, seed=0)))
    assert accuracy(model, truth) > 0.94
    assert (model.label_probs_.argmax(1)[truth == 1] == 1).mean() > 0.6


def test_shares_or_the_suggestions_overrule_a_rule_that_fires_on_most_rows():
    features, _, truth = gaussian_classes(0, rows=600, classes=4)
    rng = np.random.default_rng(0)
    narrow = [np.where(rng.random(600) < np.where(truth == label, 0.3, 0.01), label, -1) for label in range(4)]
    votes = np.stack([*narrow, np.where(rng.random(600) < 0.7, 0, -1)], 1)
    model = fit(features, Annotations.from_matrix(votes), class_shares=[1] * 4)
    assert accuracy(fit(features, Annotations.from_matrix(votes), accept_suggestions=True), truth) > 0.8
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
    assert accuracy(model, truth) - 0.1 < model.label_probs_.max(1).mean() < accuracy(model, truth)


def test_scikit_learn_splits_annotations():
    features, _, truth = gaussian_classes(0, rows=60, classes=3, spread=3)
    votes = Annotations.from_matrix(np.c_[truth, truth])
    assert cross_val_score(PartialLabelClassifier(random_state=0), features, votes, cv=2).min() > 0.95
    assert (cross_val_predict(PartialLabelClassifier(random_state=0), features, votes, cv=2) == truth).all()
    with pytest.raises(ValueError, match="would drop their votes"):
        cross_val_predict(PartialLabelClassifier(), features, votes, cv=2, method="predict_proba")


def test_a_named_method_takes_annotations_and_answers():
    features, _, truth = gaussian_classes(0, rows=100, classes=3)
    votes = Annotations.from_matrix(voted(truth, np.array([0.9, 0.9, 0.34]), 3, seed=0))
    model = PartialLabelClassifier("cc", model="linear", input_noise=0.2, epochs=20, random_state=0)
    model.fit(features, votes, checked=[(truth[0] + 1) % 3] + [-1] * 99)
    assert model.label_probs_[0, (truth[0] + 1) % 3] == 1
    assert model.annotators_["accuracy"].argmin() == 2
    with pytest.raises(ValueError, match="a network needs features"):
        model.fit(None, votes)


@pytest.mark.parametrize(("name", "least"), [("dog", 0.835), ("duck", 0.87)])
def test_real_crowds(data_folder, name, least):
    votes = io.read(data_folder / "weak" / f"{name}.votes.csv").annotations
    truth = pd.read_csv(data_folder / "weak" / f"{name}.truth.csv", dtype=str).set_index("question")["truth"]
    model = fit(None, votes)
    labels = model.classes_[model.label_probs_.argmax(1)].astype(str)
    assert (labels == truth[list(map(str, votes.items))]).mean() > least


def test_a_crowd_that_errs_together_counts_for_less_than_its_number():
    features, _, truth = gaussian_classes(0, rows=600, spread=2.0)
    rng = np.random.default_rng(0)
    seeming = np.where(rng.random(600) < 0.2, rng.integers(5, size=600), truth)  # what a row looks like to everyone
    votes = voted(seeming, [0.55] * 12, 12, 0)
    model = PartialLabelClassifier(random_state=0).fit(features, Annotations.from_matrix(votes))
    misled = seeming != truth
    assert model.label_probs_[misled, truth[misled]].mean() > 0.2


def test_no_vote_is_ruled_out_and_no_label_is_certain_before_rows_are_checked():
    truth = np.arange(500) % 5
    votes = voted(truth, [0.97] * 5, 5, 0)
    votes[0] = [0, 0, 0, 0, 1]
    probs = PartialLabelClassifier(random_state=0).fit(None, Annotations.from_matrix(votes)).label_probs_
    assert probs[0, 1] > probs[0, 2] + 0.03
    assert probs.max() < 0.95


def test_annotators_of_any_type_can_be_saved(tmp_path):
    features, _, truth = gaussian_classes(0, rows=30, classes=2)
    names = [uuid.UUID(int=row % 3) for row in range(30)]
    PartialLabelClassifier().fit(features, Annotations.from_long(range(30), names, truth)).save(tmp_path / "m")
    assert PartialLabelClassifier.load(tmp_path / "m").annotators_["annotator"].tolist() == list(map(str, names[:3]))


def test_no_rows_are_refused_and_no_votes_say_nothing():
    votes = Annotations.from_long([1, 2], ["p", "q"], [None, None], classes=["a", "b"])
    np.testing.assert_allclose(PartialLabelClassifier().fit(None, votes).label_probs_, 0.5)
    with pytest.raises(ValueError, match="no rows"):
        PartialLabelClassifier().fit(None, votes.take(slice(0)))
