"""The schedule and timing of the methods in docs/more_methods.md, each against a naive loop."""

import copy
import io
from functools import partial

import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from pllkit import CandidateSet, EmaTeacher, corruption, functional as F, methods
from pllkit.methods._networks import Projected, fresh_copy
from pllkit.methods._pico_plus import PicoPlusLoss
from pllkit.methods._solar import SolarLoss
from tests.methods import loops
from tests.methods.loops import BATCHES, EPOCHS, LABELS, K, N, X

SETS = corruption.flip(LABELS, K, flip_rate=0.3, seed=0)
MASK = torch.as_tensor(SETS.to_numpy())
descend, train = partial(loops.descend, rate=0.2), partial(loops.train, rate=0.2)


def view(x, strength):
    return x + (0.1 if strength == "weak" else 0.3) * x.roll(1, -1)


def new_network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(K, 6), torch.nn.Tanh(), torch.nn.Linear(6, K))


def build(name, device="cpu", **settings):
    method = methods.get(name)(new_network(), SETS, **settings)
    method.prepare(methods.Run(X, view, EPOCHS, 12, device))
    return method.to(device)


def predictions(method):
    return torch.stack([method.run.predict(network) for network in method.classifiers()]).mean(0)


def check(expected, name, **settings):
    torch.testing.assert_close(predictions(train(build(name, **settings))), expected.detach(), atol=2e-4, rtol=0)


def batches():
    return ((index, view(X[index], "weak"), view(X[index], "strong"), MASK[index]) for index in BATCHES)


def restrict(logits, mask):
    return logits.detach().masked_fill(~mask, -torch.inf).softmax(-1)


def kl(target, logits):
    return torch.nn.functional.kl_div(logits.log_softmax(-1), target, reduction="batchmean")


def draw(count, concentration, mostly_own=True):
    share = float(torch.distributions.Beta(concentration, concentration).sample())
    return max(share, 1 - share) if mostly_own else share, torch.randperm(count)


def blend(rows, share, partner):
    return share * rows + (1 - share) * rows[partner]


def mixup(network, inputs, targets, concentration):
    mix = draw(len(inputs), concentration)
    return cross_entropy(network(blend(inputs, *mix)), blend(targets, *mix))


SHARES = (~MASK).sum(0) / (~MASK).sum()
ONE_STEP = {
    **{
        kind: lambda z, mask, kind=kind: F.ruled_out_loss(z, mask, kind=kind).sum() / (~mask).sum()
        for kind in ("pc", "forward", "scl_nl", "scl_exp", "l_w", "op_w")
    },
    "nn": lambda z, mask: F.non_negative_loss(z, mask, SHARES),
    "ga": lambda z, mask: F.non_negative_loss(z, mask, SHARES, ascent=True),
    "mcl_gce": lambda z, mask: F.mcl_loss(z, mask, base="gce").mean(),
    "mcl_mse": lambda z, mask: F.mcl_loss(z, mask, base="mse").mean(),
}


@pytest.mark.parametrize("name", ONE_STEP)
def test_a_method_without_state_is_its_loss_on_the_weak_view(name, device):
    method, (index, weak, _, mask) = build(name, device), next(batches())
    loss = method.loss(method.run.batch(index, SETS), 0.0)
    torch.testing.assert_close(loss.cpu(), ONE_STEP[name](new_network()(weak), mask))
    everything = methods.Batch(index, torch.ones_like(mask).to(device), weak.to(device), view)
    assert method.loss(everything, 0.0) == 0


def test_ga_does_not_collapse_on_to_a_class_that_is_ruled_out_too_often():
    mask = torch.cat([MASK, torch.arange(N)[:, None] == 0], 1)
    assert (~mask[:, K]).sum() / (~mask).sum() > 1 / K
    torch.manual_seed(0)
    method = methods.get("ga")(torch.nn.Linear(K, K + 1), CandidateSet(mask))
    method.prepare(methods.Run(X, view, EPOCHS, 12))
    assert (predictions(train(method)).argmax(1) != K).all()


