"""What holds for every loss module."""

import copy
import pickle

import pytest
import torch

import pllkit
from tests.support import CLASSES, MODULES, ROWS, STATEFUL, batch, same

every_module = pytest.mark.parametrize("method", MODULES.values(), ids=MODULES)
every_stateful = pytest.mark.parametrize("method", STATEFUL.values(), ids=STATEFUL)
INDEXED = {name: method for name, method in STATEFUL.items() if name not in ("ref", "noise_aware")}


def trained(method, **settings):
    loss_fn = method.make(**settings)
    if hasattr(loss_fn, "update"):
        for seed in range(3):
            loss_fn.update(*method.write(batch(seed)))
    return loss_fn


def changed(b, **parts):
    b = copy.copy(b)
    vars(b).update(parts)
    return b


@every_stateful
def test_calling_reads_and_only_update_in_training_mode_writes(method):
    loss_fn, b = trained(method), batch(9)
    before = loss_fn.state_dict()
    assert loss_fn(*method.read(b)) == loss_fn(*method.read(b))
    loss_fn.eval().update(*method.write(b))
    assert same(loss_fn.state_dict(), before)
    loss_fn.train().update(*method.write(b))
    assert not same(loss_fn.state_dict(), before)


@every_module
def test_padding_is_left_out_of_the_mean_and_of_the_state(method):
    b = batch(9)
    padded = changed(b, mask=b.mask & (torch.arange(6) < 4)[:, None])
    short = changed(b, **{name: part[:4] for name, part in vars(b).items()})
    losses = trained(method, reduction="none")(*method.read(padded))
    assert losses.shape == (6,)
    torch.testing.assert_close(trained(method, reduction="sum")(*method.read(padded)), losses.sum())
    one, other = trained(method), trained(method)
    torch.testing.assert_close(one(*method.read(padded)), other(*method.read(short)))
    torch.testing.assert_close(one(*method.read(padded)), losses.sum() / 4)
    assert one(*method.read(changed(b, mask=torch.zeros_like(b.mask)))) == 0
    if hasattr(one, "update"):
        one.update(*method.write(padded))
        other.update(*method.write(short))
        torch.testing.assert_close(one.state_dict(), other.state_dict())


@every_module
def test_leading_dimensions_change_nothing(method):
    b = batch(9)
    folded = changed(b, **{name: part.unflatten(0, (2, 3)) for name, part in vars(b).items()})
    one, other = trained(method), trained(method)
    torch.testing.assert_close(one(*method.read(folded)), other(*method.read(b)))
    if hasattr(one, "update"):
        one.update(*method.write(folded))
        other.update(*method.write(b))
        torch.testing.assert_close(one.state_dict(), other.state_dict())


@every_stateful
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_rows_that_are_not_finite_never_overwrite_state(method, value):
    loss_fn, b = trained(method), batch(9)
    before = loss_fn.state_dict()
    for part in (b.logits, b.other, b.features, b.keys):
        part[:, 1] = value
    loss_fn.update(*method.write(b))
    assert same(loss_fn.state_dict(), before)


@every_stateful
def test_state_is_float32_under_any_cast_and_is_no_buffer(method):
    loss_fn = trained(method)
    before = loss_fn.state_dict()
    parent = torch.nn.Sequential(loss_fn).half().to(torch.bfloat16).double()
    assert same(loss_fn.state_dict(), before)
    assert not [*parent.buffers(), *parent.parameters()]
    assert {value.dtype for value in before.values() if value.is_floating_point()} == {torch.float32}


@every_stateful
def test_half_precision_batches_and_autocast_change_nothing_beyond_rounding(method):
    b = batch(9)
    half = changed(b, **{name: part.bfloat16() for name, part in vars(b).items() if part.is_floating_point()})
    full = changed(b, **{name: part.float() for name, part in vars(half).items() if part.is_floating_point()})
    one, other = trained(method), trained(method)
    with torch.autocast("cpu", torch.bfloat16):
        loss = one(*method.read(half))
        one.update(*method.write(half))
    torch.testing.assert_close(loss, other(*method.read(full)))
    other.update(*method.write(full))
    torch.testing.assert_close(one.state_dict(), other.state_dict(), atol=5e-3, rtol=0)


