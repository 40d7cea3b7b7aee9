"""What holds for every loss: finite and close to float64 under stress, on every backend and under every transform."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from pllkit import functional as F
from pllkit._backend import _torch_eager
from tests.support import LOSSES, ON_FEATURES, ON_LOGITS

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(size=(6, 4)).round(2) * 2
MASK = np.array([[1, 1, 0, 0], [0, 1, 0, 0], [1, 1, 1, 0], [1, 0, 1, 0], [0, 1, 1, 0], [0, 0, 1, 0]], bool)
LAST = np.arange(4) == 3
EDGES = np.array([[1, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 1]], bool)
CASES = {
    "ordinary": (LOGITS, MASK, "float32"),
    "non-candidate ahead by 120": (LOGITS + 120 * LAST, MASK, "float32"),
    "candidate ahead by 120": (LOGITS + 120 * MASK, MASK, "float32"),
    "logits of 1e4": (LOGITS * 5e3, MASK, "float32"),
    "-inf off the set": (np.where(LAST, -np.inf, LOGITS), MASK, "float32"),
    "float16": (LOGITS + 120 * LAST, MASK, "float16"),
    "bfloat16": (LOGITS + 120 * LAST, MASK, "bfloat16"),
    "singleton, full and empty rows": (LOGITS, EDGES, "float32"),
    "only empty rows": (LOGITS, np.zeros_like(MASK), "float32"),
    "batch of one": (LOGITS[:1], MASK[:1], "float32"),
    "two classes": (
        np.array([[0.5, 121.0], [1.0, -np.inf], [2.0, 0.25]]),
        np.array([[1, 0], [1, 0], [1, 1]], bool),
        "float32",
    ),
    "leading dimensions": (LOGITS.reshape(3, 2, 4), MASK.reshape(3, 2, 4), "float32"),
}


def inputs(name, case="ordinary", dtype=None):
    """Torch tensors: what to differentiate, the logits and the mask. Values are rounded to the case's type."""
    logits, mask, stored = CASES[case]
    vectors = np.random.default_rng(1).normal(size=(*mask.shape[:-1], 3))
    first = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True) if name in ON_FEATURES else logits
    stored = getattr(torch, stored)
    return *(torch.tensor(part).to(stored).to(dtype or stored) for part in (first, logits)), torch.tensor(mask)


def on_torch(name, first, logits, mask):
    first = first.clone().requires_grad_()
    losses = LOSSES[name](first, logits, mask)
    return losses.detach(), torch.autograd.grad(losses.sum(), first)[0]


@cache
def jitted(name):
    def both(first, logits, mask):
        losses, pull_back = jax.vjp(lambda first: LOSSES[name](first, logits, mask), first)
        return losses, pull_back(jnp.ones_like(losses))[0]

    return jax.jit(both)


def run(backend, name, case):
    tensors = inputs(name, case)
    if backend == "torch":
        losses, gradient = on_torch(name, *tensors)
        assert losses.dtype == torch.float32
        return losses.numpy(), gradient.float().numpy()
    dtype = jnp.dtype(CASES[case][2])
    arrays = *(part.float().numpy().astype(dtype) for part in tensors[:2]), tensors[2].numpy()
    losses, gradient = jitted(name)(*arrays) if backend == "jax" else (LOSSES[name](*arrays), None)
    assert losses.dtype == np.float32
    return np.asarray(losses), None if gradient is None else np.asarray(gradient, np.float32)


