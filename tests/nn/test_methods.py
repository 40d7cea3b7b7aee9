"""What each module does with its state."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import tensor

import pllkit
from pllkit import functional as F
from tests.support import CLASSES, ROWS, batch, golden, same

close = partial(np.testing.assert_allclose, atol=2e-5, rtol=0)  # state is float32


def loaded(loss_fn, **state):
    parts = {name.replace("_", "."): tensor(value) for name, value in state.items()}
    loss_fn.load_state_dict(loss_fn.state_dict() | parts)
    return loss_fn


def call_of(case):
    return tensor(case.logits), tensor(case.mask), torch.arange(len(case.mask))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("proden", pllkit.ProdenLoss),
        ("rc", pllkit.RcLoss),
        ("plcr", pllkit.PlcrLoss),
        ("fredis_objective", pllkit.FredisLoss),
    ],
)
def test_confidence_losses_match_their_golden_files(name, kind):
    for c in golden(name):
        loss_fn = loaded(kind(*c.mask.shape, **c.params), table_values=c.confidence)
        logits, mask, index = call_of(c)
        close(loss_fn(logits, mask, index), c.loss)
        loss_fn.update(tensor(getattr(c, "logits_after_step", c.logits)), mask, index)
        close(loss_fn.confidence(mask, index), c.new_confidence)


def test_lws_matches_its_golden_file_and_starts_at_one_over_k():
    for number, c in enumerate(golden("lws")):
        loss_fn = pllkit.LwsLoss(*c.mask.shape, **c.params)
        logits, mask, index = call_of(c)
        close((loaded(loss_fn, table_values=c.weights) if number % 2 else loss_fn)(logits, mask, index), c.loss)
        loss_fn.update(tensor(c.logits_after_step), mask, index)
        close(loss_fn.confidence(mask, index), c.new_weights)


def test_cavl_matches_its_golden_file_once_updated():
    for c in golden("cavl"):
        loss_fn, (logits, mask, index) = pllkit.CavlLoss(*c.mask.shape), call_of(c)
        close(loss_fn.confidence(mask, index), c.mask / c.mask.sum(1, keepdims=True))
        loss_fn.update(logits, mask, index)
        close(loss_fn.confidence(mask, index), np.eye(mask.shape[1])[c.pick])
        close(loss_fn(logits, mask, index), c.loss)


def test_pico_matches_its_golden_file():
    for c in golden("pico"):
        p, one_hot = c.params, np.eye(c.mask.shape[1])
        loss_fn = pllkit.PicoLoss(
            *c.mask.shape,
            feature_dim=c.query.shape[1],
            queue_size=len(c.queue_labels),
            temperature=p["temperature"],
            contrast_weight=p["contrastive_weight"],
            momentum=p["confidence_momentum"],
            prototype_momentum=p["prototype_momentum"],
        )
        queue = {"queue_features": c.queue_features, "queue_confidence": one_hot[c.queue_labels]}
        loaded(loss_fn, table_values=c.confidence, prototypes_values=c.prototypes, **queue)
        call = *call_of(c), tensor(c.query), tensor(c.key)
        close(loss_fn.prototype_logits(call[3]).softmax(-1), c.prototype_scores)
        close(loss_fn(*call, warmup=p["warm_up"]), c.loss)
        loss_fn.update(*call, warmup=p["warm_up"])
        close(loss_fn.confidence(*call[1:3]), c.new_confidence)
        close(loss_fn.state_dict()["prototypes.values"], c.new_prototypes)


def test_able_matches_its_golden_file():
    for c in golden("able"):
        settings = {"temperature": c.params["temperature"], "contrast_weight": c.params["contrastive_weight"]}
        loss_fn, call = loaded(pllkit.AbleLoss(*c.mask.shape, **settings), table_values=c.confidence), call_of(c)
        close(loss_fn(*call, tensor(c.features)), c.loss)
        loss_fn.update(*call)
        close(loss_fn.confidence(*call[1:]), c.new_confidence)


def test_alim_matches_its_golden_file():
    for c in golden("alim"):
        p, (logits, mask, index) = c.params, call_of(c)
        settings = {"momentum": p["confidence_momentum"], "hard": p["normalisation"] == "onehot"}
        loss_fn = pllkit.AlimLoss(*c.mask.shape, noncandidate_weight=p["noncandidate_weight"], **settings)
        call = logits.requires_grad_(), mask, index, tensor(c.scores).log()
        loss = loaded(loss_fn, table_values=c.confidence)(*call)
        close(loss.item(), c.loss)
        close(torch.autograd.grad(loss, logits)[0], c.grad_logits)
        loss_fn.update(*call)
        close(loss_fn.confidence(mask, index), c.new_confidence)
        close(loss_fn.adapt(p["noise_rate"]), c.next_noncandidate_weight)
        assert loss_fn.adapt(0) == 0


def test_idgp_and_valen_store_what_their_formulas_say():
    b = batch(0)
    call = b.logits, b.mask, torch.arange(6)
    posterior, even = F.candidate_posterior(b.logits, b.mask), b.mask / b.mask.sum(1, keepdim=True)
    idgp, valen = pllkit.IdgpLoss(ROWS, CLASSES), pllkit.ValenLoss(ROWS, CLASSES)
    close(idgp(*call, b.other), F.idgp_loss(b.logits, b.other, b.mask, even, b.mask).mean())
    idgp.update(*call, b.other)
    close(idgp(*call, b.other), F.idgp_loss(b.logits, b.other, b.mask, posterior, b.other.sigmoid() * b.mask).mean())
    valen.update(*call, b.other.softmax(-1))
    enhanced = F.candidate_posterior(b.other, b.mask)
    close(valen(*call, b.other), F.valen_loss(b.logits, b.other, b.mask, enhanced, posterior).mean())


def test_valen_samples_around_the_encoders_belief_with_a_finite_gradient():
    torch.manual_seed(0)
    encoded, mask = tensor([1.0, 0.0, 120.0], requires_grad=True), tensor([True, True, False])
    sample = pllkit.ValenLoss(1, 3).sample(encoded.expand(20_000, 3), mask.expand(20_000, 3))
    expected = (F.candidate_posterior(encoded, mask) + 0.01) / 1.03
    np.testing.assert_allclose(sample.detach().mean(0), expected, atol=0.01)
    gradient = torch.autograd.grad(sample[:, 0].mean(), encoded)[0]
    assert gradient[0] > 0 > gradient[1]


@pytest.mark.parametrize("max_candidates", [None, 2])
def test_a_removed_label_gets_no_confidence_and_an_added_one_can_win_it(max_candidates):
    loss_fn, index = pllkit.ProdenLoss(1, 3, max_candidates=max_candidates), tensor([0])
    loss_fn.update(tensor([[200.0, 0.0, 0.0]]), tensor([[True, True, False]]), index)
    rewritten = tensor([[False, True, True]])
    assert loss_fn.confidence(rewritten, index).tolist() == [[0, 0.5, 0.5]]
    loss_fn.update(tensor([[200.0, 0.0, 200.0]]), rewritten, index)
    assert loss_fn.confidence(rewritten, index).tolist() == [[0, 0, 1]]


def test_state_per_candidate_gives_the_dense_results():
    sets = pllkit.corruption.flip(np.arange(40), 40_000, flip_rate=1e-4, seed=0)
    dense, sparse = (pllkit.ProdenLoss(*sets.shape, momentum=0.5, max_candidates=w) for w in (None, sets.sizes.max()))
    torch.manual_seed(0)
    for index in torch.randint(40, (6, 16)):
        call = torch.randn(16, 40_000), sets[index], index
        assert dense(*call) == sparse(*call)
        dense.update(*call)
        sparse.update(*call)


def test_of_repeated_indices_the_last_finite_row_wins():
    loss_fn, mask = pllkit.ProdenLoss(1, 2), torch.ones(3, 2, dtype=torch.bool)
    loss_fn.update(tensor([[200.0, 0.0], [0.0, 200.0], [torch.nan, 0.0]]), mask, tensor([0, 0, 0]))
    assert loss_fn.confidence(mask[:1], tensor([0])).tolist() == [[0, 1]]


def test_a_table_that_cannot_fit_is_refused_with_its_size_and_the_way_out():
    with pytest.raises(ValueError, match=r"400,000.0 GB.*max_candidates"):
        pllkit.ProdenLoss(10**9, 10**5)


def test_multi_view_losses_take_a_single_view_or_a_list():
    b, loss_fn = batch(0), pllkit.FredisLoss(ROWS, CLASSES)
    assert loss_fn(b.logits, b.mask, b.index) == loss_fn([b.logits], b.mask, b.index) > 0


@pytest.mark.parametrize("warmup", [False, True])
def test_the_ref_pool_is_the_batch_and_the_latest_filled_slots(warmup):
    loss_fn, unit = pllkit.RefLoss(4, CLASSES, queue_size=7), partial(torch.nn.functional.normalize, dim=-1)
    keys, confidences = torch.zeros(0, 4), torch.zeros(0, CLASSES)
    for seed, size in enumerate([3, 1, 5, 16, 2, 6]):
        b = batch(seed, size)
        confidence = F.rectify(b.logits, b.mask)
        pool = torch.cat([unit(b.keys), keys[-7:]]), torch.cat([confidence, confidences[-7:]])
        expected = (F.ref_warmup_loss if warmup else F.ref_loss)(unit(b.features), confidence, *pool).mean()
        close(loss_fn(b.features, b.keys, confidence, warmup=warmup), expected)
        loss_fn.update(b.keys, confidence)
        keys, confidences = torch.cat([keys, unit(b.keys)]), torch.cat([confidences, confidence])


def test_ref_refuses_logits_as_confidence():
    loss_fn, b = pllkit.RefLoss(4, CLASSES, 7), batch(0)
    before = loss_fn.state_dict()
    with pytest.raises(ValueError, match="apply softmax"):
        loss_fn.update(b.keys, b.logits)
    assert same(loss_fn.state_dict(), before)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5])
def test_noise_aware_loss_learns_the_rate_from_a_model_that_is_right_where_it_is_sure(rate):
    torch.manual_seed(0)
    labels = torch.randint(10, (30_000,))
    sets = pllkit.corruption.unreliable(labels, 10, missing_rate=rate, flip_rate=0.3, seed=0)
    loss_fn, logits = pllkit.NoiseAwareLoss(), 3 * (torch.randn(30_000, 10) + 3 * torch.eye(10)[labels])
    loss_fn.update(torch.randn(500, 10) / 10, sets[torch.arange(500)])
    assert loss_fn.missing_rate < 0.15  # an untrained model misses most sets, and is not believed
    for index in torch.arange(30_000).split(500):
        loss_fn.update(logits[index], sets[index])
    assert loss_fn.missing_rate == pytest.approx(rate, abs=0.02)
    expected = F.noise_aware_loss(logits[index], sets[index], missing_rate=loss_fn.missing_rate)
    close(loss_fn(logits[index], sets[index]), expected.mean())
    assert pllkit.NoiseAwareLoss(missing_rate=rate).state_dict() == {}


def test_the_ensemble_loss_matches_a_naive_loop():
    rates = {"missing_rate": 0.2, "flip_rate": 0.3}
    loss_fn = pllkit.NoiseAwareEnsembleLoss(ROWS, CLASSES, ensemble_weight=0.3, temperature=0.6, momentum=0.8, **rates)
    averages = {}
    for b in map(batch, range(6)):
        gradient, written = [], {}
        for row, probs, mask in zip(b.index.tolist(), b.logits.softmax(-1), b.mask, strict=True):
            likelihood = torch.where(mask, 1, 0.2 * mask.sum() / ((CLASSES - 1) * 0.8 * 0.7))
            own, earlier = probs * likelihood, averages.get(row, 1) ** (1 / 0.6) * likelihood
            gradient.append(probs - 0.7 * own / own.sum() - 0.3 * earlier / earlier.sum())
            written[row] = 0.8 * averages.get(row, probs) + 0.2 * probs
        loss_fn(b.logits.requires_grad_(), b.mask, b.index).backward()
        close(b.logits.grad, torch.stack(gradient) / len(gradient))
        loss_fn.update(b.logits, b.mask, b.index)
        averages |= written


def test_at_weight_zero_the_ensemble_loss_trains_as_the_noise_aware_loss():
    plain, ensemble = pllkit.NoiseAwareLoss(), pllkit.NoiseAwareEnsembleLoss(ROWS, CLASSES, ensemble_weight=0)
    for b in map(batch, range(6)):
        arguments = b.logits.requires_grad_(), b.mask, b.index
        close(*(torch.autograd.grad(loss_fn(*arguments), b.logits)[0] for loss_fn in (plain, ensemble)))
        plain.update(*arguments)
        ensemble.update(*arguments)
    assert ensemble.missing_rate == plain.missing_rate > 0
