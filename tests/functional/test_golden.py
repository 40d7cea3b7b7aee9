"""Loss, gradient and new state against the numbers of the authors' code."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from pllkit import functional as F
from pllkit._backend import backend_of
from pllkit.functional._pico import moved_prototypes
from tests.support import golden, jax_in_float64

close = partial(np.testing.assert_allclose, atol=1e-6, rtol=0)


class On:
    """Evaluates a function of arrays on one backend."""

    def __init__(self, backend):
        self.backend = backend
        self.array = {"numpy": np.asarray, "torch": torch.tensor, "jax": jnp.asarray}[backend]

    def value(self, function, *arrays, **settings):
        function = partial(function, **settings)
        result = (jax.jit(function) if self.backend == "jax" else function)(*map(self.array, arrays))
        assert type(result) is type(self.array(arrays[0]))
        return np.asarray(result)

    def check(self, function, arrays, loss, gradient, atol=1e-6, **settings):
        """Check the mean loss and, where the backend has one, its gradient for the first array."""

        def mean(*arguments):
            return function(*arguments, **settings).mean()

        first, *rest = map(self.array, arrays)
        if self.backend == "jax":
            value, slope = jax.jit(jax.value_and_grad(mean))(first, *rest)
            close(slope, gradient, atol=atol)
        elif self.backend == "torch":
            value = mean(first.requires_grad_(), *rest)
            close(torch.autograd.grad(value, first)[0], gradient, atol=atol)
            value = value.detach()
        else:
            value = mean(first, *rest)
        close(value, loss, atol=atol)


@pytest.fixture(params=["numpy", "torch", "jax"])
def on(request):
    with jax_in_float64():
        yield On(request.param)


@pytest.mark.parametrize("method", ["proden", "rc"])
def test_proden_and_rc(on, method):
    for c in golden(method):
        on.check(F.soft_cross_entropy, [c.logits, c.confidence], c.loss, c.grad_logits)
        close(on.value(F.candidate_posterior, getattr(c, "logits_after_step", c.logits), c.mask), c.new_confidence)


@pytest.mark.parametrize(("method", "loss"), [("cc", F.cc_loss), ("cavl", F.cavl_loss)])
def test_cc_and_cavl(on, method, loss):
    for c in golden(method):
        on.check(loss, [c.logits, c.mask], c.loss, c.grad_logits)


def test_lws(on):
    for c in golden("lws"):
        on.check(F.lws_loss, [c.logits, c.mask, c.weights], c.loss, c.grad_logits, **c.params)
        close(on.value(F.lws_weights, c.logits_after_step, c.mask), c.new_weights)


@pytest.mark.parametrize(("method", "loss"), [("plcr", F.plcr_loss), ("fredis_objective", F.fredis_loss)])
def test_plcr_and_fredis(on, method, loss):
    for c in golden(method):
        on.check(loss, [c.logits, c.mask, c.confidence], c.loss, c.grad_logits, **c.params)
        temperature = c.params.get("temperature", 1.0)
        close(on.value(F.view_consensus, c.logits, c.mask, temperature=temperature), c.new_confidence)


def test_dirk(on):
    for c in golden("dirk"):
        on.check(F.dirk_loss, [c.logits, c.teacher_logits, c.mask], c.loss, c.grad_logits)
        close(on.value(F.rectify, c.teacher_logits, c.mask), c.rectified_confidence)


def test_ref(on):
    for c in golden("ref"):
        arrays = [c.features, c.confidence, c.pool_features, c.pool_confidence]
        on.check(F.ref_loss, arrays, c.loss, c.grad_features, **c.params)


def test_average_losses(on):
    for c in golden("average_pl"):
        settings = {"base": c.params["base"], "exponent": c.params.get("q", 0.7)}
        on.check(F.average_loss, [c.logits, c.mask], c.loss, c.grad_logits, **settings)


def test_exp_and_log(on):
    for c in golden("exp_log"):
        on.check({"exp": F.exp_loss, "log": F.log_loss}[c.params["kind"]], [c.logits, c.mask], c.loss, c.grad_logits)


def test_pico(on):
    for c in golden("pico"):
        one_hot = np.eye(c.mask.shape[1])
        labels = one_hot[c.pseudo_labels]
        pool = np.concatenate([c.key, c.queue_features]), np.concatenate([labels, one_hot[c.queue_labels]])
        term = F.pico_warmup_loss if c.params["warm_up"] else F.pico_contrast_loss
        gradient = c.grad_query / c.params["contrastive_weight"]
        on.check(term, [c.query, labels, *pool], c.contrastive_loss, gradient, temperature=c.params["temperature"])
        move = partial(moved_prototypes, backend_of(on.array(labels)), momentum=c.params["prototype_momentum"])
        close(on.value(move, c.prototypes, c.query, labels), c.new_prototypes)


def test_able(on):
    for c in golden("able"):
        arrays, gradient = (
            [c.features, c.logits, c.mask, c.confidence],
            c.grad_features / c.params["contrastive_weight"],
        )
        on.check(F.able_contrast_loss, arrays, c.contrastive_loss, gradient, temperature=c.params["temperature"])


def test_alim(on):
    for c in golden("alim"):
        settings = {
            "noncandidate_weight": c.params["noncandidate_weight"],
            "hard": c.params["normalisation"] == "onehot",
        }
        target, momentum = (
            on.value(F.alim_target, np.log(c.scores), c.mask, **settings),
            c.params["confidence_momentum"],
        )
        close(momentum * c.confidence + (1 - momentum) * target, c.new_confidence)


@pytest.mark.parametrize("kind", ["pc", "forward", "scl_nl", "scl_exp", "l_w", "op_w"])
def test_losses_on_ruled_out_labels(on, kind):
    def mean_over_pairs(logits, mask):
        return F.ruled_out_loss(logits, mask, kind=kind).sum() / (~mask).sum()

    for c in golden(kind):
        on.check(mean_over_pairs, [c.logits, c.mask], c.loss, c.grad_logits, atol=1e-5 if kind == "scl_nl" else 1e-6)


@pytest.mark.parametrize("method", ["nn", "ga"])
def test_nn_and_ga(on, method):
    for c in golden(method):
        arrays = [c.logits, c.mask, c.ruled_out_prior]
        on.check(F.non_negative_loss, arrays, c.loss, c.grad_logits, ascent=method == "ga")


def test_mcl(on):
    for c in golden("mcl"):
        settings = {"base": c.params["base"], "exponent": c.params.get("q", 0.7)}
        on.check(F.mcl_loss, [c.logits, c.mask], c.loss, c.grad_logits, **settings)
