"""AdaptiveLoss: its posterior against Bayes' rule, what it learns of each kind of sets, and checked rows."""

import copy
import itertools
import re
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from pllkit import AdaptiveLoss, CandidateSet, CcLoss, NoiseAwareLoss, corruption, functional as F, io

K, N = 6, 3000
LABELS = torch.arange(N) % K
NEXT = np.roll(np.eye(K), 1, axis=1)
KINDS = "auto", "random", "class", "skewed", "instance", "long_tail"


def features(labels, seed=0):
    """Each class has its own axis. The best classifier gets about 86%."""
    return 2.4 * torch.eye(K)[labels] + torch.randn(len(labels), K, generator=torch.Generator().manual_seed(seed))


def as_mask(sets):
    return torch.tensor(sets.to_numpy())


def class_sets():
    return as_mask(corruption.class_dependent(LABELS, 0.9 * NEXT + 0.7 * NEXT @ NEXT, seed=0))


def skewed_sets():
    given = (LABELS.numpy() + (np.random.default_rng(0).random(N) < 0.3)) % K
    return as_mask(corruption.class_dependent(given, np.tile([0.8, 0.1, 0.1, 0.1, 0.1, 0.1], (K, 1)), seed=0))


def instance_sets():
    knowing = 0.9 * torch.eye(K)[LABELS] + 0.1 * (2.4 * features(LABELS)).softmax(-1) + 0.002
    return as_mask(corruption.instance_dependent(LABELS, knowing / knowing.sum(-1, True), rate=1.0, seed=0))


def fit(loss_fn, x, mask, epochs):
    torch.manual_seed(0)
    model = torch.nn.Linear(x.shape[1], mask.shape[1])
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(epochs):
        for index in torch.randperm(len(x)).split(250):
            logits = model(x[index])
            loss_fn(logits, mask[index], index).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(logits, mask[index], index)
    return model


def train(loss_fn, mask, labels=LABELS, epochs=12):
    """Return a linear model's logits on fresh rows with even classes."""
    return fit(loss_fn, features(labels), mask, epochs)(features(LABELS, seed=1)).detach()


def accuracy(logits):
    return (logits.argmax(-1) == LABELS).float().mean().item()


@pytest.mark.parametrize("noise", KINDS)
@pytest.mark.parametrize("scale", [1.0, 1e4])
def test_before_it_has_learnt_anything_its_gradient_is_that_of_cc(noise, scale):
    logits, mask = (scale * features(LABELS[:50].flip(0))).requires_grad_(), skewed_sets()[:50]
    ours, theirs = (
        torch.autograd.grad(loss_fn(logits, mask), logits) for loss_fn in (AdaptiveLoss(N, K, noise=noise), CcLoss())
    )
    torch.testing.assert_close(ours, theirs)


def test_it_learns_the_chances_of_class_dependent_sets_and_follows_bayes_rule():
    loss_fn, mask = (
        AdaptiveLoss(N, K, noise="class"),
        as_mask(corruption.class_dependent(LABELS, 0.2 + 0.6 * NEXT, seed=0)),
    )
    for _ in range(30):
        loss_fn.update(20 * torch.eye(K)[LABELS], mask)
    chances = torch.tensor(0.2 + 0.6 * NEXT).fill_diagonal_(1).float()
    every_set = torch.tensor(list(itertools.product([False, True], repeat=K))[1:])
    logits = features(LABELS[: len(every_set)]) / 2
    joint = logits.softmax(-1) * torch.where(every_set[:, None], chances, 1 - chances).prod(-1)
    error = loss_fn.posterior(logits, every_set) - joint / joint.sum(-1, True)
    assert error.abs().mean() < 0.015
    assert (F.candidate_posterior(logits, every_set) - joint / joint.sum(-1, True)).abs().mean() > 0.05


