import numpy as np
import pandas as pd
import pytest

from pllkit import Annotations
from pllkit.evaluation import resolve
from pllkit.evaluation._review import pick_rows
from tests.sources import guessed_by_a_model


def test_rows_keep_their_order_and_a_wrong_set_is_flagged(capsys):
    names = np.array(["cat", "dog", "fox"])
    labels = np.arange(60) % 3
    noise = np.random.default_rng(0).normal(size=(60, 3))
    features = pd.DataFrame(8 * np.eye(3)[labels] + noise, index=[f"id{row}" for row in range(60, 0, -1)])
    rows = [[names[label], names[label - 1]][: 1 + row % 2] for row, label in enumerate(labels)]
    rows[0] = ["dog"]

    result = resolve(features, rows, progress=True)
    frame = result.to_frame()

    assert frame.index.equals(features.index)
    assert frame["label"].tolist() == names[labels].tolist()
    assert frame["runner_up"].iloc[0] == "dog"
    assert np.flatnonzero(frame["missing_probability"] > 0.5).tolist() == [0]
    assert result.missing_prob[0] == pytest.approx(1 - result.label_probs[0, 1])
    assert result.missing_rate == pytest.approx(1 / 60, abs=0.01)
    printed = capsys.readouterr()
    assert "fitting" in printed.err
    assert not printed.out


def test_votes_need_no_features():
    result = resolve(None, Annotations.from_matrix([[0, 0, 1], [1, 1, 1], [0, 0, 0], [1, 1, 0]], classes=["no", "yes"]))
    assert result.to_frame()["label"].tolist() == ["no", "yes", "no", "yes"]
    assert result.annotators["accuracy"].argmin() == 2


@pytest.fixture(scope="module")
def first_round():
    features, guesses, truth = guessed_by_a_model(seed=0)
    return features, guesses, truth, resolve(features, guesses, review=41)


def test_a_review_marks_contested_random_and_useful_rows_and_leaves_room_for_answers(first_round):
    *_, first = first_round
    frame = first.to_frame()
    assert list(frame) == [
        "label",
        "probability",
        "runner_up",
        "missing_probability",
        "doubt",
        "suggestion",
        "review",
        "checked",
    ]
    assert frame["review"].value_counts().to_dict() == {
        "": len(frame) - 41,
        "contested": 20,
        "random": 11,
        "useful": 10,
    }
    assert frame["suggestion"][frame["review"] == "contested"].notna().all()
    assert frame["checked"].isna().all()
    assert first.estimated_accuracy is None


def test_a_second_round_keeps_the_answers_and_asks_about_other_rows(first_round):
    features, guesses, truth, first = first_round
    asked = first.review != ""
    second = resolve(features, guesses, checked=np.where(asked, truth, -1), drawn=first.review == "random", review=10)
    assert second.to_frame()["checked"][asked].tolist() == truth[asked].tolist()
    assert (second.review[first.review == "random"] == "random").all()
    assert (second.review[~asked] != "").sum() == 10
    low, high = second.accuracy_interval
    assert low < (second.label_probs.argmax(1) == truth)[~asked].mean() < high


def test_useful_rows_spread_over_the_clusters_that_nobody_has_checked():
    cluster = np.arange(400) % 8
    features = 10 * np.eye(8)[cluster] + np.random.default_rng(0).normal(size=(400, 8)) / 10
    _, useful, random = pick_rows(8, features, np.ones(400), np.full(400, -1), np.arange(400) < 4, seed=0).values()
    assert sorted(cluster[useful]) == [4, 5, 6, 7]
    assert len({0, 1, 2, 3, *useful, *random}) == 12


@pytest.mark.parametrize("features", [None, np.ones((5, 2)), np.eye(5)])
def test_a_review_of_more_rows_than_are_left_marks_those(features):
    contested, useful, random = pick_rows(50, features, np.ones(5), np.arange(-2, 3), np.arange(5) == 2, 0).values()
    assert sorted([*contested, *useful, *random]) == [0, 1, 3, 4]