@every_stateful
def test_state_follows_the_device_and_no_value_is_read(method):
    loss_fn, b = trained(method).to("meta"), batch(9, device="meta")
    assert loss_fn(*method.read(b)).is_meta
    loss_fn.update(*method.write(b))
    loss_fn.update(*method.write(changed(b, index=batch(9).index)))
    with pytest.raises(ValueError, match=r"loss_fn.to\(device\)"):
        loss_fn(*method.read(batch(9)))


@every_stateful
def test_the_route_that_a_gpu_takes_gives_the_same_state_and_loss(method, monkeypatch):
    def results():
        loss_fn = trained(method)
        return loss_fn(*method.read(batch(9))), loss_fn.state_dict()

    on_cpu = results()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    torch.testing.assert_close(results(), on_cpu)


@every_stateful
def test_call_and_update_compile_to_one_graph(method):
    def step(loss_fn, read, write):
        loss = loss_fn(*read)
        loss_fn.update(*write)
        return loss

    torch.compiler.reset()
    # This backend shares the default one's habit of recomputing cheap values, such as a table lookup, in backward.
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager_decomp_partition")
    results = []
    for function in (compiled, step):
        loss_fn, b = trained(method), batch(9)
        leaves = [b.logits.requires_grad_(), b.features.requires_grad_()]
        loss = function(loss_fn, method.read(b), method.write(b))
        results.append((loss, torch.autograd.grad(loss, leaves, materialize_grads=True), loss_fn.state_dict()))
    torch.testing.assert_close(*results)


@every_stateful
def test_updating_before_backward_leaves_the_gradient_alone(method):
    gradients = []
    for early in (False, True):
        loss_fn, b = trained(method), batch(9)
        leaves = [b.logits.requires_grad_(), b.features.requires_grad_()]
        loss = loss_fn(*method.read(b))
        if early:
            loss_fn.update(*method.write(b))
        gradients.append(torch.autograd.grad(loss, leaves, materialize_grads=True))
        assert not any(value.requires_grad for value in loss_fn.state_dict().values())
    torch.testing.assert_close(*gradients, atol=0, rtol=0)


@every_stateful
def test_copies_are_whole_and_independent(method):
    loss_fn = trained(method)
    before = loss_fn.state_dict()
    for twin in (copy.deepcopy(loss_fn), pickle.loads(pickle.dumps(loss_fn))):
        assert same(twin.state_dict(), before)
        twin.update(*method.write(batch(9)))
        assert same(loss_fn.state_dict(), before)


@pytest.mark.parametrize("method", INDEXED.values(), ids=INDEXED)
def test_each_usual_mistake_has_its_own_message_and_changes_no_state(method):
    loss_fn, b = trained(method), batch(9)
    before = loss_fn.state_dict()
    mistakes = [
        (changed(b, mask=b.index), ValueError, "class ids"),
        (changed(b, mask=b.mask.T), ValueError, r"\[K, N\]"),
        (changed(b, index=b.index + ROWS), ValueError, "out of range"),
        (changed(b, index=-b.index - 1), ValueError, "negative"),
        (changed(b, index=b.index.float()), TypeError, "integer row numbers"),
        (changed(b, index=b.index[:3]), ValueError, "one row number for each"),
        (changed(b, logits=b.logits[:, :3], other=b.other[:, :3], mask=b.mask[:, :3]), ValueError, "5 classes"),
    ]
    for wrong, error, message in mistakes:
        with pytest.raises(error, match=message):
            loss_fn(*method.read(wrong))
        with pytest.raises(error, match=message):
            loss_fn.update(*method.write(wrong))
    assert same(loss_fn.state_dict(), before)