@pytest.mark.parametrize(("noise", "make", "gain"), [("class", class_sets, 0.02), ("skewed", skewed_sets, 0.1)])
def test_told_the_kind_or_not_it_beats_the_noise_aware_loss(noise, make, gain):
    plain = accuracy(train(NoiseAwareLoss(), make()))
    for name in (noise, "auto"):
        assert accuracy(train(AdaptiveLoss(N, K, noise=name), make())) > plain + gain


def test_on_random_sets_it_loses_nothing_and_finds_the_missing_rate():
    mask, loss_fn = (
        as_mask(corruption.unreliable(LABELS, K, missing_rate=0.3, flip_rate=0.3, seed=0)),
        AdaptiveLoss(N, K),
    )
    assert accuracy(train(loss_fn, mask)) > accuracy(train(NoiseAwareLoss(), mask)) - 0.01
    assert loss_fn.missing_rate == pytest.approx(0.3, abs=0.04)


def test_popular_look_alikes_do_no_harm():
    pixels, digits = load_digits(return_X_y=True)
    x = torch.tensor(pixels / 8 - 1).float()
    knowing = LogisticRegression(C=0.01).fit(x, digits).predict_proba(x)
    mask = as_mask(corruption.instance_dependent(digits, knowing, rate=0.6, seed=0))
    assert mask.float().mean(0).max() > 0.6
    ours, theirs = (
        (fit(loss_fn, x, mask, epochs=40)(x).argmax(-1).numpy() == digits).mean()
        for loss_fn in (AdaptiveLoss(*mask.shape), CcLoss())
    )
    assert ours > theirs - 0.03


def test_rows_without_a_label_teach_nothing():
    mask, loss_fn = torch.eye(K, dtype=torch.bool)[LABELS] | (torch.arange(N) >= 120)[:, None], AdaptiveLoss(N, K)
    assert accuracy(train(loss_fn, mask, epochs=30)) > accuracy(train(CcLoss(), mask, epochs=30)) - 0.02


def cast_sets():
    """As with the faces in a film: a few classes are common, and as often a false candidate as the true label."""
    torch.manual_seed(0)
    shares = torch.tensor([8.0, 7, 6, 5, 4, 3, 2, 1, 0.5, 0.2])
    labels, others = torch.multinomial(shares.expand(N, -1), 2).T
    return labels, torch.eye(10, dtype=torch.bool)[labels] | torch.eye(10, dtype=torch.bool)[others]


def majority_sets():
    labels = LABELS * (torch.arange(N) >= 0.6 * N)
    return labels, as_mask(corruption.flip(labels, K, flip_rate=0.1, seed=0))


@pytest.mark.parametrize("noise", ["auto", "long_tail"])
@pytest.mark.parametrize(("make", "most"), [(cast_sets, 0.5), (majority_sets, 0.6)])
def test_a_class_that_is_merely_common_keeps_its_rows(noise, make, most):
    labels, mask = make()
    loss_fn, classes = AdaptiveLoss(*mask.shape, noise=noise), mask.shape[1]
    for _ in range(10):
        loss_fn.update(3 * torch.eye(classes)[labels], mask)
    commonest_and_rarest = torch.tensor([True] + [False] * (classes - 2) + [True])
    assert loss_fn.posterior(torch.zeros(classes), commonest_and_rarest)[-1] <= most


@pytest.mark.parametrize("name", ["lost", "msrcv2", "birdsong"])
def test_on_real_sets_it_keeps_up_with_cc(data_folder, name):
    file = io.read(data_folder / "real" / f"{name}.mat")
    x, mask = torch.tensor(file.features).float(), as_mask(file.candidates)
    x = (x - x.mean(0)) / x.std(0).clamp_min(1e-6)
    ours, theirs = (
        (fit(loss_fn, x, mask, epochs=40)(x).argmax(-1).numpy() == file.truth).mean()
        for loss_fn in (AdaptiveLoss(*mask.shape), CcLoss())
    )
    assert ours > theirs - 0.03


def best_three():
    scores = features(LABELS) + 2 * torch.tensor(NEXT + NEXT @ NEXT).float()[LABELS]
    return scores >= scores.topk(3).values[:, -1:]


