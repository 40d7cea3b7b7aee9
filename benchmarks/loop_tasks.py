"""The labels on which loops.py trains: real votes, real sets, and real rows whose labels we corrupt."""

from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from weak_sets import suite_cases

import pllkit
from pllkit import Annotations, CandidateSet, corruption

# Each has the rows, the kind of sets, and the loop.
CORRUPTED = [
    ("digits", "false candidates", "mlp"),
    ("digits", "30% missing", "mlp"),
    ("digits", "50% missing", "mlp"),
    ("digits", "30% wrong labels", "mlp"),
    ("digits", "two popular classes", "mlp"),
    ("digits", "long tail", "weighted"),
    ("digits", "30% missing", "short"),
    ("ag_news_minilm", "clean labels", "mlp"),
    ("ag_news_minilm", "1 row in 30 labelled", "mlp"),
    ("ag_news_minilm", "yes-or-no sources", "mlp"),
    ("ag_news_minilm", "long tail", "weighted"),
    ("fomc_gpt4", "clean labels", "mlp"),
    ("caltech_gpt4v", "30% missing", "mlp"),
    ("clinc_e5", "30% missing", "linear"),
    ("clinc_e5", "false candidates", "short"),
    ("banking_minilm", "look-alikes", "linear"),
]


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
    loop: str = "mlp"
    tail_ratio: float | None = None  # of the commonest class to the rarest, among the training rows alone
    background: int | None = None  # with this class, the score is the F1 of the others

    @property
    def sets(self):
        return getattr(self.given, "candidates", self.given)

    def take(self, rows):
        arrays = {name: getattr(self, name)[rows] for name in ("features", "plain", "truth")}
        return replace(self, given=self.given.take(rows), **arrays)

    def split(self, seed):
        """Return the training rows, and a quarter to score on."""
        held, kept = np.split(np.random.default_rng(seed).permutation(len(self.truth)), [len(self.truth) // 4])
        if self.tail_ratio:
            kept = kept[
                corruption.long_tailed(self.truth[kept], self.sets.num_classes, ratio=self.tail_ratio, seed=seed)
            ]
        return self.take(kept), self.take(held)

    def score(self, labels):
        labels, truth = labels[self.truth >= 0], self.truth[self.truth >= 0]
        if self.background is None:
            return 100 * (labels == truth).mean()
        return 100 * f1_score(truth, labels, labels=np.setdiff1d(truth, self.background), average="micro")


def annotated(data, seed):
    for case in suite_cases(data):
        if case.features is not None and "," not in case.name:
            parts = case.features, case.annotations(), case.plain(seed), case.truth
            yield Task(case.family, case.name, *parts, {"source": case.source})


def of_sets(family, name, features, sets, truth, seed):
    """Cross-entropy trains on a candidate drawn by lot, and leaves out the rows that have every class."""
    mask = sets.to_numpy()
    lot = (np.random.default_rng([seed, 1]).random(mask.shape) * mask).argmax(1)
    return Task(family, name, features, sets, np.where(mask.all(1), -1, lot), truth)


def real_sets(data, seed):
    for name in ("lost", "msrcv2", "birdsong"):
        file = pllkit.io.read(data / "real" / f"{name}.mat")
        yield of_sets("real sets", name, file.features, file.candidates, file.truth, seed)


def clean_rows(data, name):
    if name == "digits":
        return load_digits(return_X_y=True)
    with np.load(data / "suite" / f"{name}.npz") as arrays:
        return arrays["x"].astype(np.float32), arrays["truth"].astype(int)


def corrupt(kind, features, truth, seed):
    num_classes = truth.max() + 1
    true = truth[:, None] == np.arange(num_classes)
    rng = np.random.default_rng([seed, 2])
    flip_rate = min(0.3, 5 / num_classes)
    rates = {
        "clean labels": (0, 0),
        "30% wrong labels": (0.3, 0),
        "false candidates": (0, flip_rate),
        "long tail": (0.1, flip_rate),
        "30% missing": (0.3, flip_rate),
        "50% missing": (0.5, flip_rate),
    }
    if kind in rates:
        missing_rate, flip_rate = rates[kind]
        return corruption.unreliable(truth, num_classes, missing_rate=missing_rate, flip_rate=flip_rate, seed=rng)
    if kind == "two popular classes":
        chances = np.where(np.arange(num_classes) < 2, 0.7, 0.1)
        return corruption.class_dependent(truth, np.tile(chances, (num_classes, 1)), seed=rng)
    if kind == "look-alikes":
        log_probs = GaussianNB().fit(features, truth).predict_log_proba(features)
        soft = np.exp(log_probs / np.sqrt(features.shape[1]))  # naive Bayes is far too sure
        return corruption.instance_dependent(truth, soft / soft.sum(1, keepdims=True), rate=flip_rate, seed=rng)
    if kind == "1 row in 30 labelled":
        return CandidateSet(true | (rng.random((len(truth), 1)) > 1 / 30))
    # Yes-or-no sources: each row is asked about one class, and never about the last.
    asked = rng.integers(num_classes - 1, size=(len(truth), 1)) == np.arange(num_classes)
    return CandidateSet(np.where((asked & true).any(1, keepdims=True), asked, ~asked))


def corrupted(data, seed):
    for name, kind, loop in CORRUPTED:
        features, truth = clean_rows(data, name)
        sets = corrupt(kind, features, truth, seed)
        task = of_sets("corrupted", f"{name.split('_')[0]}, {kind}, {loop}", features, sets, truth, seed)
        yield replace(task, loop=loop, tail_ratio=20 if kind == "long tail" else None)


def tokens(data, seed):
    """Made-up words, most of no entity. A dictionary knows six names in ten, and any other word may be anything."""
    rng = np.random.default_rng([seed, 3])
    tags = rng.choice(5, 6000, p=[0.85, *[0.15 / 4] * 4])
    words = 0.7 * rng.normal(size=(5, 32))[tags] + rng.normal(size=(len(tags), 32))
    matched = np.where(rng.random(len(tags)) < 0.6, tags, 0)
    sets = CandidateSet((matched[:, None] == np.arange(5)) | (matched[:, None] == 0))
    for name, value in {"class_shares": [0.8, 0.05, 0.05, 0.05, 0.05], "otherwise": 0}.items():
        yield Task("tokens", f"F1, told `{name}`", words, sets, matched, tags, {name: value}, background=0)


TASKS = {"annotated": annotated, "real": real_sets, "corrupted": corrupted, "tokens": tokens}
