"""A label is overruled only on evidence. What lacks it is suggested, and a few answers settle that."""

import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from pllkit import Annotations, CandidateSet, LabelUpdater, corruption
from pllkit.evaluation import audit, resolve
from tests.sources import gaussian_classes, guessed_by_a_model, majority, voted


def labels_of(result):
    return result.label_probs.argmax(1)


def noisy(truth, share):
    return voted(truth, [1 - share], 1, seed=0)[:, 0]


@pytest.mark.parametrize("classes", [2, 3, 8])
@pytest.mark.parametrize("spread", [0.15, 0.4, 0.8])
def test_true_labels_stay_however_weak_the_features(classes, spread):
    features, _, truth = gaussian_classes(0, rows=800, classes=classes, spread=spread)
    assert (labels_of(resolve(features, truth)) == truth).all()


def test_random_errors_are_mended_alike_whoever_made_the_label():
    features, _, truth = gaussian_classes(0, rows=500)
    given = noisy(truth, 0.3)
    forms = [
        CandidateSet.from_labels(given),
        Annotations.from_ranked(given[:, None].tolist()),
        Annotations.from_long(range(500), np.arange(500) % 7, given),
    ]
    results = [resolve(features, form, source=source) for form in forms for source in (None, "model", "rules")]
    assert all(np.array_equal(labels_of(result), labels_of(results[0])) for result in results)
    assert (labels_of(results[0]) == truth).mean() > 0.92
    assert results[0].missing_rate == pytest.approx((given != truth).mean(), abs=0.04)
    assert (labels_of(LabelUpdater(forms[0], features=features)) == labels_of(results[0])).mean() > 0.97


def test_a_few_second_votes_do_no_harm():
    features, _, truth = gaussian_classes(0, rows=500)
    votes = voted(truth, [0.75, 0.75], 2, seed=0)
    votes[20:, 1] = -1
    assert (labels_of(resolve(features, Annotations.from_matrix(votes))) == truth).mean() > 0.92


def test_a_catch_all_rule_that_is_right_stands():
    features, _, truth = gaussian_classes(0, rows=800, spread=0.4, shares=[0.88, 0.03, 0.03, 0.03, 0.03])
    result = resolve(features, Annotations.from_matrix(np.where(np.eye(5)[truth], truth[:, None], -1)))
    assert result.source == "rules"
    assert (labels_of(result) == truth).all()


@pytest.mark.parametrize("batch", [10, 50, 200])
def test_voters_who_get_batches_sorted_by_class_keep_their_majority(batch):
    truth = np.sort(np.arange(2000) % 5)
    votes = voted(truth, [0.9] * 3, 3, seed=0)
    workers = np.arange(2000)[:, None] // batch * 3 + np.arange(3)
    given = Annotations.from_long(np.arange(2000).repeat(3), workers.ravel(), votes.ravel())
    for result in (resolve(None, given), LabelUpdater(given)):
        assert (labels_of(result) == truth).mean() > (majority(votes) == truth).mean() - 0.01


def test_voters_who_all_agree_keep_their_label_against_weak_features():
    features, _, truth = gaussian_classes(0, rows=900, classes=3, spread=0.3, shares=[0.8, 0.1, 0.1])
    votes = voted(truth, [0.55, 0.55], 2, seed=0)
    agreed = votes[:, 0] == votes[:, 1]
    result = resolve(features, Annotations.from_matrix(votes))
    assert (labels_of(result) == votes[:, 0])[agreed].all()
    assert (labels_of(result) == truth)[~agreed].mean() > 0.6


def reviewed(features, given, truth, **told):
    first = resolve(features, given, review=30)
    checked = np.where(first.review != "", truth, -1)
    return first, resolve(features, given, checked=checked, drawn=first.review == "random", **told)


def test_twenty_answers_accept_suggestions_that_are_right():
    features, guesses, truth = guessed_by_a_model(0, top=1, rows=700)
    first, second = reviewed(features, guesses, truth)
    assert guesses.candidates.contains(labels_of(first)).all()
    assert (first.verdict.status, second.verdict.status) == ("open", "accepted")
    assert (labels_of(second) == truth).mean() > (labels_of(first) == truth).mean() + 0.1
    assert (second.suggestions < 0).all()
    suggested = np.where(first.suggestions >= 0, first.suggestions, labels_of(first))
    assert np.array_equal(labels_of(resolve(features, guesses, accept_suggestions=True)), suggested)


@pytest.mark.parametrize("accept", [False, True])
def test_twenty_answers_refuse_suggestions_that_are_wrong(accept):
    features, _, truth = gaussian_classes(0, rows=600, spread=0.4)
    first, second = reviewed(features, truth, truth, accept_suggestions=accept)
    assert first.verdict.suggested > 50
    assert (second.verdict.status, second.verdict.wins) == ("refused", 0)
    assert (labels_of(second) == truth).all()
    assert second.to_frame()["suggestion"].isna().all()


def test_a_few_corrections_alone_accept_nothing():
    features, _, truth = gaussian_classes(0, rows=600, spread=0.4)
    first = resolve(features, truth)
    corrected = np.flatnonzero(first.suggestions >= 0)[:5]
    checked = np.where(np.isin(np.arange(600), corrected), first.suggestions, -1)
    assert resolve(features, truth, checked=checked).verdict.status == "open"


