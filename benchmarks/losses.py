"""Times each loss, forward and backward, in turn with its baseline. Prints a Markdown table for each device."""

import argparse
import statistics
from functools import partial
from types import SimpleNamespace

import torch
from memory import torch_megabytes
from timing import medians, print_header, print_row
from torch.nn.functional import cross_entropy, normalize

import pllkit
from pllkit import functional as F

SHAPES = [(256, 10), (256, 100), (1024, 1000)]
EXAMPLES, WIDTH, QUEUE = 20_000, 128, 4096


def make_batch(size, classes, device):
    torch.manual_seed(0)
    with torch.device(device):
        b = SimpleNamespace(index=torch.randperm(EXAMPLES)[:size], first=torch.arange(size))
        b.mask = (torch.rand(size, classes) < 0.3).scatter(1, torch.randint(classes, (size, 1)), True)
        b.z, b.views, b.a = (2 * torch.randn(*views, size, classes) for views in ((), (3,), ()))
        b.f, b.pair, b.pool = (
            normalize(torch.randn(*rows, WIDTH), dim=-1) for rows in ((size,), (2, size), (size + QUEUE,))
        )
        b.pool_w = torch.randn(size + QUEUE, classes).softmax(-1)
    b.teacher, b.w, b.keys = b.a.clone(), F.candidate_posterior(b.a, b.mask), b.pool[:size]
    b.lws, b.view_w, b.plain = F.lws_weights(b.a, b.mask), b.w.repeat(3, 1), (b.z, b.mask, b.index)
    b.leaves = [leaf.requires_grad_() for leaf in (b.z, b.views, b.a, b.f, b.pair)]
    return b


def one_view(b):
    return cross_entropy(b.z, b.w)


def all_views(b):
    return cross_entropy(b.views.flatten(0, 1), b.view_w)


def two_networks(b):
    return cross_entropy(b.z, b.w) + cross_entropy(b.a, b.w)


def info_nce(b):
    return cross_entropy(b.f / 0.07 @ b.pool.T, b.first)


def batch_info_nce(b):
    vectors = b.pair.flatten(0, 1)
    return cross_entropy(
        (vectors / 0.07 @ vectors.T).fill_diagonal_(-1e9), torch.cat([b.first + len(b.first), b.first])
    )


def row(name, target, function, module=None, baseline=one_view, read=lambda b: b.plain, write=None):
    """A loss: its target ratio, its function, and how to build, call and update its module if that has state."""
    return SimpleNamespace(**{**locals(), "write": write or read})


def views(b):
    return b.views, b.mask, b.index


ROWS = [
    row("PRODEN, RC", 1.5, lambda b: F.soft_cross_entropy(b.z, b.w), pllkit.ProdenLoss),
    row("CC", 1.5, lambda b: F.cc_loss(b.z, b.mask)),
    row(
        "noise-aware",
        2,
        lambda b: F.noise_aware_loss(b.z, b.mask, missing_rate=0.3),
        lambda *_: pllkit.NoiseAwareLoss(),
    ),
    row(
        "noise-aware ensemble",
        2.5,
        lambda b: F.soft_cross_entropy(b.z, F.noise_aware_posterior(b.z, b.mask, missing_rate=0.3).lerp_(b.w, 0.5)),
        pllkit.NoiseAwareEnsembleLoss,
    ),
    row("CAVL", 2, lambda b: F.cavl_loss(b.z, b.mask), pllkit.CavlLoss),
    *(
        row(
            f"LWS, {link}",
            2.5,
            lambda b, link=link: F.lws_loss(b.z, b.mask, b.lws, link=link),
            partial(pllkit.LwsLoss, link=link),
        )
        for link in ("sigmoid", "cross_entropy")
    ),
    row("PLCR", 2.5, lambda b: F.plcr_loss(b.views, b.mask, b.w), pllkit.PlcrLoss, all_views, views),
    row("FREDIS", 2.5, lambda b: F.fredis_loss(b.views, b.mask, b.w), pllkit.FredisLoss, all_views, views),
    row("DIRK", 2.5, lambda b: F.dirk_loss(b.z, b.teacher, b.mask)),
    *(
        row(f"average {base}", 2.5, lambda b, base=base: F.average_loss(b.z, b.mask, base=base))
        for base in ("mae", "mse", "gce", "ce")
    ),
    row("EXP", 2.5, lambda b: F.exp_loss(b.z, b.mask)),
    row("LOG", 2.5, lambda b: F.log_loss(b.z, b.mask)),
    row(
        "ALIM",
        2.5,
        lambda b: F.soft_cross_entropy(b.z, F.alim_target(b.z, b.mask, noncandidate_weight=0.3)),
        pllkit.AlimLoss,
    ),
    row(
        "IDGP",
        2.5,
        lambda b: F.idgp_loss(b.z, b.a, b.mask, b.w, b.w),
        pllkit.IdgpLoss,
        two_networks,
        lambda b: (*b.plain, b.a),
    ),
    row(
        "VALEN",
        2.5,
        lambda b: F.valen_loss(b.z, b.a, b.mask, b.w, b.w),
        pllkit.ValenLoss,
        two_networks,
        lambda b: (*b.plain, b.a),
        lambda b: (*b.plain, b.w),
    ),
    row(
        "REF",
        2,
        lambda b: F.ref_loss(b.f, b.w, b.pool, b.pool_w),
        lambda _, classes: pllkit.RefLoss(WIDTH, classes, QUEUE),
        info_nce,
        lambda b: (b.f, b.keys, b.w),
        lambda b: (b.keys, b.w),
    ),
    row(
        "PiCO",
        2,
        lambda b: F.pico_contrast_loss(b.f, b.w, b.pool, b.pool_w),
        partial(pllkit.PicoLoss, queue_size=QUEUE),
        info_nce,
        lambda b: (*b.plain, b.f, b.keys),
    ),
    row(
        "ABLE",
        2,
        lambda b: F.able_contrast_loss(b.pair, b.z, b.mask, b.w),
        pllkit.AbleLoss,
        batch_info_nce,
        lambda b: (*b.plain, b.pair),
    ),
]