@pytest.mark.parametrize(("base", "mixed"), [("corr", False), ("corr", True), ("proden", False)])
def test_records(base, mixed):
    def corr(logits, mask, target):
        return kl(target, logits) - (1 - logits.softmax(-1) * ~mask).log().sum(-1).mean()

    network, confidence, mean = new_network(), MASK / MASK.sum(1, True), torch.zeros(6)
    for epoch in range(EPOCHS):
        for index, weak, strong, mask in batches():
            views, old = torch.stack([weak, strong] if base == "corr" else [weak]), confidence[index]
            logits = network(views)
            loss = sum(corr(z, mask, old) if base == "corr" else cross_entropy(z, old) for z in logits)
            if mixed and epoch:
                mix = draw(len(index), 4.0)
                loss += sum(corr(network(blend(x, *mix)), mask | mask[mix[1]], blend(old, *mix)) for x in views)
            mean = 0.9 * mean + 0.1 * network[:2](views).detach().mean((0, 1))
            if epoch:
                confidence[index] = restrict(logits.mean(0) - network[2](mean).log_softmax(-1), mask)
            descend(loss, network)
    check(network(X) - network[2](mean).log_softmax(-1), "records", base=base, mixup=mixed)
    check(network(X), "records", base=base, mixup=mixed, balanced=False)


def test_solar():
    prior = torch.full((K,), 1 / K)
    start = new_network()
    for epochs, rate in ((2, 0.1), (6, 0.01)):
        network, confidence, transport = copy.deepcopy(start), MASK / MASK.sum(1, True), SolarLoss(N, K, queue_size=24)
        for epoch in range(epochs):
            transport.load_state_dict(transport.state_dict() | {"prior.values": prior})
            rise = min(1, epoch / 4)
            for index, weak, strong, mask in batches():
                logits = network(weak)
                losses = cross_entropy(logits, confidence[index], reduction="none")
                loss = losses.mean()
                if epoch:
                    target, chosen = transport.select(logits, mask, 0.2 + 0.4 * rise)
                    trusted = sum(cross_entropy(z[chosen], target[chosen]) for z in (logits, network(strong)))
                    trusted += mixup(network, weak[chosen], target[chosen], 4.0)
                    loss = 0.9 * rise * trusted + (1 - 0.9 * rise) * losses[~chosen].sum() / max(1, (~chosen).sum())
                descend(loss, network)
                transport.update(logits, mask, index)
                confidence[index] = restrict(logits, mask)
            shares = restrict(network(X), MASK).argmax(1).bincount(minlength=K) / N
            prior = shares.lerp(prior, (1 - rate) ** (1100 / EPOCHS))
    check(network(X), "solar", trial=0.25, ramp=0.5, queue_size=24)


def test_solar_learns_uneven_class_shares_in_a_short_run():
    labels = torch.tensor([0] * 15 + [1, 2, 3] * 3)
    method = methods.get("solar")(new_network(), corruption.flip(labels, K, flip_rate=0.1, seed=0))
    method.prepare(methods.Run(2 * torch.eye(K)[labels], view, EPOCHS, 12, "cpu"))
    shares = train(method).loss_fn.state_dict()["prior.values"]
    torch.testing.assert_close(shares, labels.bincount() / N, atol=0.05, rtol=0)


