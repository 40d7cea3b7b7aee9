"""Trains one small network with each loss and updater, and prints held-out accuracy as Markdown.

DATA holds the folders suite/ and real/. A quarter of each set is held out. Every contender has its defaults, steps
after every epoch from the first, and is scored after the last.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from loop_tasks import TASKS
from threadpoolctl import threadpool_limits
from torch.nn.functional import cross_entropy
from weak_labels import print_frame

import pllkit
from pllkit import FredisUpdater, LabelUpdater

BATCH = 64
EPOCHS = {"mlp": 30, "weighted": 30, "linear": 20, "short": 4}
LOSSES = {
    "CC": lambda *shape: pllkit.CcLoss(),
    "PRODEN": pllkit.ProdenLoss,
    "noise-aware": lambda *shape: pllkit.NoiseAwareLoss(),
    "adaptive": pllkit.AdaptiveLoss,
    "FREDIS": pllkit.ProdenLoss,
}
CONTENDERS = ["CE", *LOSSES, "updater", "hidden", "features"]


class OnLabels:
    """Cross-entropy on the plain label."""

    updater = None

    def __init__(self, task, weight):
        self.labels = torch.tensor(task.plain).long()
        self.weight = weight

    def __call__(self, logits, index, hidden):
        return cross_entropy(logits, self.labels[index], self.weight, ignore_index=-1, reduction="none").mean()


class OnSets:
    """A loss on the sets, which FREDIS also rewrites."""

    def __init__(self, task, name):
        self.sets = task.sets
        self.loss_fn = LOSSES[name](*self.sets.shape)
        self.updater = FredisUpdater(self.sets) if name == "FREDIS" else None

    def __call__(self, logits, index, hidden):
        if self.updater:
            self.sets = self.updater.candidates
            self.updater.observe(logits.softmax(-1), index)
        mask = self.sets[index]
        loss = self.loss_fn(logits, mask, index)
        self.loss_fn.update(logits, mask, index)
        return loss


class OnTargets:
    """Cross-entropy on soft labels. The updater may also see the hidden vectors, or the features."""

    def __init__(self, task, name, weight):
        self.updater = LabelUpdater(task.given, features=task.features if name == "features" else None, **task.told)
        self.shows_hidden = name == "hidden"
        self.weight = weight

    def __call__(self, logits, index, hidden):
        self.updater.observe(logits.softmax(-1), index, features=hidden if self.shows_hidden else None)
        return cross_entropy(logits, self.updater.targets[index], self.weight)


def objective(name, task):
    weight = None
    if task.loop == "weighted":  # as from a user who knows how rare each class is
        counts = torch.tensor(np.bincount(task.truth, minlength=task.sets.num_classes)).clamp_min(1).float()
        weight = counts.mean() / counts
    if name == "CE":
        return OnLabels(task, weight)
    if name in LOSSES:
        return OnSets(task, name)
    return OnTargets(task, name, weight)


def network(task):
    """Return the body and the head."""
    width, num_classes = task.features.shape[1], task.sets.num_classes
    if task.loop == "linear":
        return torch.nn.Identity(), torch.nn.Linear(width, num_classes)
    body = torch.nn.Sequential(torch.nn.Linear(width, 256), torch.nn.ReLU())
    return body, torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Linear(256, num_classes))


def fit_and_predict(name, task, features, seed):
    """Return the predicted classes for ``features``, and the updater if there is one."""
    mean, spread = task.features.mean(0), task.features.std(0) + 1e-6
    x, fresh = (torch.tensor((table - mean) / spread).float() for table in (task.features, features))
    torch.manual_seed(seed)
    body, head = network(task)
    optimizer = torch.optim.AdamW([*body.parameters(), *head.parameters()], 3e-3, weight_decay=0.1, fused=True)
    loss = objective(name, task)
    for _ in range(EPOCHS[task.loop]):
        for index in torch.randperm(len(x)).split(BATCH):
            hidden = body(x[index])
            loss(head(hidden), index, hidden).backward()
            optimizer.step()
            optimizer.zero_grad()
        if loss.updater:
            loss.updater.step()
    return head.eval()(body(fresh)).argmax(1).numpy(), loss.updater


def lacking(sets, truth):
    """The percentage of the sets that lack their true label."""
    known = np.flatnonzero(truth >= 0)
    return 100 * (~sets.to_numpy()[known, truth[known]]).mean()


def measure(tasks, contenders, seed):
    rows = {}
    for task in tasks:
        train, test = task.split(seed)
        scores = rows[task.family, task.name] = {}
        for name in contenders:
            labels, updater = fit_and_predict(name, train, test.features, seed)
            scores[name] = test.score(labels)
            if name == "FREDIS":
                scores["lacking before"] = lacking(train.sets, train.truth)
                scores["after"] = lacking(updater.candidates, train.truth)
    return pd.DataFrame(rows).T


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    flags.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    flags.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    args = flags.parse_args(argv)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # the losses are also run where they warn
    with threadpool_limits(1):
        runs = [
            measure((task for name in args.tasks for task in TASKS[name](args.data, seed)), args.contenders, seed)
            for seed in args.seeds
        ]
    table = (sum(runs) / len(runs)).sort_index(level=0, sort_remaining=False)
    print_frame(table.groupby(level=0).mean(), "labels")
    print_frame(table, "labels", "set")


if __name__ == "__main__":
    main()
