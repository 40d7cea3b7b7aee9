"""Each part of LabelUpdater, by what it gains in a loop."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from pllkit import Annotations, CandidateSet, LabelUpdater, corruption
from tests.sources import voted
from tests.updaters.loop import right, rows, train

UNEVEN = [0.8, 0.15, 0.05]


def test_features_mend_the_digits_before_any_network_and_beside_a_useless_one():
    pixels, digits = load_digits(return_X_y=True)
    sets = corruption.unreliable(digits, 10, missing_rate=0.3, flip_rate=0.3, seed=0)
    bare, informed = LabelUpdater(sets), LabelUpdater(sets, features=pixels)
    assert right(informed, digits) > 0.75
    for _ in range(5):
        for updater in (bare, informed):
            updater.step(np.full((len(digits), 10), 0.1))
    assert right(bare, digits) < 0.35
    assert right(informed, digits) > 0.85


def test_hidden_vectors_find_the_wrong_labels_that_a_network_has_memorised():
    x, truth = rows(classes=30, width=128, spread=0.5)
    sets = corruption.unreliable(truth, 30, missing_rate=0.3, flip_rate=0.15, seed=0)
    alone, shown = LabelUpdater(sets), LabelUpdater(sets)
    train(x, alone)
    train(x, shown, show_hidden=True)
    assert right(shown, truth) > right(alone, truth) + 0.1


@pytest.mark.parametrize("told", ["nothing", "hidden", "features"])
def test_true_labels_stay_where_the_features_are_weak(told):
    x, truth = rows(classes=3, spread=0.15)
    updater = LabelUpdater(CandidateSet.from_labels(truth), features=x if told == "features" else None)
    train(x, updater, show_hidden=told == "hidden")
    assert right(updater, truth) > 0.97


@pytest.mark.parametrize("kind", ["votes", "sets"])
@pytest.mark.parametrize("balanced_by", ["weights", "sampler"])
def test_class_weights_and_balanced_samplers_do_no_harm(kind, balanced_by):
    x, truth = rows(classes=3, spread=0.5, shares=UNEVEN)
    given = {
        "votes": Annotations.from_matrix(voted(truth, [0.8] * 3, 3, 0)),
        "sets": corruption.unreliable(truth, 3, missing_rate=0.1, flip_rate=0.3, seed=0),
    }[kind]
    rarity = 1 / torch.tensor(UNEVEN)
    plain, balanced = LabelUpdater(given), LabelUpdater(given)
    train(x, plain)
    train(x, balanced, **({"weight": rarity} if balanced_by == "weights" else {"chances": rarity[truth]}))
    assert right(balanced, truth) > max(right(plain, truth) - 0.04, 0.8)


def test_a_network_that_is_wrong_on_most_rows_does_not_overrule_the_sets():
    x, truth = rows(rows=8000, classes=40, width=16, spread=0.45)
    sets = corruption.flip(truth, 40, flip_rate=0.1, seed=0)
    updater = LabelUpdater(sets)
    network = train(x, updater, epochs=5)
    assert (network(x).argmax(1).numpy() == truth).mean() < 0.4
    assert sets.contains(updater.label_probs.argmax(1)).mean() > 0.95
    assert right(updater, truth) > 0.5


def test_one_named_vote_a_row_is_mended_like_a_bare_label():
    x, truth = rows()
    votes = voted(truth, [0.7] * 10, 1, 0)
    named, bare = LabelUpdater(Annotations.from_matrix(votes)), LabelUpdater(CandidateSet.from_labels(votes.max(1)))
    for updater in (named, bare):
        train(x, updater)
    assert right(named, truth) == right(bare, truth) > 0.9
    np.testing.assert_allclose([annotator.accuracy for annotator in named.annotators], 0.7, atol=0.12)


def test_a_popular_false_candidate_does_not_take_over():
    x, truth = rows()
    chances = np.tile([0.8, 0.8, 0.1, 0.1, 0.1], (5, 1))
    updater = LabelUpdater(corruption.class_dependent(truth, chances, seed=0))
    train(x, updater)
    assert right(updater, truth) > 0.95


def test_rough_shares_stay_rough():
    x, truth = rows(rows=3000, classes=4, spread=1.2, shares=[0.85, 0.05, 0.05, 0.05])
    marked = (truth > 0) & (np.random.default_rng(0).random(3000) < 0.3)
    sets = CandidateSet(~marked[:, None] | (truth[:, None] == np.arange(4)))
    guesses = train(x, LabelUpdater(sets, class_shares=[90, 3.3, 3.3, 3.3]))(x).argmax(1).numpy()
    assert (guesses == truth)[truth > 0].mean() > 0.75  # enforced, the shares would allow two in three
    assert (guesses == truth)[truth == 0].mean() > 0.97


def test_a_rare_class_that_is_found_rightly_is_not_said_to_be_lost():
    x, truth = rows(classes=3, shares=[0.9, 0.05, 0.05])
    asked = np.random.default_rng(0).integers(1, 3, (len(truth), 1)) == np.arange(3)
    updater = LabelUpdater(CandidateSet(np.where(asked[np.arange(len(truth)), truth, None], asked, ~asked)))
    train(x, updater)
    assert right(updater, truth) > 0.95
    assert updater.history[-1].lost == ()