def test_crosel():
    networks = [first := new_network(), fresh_copy(first)]
    passes, sizes = [], []

    def sure(number):
        probs, labels = torch.stack([each[number] for each in passes[-3:]]).max(-1)
        steady = (labels == labels[0]).all(0) & MASK[range(N), labels[0]] & (probs.mean(0) > 0.45)
        rows = (steady & (len(passes) >= 3)).nonzero()[:, 0]
        return rows, labels[0, rows]

    for epoch in range(EPOCHS):
        for _, weak, strong, mask in batches():
            for number, network in enumerate(networks):
                if epoch < 2:
                    descend(-(network(weak).softmax(-1) * mask).sum(-1).log().mean(), network)
                    continue
                rows, labels = sure(1 - number)
                targets = torch.cat([restrict(network(strong), mask), restrict(network(weak), mask)])
                weight = 2 * (1 - (len(sure(0)[0]) + len(sure(1)[0])) / (2 * N))
                loss = weight * mixup(network, torch.cat([weak, strong]), targets, 0.75)
                drawn = torch.randperm(len(rows))[:12]
                if len(rows):
                    loss += cross_entropy(network(view(X[rows[drawn]], "weak")), labels[drawn])
                descend(loss, network)
                sizes.append(len(rows))
        passes.append([network(X).softmax(-1).detach() for network in networks])
    assert sizes[0] == 0 < sizes[-1] != sizes[-2]
    check((networks[0](X) + networks[1](X)) / 2, "crosel", warmup=0.25, threshold=0.45, consistency_weight=2.0)


def test_papi():
    projected = Projected(new_network(), K, 5)
    confidence, prototypes = MASK / MASK.sum(1, True), torch.zeros(K, 5)
    for epoch in range(EPOCHS):
        keep, fade = (0.95 - 0.15 * epoch / EPOCHS, 0.9 - 0.4 * epoch / EPOCHS) if epoch else (0.99, 0.99)
        for index, weak, strong, mask in batches():
            share, partner = draw(len(index), 8.0, mostly_own=False)
            plain = [projected(x) for x in (weak, strong)]
            target = confidence[index] = keep * confidence[index] + (1 - keep) * restrict(plain[0][0], mask)
            loss = cross_entropy(plain[0][0], target)
            for x in (weak, strong):
                scores = projected(blend(x, share, partner))[1] @ prototypes.T / 0.3
                loss += min(1, epoch / 4) * (share * kl(target, scores) + (1 - share) * kl(target[partner], scores))
            descend(loss, projected)
            for logits, vectors in plain:
                for label, vector in zip(restrict(logits, mask).argmax(1), vectors.detach(), strict=True):
                    prototypes[label] = fade * prototypes[label] + (1 - fade) * vector
            prototypes = normalize(prototypes, dim=-1)
    check(projected.network(X), "papi", ramp=0.5, feature_dim=5)


def test_pico_plus():
    projected = Projected(new_network(), K, 5)
    teacher = EmaTeacher(projected, 0.5)  # the quickest, since the run is short
    loss_fn = PicoPlusLoss(N, K, feature_dim=5, queue_size=6, temperature=0.5, momentum=0.95)
    for epoch in range(EPOCHS):
        warmup, loss_fn.neighbours = epoch < 2, 3 * (epoch >= 4)
        if not warmup:
            assert loss_fn.select(0.6).sum() == 14
        for index, weak, strong, mask in batches():
            (logits, queries), (_, keys) = projected(weak), teacher(strong)
            loss = loss_fn(logits, mask, index, queries, keys, warmup=warmup)
            if not warmup:
                loss += mixup(projected.network, weak, loss_fn.target(mask, index, queries), 4.0)
            loss_fn.update(logits, mask, index, queries, keys, warmup=warmup)
            descend(loss, projected)
            teacher.update()
    settings = {"feature_dim": 5, "queue_size": 6, "temperature": 0.5, "neighbours": 3}
    check(projected.network(X), "pico_plus", warmup=0.25, neighbour_start=0.5, **settings)


@pytest.mark.parametrize("name", ["records", "solar", "crosel", "papi", "pico_plus"])
def test_a_resumed_run_ends_where_an_unbroken_one_does(name, device):
    settings = {"crosel": {"threshold": 0.3}, "solar": {"trial": 0.7, "iterations": 5}}.get(name, {})
    unbroken, saved = train(build(name, device, **settings), range(4)), io.BytesIO()
    torch.save(unbroken.state_dict(), saved)
    resumed = build(name, device, **settings)
    for weight in resumed.parameters():
        torch.nn.init.zeros_(weight)
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    for method in (unbroken, resumed):
        torch.manual_seed(1)
        train(method, range(4, EPOCHS))
    torch.testing.assert_close(predictions(resumed), predictions(unbroken))