@pytest.mark.parametrize("spread", [0.5, 1.0])
def test_doubt_finds_wrong_labels_whether_or_not_they_are_changed(spread):
    features, _, truth = gaussian_classes(0, rows=600, spread=spread)
    given = noisy(truth, 0.1)
    assert average_precision_score(given != truth, resolve(features, given).doubt) > 0.45  # by lot, 0.1


def test_what_cannot_be_estimated_is_blank():
    truth = np.arange(300) % 3
    votes = resolve(None, Annotations.from_matrix(voted(truth, [0.8] * 3, 3, seed=0))).to_frame()
    assert votes["missing_probability"].isna().all()
    assert votes["doubt"].notna().all()
    assert resolve(None, truth).to_frame()["doubt"].isna().all()


@pytest.mark.parametrize(("answer", "accuracy"), [("other", 0.75), (" None", 0.75), ("?", 1.0)])
def test_a_row_of_no_class_counts_as_wrong(answer, accuracy):
    truth = np.array(["cat", "dog"] * 100)
    checked = [answer] * 10 + truth[10:40].tolist() + [None] * 160
    result = resolve(None, truth, checked=checked, drawn=np.arange(200) < 40)
    assert result.estimated_accuracy == accuracy
    assert result.to_frame()["label"].isna().sum() == len(result.other) == 10 - len(result.unsure)
    assert result.class_figures["share"].sum() == pytest.approx(accuracy, abs=0.02)


@pytest.mark.parametrize(("shares", "missing_rate"), [([0.97, 0.01, 0.01, 0.01], 0), ([0.5, 0.3, 0.15, 0.05], 0.2)])
def test_random_candidates_do_not_inflate_rare_classes(shares, missing_rate):
    features, _, truth = gaussian_classes(0, rows=1500, classes=4, shares=shares)
    sets = corruption.unreliable(truth, 4, missing_rate=missing_rate, flip_rate=0.3, seed=0)
    np.testing.assert_allclose(np.bincount(labels_of(resolve(features, sets)), minlength=4) / 1500, shares, atol=0.03)


def test_popular_look_alikes_keep_their_rows():
    pixels, digits = (part[:900] for part in load_digits(return_X_y=True))
    knowing = LogisticRegression(C=0.01).fit(pixels / 8 - 1, digits).predict_proba(pixels / 8 - 1)
    sets = corruption.instance_dependent(digits, knowing, rate=0.5, seed=0)
    assert (labels_of(resolve(pixels, sets)) == digits).mean() > 0.87  # CC has 0.857


def test_look_alikes_among_many_fine_classes_do_not_merge():
    rng = np.random.default_rng(0)
    truth = np.arange(900) % 60
    centres = rng.normal(size=(12, 40)).repeat(5, 0) + 0.35 * rng.normal(size=(60, 40))
    features = centres[truth] + rng.normal(size=(900, 40))
    knowing = LogisticRegression(C=0.01).fit(features, truth).predict_proba(features)
    sets = corruption.instance_dependent(truth, knowing, rate=0.08, seed=0)
    assert (labels_of(resolve(features, sets)) == truth).mean() > 0.64


def test_a_class_that_lies_far_out_does_not_draw_in_the_rows_of_the_others():
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 150  # too few rows to fit an offset for each class
    centres = rng.normal(size=(150, 12)) * rng.uniform(0.3, 2, (150, 1))
    features = centres[truth] + 0.4 * rng.normal(size=(600, 12))
    held_out = resolve(features, CandidateSet.from_labels(truth)).model.held_out_probs_
    assert (held_out.argmax(1) == truth).mean() > 0.83


def test_names_in_the_order_of_the_alphabet_are_no_scale():
    names = np.array(["low", "medium", "high"])[np.arange(30) % 3]
    for given in (
        names,
        CandidateSet.from_labels(names),
        Annotations.from_long(range(30), [0] * 30, names).take(slice(9)),
    ):
        with pytest.raises(ValueError, match="only sorted by the alphabet"):
            resolve(None, given, ordered=True)
    stars = resolve(None, np.array(["1", "2", "10"])[np.arange(30) % 3], ordered=True).to_frame()
    assert stars["runner_up"][[0, 2]].tolist() == ["2", "2"]


def test_a_class_named_by_a_number_is_not_taken_for_an_id():
    votes = Annotations.from_long(range(4), [0] * 4, ["1", "2", "3", None])
    assert resolve(None, votes, otherwise=1).to_frame()["label"].iloc[-1] == "1"


def test_an_item_that_every_worker_answers_takes_little_memory():
    workers = np.arange(6000)
    votes = Annotations.from_long(np.r_[0 * workers, 1 + workers // 3], np.r_[workers, workers], np.arange(12000) % 2)
    tracemalloc.start()
    resolve(None, votes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # all pairs would take 200 MB


def test_votes_that_name_every_class_still_count_for_each():
    result = audit(Annotations.from_counts([[7, 3]] * 50 + [[0, 10]] * 45 + [[10, 0]] * 5))
    assert (result.class_counts.tolist(), result.rare) == ([55, 95], ())


def test_classes_that_are_listed_unevenly_by_chance_start_as_equals():
    sets = corruption.unreliable(np.arange(1500) % 150, 150, missing_rate=0, flip_rate=0.05, seed=0)
    mask = sets.to_numpy()
    odds = LabelUpdater(sets).label_probs * mask.sum(1, keepdims=True)
    assert odds[mask].std() < 0.15