@pytest.mark.parametrize(
    ("make", "pairs", "sizes"), [(class_sets, 1, False), (instance_sets, 0, True), (best_three, 0, False)]
)
def test_auto_uses_the_parts_that_fit_the_sets(make, pairs, sizes):
    train(loss_fn := AdaptiveLoss(N, K), make())
    assert loss_fn.pair_weight == pytest.approx(pairs, abs=0.1)
    assert (loss_fn.state_dict()["size_slope.values"] > 0) == sizes


def test_in_a_small_instance_dependent_set_the_favourite_counts_for_less():
    train(loss_fn := AdaptiveLoss(N, K, noise="instance"), instance_sets())
    logits, mask = torch.tensor([[2.0, 0, -9, -9, -9, -9]] * 2), torch.tensor([[1, 1, 0, 0, 0, 0], [1] * 6]).bool()
    small, large = loss_fn.posterior(logits, mask)[:, 0]
    assert small < logits.softmax(-1)[0, 0] < large


def test_balanced_removes_the_shares_of_a_long_tail():
    labels = LABELS[corruption.long_tailed(LABELS, K, ratio=30, seed=0)]
    loss_fn = AdaptiveLoss(len(labels), K, noise="long_tail")
    torch.testing.assert_close(loss_fn.balanced(features(labels)), features(labels))
    logits = train(loss_fn, as_mask(corruption.flip(labels, K, flip_rate=0.3, seed=0)), labels, epochs=40)
    torch.testing.assert_close(loss_fn.class_shares, labels.bincount() / len(labels), atol=0.05, rtol=0)
    assert accuracy(loss_fn.balanced(logits)) > accuracy(logits) + 0.02


@pytest.mark.parametrize("noise", KINDS)
@pytest.mark.parametrize("classes", [2, 200])
def test_it_stays_finite_on_extreme_logits_and_degenerate_sets(noise, classes):
    torch.manual_seed(0)
    loss_fn, first = AdaptiveLoss(40, classes, noise=noise), torch.arange(classes).expand(40, -1) == 0
    loss_fn._warmup = 1
    for mask in (first, torch.ones_like(first), torch.zeros_like(first), torch.rand(40, classes) < 0.5) * 2:
        for scale in (0, 1, 6e4):
            logits = (scale * torch.rand(40, classes)).half().requires_grad_()
            loss = loss_fn(logits, mask)
            assert loss.isfinite()
            assert torch.autograd.grad(loss, logits)[0].isfinite().all()
            loss_fn.update(logits, mask)
    assert loss_fn.balanced(logits).isfinite().all()
    AdaptiveLoss(40, classes, noise=noise).load_state_dict(loss_fn.state_dict())


@pytest.mark.parametrize("restored", [False, True])
def test_on_a_device_it_fits_only_when_due_and_learns_what_the_host_does(monkeypatch, restored):
    mask, logits = class_sets().repeat(12, 1), features(LABELS.repeat(12))
    batches = list(zip(logits.split(250), mask.split(250), strict=True))
    on_host, moved = AdaptiveLoss(N, K), AdaptiveLoss(N, K)
    for batch in batches[:3]:
        on_host.update(*batch)
    if restored:
        moved.load_state_dict(on_host.state_dict())
    else:
        moved = copy.deepcopy(on_host).to("cpu")
    for batch in batches[3:]:
        on_host.update(*batch)

    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr(moved, "_fit", fits := Mock(wraps=moved._fit))
    for batch in batches[3:]:
        moved.update(*batch)
    torch.testing.assert_close(moved.state_dict(), on_host.state_dict(), atol=1e-3, rtol=1e-4)
    assert fits.call_count == 16 + 3  # every 1,250 rows through two warm-ups of 10,000, and then every 4,250


