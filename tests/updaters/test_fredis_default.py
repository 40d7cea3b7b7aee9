"""FredisUpdater with its own thresholds."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import softmax

from pllkit import CandidateSet, FredisUpdater, corruption
from tests.updaters.loop import lacking, rows, train


@given(st.integers(0, 2**32), st.sampled_from([0, 1, 1.5, 5]), st.sampled_from([0.01, 1, 8]))
def test_the_guarantees_hold_however_the_rows_are_batched_and_across_save_and_load(seed, ratio, sharpness):
    rng = np.random.default_rng(seed)
    truth = rng.integers(6, size=300)
    sets = corruption.unreliable(truth, 6, missing_rate=0.3, flip_rate=0.4, seed=rng)
    whole, piecewise = FredisUpdater(sets, removal_ratio=ratio), FredisUpdater(sets, removal_ratio=ratio)
    for _ in range(4):
        probs = softmax(sharpness * (np.eye(6)[truth] + 0.3 * rng.normal(size=(300, 6))), 1)
        seen = rng.random(300) < 0.8
        before = whole.candidates.to_numpy()
        whole.observe(probs[seen], np.flatnonzero(seen))
        for index in np.array_split(rng.permutation(np.flatnonzero(seen)), 3):
            piecewise.observe(probs[index], index)
            state, piecewise = piecewise.state_dict(), FredisUpdater(sets)
            piecewise.load_state_dict(state)
        report = whole.step()
        after = whole.candidates.to_numpy()
        assert piecewise.step() == report
        assert piecewise.candidates == whole.candidates
        assert (report.added, report.removed) == ((after > before).sum(), (after < before).sum())
        assert ratio * report.added <= report.removed
        assert after.any(1).all()
        assert np.array_equal(after[~seen], before[~seen])


@pytest.mark.parametrize(("spread", "shrinks_to"), [(0.3, 1.0), (0.9, 0.8)])
def test_sound_sets_shrink_and_keep_their_true_labels(spread, shrinks_to):
    x, truth = rows(classes=10, spread=spread)
    sets = corruption.flip(truth, 10, flip_rate=0.4, seed=0)
    updater = FredisUpdater(sets)
    train(x, updater, 20)
    assert lacking(updater.candidates, truth) < 0.05
    assert updater.candidates.sizes.mean() < shrinks_to * sets.sizes.mean()


def test_missing_labels_come_back():
    x, truth = rows(classes=10)
    sets = corruption.unreliable(truth, 10, missing_rate=0.3, flip_rate=0.3, seed=0)
    updater = FredisUpdater(sets)
    train(x, updater, 20)
    assert lacking(updater.candidates, truth) < lacking(sets, truth) / 2


def test_an_unsure_network_still_cleans_the_sets():
    truth = np.arange(1000) % 10
    sets = corruption.unreliable(truth, 10, missing_rate=0.3, flip_rate=0.3, seed=0)
    updater = FredisUpdater(sets)
    for _ in range(5):
        updater.step(softmax(np.eye(10)[truth], 1))  # the best class has 23%
    assert lacking(updater.candidates, truth) < 0.1
    assert updater.candidates.sizes.mean() < sets.sizes.mean()


def test_a_class_that_is_never_predicted_is_named_and_not_erased():
    updater = FredisUpdater(CandidateSet.from_lists([["cat", "owl"], ["dog", "owl"], ["cat", "owl", "fox"]] * 100))
    probs = softmax(np.tile([[20, 10, 10, 0], [10, 20, 10, 0], [10, 10, 20, 0]], (100, 1)), 1)
    for _ in range(20):
        report = updater.step(probs)
    assert report.lost == ("owl",)
    assert "losing ['owl']" in str(report)
    assert 0 < updater.candidates.to_numpy()[:, -1].sum() < 100
