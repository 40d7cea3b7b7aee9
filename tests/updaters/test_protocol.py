"""What holds for every updater, and the rules of POP and IRNet."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given
from scipy.special import softmax

from pllkit import CandidateSet, FredisUpdater, IrnetUpdater, NoiseAwareLoss, PopUpdater
from tests.support import ROWS, UPDATERS, batch, batches, golden, sets

every_updater = pytest.mark.parametrize("make", UPDATERS.values(), ids=UPDATERS)


@every_updater
def test_each_usual_mistake_has_its_own_message_and_changes_no_state(make):
    updater, b = make(), batch(0, ROWS)
    probs = b.logits.softmax(-1)
    with pytest.raises(ValueError, match="nothing was observed"):
        updater.step()
    updater.observe(probs[:3], b.index[:3])
    before = updater.state_dict()
    mistakes = [
        (lambda: updater.observe(b.logits, b.index), "apply softmax"),
        (lambda: updater.observe(b.logits.log_softmax(-1), b.index), "apply softmax"),
        (lambda: updater.observe(b.index, b.index), "class ids"),
        (lambda: updater.observe(probs, b.index + ROWS), "out of range"),
        (lambda: updater.observe(probs, -b.index), "negative"),
        (lambda: updater.step(probs.T), r"\[K, N\]"),
        (
            lambda: updater.step(torch.cat([probs[:-1], torch.full((1, 5), torch.nan)])),
            r"NaN or infinity in rows \[11\]",
        ),
    ]
    for call, message in mistakes:
        with pytest.raises(ValueError, match=message):
            call()
        assert updater.state_dict() == before


@every_updater
def test_the_last_finite_observation_of_a_row_counts_in_any_array_type(make):
    probs = batch(0, 3).logits.softmax(-1).bfloat16()
    probs[2] = torch.nan
    one, other = make(), make()
    one.observe(probs.requires_grad_(), torch.tensor([4, 4, 4]))
    other.observe(jnp.asarray(probs[1].detach().float().numpy(), jnp.bfloat16), 4)
    assert one.state_dict() == other.state_dict() != make().state_dict()


def test_pop_matches_its_golden_file():
    for c in golden("pop"):
        settings = {"remove_threshold": c.params["threshold"], "threshold_growth": c.params["growth"]}
        window = len(c.history)
        updater = PopUpdater(CandidateSet(c.mask), window=window, warmup_epochs=1, **settings)
        # Epoch 0 has left the window by the first purification.
        reports = [updater.step(probs) for probs in (c.history[0, :, ::-1], *c.history)]
        assert not any(report.removed for report in reports[:-1])
        assert np.array_equal(updater.candidates.to_numpy(), c.new_mask)
        assert updater.remove_threshold == pytest.approx(c.new_threshold)
        mean = updater.confidence(np.arange(len(c.mask)))
        np.testing.assert_allclose(mean, c.new_confidence, atol=1e-6)


@pytest.mark.parametrize("swap", [False, True])
@given(batch=batches(scales=(1.0, 4.0)))
def test_irnet_matches_a_naive_loop(swap, batch):
    logits, mask = batch
    views, expected = softmax(np.stack([logits, logits + np.sin(logits * 9)]), -1), mask.copy()
    for row, inside in enumerate(mask):
        picks = set()
        for scores in views[:, row]:
            best = max(np.flatnonzero(~inside), key=scores.__getitem__, default=None)
            picks.add(best if best is not None and scores[best] > scores[inside].max() + 0.1 else None)
        if len(picks) == 1 and None not in picks:
            expected[row, picks.pop()] = True
            expected[row, min(np.flatnonzero(inside), key=views[0, row].__getitem__)] = not swap
    updater = IrnetUpdater(CandidateSet(mask), margin=0.1, swap=swap)
    report = updater.step(views)
    assert np.array_equal(updater.candidates.to_numpy(), expected)
    assert (report.added, report.removed) == ((expected > mask).sum(), (expected < mask).sum())


@pytest.mark.parametrize("name", UPDATERS)
def test_a_padding_row_of_a_posterior_is_passed_over(name):
    b, padded, short = batch(0), UPDATERS[name](), UPDATERS[name]()
    b.mask[4:] = False
    posterior = NoiseAwareLoss(missing_rate=0.2).posterior(b.logits, b.mask)
    padded.observe(posterior, b.index)
    short.observe(posterior[:4], b.index[:4])
    assert padded.state_dict() == short.state_dict()


@pytest.mark.parametrize("make", [FredisUpdater, partial(PopUpdater, warmup_epochs=0, window=1), IrnetUpdater])
def test_an_updater_takes_on_more_rows_and_keeps_its_rewritten_sets(make):
    given, probs = sets(), batch(0, ROWS).logits.mul(5).softmax(-1)
    updater = make(given.take(slice(8)))
    updater.step(probs[:8])
    rewritten = updater.candidates
    assert rewritten != given.take(slice(8))
    with pytest.raises(ValueError, match="begins with the 8 sets as first given"):
        updater.grow(given.take(slice(1, None)))
    updater.grow(given)
    assert updater.candidates.take(slice(8)) == rewritten
    assert updater.candidates.take(slice(8, None)) == given.take(slice(8, None))
    resumed = make(given)
    resumed.load_state_dict(updater.state_dict())
    assert resumed.step(probs) == updater.step(probs)
