"""Trains AdaptiveLoss and its alternatives on five kinds of sets, and on a long tail with a few checked rows.

Flags that this script does not know go to the examples. Prints Markdown tables of the mean accuracy.
"""

import argparse
import contextlib
import io
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from timing import print_header, print_row

from pllkit import AdaptiveLoss, CcLoss, NoiseAwareLoss

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import augment
import data as data_sets
import harness
import models

BUDGET = "--data fashion-mnist --model mlp --epochs 16 --tune"
LONG_TAIL = "--missing-rate 0 --flip-rate 0.5 --imbalance 100"
KINDS = {
    "random": "--limit 12000 --missing-rate 0.3 --flip-rate 0.3",
    "class": "--limit 12000 --noise class-dependent",
    "skewed": "--limit 12000 --noise skewed",
    "instance": "--limit 12000 --noise instance-dependent --mean-size 7.4",
    "long_tail": f"{LONG_TAIL} --limit 5000",
}
CHECKED_PER_CLASS = 5


def train(run, loss_fn, repeat_checked=False):
    """The examples' loop on one weak view. Returns the network."""
    torch.manual_seed(run.args.seed)
    data, model = run.data, run.network().to(run.device)
    optimizer = run.optimizer(model)
    loss_fn.to(run.device)
    for epoch in run.epochs():
        for batch in run.batches(epoch, optimizer):
            index = loss_fn.with_checked(batch) if repeat_checked else batch
            logits, mask = model(augment.weak(data.x[index], data)), data.candidates[index].to(run.device)
            loss_fn(logits, mask, index).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(logits, mask, index)
    return model


def readings(name, run, loss_fn, **options):
    """Yield a name and a function from images to logits: as trained and, if the loss can, balanced."""
    model = train(run, loss_fn, **options)
    yield name, lambda x: run.predict(model, x)
    if isinstance(loss_fn, AdaptiveLoss):
        yield f"{name}, balanced", lambda x: loss_fn.cpu().balanced(run.predict(model, x))


def on_a_kind(run, kind):
    shape = run.data.candidates.shape
    yield from readings("`CcLoss`", run, CcLoss())
    yield from readings("`NoiseAwareLoss`", run, NoiseAwareLoss())
    yield from readings("`AdaptiveLoss`, told the kind", run, AdaptiveLoss(*shape, noise=kind))
    yield from readings("`AdaptiveLoss`, auto", run, AdaptiveLoss(*shape))
    for name in ("records", "solar") if kind == "long_tail" else ():
        torch.manual_seed(run.args.seed)
        method = run.build(name)
        run.fit(method, optimizer=run.optimizer(method))
        yield f"`{name}`", lambda x, method=method: run.predict(models.Mean(method.classifiers()), x)


def with_checked_rows(run, _):
    """The true labels of the first few rows of each class stand in for a person's answers."""
    labels, shape = run.data.labels, run.data.candidates.shape
    rows = torch.cat([(labels == label).nonzero()[:CHECKED_PER_CLASS, 0] for label in labels.unique()])
    checked = torch.full_like(labels, -1).index_copy(0, rows, labels[rows])
    yield from readings("no checked rows", run, AdaptiveLoss(*shape))
    yield from readings("`checked=`", run, AdaptiveLoss(*shape, checked=checked))
    yield from readings("and `with_checked`", run, AdaptiveLoss(*shape, checked=checked), repeat_checked=True)


def print_table(columns, contenders, seeds, flags):
    """A cell has the accuracy on the held-out images, and then on the test set."""
    scores = defaultdict(lambda: defaultdict(list))
    for column, settings in columns.items():
        for seed in seeds:
            args = harness.parser("").parse_args([*BUDGET.split(), *settings.split(), "--seed", seed, *flags])
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                run = harness.Run(args)
                scored = run.data, data_sets.clean(args.data, args.folder, tune=False)
                for name, predict in contenders(run, column):
                    right = [predict(part.test_x).argmax(-1) == part.test_labels for part in scored]
                    scores[name][column].append([100 * part.double().mean().item() for part in right])
    print_header("", *columns)
    for name, row in scores.items():
        print_row(name, *("{:.1f} / {:.1f}".format(*np.mean(row[key], 0)) if row[key] else "" for key in columns))


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    flags.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    flags.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    args, rest = flags.parse_known_args(argv)
    print_table({kind: KINDS[kind] for kind in args.kinds}, on_a_kind, args.seeds, rest)
    if "long_tail" in args.kinds:
        print()
        print_table({"a smaller long tail": f"{LONG_TAIL} --limit 3000"}, with_checked_rows, args.seeds, rest)


if __name__ == "__main__":
    main()
