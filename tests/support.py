"""What the tests share: golden files, gradients on each backend, and every loss behind one call shape."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import strategies as st

import pllkit
from pllkit import functional as F
from pllkit._backend import backend_of
from pllkit.methods._mixing import Mix
from pllkit.methods._papi import PapiLoss
from pllkit.methods._pico_plus import PicoPlusLoss
from pllkit.methods._records import RecordsLoss
from pllkit.methods._solar import SolarLoss

ROOT = Path(__file__).parent.parent


def golden(name):
    """The cases of a golden file, each with its parameters, inputs and outputs as attributes."""
    cases = json.loads((ROOT / "tests" / "golden" / f"{name}.json").read_text())["cases"]
    return [
        SimpleNamespace(
            params=case["params"],
            **{
                key: np.array(value, bool if key.endswith("mask") else None)
                for key, value in (case["inputs"] | case["outputs"]).items()
            },
        )
        for case in cases
    ]


def jax_in_float64():
    """A context in which JAX keeps float64. It is experimental in the JAX that goes with our lowest SciPy."""
    import jax.experimental

    return (jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64)(True)


def python(*arguments, **options):
    """Run Python in a new process, and return what it prints."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=400, **{"cwd": ROOT, **options}
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def torchrun(*arguments):
    """Run a script in two processes on this machine."""
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    return python(*launch.split(), "--local-addr", "127.0.0.1", *arguments)


