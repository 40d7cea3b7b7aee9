"""Identities, and naive loops for the formulas that have no golden file."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax, logsumexp, softmax, xlogy

import pllkit
from pllkit import functional as F
from tests.support import ON_LOGITS, batches

RULES = {
    "candidate_posterior": F.candidate_posterior,
    "lws_weights": F.lws_weights,
    "rectify": F.rectify,
    "view_consensus": lambda z, mask: F.view_consensus([z, z / 2], mask),
    "noise_aware_posterior": lambda z, mask: F.noise_aware_posterior(z, mask, missing_rate=0.3),
    "alim_target": lambda z, mask: F.alim_target(z, mask, noncandidate_weight=0.3),
}


@given(batches(), st.randoms())
def test_permuting_classes_permutes_the_result(batch, random):
    logits, mask = batch
    order = random.sample(range(mask.shape[1]), mask.shape[1])
    moved, moved_mask = logits[:, order], mask[:, order]
    for name, loss in ON_LOGITS.items():
        assert_allclose(loss(moved, moved, moved_mask), loss(logits, logits, mask), atol=1e-9, err_msg=name)
    for name, rule in RULES.items():
        assert_allclose(rule(moved, moved_mask), rule(logits, mask)[:, order], atol=1e-12, err_msg=name)


@given(batches(scales=(1.0, 30.0, 1e4)))
def test_singleton_sets_give_cross_entropy(batch):
    logits, labels = torch.tensor(batch[0]), torch.tensor(batch[1].argmax(1))
    mask, index = torch.eye(logits.shape[1], dtype=torch.bool)[labels], torch.arange(len(labels))
    for loss_fn in (pllkit.ProdenLoss(*mask.shape), pllkit.RcLoss(*mask.shape), pllkit.CcLoss()):
        for _ in range(2):
            torch.testing.assert_close(loss_fn(logits, mask, index), torch.nn.functional.cross_entropy(logits, labels))
            loss_fn.update(logits, mask, index)


@given(batches(scales=(1.0, 30.0, 1e4)))
def test_rectified_targets_rank_every_candidate_above_every_non_candidate(batch):
    logits, mask = batch
    target = F.rectify(logits, mask)
    assert_allclose(target.sum(1), 1)
    assert (np.where(mask, target, 1).min(1) >= np.where(mask, 0, target).max(1) * (1 - 1e-9)).all()


@given(batches(scales=(1.0,)))
def test_the_rectified_margin_is_the_inverse_of_the_sets_probability(batch):
    logits, mask = batch
    target, on_set = F.rectify(logits, mask), (softmax(logits, 1) * mask).sum(1)
    partial = ~mask.all(1)
    assert_allclose((np.where(mask, target, 1).min(1) * on_set)[partial], np.where(mask, 0, target).max(1)[partial])
    assert_allclose((F.rectify(logits, mask, candidate_mass=0.7) * mask).sum(1), np.where(partial, 0.7, 1))


@given(batches(scales=(1.0, 30.0, 1e4)))
def test_noise_aware_loss_is_cc_at_rate_zero_and_nothing_on_a_full_set(batch):
    logits, mask = batch
    assert_allclose(F.noise_aware_loss(logits, mask, missing_rate=0), F.cc_loss(logits, mask), atol=1e-9)
    assert not F.noise_aware_loss(torch.tensor(logits), np.ones_like(mask), missing_rate=0.3).any()


@given(batches())
def test_noise_aware_gradient_is_probabilities_minus_posterior(batch):
    logits, mask = torch.tensor(batch[0], requires_grad=True), batch[1]
    F.noise_aware_loss(logits, mask, missing_rate=0.3).sum().backward()
    torch.testing.assert_close(
        logits.grad, logits.softmax(-1) - F.noise_aware_posterior(logits, mask, missing_rate=0.3)
    )


@pytest.mark.parametrize(("scheme", "flip_rate"), [("noisy_label", 0.3), ("swap", None)])
def test_noise_aware_posterior_matches_counting_on_its_generator(scheme, flip_rate):
    prior = np.array([0.4, 0.3, 0.2, 0.1])
    labels = np.random.default_rng(0).choice(4, 400_000, p=prior)
    masks = pllkit.corruption.unreliable(labels, 4, missing_rate=0.2, flip_rate=0.3, scheme=scheme, seed=1).to_numpy()
    for mask in np.array([[0, 0, 0, 1], [0, 1, 1, 0], [1, 0, 1, 1]], bool):
        seen = labels[(masks == mask).all(1)]
        posterior = F.noise_aware_posterior(np.log(prior), mask, missing_rate=0.2, flip_rate=flip_rate, max_weight=9)
        assert_allclose(np.bincount(seen, minlength=4) / len(seen), posterior, atol=0.012)


def test_the_complement_term_keeps_its_value_and_gradient_when_a_non_candidate_is_far_ahead():
    logits = torch.tensor([[0.0, 120.0]], requires_grad=True)
    loss = F.lws_loss(logits, torch.tensor([[True, False]]), torch.tensor([[0.0, 1.0]]), link="cross_entropy")
    loss.backward()
    assert loss.item() == 120
    assert logits.grad.tolist() == [[-1, 1]]


def test_a_zero_logit_has_a_gradient_under_the_sigmoid_link():
    logits = torch.zeros(1, 2, requires_grad=True)
    F.lws_loss(logits, torch.tensor([[True, False]]), torch.ones(1, 2)).backward()
    assert logits.grad.tolist() == [[-0.25, 0.25]]


def test_ref_warmup_is_instance_contrast_against_the_queue_alone():
    rng = np.random.default_rng(0)
    anchors, pool = rng.normal(size=(3, 4)), rng.normal(size=(7, 4))
    naive = [logsumexp(pool[[i, 3, 4, 5, 6]] @ anchors[i] / 0.5) - anchors[i] @ pool[i] / 0.5 for i in range(3)]
    assert_allclose(F.ref_warmup_loss(anchors, np.ones((3, 1)), pool, np.ones((7, 1)), temperature=0.5), naive)


def test_an_anchor_without_a_positive_has_no_loss():
    losses = F.ref_loss(np.eye(3)[:2], np.eye(3)[:2], np.eye(3)[1:], np.eye(3)[1:])
    assert losses[0] == 0
    assert losses[1] > 0


def _restricted(logits, mask):
    return softmax(np.where(mask, logits, -np.inf))


@given(batches(scales=(1.0, 3.0)))
def test_idgp_matches_a_naive_loop_that_multiplies_probabilities(batch):
    logits, masks = batch
    auxiliary, expected = np.cos(logits * 7) * 2, []
    confidence, chances = F.candidate_posterior(np.sin(logits * 5), masks), expit(logits) * masks
    for z, a, m, d, b in zip(logits, auxiliary, masks, confidence, chances, strict=True):
        g, log_p = expit(a), log_softmax(z)
        # The chance that the other candidates all joined, for each choice of the true label.
        joined = np.array([np.prod(np.where(m, g, 1 - g)) / g[j] * (1 - g[j]) * m[j] for j in range(len(m))])
        best = d.argmax()
        # The authors' code turns the sign of the likeliest candidate's logit back.
        joined[best] *= (g[best] / (1 - g[best])) ** 2
        classifier = -(d + joined / joined.sum()) @ log_p + 0.4 * (xlogy(d, d).sum() - d @ log_p)
        binary = -sum(t @ np.log(g) + (1 - t) @ np.log1p(-g) for t in (b, m * 1.0)) - _restricted(z, m) @ np.log1p(-g)
        expected.append(classifier + binary + 0.4 * (xlogy(b, b).sum() - b @ np.log(g)))
    assert_allclose(F.idgp_loss(logits, auxiliary, masks, confidence, chances, consistency_weight=0.4), expected)


@given(batches())
def test_valen_matches_torch_distributions_and_losses(batch):
    logits, mask = map(torch.tensor, batch)
    encoded, nn = logits.flip(1), torch.nn.functional
    enhanced, confidence = F.candidate_posterior(logits.sin(), mask), F.candidate_posterior(logits.cos(), mask)
    alpha = (encoded / 4).exp().clamp(0.01, 30)
    divergence = torch.distributions.kl_divergence(*map(torch.distributions.Dirichlet, (alpha, torch.ones_like(alpha))))
    expected = nn.cross_entropy(logits, enhanced) + nn.cross_entropy(encoded, confidence) + divergence.mean()
    torch.testing.assert_close(F.valen_loss(logits, encoded, mask, enhanced, confidence).mean(), expected)

    sample, graph = logits.softmax(1), torch.eye(len(mask)).double()
    linked = nn.mse_loss((sample @ sample.T).sigmoid().softmax(1), graph)
    expected = 0.01 * nn.binary_cross_entropy_with_logits(sample, mask.double()) + linked
    torch.testing.assert_close(F.valen_sample_loss(sample, mask, graph).mean(), expected)


@pytest.mark.parametrize("temperature", [0.4, 0.02, 1e-3])
def test_ref_matches_a_naive_loop_at_any_similarity_temperature(temperature):
    rng = np.random.default_rng(0)
    vectors, confidence = rng.normal(size=(20, 4)) / 4, softmax(rng.normal(size=(20, 3)), 1)
    directions, labels, naive = confidence / np.linalg.norm(confidence, axis=1)[:, None], confidence.argmax(1), []
    for i in range(5):
        others = np.arange(20) != i
        weights = _restricted(directions[others] @ directions[i] / temperature, labels[others] == labels[i])
        naive.append(-weights @ log_softmax(vectors[others] @ vectors[i] / 0.07))
    parts = (torch.tensor(part).float() for part in (vectors[:5], confidence[:5], vectors[5:], confidence[5:]))
    assert_allclose(F.ref_loss(*parts, similarity_temperature=temperature), naive, rtol=1e-3)


def test_picos_term_reads_only_the_argmax_of_a_confidence():
    rng = np.random.default_rng(0)
    features, soft = rng.normal(size=(9, 4)) / 2, rng.dirichlet(np.ones(3), 9)
    given, hard = (
        F.pico_contrast_loss(features[:4], labels[:4], features[4:], labels[4:])
        for labels in (soft, np.eye(3)[soft.argmax(1)])
    )
    np.testing.assert_allclose(given, hard)
