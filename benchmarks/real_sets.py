"""Measures the estimator on real candidate sets, and prints each table as Markdown.

    python benchmarks/real_sets.py DATA accuracy|resolve|digits [--sets ...] [--splits N] [--store FILE]

DATA holds real/{lost,msrcv2,birdsong,fgnet,italian}.mat and crowd/{music,leaves}.npz. True labels are used for
scoring and nothing else. Times are process CPU time, on one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from pllkit import Annotations, corruption, io
from pllkit.estimator import PartialLabelClassifier
from pllkit.evaluation import compare, resolve

CLASSIC, CROWD = ["lost", "msrcv2", "birdsong"], ["music", "leaves"]


def majority_shares(votes):
    """The chance that each class is the majority vote, when ties are broken at random."""
    leaders = votes == votes.max(1, keepdims=True)
    return leaders / leaders.sum(1, keepdims=True)


class OnMajorityVote(BaseEstimator):
    """An ordinary classifier, trained on each row's most frequent vote."""

    def __init__(self, classifier, random_state=0):
        self.classifier = classifier
        self.random_state = random_state

    def fit(self, features, candidates, annotations):
        votes = annotations.counts().toarray()
        ties = np.random.default_rng(self.random_state).random(votes.shape)
        self.fitted_ = clone(self.classifier).fit(features, (votes + ties / 2).argmax(1))
        self.num_classes_ = candidates.num_classes
        return self

    def predict_proba(self, features):
        probs = np.zeros((len(features), self.num_classes_))
        probs[:, self.fitted_.classes_] = self.fitted_.predict_proba(features)
        return probs


def read(folder, name):
    return io.read(folder / "crowd" / f"{name}.npz" if name in CROWD else folder / "real" / f"{name}.mat")


def print_table(head, rows):
    print(f"| {' | '.join(head)} |\n|{'---|' * len(head)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def labels_of(data):
    """Votes go in as counts, without their annotators' names."""
    return data.candidates if data.annotations is None else Annotations.from_counts(data.annotations.counts())


def run(args, data, methods):
    options = {"truth": data.truth, "splits": args.splits, "seed": args.seed, "store": args.store}
    return compare(data.features, labels_of(data), methods, **options)


def spread(values):
    return f"{100 * values.mean():.2f}" + (f" ± {100 * values.std():.2f}" if len(values) > 1 else "")


def accuracy_table(args):
    """Test accuracy of the default, and on the crowd sets of two classifiers trained on the majority vote."""

    def rows():
        for name in args.sets or [*CLASSIC, "fgnet", "italian", *CROWD]:
            methods = {"default": "auto"}
            if name in CROWD:
                methods["default on the majority vote"] = OnMajorityVote(PartialLabelClassifier())
                methods["random forest on the majority vote"] = OnMajorityVote(RandomForestClassifier(200))
            result = run(args, read(args.data, name), methods)
            for method, p_value in zip(methods, result.to_frame()["p_value"], strict=True):
                runs = result.runs[result.runs["method"] == method]
                scores = [spread(runs["accuracy"]), "" if np.isnan(p_value) else f"{p_value:.3f}"]
                costs = [f"{100 * runs['calibration_error'].mean():.1f}", f"{runs['cpu_seconds'].mean():.0f}"]
                yield [name, method, str(args.splits), *scores, *costs]

    print_table(["set", "method", "splits", "accuracy", "p", "calibration error", "CPU s a fit"], rows())


def recovery(name, features, labels, truth, seed):
    candidates = getattr(labels, "candidates", labels)
    start = time.process_time()
    result = resolve(features, labels, seed=seed)
    seconds = time.process_time() - start
    right, missing = result.label_probs.argmax(1) == truth, ~candidates.contains(truth)
    baseline = majority_shares(candidates.to_numpy() if labels is candidates else labels.counts().toarray())[
        np.arange(len(truth)), truth
    ]
    shares = right.mean(), baseline.mean(), missing.mean(), result.missing_rate
    shares = ["" if np.isnan(share) else f"{100 * share:.1f}" for share in shares]
    found = ["", ""]
    if missing.any() and result.missing_rate_supported:
        found = [f"{100 * right[missing].mean():.1f}", f"{roc_auc_score(missing, result.missing_prob):.3f}"]
    return [name, *shares, *found, f"{seconds:.0f}"]


RECOVERY = ["set", "right", "majority vote", "missing", "estimated", "right where missing", "AUC", "CPU s"]


def resolve_table(args):
    """The rows that ``resolve`` gets right. Without votes, the majority vote is a random candidate."""
    sets = ((name, read(args.data, name)) for name in args.sets or CLASSIC + CROWD)
    rows = (recovery(name, data.features, labels_of(data), data.truth, args.seed) for name, data in sets)
    print_table(RECOVERY, rows)


def digits_table(args):
    features, truth = load_digits(return_X_y=True)

    def row(missing_rate, seed):
        sets = corruption.unreliable(
            truth, 10, missing_rate=missing_rate, flip_rate=0.2, seed=np.random.default_rng(seed)
        )
        return recovery(f"digits ({missing_rate}, 0.2), seed {seed}", features, sets, truth, seed)

    print_table(RECOVERY, (row(rate, args.seed + step) for rate in (0.3, 0.2) for step in range(3)))


TABLES = {"accuracy": accuracy_table, "resolve": resolve_table, "digits": digits_table}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--sets", nargs="+", choices=[*CLASSIC, "fgnet", "italian", *CROWD])
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", type=Path, help="keep finished runs in this file, and resume from it")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        TABLES[args.table](args)


if __name__ == "__main__":
    main()
