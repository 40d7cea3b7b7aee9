"""Trains one small network with each loss and with LabelUpdater, and prints held-out accuracy as Markdown.

DATA holds the folders suite/ and real/. A quarter of each set is held out. Every run has the same settings, and is
scored after its last epoch.
"""

import argparse
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits
from torch.nn.functional import cross_entropy
from weak_labels import print_frame
from weak_sets import suite_cases

import pllkit
from pllkit import Annotations, CandidateSet, LabelUpdater, corruption

EPOCHS, BATCH = 40, 64
PLAIN, DEFAULT = "cross-entropy", "default model"
LOSSES = {
    "CC": lambda *shape: pllkit.CcLoss(),
    "PRODEN": pllkit.ProdenLoss,
    "noise-aware": lambda *shape: pllkit.NoiseAwareLoss(),
    "adaptive": pllkit.AdaptiveLoss,
}
CONTENDERS = [PLAIN, *LOSSES, "updater", "updater, features", DEFAULT]


@dataclass(frozen=True)
class Task:
    """``plain`` is what cross-entropy trains on: a class id for each row, or -1. ``told`` goes to pllkit's model."""

    family: str
    name: str
    features: np.ndarray
    given: Annotations | CandidateSet
    plain: np.ndarray
    truth: np.ndarray
    told: dict = field(default_factory=dict)
    background: int | None = None  # with this class, the score is the F1 of the others

    def take(self, rows):
        arrays = {name: getattr(self, name)[rows] for name in ("features", "plain", "truth")}
        return replace(self, given=self.given.take(rows), **arrays)

    def score(self, labels):
        labels, truth = labels[self.truth >= 0], self.truth[self.truth >= 0]
        if self.background is None:
            return 100 * (labels == truth).mean()
        return 100 * f1_score(truth, labels, labels=np.setdiff1d(truth, self.background), average="micro")


def objective(name, task):
    """Return the loss of a batch, as a function of its logits and row numbers, and what to call after an epoch."""
    if name == PLAIN:
        labels = torch.tensor(task.plain).long()

        def on_labels(logits, index):
            return cross_entropy(logits, labels[index], ignore_index=-1, reduction="none").mean()

        return on_labels, lambda: None
    if name in LOSSES:
        sets = getattr(task.given, "candidates", task.given)
        loss_fn = LOSSES[name](*sets.shape)

        def on_sets(logits, index):
            loss = loss_fn(logits, mask := sets[index], index)
            loss_fn.update(logits, mask, index)
            return loss

        return on_sets, lambda: None
    updater = LabelUpdater(task.given, features=task.features if name.endswith("features") else None, **task.told)

    def on_targets(logits, index):
        updater.observe(logits.softmax(-1), index)
        return cross_entropy(logits, updater.targets[index])

    return on_targets, updater.step


def fit_and_predict(name, task, features, seed):
    if name == DEFAULT:
        classifier = pllkit.PartialLabelClassifier(random_state=seed, **task.told).fit(task.features, task.given)
        return np.array([task.given.classes.index(label) for label in classifier.predict(features)])
    mean, spread = task.features.mean(0), task.features.std(0) + 1e-6
    x, fresh = (torch.tensor((table - mean) / spread).float() for table in (task.features, features))
    torch.manual_seed(seed)
    hidden = torch.nn.Linear(x.shape[1], 256), torch.nn.ReLU(), torch.nn.Dropout(0.3)
    network = torch.nn.Sequential(*hidden, torch.nn.Linear(256, task.given.shape[1]))
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3, weight_decay=0.1, fused=True)
    loss, after_epoch = objective(name, task)
    for _ in range(EPOCHS):
        for index in torch.randperm(len(x)).split(BATCH):
            loss(network(x[index]), index).backward()
            optimizer.step()
            optimizer.zero_grad()
        after_epoch()
    return network.eval()(fresh).argmax(1).numpy()


def annotated(data, seed):
    for case in suite_cases(data):
        if case.features is not None and "," not in case.name:
            parts = case.features, case.annotations(), case.plain(seed), case.truth
            yield Task(case.family, case.name, *parts, {"source": case.source})


def of_sets(family, name, features, sets, truth, seed):
    """Cross-entropy trains on a candidate drawn by lot, and leaves out the rows that have every class."""
    mask = sets.to_numpy()
    lot = (np.random.default_rng(seed).random(mask.shape) * mask).argmax(1)
    return Task(family, name, features, sets, np.where(mask.all(1), -1, lot), truth)


def real_sets(data, seed):
    for name in ("lost", "msrcv2", "birdsong"):
        file = pllkit.io.read(data / "real" / f"{name}.mat")
        yield of_sets("real sets", name, file.features, file.candidates, file.truth, seed)


def made_up_sets(data, seed):
    rng, (pixels, digits) = np.random.default_rng(seed), load_digits(return_X_y=True)
    for name, rate in (("digits, random sets", 0), ("digits, 30% of true labels missing", 0.3)):
        sets = corruption.unreliable(digits, 10, missing_rate=rate, flip_rate=0.3, seed=rng)
        yield of_sets("made-up sets", name, pixels, sets, digits, seed)

    with np.load(data / "suite" / "ag_news_minilm.npz") as arrays:
        vectors, topics = arrays["x"].astype(np.float32), arrays["truth"].astype(int)
    true = topics[:, None] == np.arange(4)
    few = true | (rng.random((len(true), 1)) > 1 / 30)
    yield of_sets("made-up sets", "AG News, 1 row in 30 labelled", vectors, CandidateSet(few), topics, seed)
    asked = rng.integers(3, size=(len(true), 1)) == np.arange(4)  # no source asks about the last class
    merged = CandidateSet(np.where((asked & true).any(1, keepdims=True), asked, ~asked))
    yield of_sets("made-up sets", "AG News, three yes-or-no sources", vectors, merged, topics, seed)

    tags = rng.choice(5, 6000, p=[0.85, *[0.15 / 4] * 4])
    words = 0.7 * rng.normal(size=(5, 32))[tags] + rng.normal(size=(len(tags), 32))
    matched = np.where(rng.random(len(tags)) < 0.6, tags, 0)  # a dictionary knows six names in ten
    sets = CandidateSet((matched[:, None] == np.arange(5)) | (matched[:, None] == 0))
    for name, value in {"class_shares": [0.8, 0.05, 0.05, 0.05, 0.05], "otherwise": 0}.items():
        yield Task("made-up sets", f"tokens (F1), told `{name}`", words, sets, matched, tags, {name: value}, 0)


TASKS = {"annotated": annotated, "real": real_sets, "made_up": made_up_sets}


def measure(tasks, contenders, seed):
    rows = {}
    for task in tasks:
        held, kept = np.split(np.random.default_rng(seed).permutation(len(task.truth)), [len(task.truth) // 4])
        train, test = task.take(kept), task.take(held)
        scores = {name: test.score(fit_and_predict(name, train, test.features, seed)) for name in contenders}
        rows[task.family, task.name] = scores
    return pd.DataFrame(rows).T


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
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