@pytest.mark.parametrize("backend", ["torch", "numpy", "jax"])
@pytest.mark.parametrize("name", LOSSES)
def test_loss_and_gradient_are_finite_and_close_to_float64(name, backend):
    for case, (_, mask, dtype) in CASES.items():
        losses, gradient = run(backend, name, case)
        exact, exact_gradient = (part.numpy() for part in on_torch(name, *inputs(name, case, torch.float64)))
        empty = ~mask.any(-1)
        assert losses.shape == mask.shape[:-1], case
        assert np.isfinite(losses).all(), case
        assert not losses[empty].any(), case
        np.testing.assert_allclose(losses, exact, rtol=2e-5, atol=2e-5, err_msg=case)
        if gradient is not None:
            assert np.isfinite(gradient).all(), case
            assert not gradient[empty].any(), case
            rounding = {"float32": 3e-5, "float16": 2e-3, "bfloat16": 2e-2}[dtype]
            scale = max(1, np.abs(exact_gradient).max())
            np.testing.assert_allclose(gradient, exact_gradient, rtol=0, atol=rounding * scale, err_msg=case)


@pytest.mark.parametrize("name", LOSSES)
def test_fused_kernels_agree_with_the_portable_formulas(name, monkeypatch):
    def results():
        return {case: on_torch(name, *inputs(name, case, torch.float64)) for case in CASES}

    on_cpu = results()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)  # the route of a GPU, which reads no value
    off_cpu = results()
    monkeypatch.setattr(_torch_eager, "_EAGER", _torch_eager._PORTABLE)
    portable = results()
    for fused in (on_cpu, off_cpu):
        torch.testing.assert_close(fused, portable, atol=1e-10, rtol=1e-10)


@pytest.mark.parametrize("name", LOSSES)
def test_second_derivatives_and_torch_func_agree_with_backward(name):
    first, logits, mask = inputs(name, "singleton, full and empty rows", torch.float64)

    def total(x):
        return LOSSES[name](x, logits, mask).sum()

    _, gradient = on_torch(name, first, logits, mask)
    torch.testing.assert_close(torch.autograd.functional.jacobian(total, first, vectorize=True), gradient)
    torch.testing.assert_close(torch.func.grad(total)(first), gradient)
    torch.testing.assert_close(torch.func.jvp(total, (first,), (first,))[1], (gradient * first).sum())
    torch.testing.assert_close(torch.func.vmap(total)(torch.stack([first, first]))[1], total(first))
    torch.testing.assert_close(torch.autograd.functional.hessian(total, first), torch.func.hessian(total)(first))


@pytest.mark.parametrize("name", LOSSES)
def test_inputs_may_have_any_strides_and_losses_may_be_changed_in_place(name):
    for case in ("ordinary", "non-candidate ahead by 120"):
        first, logits, mask = (part.T.contiguous().T for part in inputs(name, case))
        losses = LOSSES[name](first.requires_grad_(), logits, mask)
        losses *= 2
        halves = losses / 2, torch.autograd.grad(losses.sum(), first)[0] / 2
        torch.testing.assert_close(halves, on_torch(name, *inputs(name, case)))


@pytest.mark.parametrize("name", ON_LOGITS)
def test_one_example_needs_no_batch_axis_and_has_its_own_gradient_under_vmap(name):
    parts = inputs(name, "singleton, full and empty rows")
    losses, gradient = on_torch(name, *parts)
    torch.testing.assert_close(on_torch(name, *(part[3] for part in parts)), (losses[3], gradient[3]))
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(LOSSES[name]))(*parts), gradient)
    np.testing.assert_allclose(LOSSES[name](*(part[3].numpy() for part in parts)), losses[3], rtol=1e-5)


@pytest.mark.parametrize("name", LOSSES)
def test_compiles_to_one_graph(name):
    first, logits, mask = inputs(name, "non-candidate ahead by 120")
    torch.compiler.reset()
    compiled = torch.compile(LOSSES[name], fullgraph=True, backend="aot_eager")
    losses = compiled(first.requires_grad_(), logits, mask)
    torch.testing.assert_close(
        (losses, torch.autograd.grad(losses.sum(), first)[0]), on_torch(name, first, logits, mask)
    )


