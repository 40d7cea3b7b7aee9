"""Each generator's measured rates match its formula."""

import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from pllkit import corruption
from pllkit.corruption._dependent import flip_probability
from tests.support import golden

ROWS, K = 20_000, 5
LABELS = np.arange(ROWS) % K
TRUE = np.eye(K, dtype=bool)
rates = st.sampled_from([0.0, 0.01, 0.03, 0.1, 0.5, 0.9, 1.0])
seeds = st.integers(0, 2**32)


def assert_rates(sets, expected):
    """``expected[y, j]`` is the chance of candidate j under the true label y. Allows five standard errors."""
    measured = sets.to_numpy().reshape(-1, K, K).mean(0)
    assert (np.abs(measured - expected) <= 5 * np.sqrt(np.abs(expected * (1 - expected)) * K / ROWS) + 1e-9).all()


@given(seeds)
def test_uniform_draws_every_set_but_the_full_one_equally(seed):
    sets = corruption.uniform(np.zeros(ROWS, int), K, seed=seed).to_numpy()
    counts = np.bincount(sets[:, 1:] @ [1, 2, 4, 8], minlength=16)
    assert sets[:, 0].all()
    assert counts[15] == 0
    assert np.abs(counts[:15] - ROWS / 15).max() < 5 * (ROWS / 15) ** 0.5


@given(rates, st.booleans(), seeds)
def test_flip(q, singletons, seed):
    sets = corruption.flip(LABELS, K, flip_rate=q, singletons=singletons, seed=seed)
    assert_rates(sets, np.where(TRUE, 1, q + (not singletons) * (1 - q) ** (K - 1) / (K - 1)))
    assert singletons or sets.sizes.min() > 1


@given(rates, rates, st.booleans(), seeds)
def test_unreliable(r, q, singletons, seed):
    sets = corruption.unreliable(LABELS, K, missing_rate=r, flip_rate=q, singletons=singletons, seed=seed)
    joins = q if singletons else q / (1 - (1 - q) ** (K - 1)) if q else 1 / (K - 1)
    assert_rates(sets, np.where(TRUE, 1 - r, joins + (1 - joins) * r / (K - 1)))


@given(rates, rates, seeds)
def test_swap(r, q, seed):
    sets = corruption.unreliable(LABELS, K, missing_rate=r, flip_rate=q, scheme="swap", seed=seed)
    swapped = r * (1 - q ** (K - 1))
    assert_rates(sets, np.where(TRUE, 1 - swapped, q + swapped / (K - 1)))


@given(rates, seeds)
def test_class_dependent_and_hierarchical(q, seed):
    transition = np.random.default_rng(0).random((K, K)) * q
    assert_rates(corruption.class_dependent(LABELS, transition, seed=seed), np.where(TRUE, 1, transition))
    group = np.array([1, 0, 1, 0, 1])
    sets = corruption.hierarchical(LABELS, group, flip_rate=q, seed=seed)
    assert_rates(sets, np.where(TRUE, 1, q * (group[:, None] == group)))
    assert corruption.hierarchical(LABELS, {"a": [4, 0, 2], "b": [1, 3]}, flip_rate=q, seed=seed) == sets


@given(seeds)
def test_instance_dependent_matches_its_golden_file(seed):
    for c in golden("instance_dependent_flip"):
        np.testing.assert_allclose(flip_probability(c.probs, c.labels, **c.params), c.flip_probability, atol=1e-6)
    c = golden("instance_dependent_flip")[1]
    sets = corruption.instance_dependent(
        np.tile(c.labels, ROWS // K), np.tile(c.probs, (ROWS // K, 1)), **c.params, seed=seed
    )
    assert_rates(sets, np.where(TRUE[c.labels], 1, c.flip_probability))


def test_one_seed_gives_one_result_and_no_global_state_moves():
    def draw(labels, seed):
        return corruption.unreliable(labels, K, missing_rate=0.3, flip_rate=0.3, seed=seed)

    before = np.random.get_state()[1:3], torch.get_rng_state().tolist()  # noqa: NPY002
    assert draw(LABELS, 1) == draw(torch.tensor(LABELS), 1) != draw(LABELS, 2)
    assert draw(LABELS, np.random.default_rng(1)) == draw(LABELS, np.random.default_rng(1))
    np.testing.assert_equal((np.random.get_state()[1:3], torch.get_rng_state().tolist()), before)  # noqa: NPY002


def test_labels_from_the_same_seed_do_not_decide_the_noise():
    labels = np.random.default_rng(0).choice(4, 4000, p=[0.25] * 4)
    kept = corruption.unreliable(labels, 4, missing_rate=0.3, flip_rate=0, seed=0).to_numpy()[np.arange(4000), labels]
    np.testing.assert_allclose(np.bincount(labels, kept) / np.bincount(labels), 0.7, atol=0.05)


@pytest.mark.parametrize("scheme", ["noisy_label", "swap"])
def test_no_dense_table_is_held(scheme):
    tracemalloc.start()
    corruption.unreliable(np.zeros(50_000, int), 1000, missing_rate=0.1, flip_rate=0.002, scheme=scheme, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 1000 / 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: corruption.flip([0, 5], K, flip_rate=0.1, seed=0), r"got \[5\] in rows \[1\]"),
        (lambda: corruption.flip(TRUE, K, flip_rate=0.1, seed=0), "one class id per row"),
        (lambda: corruption.flip([0], K, flip_rate=30, seed=0), r"flip_rate must be in \[0, 1\]"),
        (lambda: corruption.uniform([0], 1, seed=0), "at least 2"),
        (lambda: corruption.class_dependent([0], [[1, 2], [0, 1]], seed=0), "probabilities"),
        (lambda: corruption.hierarchical([0], [[0, 1], [1]], flip_rate=0.5, seed=0), "once"),
        (lambda: corruption.instance_dependent([0], [[2.0, -1.0]], rate=1, seed=0), "softmax"),
        (lambda: corruption.instance_dependent([0, 1, 1], np.full((2, 3), 0.5), rate=1, seed=0), r"\[K, N\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
