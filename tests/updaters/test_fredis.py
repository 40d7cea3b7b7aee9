"""The five guarantees, and the paper's rule around them."""

import numpy as np
import torch
from hypothesis import given, settings, strategies as st
from scipy.special import softmax

from pllkit import CandidateSet, FredisUpdater


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 30)), draw(st.sampled_from([2, 3, 6, 40]))
    mask = rng.random(shape) < draw(st.sampled_from([0.0, 0.3, 0.8]))
    mask[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = True
    options = {
        "refine_threshold": draw(st.sampled_from([0.0, 0.01, 0.04])),
        "remove_threshold": draw(st.sampled_from([0.05, 0.3, 0.9])),
        "removal_ratio": draw(st.sampled_from([0, 0.5, 1, 1.1, 1.5, 5])),
        "removal_share": draw(st.sampled_from([0, 0.3, 1])),
        "max_additions": draw(st.sampled_from([None, 0, 3])),
        "seed": draw(st.integers(0, 9)),
    }
    sharpness = rng.choice([0.01, 1, 6], (3, shape[0], 1))
    return CandidateSet(mask), options, softmax(rng.normal(size=(3, *shape)) * sharpness, -1), rng


@given(problems())
@settings(max_examples=300)
def test_a_step_makes_only_eligible_changes_keeps_the_ratio_and_empties_no_row(problem):
    sets, options, rounds, rng = problem
    updater = FredisUpdater(sets, **options)
    for probs in rounds:
        earlier, gap = updater.candidates, probs.max(1, keepdims=True) - probs
        before, seen = earlier.to_numpy(), rng.random(len(sets)) < 0.8
        seen[0] = True
        addable = seen[:, None] & ~before & (gap <= updater.refine_threshold)
        removable = seen[:, None] & before & (gap >= updater.remove_threshold)
        updater.observe(probs[seen], np.flatnonzero(seen))
        report = updater.step()
        after = updater.candidates.to_numpy()
        added, removed = after & ~before, before & ~after

        assert after.any(1).all()
        assert (report.added, report.removed, report.observed) == (added.sum(), removed.sum(), seen.sum())
        assert options["removal_ratio"] * report.added <= report.removed
        assert options["max_additions"] is None or report.added <= options["max_additions"]
        assert not (added & ~addable).any()
        assert not (removed & ~removable).any()
        assert np.array_equal(earlier.to_numpy(), before)
        doomed = (removable == before).all(1) & ~added.any(1)
        assert after[doomed, np.where(before, probs, -1).argmax(1)[doomed]].all()
        if options["removal_ratio"] == 0 and options["max_additions"] is None:
            assert np.array_equal(added.sum(1), addable.sum(1).clip(max=16))
            assert report.removed == removable.sum() - doomed.sum()
    assert [report.round for report in updater.history] == [1, 2, 3]


@given(problems())
@settings(max_examples=100)
def test_one_seed_gives_one_result_however_batched_and_across_save_and_load(problem):
    sets, options, rounds, rng = problem
    whole, piecewise = FredisUpdater(sets, **options), FredisUpdater(sets, **options)
    for probs in rounds:
        piecewise.observe(rounds[0], np.arange(len(sets)))  # overwritten below
        for index in np.array_split(rng.permutation(len(sets)), 3):
            piecewise.observe(torch.tensor(probs[index]), torch.tensor(index))
            state, piecewise = piecewise.state_dict(), FredisUpdater(sets)
            piecewise.load_state_dict(state)
        assert piecewise.step() == whole.step(probs)
        assert piecewise.candidates == whole.candidates


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_thresholds_relax_when_nothing_changes_and_stop_before_they_cross(step, final_refine, final_remove):
    finals = {"final_refine_threshold": final_refine, "final_remove_threshold": final_remove}
    updater = FredisUpdater(CandidateSet([[1, 0]]), threshold_step=step, **finals)
    for _ in range(30):
        updater.step([[1.0, 0.0]])
        assert 0.01 <= updater.refine_threshold < updater.remove_threshold <= 0.5
        assert updater.refine_threshold <= max(0.01, final_refine)
        assert updater.remove_threshold >= min(0.5, final_remove)


def test_a_threshold_that_never_fires_is_lowered_until_it_does():
    updater = FredisUpdater(CandidateSet([[1, 1]]), remove_threshold=0.9)
    assert [updater.step([[0.86, 0.14]]).removed for _ in range(6)] == [0, 0, 0, 0, 1, 0]


def test_the_subsets_are_uniform_and_spare_removals_are_saved():
    sets, changes = CandidateSet([[0, 1, 1, 1]] * 10), np.zeros((10, 4))
    for seed in range(400):
        updater = FredisUpdater(sets, remove_threshold=0.5, max_additions=3, removal_share=0.5, seed=seed)
        report = updater.step([[0.7, 0.25, 0.0, 0.05]] * 10)
        changes += updater.candidates.to_numpy() != sets.to_numpy()
    assert (report.added, report.removed) == (3, 10)
    np.testing.assert_allclose(changes / 400, [[0.3, 0, 0.5, 0.5]] * 10, atol=0.09)


def test_flat_probabilities_do_not_make_the_state_dense():
    updater = FredisUpdater(CandidateSet.from_labels([0] * 1000, num_classes=1000), remove_threshold=0.5)
    updater.observe(np.full((1000, 1000), 1e-3), np.arange(1000))
    assert len(updater.state_dict()["archive"]) < 60 * 1000


def test_a_candidate_stays_even_if_a_non_candidate_has_all_the_probability():
    updater = FredisUpdater(CandidateSet([[0, 1, 1]]), remove_threshold=0.5, max_additions=0, removal_share=1)
    updater.step([[1.0, 0.0, 0.0]])
    assert updater.candidates.to_lists() == [[1]]