@pytest.mark.parametrize("name", LOSSES)
def test_reads_no_value(name):
    losses, gradient = on_torch(name, *(part.to("meta") for part in inputs(name)))
    assert losses.is_meta
    assert gradient.is_meta


@pytest.mark.parametrize("name", LOSSES)
def test_targets_teachers_and_pools_get_no_gradient_and_inputs_stay_as_they_were(name):
    first, logits, mask = inputs(name)
    losses = LOSSES[name](first.requires_grad_(), logits.requires_grad_(), mask)
    assert torch.autograd.grad(losses.sum(), [first, logits], allow_unused=True)[1] is None
    assert all(map(torch.equal, (first, logits, mask), inputs(name)))


@pytest.mark.parametrize("name", ON_LOGITS)
def test_an_empty_batch_gives_no_losses(name):
    losses, _ = on_torch(name, *(part[:0] for part in inputs(name)))
    assert losses.shape == (0,)


@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        (np.zeros(6, int), ValueError, "class ids"),
        (MASK.T, ValueError, r"\[K, N\]"),
        (MASK[:, :3], ValueError, r"\[6, 3\], expected \[6, 4\]"),
        (MASK.astype(int), TypeError, "must be bool"),
    ],
)
def test_each_wrong_mask_has_its_own_message(mask, error, message):
    for array in (np.asarray, torch.tensor, jnp.asarray):
        with pytest.raises(error, match=message):
            F.cc_loss(array(LOGITS), array(mask))


def test_wrong_settings_and_missing_views_are_named():
    with pytest.raises(ValueError, match="missing_rate must be in"):
        F.noise_aware_loss(LOGITS, MASK, missing_rate=1.0)
    with pytest.raises(ValueError, match="link must be one of"):
        F.lws_loss(LOGITS, MASK, LOGITS, link="ce")
    with pytest.raises(ValueError, match="views first"):
        F.plcr_loss(LOGITS, MASK, MASK)
    with pytest.raises(ValueError, match="class ids"):
        F.soft_cross_entropy(LOGITS, np.zeros(6, int))


@pytest.mark.parametrize("ascent", [False, True])
def test_the_loss_of_a_whole_batch_is_finite_and_close_to_float64_too(ascent):
    def results(logits, _, mask):
        shares = torch.arange(1.0, mask.shape[-1] + 1).softmax(0)
        loss = F.non_negative_loss(logits.requires_grad_(), mask, shares, ascent=ascent)
        return loss.double(), torch.autograd.grad(loss, logits)[0].double()

    for case, (_, _, dtype) in CASES.items():
        found, tolerance = results(*inputs("nn", case)), 2e-5 if dtype == "float32" else 2e-2
        assert all(part.isfinite().all() for part in found), case
        torch.testing.assert_close(found, results(*inputs("nn", case, torch.float64)), atol=tolerance, rtol=2e-5)
    assert not any(part.any() for part in results(*inputs("nn", "only empty rows")))
    assert results(*(part.to("meta") for part in inputs("nn")))[1].is_meta


def test_op_w_has_a_finite_gradient_where_half_precision_ties_the_top_logits():
    logits = torch.tensor([[30.0, 30.0, 0.0]], dtype=torch.float16, requires_grad=True)
    F.ruled_out_loss(logits, torch.tensor([[True, False, True]]), kind="op_w").sum().backward()
    assert logits.grad.isfinite().all()
    assert logits.grad[0, 1] > 0


@pytest.mark.parametrize("name", LOSSES)
def test_a_device_gives_the_values_and_gradients_of_float64(name, device):
    for case in ("ordinary", "non-candidate ahead by 120", "singleton, full and empty rows"):
        found = on_torch(name, *(part.to(device) for part in inputs(name, case)))
        expected = on_torch(name, *inputs(name, case, torch.float64))
        for ours, exact in zip(found, expected, strict=True):
            torch.testing.assert_close(ours.cpu().double(), exact, atol=1e-3, rtol=1e-3)
