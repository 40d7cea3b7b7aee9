"""Each method's schedule and timing, against a naive loop over the modules of ``pllkit.nn``.

The loops name their epochs outright. Views are random, so a view too many or too few changes the result too.
"""

import copy
import io
from functools import partial

import pytest
import torch
from torch.nn import Linear, ReLU, Sequential
from torch.nn.functional import mse_loss, normalize

import pllkit
from pllkit import functional as F, methods, nn
from tests.methods import loops
from tests.methods.loops import BATCHES, EPOCHS, LABELS, K, N, X

WIDTH = 6
SETS = pllkit.corruption.unreliable(LABELS, K, missing_rate=0.2, flip_rate=0.3, seed=0)
descend, train = partial(loops.descend, rate=0.3), partial(loops.train, rate=0.3)


def view(x, strength):
    return x + {"weak": 0.1, "strong": 0.4}[strength] * torch.randn_like(x)


def weak(index):
    return view(X[index], "weak")


def strong(index):
    return view(X[index], "strong")


def new_network():
    return Sequential(Linear(K, WIDTH), torch.nn.Tanh(), Linear(WIDTH, K))


def build(name, device="cpu", **settings):
    torch.manual_seed(0)
    method = methods.get(name)(new_network(), SETS, **settings)
    method.prepare(methods.Run(X, view, EPOCHS, 12, device))
    return method.to(device)


def steps():
    return ((epoch, index, SETS[index]) for epoch in range(EPOCHS) for index in BATCHES)


def one_view(make_loss, fresh=False):
    def loop(net):
        loss_fn = make_loss()
        for _, index, mask in steps():
            x = weak(index)
            logits = net(x)
            descend(loss_fn(logits, mask, index), net)
            loss_fn.update(net(x) if fresh else logits, mask, index)

    return loop


def ensemble(net):
    loss_fn = nn.NoiseAwareEnsembleLoss(N, K, epochs=EPOCHS)
    for epoch, index, mask in steps():
        loss_fn.ensemble_weight = None if epoch >= 2 else 0.0
        logits = net(torch.cat([strong(index[:8]), weak(index[8:])]))
        descend(loss_fn(logits, mask, index), net)
        loss_fn.update(logits, mask, index)


def plcr(net):
    loss_fn = nn.PlcrLoss(N, K)
    for epoch, index, mask in steps():
        loss_fn.consistency_weight = [0, 0.25, 0.5, 0.75, 1, 1, 1, 1][epoch]
        logits = torch.stack([net(weak(index)), net(strong(index)), net(strong(index))])
        descend(loss_fn(logits, mask, index), net)
        loss_fn.update(logits, mask, index)


def fredis(net):
    loss_fn, updater = nn.FredisLoss(N, K), pllkit.FredisUpdater(SETS, remove_threshold=0.5, seed=1)
    for epoch in range(EPOCHS):
        for index in BATCHES:
            mask = updater.candidates[index]
            logits = torch.stack([net(weak(index)), net(strong(index)), net(strong(index))])
            descend(loss_fn(logits, mask, index), net)
            loss_fn.update(logits, mask, index)
            updater.observe(logits[0].softmax(-1), index)
        if epoch in (5, 6, 7):
            updater.step()
    return updater.candidates


def alim(net):
    loss_fn = nn.AlimLoss(N, K, momentum=0.5, hard=False)
    for epoch, index, mask in steps():
        logits = net(weak(index))
        descend(loss_fn(logits, mask, index), net)
        loss_fn.update(logits, mask, index)
        if epoch >= 4 and index is BATCHES[-1]:
            loss_fn.adapt(pllkit.estimate_noise(net(X).softmax(-1), SETS).missing_rate)


def pop(net):
    loss_fn, updater = nn.ProdenLoss(N, K), pllkit.PopUpdater(SETS, remove_threshold=0.7, window=2, warmup_epochs=1)
    for _ in range(EPOCHS):
        for index in BATCHES:
            logits, mask = net(weak(index)), updater.candidates[index]
            descend(loss_fn(logits, mask, index), net)
            loss_fn.update(logits, mask, index)
            updater.observe(F.candidate_posterior(logits, mask), index)
        updater.step()
    return updater.candidates


