"""What the user tells of the labels, and what is guessed where they do not."""

import numpy as np
import pandas as pd
import pytest

from pllkit import Annotations, CandidateSet, PartialLabelClassifier
from pllkit.evaluation import resolve
from tests.sources import accuracy, gaussian_classes, voted

TRUTH = np.arange(90) % 3
RULES = np.where(np.eye(3, dtype=bool)[TRUTH], TRUTH[:, None], -1)


def fit(features, labels, **told):
    return PartialLabelClassifier(random_state=0, **told).fit(features, labels)


@pytest.mark.parametrize(
    ("labels", "source"),
    [
        (CandidateSet.from_labels(TRUTH), "people"),
        (Annotations.from_counts(np.eye(3)[TRUTH] * 2 + 1), "people"),
        (Annotations.from_matrix(voted(TRUTH, np.full(5, 0.8), 3, seed=0)), "people"),
        (Annotations.from_ranked(TRUTH[:, None].tolist()), "model"),
        (Annotations.from_scores(np.eye(3)[TRUTH], top=2), "model"),
        (Annotations.from_matrix(RULES), "rules"),
        (Annotations.from_matrix(np.c_[RULES[:, 0], np.where(np.arange(90) < 40, TRUTH, -1)]), "rules"),
    ],
)
def test_the_source_is_guessed_from_the_shape_unless_it_is_given(labels, source):
    assert resolve(None, labels).source == source
    for given in ("people", "rules", "model"):
        model = fit(None, labels, source=given)
        assert model.source_ == given
        assert CandidateSet(labels).to_numpy()[np.arange(90), model.label_probs_.argmax(1)].all()


def rare_spam(features):
    x, _, truth = gaussian_classes(0, rows=500, classes=2, spread=0.3, shares=[0.88, 0.12])
    fires = np.random.default_rng(1).random((500, 3)) < np.where(truth, 0.55, 0.005)[:, None]
    return x if features else None, Annotations.from_matrix(np.where(fires, 1, -1), classes=["ham", "spam"]), truth


@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize(
    "told",
    [
        {"otherwise": "ham"},
        {"class_shares": [9, 1]},
        {"class_shares": {"spam": 0.1, "ham": 0.9}},
        {"class_shares": pd.Series({"spam": 10, "ham": 90})},
    ],
)
def test_rows_on_which_no_rule_fires_follow_what_was_told(told, features):
    x, votes, truth = rare_spam(features)
    model = fit(x, votes, **told)
    assert accuracy(model, truth) > 0.95
    if features:
        assert (model.predict(x) == "ham").mean() > 0.85


def test_otherwise_may_name_a_class_that_no_set_does():
    sets = CandidateSet.from_labels(["cat"] * 5, classes=["cat", "dog"])
    assert fit(None, sets, otherwise="dog").label_probs_.argmax(1).tolist() == [0] * 5


def test_given_shares_offset_a_crowd_that_leans_to_one_class():
    truth = np.arange(600) % 2
    says_one = np.random.default_rng(0).random((600, 5)) < np.where(truth, 0.55, 0.05)[:, None]
    counts = Annotations.from_counts(np.c_[5 - says_one.sum(1), says_one.sum(1)])
    assert accuracy(fit(None, counts, class_shares=[1, 1]), truth) > accuracy(fit(None, counts), truth) + 0.08


@pytest.mark.parametrize("source", ["people", "model"])
def test_on_a_scale_the_runner_up_is_the_next_grade(source):
    probs = fit(None, np.arange(50) % 5, ordered=True, source=source).label_probs_
    assert probs[0].argsort()[-2:].tolist() == [1, 0]
    assert probs[4].argsort()[-2:].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("told", "error", "message"),
    [
        ({"source": "llm"}, ValueError, "source must be one of 'people', 'rules', 'model'"),
        ({"otherwise": "hma"}, ValueError, "otherwise has 'hma', which is not one of the classes"),
        ({"otherwise": ["ham"]}, ValueError, "not one of the classes"),
        ({"class_shares": [0.5]}, ValueError, "a number for each of the classes"),
        ({"class_shares": "even"}, ValueError, "a number for each of the classes"),
        ({"class_shares": {"ham": 0.9}}, ValueError, r"lacks the classes \['spam'\]"),
        ({"class_shares": {"ham": 0.9, "eggs": 0.1}}, ValueError, "class_shares has 'eggs'"),
        ({"class_shares": [1, -1]}, ValueError, "not negative"),
        ({"class_shares": [0, 0]}, ValueError, "not all 0"),
        ({"class_shares": [np.nan, 1]}, ValueError, "finite"),
        ({"ordered": ["ham", "spam"]}, TypeError, "True or False"),
    ],
)
def test_bad_knowledge_is_named(told, error, message):
    with pytest.raises(error, match=message):
        fit(None, ["ham", "spam"], **told)


def test_a_label_is_believed_as_far_as_its_stated_confidence():
    guesses = Annotations.from_scores([[0.9, 0, 0], [0.4, 0, 0], [0, 0.7, 0], [0, 0, 0.7]], top=1)
    probs = PartialLabelClassifier().fit(None, guesses).label_probs_
    assert probs.argmax(1).tolist() == [0, 0, 1, 2]
    assert probs[0, 0] > probs[1, 0] + 0.1