def test_a_graph_captured_on_a_device_keeps_fitting(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    skipping, captured, mask = AdaptiveLoss(N, K), AdaptiveLoss(N, K), skewed_sets()
    monkeypatch.setattr(captured, "_fit", fits := Mock(wraps=captured._fit))
    for step, index in enumerate(torch.arange(N).split(250)):
        skipping.update(features(LABELS[index]), mask[index])
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: True)
            patch.setattr(torch.cuda, "is_current_stream_capturing", Mock(return_value=step == 2))
            captured.update(features(LABELS[index]), mask[index])
    torch.testing.assert_close(captured.state_dict(), skipping.state_dict())
    assert fits.call_count == 10  # from the capture on, since a replay moves the clock unseen


def test_a_checked_label_overrules_the_set_and_no_checkpoint_changes_it():
    with torch.device("meta"):
        loss_fn = AdaptiveLoss(3, 3, checked=[2, -1, 0])
    loss_fn.load_state_dict(AdaptiveLoss(3, 3, checked=[0, 0, 0]).state_dict(), assign=True)
    mask = torch.tensor([[1, 1, 0], [1, 1, 0], [0, 0, 0]]).bool()
    expected = torch.tensor([[0, 0, 1], [0.5, 0.5, 0], [0, 0, 0]])
    torch.testing.assert_close(loss_fn.posterior(torch.zeros(3, 3), mask, torch.arange(3)), expected)
    with pytest.raises(TypeError, match="index is needed"):
        loss_fn(torch.zeros(3, 3), mask)


def test_checked_rows_are_repeated_evenly_by_class_unless_a_class_has_none():
    checked, batch = torch.tensor([0] * 9 + [1] + [-1] * 10), torch.full((20_000,), 15)
    longer = AdaptiveLoss(20, 2, checked=checked).with_checked(batch, torch.Generator().manual_seed(0))
    assert torch.equal(longer[:20_000], batch)
    assert checked[longer[20_000:]].bincount().tolist() == pytest.approx([500, 500], abs=50)
    assert AdaptiveLoss(20, 2).with_checked(batch) is batch
    with pytest.warns(UserWarning, match=r"classes \[2\] have no checked row"):
        assert AdaptiveLoss(20, 3, checked=checked).with_checked(batch) is batch


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": "uniform"}, "noise must be one of"),
        ({"checked": [0, 1]}, "for each of the 3 rows"),
        ({"checked": [True, False, False]}, "has bool"),
        ({"checked": [0, -2, 4]}, r"has -2 in rows \[1\], which is not one of the classes"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        AdaptiveLoss(3, 4, **settings)


def test_the_audit_warns_of_just_the_sets_that_need_it():
    from pllkit.evaluation import audit

    def advice(mask):
        return " ".join(
            warning for warning in audit(CandidateSet(mask)).warnings if re.search("most sets|uneven", warning)
        )

    many = np.arange(30_000) % 10
    tail = many[corruption.long_tailed(many, 10, ratio=50, seed=0)]
    assert "[0] is in most sets" in advice(skewed_sets())
    for flip_rate in (0, 0.1, 0.5):
        assert "look very uneven: 0 is in" in advice(corruption.flip(tail, 10, flip_rate=flip_rate, seed=0))
        assert not advice(corruption.flip(many[:200], 10, flip_rate=flip_rate, seed=0))
    assert "look very uneven" in advice(np.eye(2, dtype=bool)[[0] * 190 + [1] * 10])
    assert not advice(class_sets()) + advice(instance_sets()) + advice(np.ones((50, 3), bool))


def test_a_state_from_another_kind_leaves_nothing_behind_that_this_kind_does_not_learn():
    train(skewed := AdaptiveLoss(N, K, noise="skewed"), skewed_sets(), epochs=1)
    loss_fn = AdaptiveLoss(N, K, noise="random")
    loss_fn.load_state_dict(skewed.state_dict())
    train(loss_fn, skewed_sets(), epochs=1)
    assert loss_fn.posterior(torch.zeros(K), torch.ones(K, dtype=torch.bool)).tolist() == pytest.approx([1 / K] * K)