def steps(loss, b):
    """The baseline's step, the function's and, where there is state, the module's with its update."""

    def backward(value):
        value.backward()
        for leaf in b.leaves:
            leaf.grad = None

    def module_step():
        backward(module(*loss.read(b)))
        module.update(*loss.write(b))

    module = loss.module and loss.module(EXAMPLES, b.mask.shape[1]).to(b.mask.device)
    return [
        lambda: backward(loss.baseline(b)),
        lambda: backward(loss.function(b).mean()),
        *[module_step] * bool(module),
    ]


def report(device, only, seconds):
    wait = torch.get_device_module(device).synchronize
    print(f"\n{torch.cuda.get_device_name() if device == 'cuda' else device}, threads: {torch.get_num_threads()}")
    print(
        "Each cell: ms, and its ratio to the baseline; in brackets the module with its update; ! is over the target.\n"
    )
    print_header("loss", "target", *(f"{size} x {classes}" for size, classes in SHAPES), "peak MB, ours / baseline")
    for loss in (loss for loss in ROWS if only.lower() in loss.name.lower()):
        cells, contrastive = [], loss.baseline in (info_nce, batch_info_nce)
        for size, classes in SHAPES[:2] if contrastive else SHAPES:
            functions = steps(loss, make_batch(size, classes, device))
            baseline, *ours = medians(functions, seconds, wait)
            limit = loss.target * (2 if classes == 10 and not contrastive else 1)
            ratios = [
                f"{time / baseline:.2f}" + "!" * (time / baseline > limit * scale) for scale, time in enumerate(ours, 1)
            ]
            cells.append(f"{ours[0] * 1e3:.2f}, **{ratios[0]}**" + "".join(f" ({ratio})" for ratio in ratios[1:]))
        memory = " / ".join(f"{torch_megabytes(function, device):.0f}" for function in functions[1::-1])
        print_row(loss.name, f"{loss.target}", *cells, *[""] * contrastive, memory)


def report_adaptive(device, seconds):
    """AdaptiveLoss learns from some batches only, and a median would hide that work. So this takes the mean."""
    print("\nAdaptiveLoss with its update, over cross-entropy: in its first two passes / after them.\n")
    print_header("noise", *(f"{size} x {classes}" for size, classes in SHAPES))
    wait = torch.get_device_module(device).synchronize
    for noise in ("auto", "random", "skewed", "instance", "class"):
        cells = []
        for size, classes in SHAPES:
            ratios = []
            for examples, rows_before in ((10**9, 0), (EXAMPLES, 2 * EXAMPLES)):
                module = pllkit.AdaptiveLoss(examples, classes, noise=noise)
                baseline, _, ours = steps(row("", 5, None, lambda *_, m=module: m), make_batch(size, classes, device))
                for _ in range(rows_before // size):
                    ours()
                baseline_time, our_time = medians([baseline, ours], seconds, wait, summary=statistics.mean)
                ratios.append(f"{our_time / baseline_time:.1f}")
            cells.append(" / ".join(ratios))
        print_row(f"`{noise}`", *cells)


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--only", default="", help="time the losses whose name holds this")
    flags.add_argument("--threads", type=int, default=1, help="CPU threads")
    flags.add_argument("--seconds", type=float, default=1.0, help="for each cell")
    flags.add_argument("--device", help="by default the CPU, and then CUDA if it is there")
    args = flags.parse_args(argv)
    torch.set_num_threads(args.threads)
    for device in [args.device] if args.device else ["cpu", *["cuda"] * torch.cuda.is_available()]:
        if args.only.lower() != "adaptive":
            report(device, args.only, args.seconds)
        if args.only.lower() in ("", "adaptive"):
            report_adaptive(device, args.seconds)


if __name__ == "__main__":
    main()
