"""One whole step of each method that has several parts, against the numbers of the authors' code."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch

from pllkit import functional as F
from pllkit.methods._crosel import PredictionHistory, crossed_targets
from pllkit.methods._mixing import Mix
from pllkit.methods._papi import PapiLoss
from pllkit.methods._pico_plus import PicoPlusLoss
from pllkit.methods._records import RecordsLoss
from pllkit.methods._solar import SolarLoss
from tests.support import golden

close = partial(torch.testing.assert_close, atol=1e-5, rtol=0, check_dtype=False)
B, K, D = 6, 5, 4


@pytest.fixture
def cases(device):
    """Read a golden file as tensors. Each input that the file has a gradient for requires one."""

    def read(name):
        for case in golden(name):
            tensors = {key: torch.tensor(value) for key, value in vars(case).items() if key != "params"}
            for key, value in tensors.items():
                value = value.float() if value.is_floating_point() else value
                tensors[key] = value.to(device).requires_grad_(f"grad_{key}" in tensors)
            yield SimpleNamespace(params=case.params, index=torch.arange(B, device=device), **tensors)

    return read


def holding(loss_fn, c, stored):
    """Put the module on the case's device, with the case's state."""
    loss_fn.load_state_dict(loss_fn.state_dict() | stored)
    return loss_fn.to(c.mask.device)


def check(c, loss):
    close(loss, c.loss)
    loss.backward()
    for key, gradient in vars(c).items():
        if key.startswith("grad_"):
            close(getattr(c, key.removeprefix("grad_")).grad, gradient)


def mix(c):
    return Mix(float(c.mix_share), c.mix_partner)


def mixup(c, target):
    return F.soft_cross_entropy(c.logits_mixed, mix(c).blend(target)).mean()


def test_records(cases):
    for c in cases("records"):
        stored = {"table.values": c.confidence, "feature_mean.values": c.feature_mean}
        loss_fn = holding(RecordsLoss(B, K, feature_dim=D, **c.params), c, stored)
        check(c, loss_fn(c.logits, c.mask, c.index))
        head = partial(torch.nn.functional.linear, weight=c.head_weight, bias=c.head_bias)
        loss_fn.update(c.logits, c.mask, c.index, c.features, head)
        close(loss_fn.state_dict()["feature_mean.values"], c.new_feature_mean)
        close(loss_fn.confidence(c.mask, c.index), c.new_confidence)


def test_solar(cases):
    for c in cases("solar"):
        stored = {"table.values": c.confidence, "prior.values": c.prior}
        if len(c.queue):
            stored |= {"queue.features": c.queue, "queue.confidence": c.queue.sum(-1, True)}
        loss_fn, ramp = holding(SolarLoss(B, K, queue_size=12), c, stored), min(c.params["epoch"] / 50, 1)
        selection = loss_fn.select(c.logits, c.mask, 0.2 + 0.4 * ramp)
        close(selection.target, c.target)
        assert selection.selected.tolist() == c.selected.tolist()
        if ramp:
            loss = loss_fn(c.logits, c.mask, c.index, c.logits_strong, selection, weight=0.9 * ramp)
            check(c, loss + 0.9 * ramp * mixup(c, selection.target[selection.selected]))
        else:
            check(c, loss_fn(c.logits, c.mask, c.index))
        loss_fn.update(c.logits, c.mask, c.index)
        close(loss_fn.confidence(c.mask, c.index), c.new_confidence)
        loss_fn.move_prior(c.logits, c.mask, 0.1)
        close(loss_fn.state_dict()["prior.values"], 0.9 * c.prior + 0.1 * c.label_shares)


def test_crosel(cases):
    for c in cases("crosel"):
        history = PredictionHistory(B, threshold=c.params["threshold"]).to(c.mask.device)
        for probs in c.history:
            assert len(history.selection()[0]) == 0
            history.update(probs.log(), c.mask)
        rows, labels = history.selection()
        close((rows, labels), (c.selected_rows, c.selected_labels))
        target = crossed_targets(*c.logits_views, c.mask)
        close(target, c.target)
        consistency = c.params["consistency_weight"] * (1 - len(rows) / B) * mixup(c, target)
        check(c, torch.nn.functional.cross_entropy(c.logits_selected, labels) + consistency)


def test_papi(cases):
    for c in cases("papi"):
        settings = {key: c.params[key] for key in ("temperature", "prototype_momentum")}
        loss_fn = PapiLoss(B, K, feature_dim=D, momentum=c.params["confidence_momentum"], **settings)
        holding(loss_fn, c, {"table.values": c.confidence, "prototypes.values": c.prototypes})
        c.grad_features_mixed = across(c.grad_features_mixed, c.features_mixed)
        batch = c.logits[0], c.mask, c.index
        check(c, loss_fn(*batch, c.features_mixed, mix(c), weight=min(c.params["epoch"] / 10, 1)))
        loss_fn.update(*batch, c.logits[1], c.features)
        close(loss_fn.confidence(c.mask, c.index), c.new_confidence)
        close(loss_fn.state_dict()["prototypes.values"], c.new_prototypes)


def across(gradient, vectors):
    """The files take unit vectors as given. The modules scale them, which removes the gradient along each."""
    return (gradient - vectors * (gradient * vectors).sum(-1, True)).detach()


def test_pico_plus(cases):
    for c in cases("pico_plus"):
        stored = {
            "table.values": c.confidence,
            "prototypes.values": c.prototypes,
            "closeness.values": (2 + c.similarity[:, None]) / 3,
            "queue.features": c.queue,
            "queue.confidence": torch.nn.functional.one_hot(c.queue_labels, K).float(),
            "queued_reliable.features": c.queue_reliable[:, None].float(),
        }
        loss_fn = holding(PicoPlusLoss(B, K, feature_dim=D, queue_size=B, momentum=0.9), c, stored)
        assert loss_fn.select(0.6).tolist() == c.reliable.tolist()
        loss_fn.neighbours = c.params["neighbours"] * (c.params["epoch"] >= c.params["neighbour_start"])
        c.grad_queries = across(c.grad_queries, c.queries)
        batch = c.logits, c.mask, c.index, c.queries, c.keys
        check(c, loss_fn(*batch) + mixup(c, loss_fn.target(c.mask, c.index, c.queries)))
        loss_fn.update(*batch)
        state = loss_fn.state_dict()
        close(state["table.values"], c.new_confidence)
        close(state["prototypes.values"], c.new_prototypes)
        close(3 * state["closeness.values"][:, 0] - 2, c.new_similarity)
        close(state["queue.confidence"].argmax(-1), c.pseudo_labels)
        close(state["queued_reliable.features"][:, 0], c.reliable)
