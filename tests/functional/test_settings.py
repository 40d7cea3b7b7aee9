"""Settings that are given as NumPy numbers or as arrays."""

from functools import partial

import jax
import numpy as np
import pytest
import torch

import pllkit
from pllkit import functional as F
from tests.support import CLASSES, ROWS, batch, jax_in_float64

B = batch(0)
MASK = B.mask.clone().index_fill_(0, torch.tensor([5]), False)  # the last row is padding
ARRAYS = {
    "z": B.logits.double(),
    "other": B.other.double(),
    "views": torch.stack([B.logits, B.other]).double(),
    "mask": MASK,
    "w": F.rectify(B.other.double(), MASK),
    "f": torch.nn.functional.normalize(B.features.double()),
    "keys": torch.nn.functional.normalize(B.keys.double()),
    "fs": torch.nn.functional.normalize(torch.stack([B.features, B.keys]).double(), dim=-1),
}
NOISE_AWARE = partial(F.noise_aware_loss, missing_rate=0.5)
# The function, the names of its arrays, and those of its settings.
LOSSES = [
    (F.plcr_loss, "views mask w", "consistency_weight"),
    (F.fredis_loss, "views mask w", "consistency_weight complement_weight temperature"),
    (F.lws_loss, "z mask w", "leverage"),
    (partial(F.lws_loss, link="cross_entropy"), "z mask w", "leverage"),
    (NOISE_AWARE, "z mask", "missing_rate flip_rate max_weight"),
    (F.average_loss, "z mask", "exponent"),
    (F.mcl_loss, "z mask", "exponent"),
    (F.dirk_loss, "z other mask", "candidate_mass"),
    (F.idgp_loss, "z other mask w w", "consistency_weight"),
    (F.ref_loss, "f w keys w", "temperature similarity_temperature"),
    (F.ref_warmup_loss, "f w keys w", "temperature"),
    (F.pico_contrast_loss, "f w keys w", "temperature"),
    (F.pico_warmup_loss, "f w keys w", "temperature"),
    (F.able_contrast_loss, "fs z mask w", "temperature"),
]
RULES = [
    (F.view_consensus, "views mask", "temperature"),
    (F.noise_aware_posterior, "z mask", "missing_rate"),
    (F.rectify, "z mask", "candidate_mass"),
    (partial(F.alim_target, hard=False), "z mask", "noncandidate_weight"),
]


def each_setting(table):
    def case(function, arrays, setting):
        def call(value, convert=torch.clone):
            return function(*(convert(ARRAYS[name]) for name in arrays.split()), **{setting: value})

        return pytest.param(setting, call, id=f"{getattr(function, 'func', function).__name__}-{setting}")

    cases = [case(function, arrays, setting) for function, arrays, settings in table for setting in settings.split()]
    return pytest.mark.parametrize(("setting", "call"), cases)


def learnt(value):
    return torch.tensor(value, dtype=torch.float64, requires_grad=True)


@each_setting(LOSSES + RULES)
def test_a_setting_on_the_host_is_checked_whatever_its_type(setting, call):
    for wrong in (np.float32(-20), np.int64(-20), np.array(-20.0), torch.tensor(-20.0), np.float32("nan")):
        with pytest.raises(ValueError, match=f"{setting} must be in"):
            call(wrong)
    torch.testing.assert_close(call(np.float32(0.25)), call(0.25))


def test_a_module_checks_a_numpy_number_too():
    with pytest.raises(ValueError, match="missing_rate must be in"):
        pllkit.NoiseAwareLoss(missing_rate=np.float32(20))


@each_setting(LOSSES)
def test_a_learnt_setting_gets_the_gradient_of_the_loss(setting, call):
    slope = (call(0.3 + 1e-6).sum() - call(0.3 - 1e-6).sum()) / 2e-6
    value = learnt(0.3)
    torch.testing.assert_close(call(value), call(0.3))
    torch.testing.assert_close(torch.autograd.grad(call(value).sum(), value)[0], slope, atol=1e-6, rtol=1e-6)


@each_setting([LOSSES[0], LOSSES[4]])
def test_jax_gives_a_setting_that_gradient_too(setting, call):
    value = learnt(0.3)
    with jax_in_float64():
        slope = jax.jit(jax.grad(lambda traced: call(traced, lambda x: jax.numpy.asarray(x.numpy())).sum()))(0.3)
    assert float(slope) == pytest.approx(float(torch.autograd.grad(call(value).sum(), value)[0]))


@each_setting(RULES)
def test_a_target_has_no_gradient_even_from_a_learnt_setting(setting, call):
    target = call(learnt(0.3))
    assert not target.requires_grad
    torch.testing.assert_close(target, call(0.3))


def test_a_learnt_ensemble_weight_gets_its_gradient():
    loss_fn = pllkit.NoiseAwareEnsembleLoss(ROWS, CLASSES).eval()

    def loss(weight):
        loss_fn.ensemble_weight = weight
        return loss_fn(ARRAYS["z"], B.mask, B.index)

    value = learnt(0.3)
    torch.testing.assert_close(torch.autograd.grad(loss(value), value)[0], loss(1.0) - loss(0.0))


def test_a_numpy_setting_compiles_to_one_graph():
    torch.compiler.reset()
    compiled = torch.compile(F.noise_aware_loss, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(B.logits, MASK, missing_rate=np.float32(0.5)), NOISE_AWARE(B.logits, MASK))