def irnet(net):
    loss_fn, updater = nn.ProdenLoss(N, K), pllkit.IrnetUpdater(SETS, margin=0.05)
    for epoch in range(EPOCHS):
        for index in BATCHES:
            logits, mask = net(weak(index)), updater.candidates[index]
            descend(loss_fn(logits, mask, index), net)
            loss_fn.update(logits, mask, index)
            if epoch >= 4:
                updater.observe(torch.stack([logits, net(weak(index))]).softmax(-1), index)
        if epoch >= 4:
            updater.step()
    return updater.candidates


def follow(teacher, student):
    """In its first twenty steps the teacher keeps half of itself."""
    for old, new in zip(teacher.parameters(), student.parameters(), strict=True):
        old.data = (old.data + new.data) / 2


def dirk(net):
    teacher = copy.deepcopy(net)
    for _, index, mask in steps():
        view = strong(index)
        descend(F.dirk_loss(net(view), teacher(view).detach(), mask).mean(), net)
        follow(teacher, net)


class Projected(torch.nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net, self.head = net, Sequential(Linear(WIDTH, WIDTH), ReLU(), Linear(WIDTH, 128))

    def forward(self, x):
        return self.net(x), normalize(self.head(self.net[:2](x)), dim=-1)


def dirk_ref(net):
    student = Projected(net)
    teacher, ref = copy.deepcopy(student).requires_grad_(False), nn.RefLoss(128, K, N // 4)
    for epoch, index, mask in steps():
        view = strong(index)
        (taught, _), (_, vectors), (_, keys) = teacher(view), student(strong(index)), teacher(strong(index))
        confidence = F.rectify(taught, mask)
        contrast = ref(vectors, keys, confidence, warmup=epoch == 0)
        descend(F.dirk_loss(net(view), taught, mask).mean() + 0.1 * contrast, student)
        ref.update(keys, confidence)
        follow(teacher, student)


def pico(net):
    student = Projected(net)
    teacher, loss_fn = copy.deepcopy(student).requires_grad_(False), nn.PicoLoss(N, K, queue_size=N // 4, momentum=0.95)
    for epoch, index, mask in steps():
        (logits, queries), (_, keys) = student(weak(index)), teacher(strong(index))
        descend(loss_fn(logits, mask, index, queries, keys, warmup=epoch == 0), student)
        loss_fn.update(logits, mask, index, queries, keys, warmup=epoch == 0)
        follow(teacher, student)


def able(net):
    student, loss_fn = Projected(net), nn.AbleLoss(N, K)
    for _, index, mask in steps():
        (logits, first), (_, second) = student(weak(index)), student(strong(index))
        descend(loss_fn(logits, mask, index, torch.stack([first, second])), student)
        loss_fn.update(logits, mask, index)


def idgp(net):
    auxiliary, loss_fn = new_network(), nn.IdgpLoss(N, K)
    for epoch, index, mask in steps():
        stage = {"warmup": epoch < 2, "consistency_weight": max(0, epoch - 2) / 20}
        outputs = [(net(x), auxiliary(x)) for x in (X[index], weak(index), strong(index))]
        descend(sum(loss_fn(own, mask, index, other, **stage) for own, other in outputs), net, auxiliary)
        loss_fn.update(outputs[0][0], mask, index, outputs[0][1])


def valen(net):
    encoder, decoder = new_network(), Sequential(Linear(K, 256), ReLU(), Linear(256, K))
    loss_fn, graph = nn.ValenLoss(N, K), None
    for epoch, index, mask in steps():
        if epoch == 2 and graph is None:
            features = net[:2](X).detach()
            graph = torch.zeros(N, N).scatter(1, torch.cdist(features, features).argsort(1)[:, :4], 1 / 4)
        x, sample = weak(index), None
        logits, encoded = net(x), encoder(x)
        loss = loss_fn(logits, mask, index, encoded, warmup=epoch < 2)
        if epoch >= 2:
            sample = loss_fn.sample(encoded, mask)
            loss = loss + F.valen_sample_loss(sample, mask, graph[index][:, index]).mean()
            loss = loss + 0.01 * mse_loss(decoder(sample), x)
        descend(loss, net, encoder, decoder)
        loss_fn.update(logits, mask, index, sample)


LOOPS = {
    "noise_aware": one_view(nn.NoiseAwareLoss),
    "cc": one_view(nn.CcLoss),
    "exp": one_view(nn.ExpLoss),
    "log": one_view(nn.LogLoss),
    **{base: one_view(lambda base=base: nn.AverageLoss(base=base)) for base in ("mae", "mse", "gce", "ce")},
    "proden": one_view(lambda: nn.ProdenLoss(N, K)),
    "rc": one_view(lambda: nn.ProdenLoss(N, K), fresh=True),
    "lws": one_view(lambda: nn.LwsLoss(N, K, link="cross_entropy"), fresh=True),
    "cavl": one_view(lambda: nn.CavlLoss(N, K), fresh=True),
    "noise_aware_ensemble": ensemble,
    **{loop.__name__: loop for loop in (plcr, fredis, alim, pop, irnet, dirk, dirk_ref, pico, able, idgp, valen)},
}
SETTINGS = {  # so that sets change
    "fredis": {"remove_threshold": 0.5, "seed": 1},
    "pop": {"remove_threshold": 0.7},
    "irnet": {"margin": 0.05},
}


def naive(name):
    torch.manual_seed(0)
    net = new_network()
    sets = LOOPS[name](net)
    return net(X), sets


@pytest.mark.parametrize("name", LOOPS)
def test_a_method_trains_the_network_of_its_naive_loop(name):
    method = train(build(name, **SETTINGS.get(name, {})))
    logits, sets = naive(name)
    torch.testing.assert_close(method.network(X), logits, atol=1e-4, rtol=0)
    assert method.candidates == (SETS if sets is None else sets)
    assert sets != SETS


@pytest.mark.parametrize(
    ("name", "later"),
    [
        ("noise_aware_ensemble", {"start": 3 / 8}),
        ("plcr", {"ramp": 5 / 8}),
        ("fredis", {"start": 7 / 8}),
        ("alim", {"start": 5 / 8}),
        ("pop", {"warmup": 3 / 8}),
        ("irnet", {"start": 5 / 8}),
        ("dirk", {"momentum": 0.6}),
        ("pico", {"warmup": 2 / 8}),
        ("idgp", {"warmup": 3 / 8}),
        ("valen", {"warmup": 3 / 8}),
    ],
)
def test_the_naive_loop_sees_a_schedule_that_is_slightly_late(name, later):
    method = train(build(name, **SETTINGS.get(name, {}), **later))
    assert (method.network(X) - naive(name)[0]).abs().max() > 1e-3


@pytest.mark.parametrize("name", methods.names())
def test_a_method_goes_on_from_its_state_dict(name, device):
    unbroken, file = train(build(name, device, **SETTINGS.get(name, {})), range(6)), io.BytesIO()
    torch.save(unbroken.state_dict(), file)
    file.seek(0)
    resumed = build(name, device, **SETTINGS.get(name, {}))
    resumed.load_state_dict(torch.load(file, weights_only=True))
    for method in (unbroken, resumed):
        torch.manual_seed(1)
        train(method, range(6, EPOCHS))
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict())
    assert resumed.candidates == unbroken.candidates


def test_without_thresholds_fredis_has_a_round_after_every_epoch():
    assert len(train(build("fredis")).updater.history) == EPOCHS


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: methods.get("prodn"), ValueError, "method must be one of"),
        (lambda: methods.get("cc")(new_network, SETS), TypeError, "network must be a torch module"),
        (lambda: methods.get("cc")(new_network(), SETS.to_numpy()), TypeError, r"pass CandidateSet\(mask\)"),
        (lambda: methods.get("pico")(torch.nn.Identity(), SETS), ValueError, "must be a torch.nn.Linear with 4"),
        (lambda: methods.get("fredis")(new_network(), SETS, start=30), ValueError, "start must be in"),
    ],
)
def test_a_mistake_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make()
