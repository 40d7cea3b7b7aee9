"""What must not change the labels."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from pllkit import Annotations, PartialLabelClassifier
from pllkit.corruption import unreliable
from tests.sources import gaussian_classes, guessed_by_a_model, majority, voted

seeds, class_counts = st.integers(0, 10_000), st.integers(2, 5)
few = settings(max_examples=3)


def fit(labels, features=None, **told):
    return PartialLabelClassifier(random_state=0, **told).fit(features, labels)


def labels_of(*given, **told):
    return fit(*given, **told).label_probs_.argmax(1)


def crowd(seed, classes, skills=(0.55, 0.7, 0.8, 0.85), rows=300, per_row=None):
    truth = np.random.default_rng(seed).permutation(rows) % classes
    return voted(truth, np.array(skills), per_row or len(skills), seed), truth


def counts_of(votes):
    return (votes[..., None] == np.arange(votes.max() + 1)).sum(1)


@given(seeds, class_counts, st.sampled_from([0.01, 1 / 3, 2, 20, 100 / 3, 1000]))
def test_multiplying_counts_changes_no_label(seed, classes, factor):
    counts = counts_of(crowd(seed, classes)[0])
    plain, scaled = (fit(Annotations.from_counts(table)).label_probs_ for table in (counts, factor * counts))
    np.testing.assert_array_equal(scaled, plain)


@given(seeds, class_counts, st.booleans())
def test_counts_are_no_worse_than_their_majority(seed, classes, as_percentages):
    votes, truth = crowd(seed, classes, skills=(0.5, 0.7, 0.9))
    counts = counts_of(votes)
    labels = labels_of(Annotations.from_counts((100 * counts / 3).round() if as_percentages else counts))
    clear = counts.max(1) > 1
    assert (labels == majority(votes))[clear].all()
    assert (counts[np.arange(len(truth)), labels] > 0).all()


@given(seeds, class_counts, st.integers(0, 3), st.integers(1, 4))
def test_an_annotator_counts_once_on_a_row(seed, classes, annotator, repeats):
    votes, _ = crowd(seed, classes)
    rows, who = np.nonzero(votes >= 0)
    again = np.r_[np.arange(len(rows)), np.flatnonzero(who == annotator).repeat(repeats)]
    once = fit(Annotations.from_matrix(votes))
    repeated = fit(Annotations.from_long(rows[again], who[again], votes[rows, who][again]))
    np.testing.assert_allclose(repeated.label_probs_, once.label_probs_, atol=1e-4)
    assert any(f"{300 * repeats:,} votes come from an annotator who had already" in one for one in repeated.warnings_)
    assert repeated.annotators_["votes"].tolist() == [300] * 4


@given(seeds, class_counts, st.integers(0, 3), st.integers(1, 3), st.sampled_from(["people", "rules", "model"]))
def test_a_copy_of_an_annotator_adds_nothing_and_is_named(seed, classes, annotator, copies, source):
    votes, _ = crowd(seed, classes)
    copied = fit(Annotations.from_matrix(np.c_[votes, votes[:, [annotator] * copies]]), source=source)
    alone = fit(Annotations.from_matrix(votes), source=source)
    np.testing.assert_allclose(copied.label_probs_, alone.label_probs_, atol=1e-3)
    assert any(f"count as one: {annotator} and 4" in warning for warning in copied.warnings_)


@given(seeds, class_counts, st.integers(2, 4))
def test_careful_annotators_who_always_agree_still_outvote_a_careless_one(seed, classes, careful):
    votes, truth = crowd(seed, classes, skills=[1.0] * careful + [0.6])
    assert (labels_of(Annotations.from_matrix(votes)) == truth).all()


@given(seeds, class_counts)
def test_a_copy_with_a_few_slips_does_little_harm(seed, classes):
    votes, truth = crowd(seed, classes)
    copy = np.where(np.arange(300) < 4, (votes[:, 0] + 1) % classes, votes[:, 0])
    right = [(labels_of(Annotations.from_matrix(table)) == truth).mean() for table in (votes, np.c_[votes, copy, copy])]
    assert right[1] > right[0] - 0.03


@given(seeds, class_counts, st.booleans())
def test_workers_who_press_one_button_are_no_rules_and_cost_nothing(seed, classes, slip):
    votes, truth = crowd(seed, classes, skills=np.linspace(0.7, 0.9, 12), per_row=6)
    pressed = np.where((votes >= 0) & (np.arange(12) < 4), 0, votes)
    if slip:
        pressed[(pressed[:, :4] >= 0).argmax(0), np.arange(4)] = 1
    model = fit(Annotations.from_matrix(pressed))
    without = labels_of(Annotations.from_matrix(votes[:, 4:]))
    assert model.source_ == "people"
    assert (model.label_probs_.argmax(1) == truth).mean() > (without == truth).mean() - 0.015


@given(seeds, class_counts)
def test_a_constant_column_of_votes_changes_no_label(seed, classes):
    votes, _ = crowd(seed, classes)
    plain, padded = (fit(Annotations.from_matrix(table)) for table in (votes, np.c_[votes, np.zeros(300, int)]))
    np.testing.assert_allclose(padded.label_probs_, plain.label_probs_, atol=0.02)


def with_features(seed, kind):
    features, guesses, truth = guessed_by_a_model(seed, rows=300, width=20, spread=0.7)
    labels = {
        "sets": unreliable(truth, 5, missing_rate=0.2, flip_rate=0.3, seed=seed),
        "votes": Annotations.from_matrix(voted(truth, np.linspace(0.5, 0.8, 9), 2, seed)),
        "guesses": guesses,
    }
    return labels[kind], features


@pytest.mark.parametrize("kind", ["sets", "votes", "guesses"])
@few
@given(seed=seeds, value=st.sampled_from([1.0, -1e6, np.nan]), embedded=st.booleans())
def test_a_constant_feature_changes_no_belief(kind, seed, value, embedded):
    labels, features = with_features(seed, kind)
    features = features / np.linalg.norm(features, axis=1, keepdims=True) if embedded else features
    padded, plain = fit(labels, np.insert(features, 3, value, 1)), fit(labels, features)
    np.testing.assert_allclose(padded.label_probs_, plain.label_probs_, atol=0.02)  # rounding can add a round


@pytest.mark.parametrize("kind", ["sets", "votes", "guesses"])
@few
@given(seed=seeds, row=st.integers(0, 299))
def test_one_edited_row_changes_few_labels(kind, seed, row):
    labels, features = with_features(seed, kind)
    edited = labels.take(np.where(np.arange(300) == row, (row + 1) % 300, np.arange(300)))
    assert (labels_of(edited, features) != labels_of(labels, features)).sum() <= 12


@pytest.mark.parametrize("kind", ["sets", "votes", "guesses"])
def test_reading_the_rows_in_blocks_changes_nothing(kind, monkeypatch):
    features, _, _ = gaussian_classes(0, rows=1500, width=20, spread=0.7)
    labels = with_features(0, kind)[0].take(np.arange(1500) % 300)
    features = features / 4 + with_features(0, kind)[1][np.arange(1500) % 300]
    monkeypatch.setattr("pllkit.labels._plan._WEIGHED_CELLS", 1000)
    monkeypatch.setattr("pllkit.labels._ridge._ANCHORS", 100)
    whole = fit(labels, features)
    monkeypatch.setattr("pllkit.labels._plan.row_blocks", lambda rows, _: np.array_split(np.arange(rows), 7))
    assert np.abs(fit(labels, features).label_probs_ - whole.label_probs_).mean() < 1e-3


@given(seeds, st.booleans())
def test_a_grade_lies_between_its_votes_and_beats_their_commonest(seed, named):
    rng = np.random.default_rng(seed)
    truth = rng.integers(5, size=300)
    grades = (truth[:, None] + rng.normal(0, 0.3, 7) + rng.normal(0, 1.0, (300, 7))).round().clip(0, 4).astype(int)
    grades[0] = [0, 0, 1, 2, 2, 2, 3]
    votes = Annotations.from_matrix(grades) if named else Annotations.from_counts(counts_of(grades))
    labels = labels_of(votes, ordered=True)
    assert labels[0] in (1, 2)
    assert ((grades.min(1) <= labels) & (labels <= grades.max(1))).all()
    assert (labels == truth).mean() > (majority(grades) == truth).mean() + 0.02
