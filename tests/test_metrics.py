import numpy as np
import pytest
import torch
from scipy.special import softmax

from pllkit import CandidateSet, corruption, metrics
from tests.support import golden


def test_selection_criteria_match_their_golden_file():
    for c in golden("selection"):
        for logits, sets in ((c.logits, c.mask), (torch.tensor(c.logits, requires_grad=True), CandidateSet(c.mask))):
            assert metrics.covering_rate(logits, sets) == pytest.approx(c.covering_rate, abs=1e-6)
            assert metrics.approximated_accuracy(logits, sets) == pytest.approx(c.approximated_accuracy, abs=1e-6)


def test_a_far_off_prediction_scores_nothing_and_padding_is_left_out():
    assert metrics.approximated_accuracy([[0.0, 1e4]], [[True, False]]) == 0
    assert metrics.covering_rate([[1.0, 0.0], [np.nan, 0.0]], [[1, 0], [0, 0]]) == 1


def test_calibration_error_by_hand():
    probs = [[1.0, 0.0], [0.9, 0.1], [0.4, 0.6], [0.3, 0.7]]
    assert metrics.expected_calibration_error(probs, [0, 1, 1, 1], num_bins=4) == pytest.approx((0.9 + 0.7) / 4)


def test_ambiguity_takes_names_or_ids():
    sets = CandidateSet.from_lists([["a", "b"], ["c"], ["a", "c"]])
    assert metrics.ambiguity(sets, ["a", "a", "c"]) == metrics.ambiguity(sets, [0, 0, 2]) == (1, 3)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.3, 0.5])
def test_noise_is_estimated_from_a_model_that_is_often_wrong(rate):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=30_000)
    probs = softmax(2.5 * (rng.normal(size=(30_000, 10)) + 2.5 * np.eye(10)[labels]), 1)
    assert (probs.argmax(1) == labels).mean() < 0.85
    sets = corruption.unreliable(labels, 10, missing_rate=rate, flip_rate=0.2, seed=1)
    assert metrics.estimate_noise(probs, sets) == pytest.approx((rate, 0.2), abs=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.estimate_noise([[2.0, -1.0]], [[1, 0]]), "softmax"),
        (lambda: metrics.expected_calibration_error([[2.0, 1.0]], [0]), "softmax"),
        (lambda: metrics.covering_rate(np.ones((3, 2)), np.ones((2, 3))), r"\[K, N\]"),
        (lambda: metrics.covering_rate([0, 1], np.ones((2, 3))), "class ids"),
        (lambda: metrics.covering_rate([[np.nan, 0]], [[1, 0]]), r"NaN or infinity in rows \[0\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_tokens_are_scored_like_rows():
    scores, mask = (
        torch.eye(3)[torch.tensor([[0, 1], [2, 2]])],
        torch.tensor([[[1, 0, 0], [1, 0, 1]], [[0, 1, 1], [0] * 3]]),
    )
    assert metrics.covering_rate(scores, mask.bool()) == pytest.approx(2 / 3)