@st.composite
def batches(draw, scales=(1.0, 30.0)):
    """Float64 logits without ties, and a mask with a candidate in every row."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 6)), draw(st.integers(2, 7))
    mask = rng.random(shape) < draw(st.sampled_from([0.0, 0.3, 0.7, 1.0]))
    mask[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = True
    return rng.normal(size=shape) * draw(st.sampled_from(scales)), mask


def _views(logits):
    return backend_of(logits).concat([logits[None], logits[None] / 2], 0)


def _contrastive(term):
    def loss(features, logits, mask):
        confidence = F.rectify(logits, mask)
        pool = features.reshape(-1, features.shape[-1])
        return term(features, confidence, pool, confidence.reshape(len(pool), -1))

    return loss


def _lws(link, z, fixed, mask):
    return F.lws_loss(z, mask, F.lws_weights(fixed, mask), leverage=2.0, link=link)


def _soft(fixed, mask):
    return F.candidate_posterior(fixed / 4, mask)


# Each takes what to differentiate, the same logits as a constant, and the mask.
ON_LOGITS = {
    "proden": lambda z, fixed, mask: F.soft_cross_entropy(z, _soft(fixed, mask)),
    "cc": lambda z, fixed, mask: F.cc_loss(z, mask),
    "cavl": lambda z, fixed, mask: F.cavl_loss(z, mask),
    "lws_sigmoid": partial(_lws, "sigmoid"),
    "lws_cross_entropy": partial(_lws, "cross_entropy"),
    "plcr": lambda z, fixed, mask: F.plcr_loss(_views(z), mask, F.view_consensus(_views(fixed), mask)),
    "fredis": lambda z, fixed, mask: F.fredis_loss(_views(z), mask, _soft(fixed, mask), temperature=0.8),
    "dirk": lambda z, fixed, mask: F.dirk_loss(z, fixed / 2, mask),
    "noise_aware": lambda z, fixed, mask: F.noise_aware_loss(z, mask, missing_rate=0.2),
    "noise_aware_flip": lambda z, fixed, mask: F.noise_aware_loss(z, mask, missing_rate=0.2, flip_rate=0.3),
    "exp": lambda z, fixed, mask: F.exp_loss(z, mask),
    "log": lambda z, fixed, mask: F.log_loss(z, mask),
    "alim": lambda z, fixed, mask: F.soft_cross_entropy(
        z, F.alim_target(fixed, mask, noncandidate_weight=0.3, hard=False)
    ),
    "idgp": lambda z, fixed, mask: F.idgp_loss(z, z / 2, mask, _soft(fixed, mask), _soft(fixed / 2, mask)),
    "valen": lambda z, fixed, mask: F.valen_loss(z, z / 2, mask, _soft(fixed, mask), _soft(fixed / 2, mask)),
    **{
        f"average_{base}": lambda z, fixed, mask, base=base: F.average_loss(z, mask, base=base)
        for base in ("mae", "mse", "gce", "ce")
    },
    **{
        kind: lambda z, fixed, mask, kind=kind: F.ruled_out_loss(z, mask, kind=kind)
        for kind in ("pc", "forward", "scl_nl", "scl_exp", "l_w", "op_w")
    },
    **{f"mcl_{base}": lambda z, fixed, mask, base=base: F.mcl_loss(z, mask, base=base) for base in ("gce", "mse")},
}
ON_FEATURES = {
    "ref": _contrastive(F.ref_loss),
    "ref_warmup": _contrastive(F.ref_warmup_loss),
    "pico": _contrastive(F.pico_contrast_loss),
    "pico_warmup": _contrastive(F.pico_warmup_loss),
    "able": lambda features, logits, mask: F.able_contrast_loss(_views(features), logits, mask, _soft(logits, mask)),
}
LOSSES = ON_LOGITS | ON_FEATURES

ROWS, CLASSES, WIDTH = 12, 5, 4


def batch(seed, size=6, device="cpu"):
    """A torch batch with everything that any module takes. Its indices repeat."""
    generator = torch.Generator().manual_seed(seed)
    index = torch.randint(ROWS, (size,), generator=generator)
    parts = {
        "index": index,
        "mask": sets()[index],
        **{name: 2 * torch.randn(size, CLASSES, generator=generator) for name in ("logits", "other")},
        **{name: torch.randn(size, WIDTH, generator=generator) for name in ("features", "keys")},
    }
    return SimpleNamespace(**{name: part.to(device) for name, part in parts.items()})


def sets():
    return pllkit.corruption.unreliable(
        np.arange(ROWS) % CLASSES, CLASSES, missing_rate=0.3, flip_rate=0.4, seed=np.random.default_rng(1)
    )


def _plain(b):
    return b.logits, b.mask, b.index


def _method(make, read=_plain, write=None):
    return SimpleNamespace(make=make, read=read, write=write or read)


def _sized(kind, **settings):
    return partial(kind, ROWS, CLASSES, **settings)


def _stacked(b):
    return torch.stack([b.logits, b.other]), b.mask, b.index


def _two_views(b):
    return torch.stack([b.features, b.keys])


def _head(features):
    return torch.nn.functional.pad(features, (0, CLASSES - WIDTH))


def _swap_pairs(b):
    return Mix(0.7, torch.arange(b.index.numel(), device=b.logits.device) ^ 1)


def _late_pico_plus(**settings):
    """As late in a run: some examples are doubted, and their neighbours count."""
    loss_fn = PicoPlusLoss(ROWS, CLASSES, feature_dim=WIDTH, queue_size=7, **settings)
    loss_fn.neighbours = 3
    loss_fn.select()
    return loss_fn


def _warm_adaptive(noise, **settings):
    """As a long run would have it: past the warm-up within a few batches."""
    loss_fn = pllkit.AdaptiveLoss(ROWS, CLASSES, noise=noise, **settings)
    loss_fn._warmup = ROWS // 2
    return loss_fn


# How to build each module, and the arguments of its call and of its update.
STATEFUL = {
    "proden": _method(_sized(pllkit.ProdenLoss, momentum=0.5)),
    "proden_sparse": _method(_sized(pllkit.ProdenLoss, max_candidates=4)),
    "rc": _method(_sized(pllkit.RcLoss)),
    "lws": _method(_sized(pllkit.LwsLoss)),
    "cavl": _method(_sized(pllkit.CavlLoss)),
    "plcr": _method(_sized(pllkit.PlcrLoss), _stacked),
    "fredis": _method(_sized(pllkit.FredisLoss), _stacked),
    "noise_aware": _method(pllkit.NoiseAwareLoss),
    "noise_aware_ensemble": _method(_sized(pllkit.NoiseAwareEnsembleLoss)),
    "adaptive": _method(partial(_warm_adaptive, "auto", checked=np.r_[0:CLASSES, [-1] * (ROWS - CLASSES)])),
    "adaptive_class": _method(partial(_warm_adaptive, "class")),
    "adaptive_random": _method(partial(_warm_adaptive, "random")),
    "alim": _method(_sized(pllkit.AlimLoss, noncandidate_weight=0.3)),
    "pico": _method(
        _sized(pllkit.PicoLoss, feature_dim=WIDTH, queue_size=7), lambda b: (*_plain(b), b.features, b.keys)
    ),
    "able": _method(_sized(pllkit.AbleLoss), lambda b: (*_plain(b), _two_views(b))),
    "pico_plus": _method(_late_pico_plus, lambda b: (*_plain(b), b.features, b.keys)),
    "papi": _method(
        _sized(PapiLoss, feature_dim=WIDTH),
        lambda b: (*_plain(b), _two_views(b), _swap_pairs(b)),
        lambda b: (*_plain(b), b.other, _two_views(b)),
    ),
    "records": _method(
        _sized(RecordsLoss, feature_dim=WIDTH), _stacked, lambda b: (*_stacked(b), _two_views(b), _head)
    ),
    "solar": _method(_sized(SolarLoss, queue_size=7, iterations=2), lambda b: (*_plain(b), b.other), _plain),
    "idgp": _method(_sized(pllkit.IdgpLoss), lambda b: (*_plain(b), b.other)),
    "valen": _method(
        _sized(pllkit.ValenLoss), lambda b: (*_plain(b), b.other), lambda b: (*_plain(b), b.other.softmax(-1))
    ),
    "ref": _method(
        partial(pllkit.RefLoss, WIDTH, CLASSES, 7),
        lambda b: (b.features, b.keys, F.rectify(b.logits, b.mask)),
        lambda b: (b.keys, F.rectify(b.logits, b.mask)),
    ),
}
MODULES = STATEFUL | {
    "cc": _method(pllkit.CcLoss),
    "average": _method(pllkit.AverageLoss),
    "exp": _method(pllkit.ExpLoss),
    "log": _method(pllkit.LogLoss),
    "dirk": _method(pllkit.DirkLoss, lambda b: (b.logits, b.other, b.mask)),
}
UPDATERS = {
    "fredis_updater": lambda **settings: pllkit.FredisUpdater(sets(), seed=3, **settings),
    "fredis_updater_by_the_paper": lambda **settings: pllkit.FredisUpdater(
        sets(), remove_threshold=0.5, seed=3, **settings
    ),
    "pop_updater": lambda **settings: pllkit.PopUpdater(
        sets(), remove_threshold=0.3, window=2, warmup_epochs=1, **settings
    ),
    "irnet_updater": lambda **settings: pllkit.IrnetUpdater(sets(), swap=True, **settings),
    "label_updater": lambda **settings: pllkit.LabelUpdater(sets(), **settings),
    "label_updater_with_vectors": lambda **settings: pllkit.LabelUpdater(sets(), **settings),
    "label_updater_of_votes": lambda **settings: pllkit.LabelUpdater(
        pllkit.Annotations.from_matrix(np.where(sets().to_numpy(), np.arange(CLASSES), np.arange(ROWS)[:, None] % 3)),
        source="people",
        checked=np.where(np.arange(ROWS) < 4, 1, -1),
        **settings,
    ),
}


def everything(**settings):
    """One of each stateful object."""
    return {name: make(**settings) for name, make in ({n: m.make for n, m in STATEFUL.items()} | UPDATERS).items()}


def feed(name, part, b, step):
    """Train a stateful object on one batch. An updater steps after every third."""
    if name in STATEFUL:
        part.update(*STATEFUL[name].write(b))
        return
    part.observe(b.logits.softmax(-1), b.index, **({"features": b.features} if name.endswith("vectors") else {}))
    if step % 3 == 2:
        part.step()


def advance(parts, steps):
    for step in steps:
        for name, part in parts.items():
            feed(name, part, batch(step), step)
    return states(parts)


def states(parts):
    return {name: part.state_dict() for name, part in parts.items()}


def same(left, right):
    """Whether two state dicts, or dicts of them, are equal bit for bit."""
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    return left.dtype == right.dtype and torch.equal(left, right) if isinstance(left, torch.Tensor) else left == right
