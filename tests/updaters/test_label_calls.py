"""LabelUpdater's loss, its vectors, and growing."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy

from pllkit import Annotations, CandidateSet, FredisUpdater, LabelUpdater, corruption
from tests.updaters.loop import right, rows

VOTES = Annotations.from_matrix([[0, 0, 1], [1, 2, 2], [-1, -1, -1], [0, 1, 2]])
LOGITS = torch.arange(15.0).view(5, 3).sin()
INDEX = torch.tensor([0, 1, 2, 3, -100])
SETTINGS = {"weight": torch.tensor([1.0, 2.0, 5.0]), "label_smoothing": 0.2}


@pytest.mark.parametrize("settings", [{}, SETTINGS])
def test_the_loss_is_torchs_on_the_rows_that_say_something(settings, device):
    updater, said = LabelUpdater(VOTES), torch.tensor([0, 1, 3])
    logits = LOGITS.index_fill(0, torch.tensor([4]), torch.nan).to(device).requires_grad_()
    loss = updater.cross_entropy(logits, INDEX.to(device), **settings)
    torch.testing.assert_close(loss.cpu(), cross_entropy(LOGITS[said], updater.targets[said], **settings))
    loss.backward()
    assert logits.grad.any(1).tolist() == [True, True, False, True, False]


def test_a_jitted_loss_follows_the_steps():
    updater = LabelUpdater(VOTES)
    weight = jnp.asarray(SETTINGS["weight"].numpy())
    jitted = jax.jit(jax.value_and_grad(lambda logits, index: updater.cross_entropy(logits, index, weight, 0.2)))
    losses = []
    for _ in range(2):
        loss, _ = jitted(jnp.asarray(LOGITS.numpy()), jnp.asarray(INDEX.numpy()))
        assert float(loss) == pytest.approx(updater.cross_entropy(LOGITS, INDEX, **SETTINGS).item())
        losses.append(float(loss))
        updater.step(LOGITS[:4].mul(3).softmax(1))
    assert losses[0] != losses[1]


@pytest.mark.parametrize("kind", [LabelUpdater, FredisUpdater])
def test_a_dataframes_columns_go_by_name(kind):
    sets = CandidateSet.from_lists([["cat", "dog"], ["dog", "fox"], ["cat", "fox"]])
    probs = pd.DataFrame(LOGITS[:3].mul(5).softmax(1).numpy(), columns=sets.classes)
    in_order, reordered = kind(sets), kind(sets)
    in_order.step(probs.to_numpy())
    reordered.step(probs[["fox", "cat", "dog"]])
    assert reordered.state_dict() == in_order.state_dict()
    with pytest.raises(ValueError, match="wolf"):
        reordered.step(probs.rename(columns={"fox": "wolf"}))


def test_bad_vectors_are_named_and_change_no_state():
    updater, probs, index = LabelUpdater(VOTES), LOGITS[:4].softmax(1), torch.arange(4)
    updater.observe(probs, index, features=torch.eye(4))
    before = updater.state_dict()
    for features, message in [(torch.eye(3), "each of the 4 rows"), (torch.ones(4, 5), "another length")]:
        with pytest.raises(ValueError, match=message):
            updater.observe(probs.flip(0), index, features=features)
        assert updater.state_dict() == before


def test_wide_vectors_take_a_kilobyte_a_row():
    x, truth = rows(rows=200, width=3000, spread=0.3)
    updater = LabelUpdater(corruption.flip(truth, 5, flip_rate=0.5, seed=0))
    updater.observe(np.full((200, 5), 0.2), np.arange(200), features=x)
    updater.step()
    assert right(updater, truth) > 0.75  # the sets alone give a third
    assert len(updater.state_dict()["archive"]) < 200 * 1200


def noisy(count):
    x, truth = rows(rows=count)
    return x, truth, corruption.unreliable(truth, 5, missing_rate=0.3, flip_rate=0.3, seed=0)


def flat_step(updater):
    return updater.step(np.full(updater.targets.shape, 0.2))


@pytest.mark.parametrize("source", ["people", "model"])
def test_resuming_with_features_is_exact_even_if_they_were_encoded_anew(source):
    x, _, sets = noisy(300)
    unbroken, resumed = (LabelUpdater(sets, source=source, features=x + noise) for noise in (0, 1e-3 * x.flip(0)))
    flat_step(unbroken)
    resumed.load_state_dict(unbroken.state_dict())
    assert flat_step(resumed) == flat_step(unbroken)
    assert resumed.state_dict() == unbroken.state_dict()


def test_growing_keeps_the_answers_the_features_and_what_was_learnt():
    x, truth, sets = noisy(600)
    checked = np.where(np.arange(400) < 30, truth[:400], -1)
    updater = LabelUpdater(sets.take(slice(400)), checked=checked, features=x[:400])
    for _ in range(3):
        flat_step(updater)
    before = updater.targets[:]
    updater.grow(sets)
    assert np.array_equal(updater.targets[:400], before)
    assert flat_step(updater).held_out == 10
    assert np.array_equal(updater.label_probs[:30], np.eye(5)[truth[:30]])
    assert (updater.label_probs.argmax(1) == truth)[:400].mean() > 0.78

    resumed = LabelUpdater(sets, checked=np.pad(checked, (0, 200), constant_values=-1))
    resumed.load_state_dict(updater.state_dict())
    assert flat_step(resumed) == flat_step(updater)
    assert resumed.state_dict() == updater.state_dict()


def test_a_cell_of_the_targets_is_not_taken_for_two_rows():
    with pytest.raises(TypeError, match="by rows alone"):
        LabelUpdater(VOTES).targets[3, 1]
