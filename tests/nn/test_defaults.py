"""The losses' defaults need no remedy, and they take classes in any dimension and with weights."""

import inspect

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import pllkit
from pllkit import corruption, methods
from tests.updaters.loop import rows

STATELESS = [pllkit.CcLoss, pllkit.AverageLoss, pllkit.ExpLoss, pllkit.LogLoss, pllkit.NoiseAwareLoss]


def defaults(kind):
    found = inspect.signature(kind).parameters.values()
    return {setting.name: setting.default for setting in found if setting.default is not setting.empty}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("lws", pllkit.LwsLoss),
        ("fredis", pllkit.FredisLoss),
        ("fredis", pllkit.FredisUpdater),
        ("dirk", pllkit.EmaTeacher),
        ("dirk_ref", pllkit.RefLoss),
        ("pico", pllkit.PicoLoss),
        ("alim", pllkit.AlimLoss),
        ("pop", pllkit.PopUpdater),
        ("noise_aware_ensemble", pllkit.NoiseAwareEnsembleLoss),
    ],
)
def test_a_class_has_its_named_methods_defaults(name, kind):
    of_class, of_method = defaults(kind), defaults(methods.get(name))
    shared = (of_class.keys() & of_method.keys()) - {"seed", "queue_size", "warmup_epochs"}  # these follow the job
    assert shared
    assert {key: of_class[key] for key in shared} == {key: of_method[key] for key in shared}


def fit(loss_fn, x, sets, epochs):
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(x.shape[1], 256), torch.nn.ReLU(), torch.nn.Linear(256, sets.num_classes)
    )
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(epochs):
        for index in torch.randperm(len(x)).split(100):
            logits = network(x[index])
            loss_fn(logits, sets[index], index).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(logits, sets[index], index)
    return network(x).argmax(1).numpy()


def test_lws_learns_many_classes_in_a_short_run():
    x, truth = rows(classes=60, width=64)
    sets = corruption.flip(truth, 60, flip_rate=0.05, seed=0)
    assert (fit(pllkit.LwsLoss(*sets.shape), x, sets, 4) == truth).mean() > 0.9


@pytest.mark.parametrize(("missing_rate", "least", "most"), [(0.3, 0.15, 0.4), (0.0, 0.0, 0.03)])
def test_the_learnt_missing_rate_outlasts_memorising(missing_rate, least, most):
    x, truth = rows(rows=2000, classes=10, width=32, spread=0.8)
    sets = corruption.unreliable(truth, 10, missing_rate=missing_rate, flip_rate=0.3, seed=0)
    loss_fn = pllkit.NoiseAwareLoss()
    fit(loss_fn, x, sets, 50)
    assert least <= loss_fn.missing_rate <= most


def ensemble_share(flip_rate, passes):
    """The share of the gradient that comes from the stored predictions."""
    truth, index = np.arange(1000) % 10, torch.arange(1000)
    mask = corruption.unreliable(truth, 10, missing_rate=0.3, flip_rate=flip_rate, seed=0)[index]
    earlier, logits = torch.randn(2, 1000, 10, generator=torch.Generator().manual_seed(0))
    gradients = []
    for weight in (None, 0.0, 1.0):
        loss_fn = pllkit.NoiseAwareEnsembleLoss(1000, 10, epochs=6, missing_rate=0.3, ensemble_weight=weight)
        for _ in range(passes):
            loss_fn.update(earlier, mask, index)
        gradients += torch.autograd.grad(loss_fn(logits.requires_grad_(), mask, index), logits)
    own, without, alone = gradients
    return ((own - without).norm() / (alone - without).norm()).item()


def test_the_ensemble_starts_late_and_stays_light_where_the_sets_say_little():
    assert ensemble_share(0.1, passes=1) == pytest.approx(0, abs=1e-4)
    assert ensemble_share(0.1, passes=3) == pytest.approx(0.25, abs=1e-4)
    assert ensemble_share(0.1, passes=7) == pytest.approx(0.5, abs=1e-4)
    assert 0.02 < ensemble_share(0.5, passes=6) < 0.12


@pytest.mark.parametrize("kind", STATELESS)
def test_the_classes_may_be_in_any_dimension(kind):
    logits = torch.arange(48.0).view(2, 4, 3, 2).sin()
    mask = logits.mul(7).cos() > 0
    found = kind(dim=1, reduction="none")(logits, mask)
    torch.testing.assert_close(found, kind(reduction="none")(logits.movedim(1, -1), mask.movedim(1, -1)))
    with pytest.raises(ValueError, match=r"pass mask.movedim\(-1, 1\)"):
        kind(dim=1)(logits, mask.movedim(1, -1))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_on_single_labels_class_weights_are_torchs(reduction):
    logits, weight = torch.arange(24.0).view(2, 3, 4).sin(), torch.tensor([1.0, 0.0, 5.0])
    labels = torch.tensor([[0, 1, 2, -100], [2, 2, 0, 1]])
    found = pllkit.CcLoss(dim=1, weight=weight, reduction=reduction)(
        logits, labels[:, None] == torch.arange(3)[:, None]
    )
    torch.testing.assert_close(found, cross_entropy(logits, labels, weight, reduction=reduction))
    with pytest.raises(ValueError, match="weight"):
        pllkit.CcLoss(weight=weight)(logits, logits > 0)