def test_a_loss_that_is_trained_for_an_epoch_without_updates_is_an_error():
    b = batch(0)

    def train(steps, loss_fn, update=False):
        for _ in range(steps):
            loss_fn(b.logits, b.mask, b.index)
            if update:
                loss_fn.update(b.logits, b.mask, b.index)

    train(4, pllkit.ProdenLoss(ROWS, CLASSES))
    train(9, pllkit.ProdenLoss(ROWS, CLASSES), update=True)
    train(9, pllkit.ProdenLoss(ROWS, CLASSES).eval())
    with pytest.raises(ValueError, match=r"update\(\) was never called"):
        train(5, pllkit.ProdenLoss(ROWS, CLASSES))


@every_module
def test_a_device_gives_the_loss_and_the_state_of_the_host(method, device):
    on_host, moved, b = trained(method), trained(method).to(device), batch(9)
    there = changed(b, **{name: part.to(device) for name, part in vars(b).items()})
    torch.testing.assert_close(moved(*method.read(there)).cpu(), on_host(*method.read(b)), atol=1e-4, rtol=1e-4)
    if hasattr(moved, "update"):
        moved.update(*method.write(there))
        on_host.update(*method.write(b))
        torch.testing.assert_close(moved.state_dict(), on_host.state_dict(), atol=1e-4, rtol=1e-4, check_device=False)


@pytest.mark.parametrize("method", STATEFUL.values(), ids=STATEFUL)
def test_a_loss_that_takes_on_more_rows_keeps_its_state(method):
    grown, plain, b = method.make(), method.make(), batch(1)
    for loss_fn in (grown, plain):
        loss_fn.update(*method.write(batch(0, ROWS)))
    grown.grow(2 * ROWS)
    torch.testing.assert_close(grown(*method.read(b)), plain(*method.read(b)))
    b.index += ROWS
    grown.update(*method.write(b))
    assert grown(*method.read(b)).isfinite()


def test_a_table_does_not_shrink():
    with pytest.raises(ValueError, match="num_examples"):
        pllkit.ProdenLoss(10, 3).grow(9)


@pytest.mark.parametrize("name", ["cc", "proden", "noise_aware", "adaptive"])
def test_the_advised_losses_all_have_a_posterior(name):
    b = batch(0)
    posterior = MODULES[name].make().posterior(b.logits, b.mask, b.index)
    torch.testing.assert_close(posterior.sum(-1), b.mask.any(-1).float())


def test_calls_that_would_teach_nothing_or_the_wrong_thing_are_errors():
    b = batch(0)
    with pytest.raises(ValueError, match="one class"):
        pllkit.CcLoss()(torch.zeros(4, 1), torch.ones(4, 1, dtype=torch.bool))
    with pytest.raises(TypeError, match=r"DirkLoss takes \(logits, teacher_logits, mask\)"):
        pllkit.DirkLoss()(b.logits, b.mask, b.index)


@pytest.mark.parametrize("name", sorted(MODULES.keys() - {"ref"}))
def test_annotations_are_no_mask(name):
    method, b = MODULES[name], batch(0)
    b.mask = pllkit.Annotations.from_counts(3 * b.mask.numpy())
    with pytest.raises(TypeError, match=r"votes or ranks.*LabelUpdater"):
        method.make()(*method.read(b))


@pytest.mark.parametrize(("full", "warned"), [(290, 1), (30, 0)])
def test_proden_warns_where_most_sets_hold_every_class(full, warned, recwarn):
    loss_fn, mask = pllkit.ProdenLoss(300, 3), torch.eye(3, dtype=torch.bool).repeat(100, 1)
    mask[:full] = True
    for index in torch.randperm(300).split(50):
        loss_fn.update(torch.zeros(50, 3), mask[index], index)
    assert sum("hold every class" in str(warning.message) for warning in recwarn) == warned
