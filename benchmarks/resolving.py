"""Times the default model beside its peers, and prints a Markdown table.

    python benchmarks/resolving.py [--data DATA] [--large] [--cases ...]

Each fit runs in a process of its own, on one thread, so that its peak memory is its own. Times are processor time.
With DATA, the first row uses Banking77's texts in DATA/weak. --large adds the two largest
cases, which take a quarter of an hour and 2 GB of disk. The peer for votes needs: pip install crowd-kit
"""

import argparse
import importlib.util
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from threadpoolctl import threadpool_limits
from timing import print_header, print_row

from pllkit import Annotations, CandidateSet, PartialLabelClassifier

SEPARATION = 3.5  # of a class's centre from the origin, in deviations of the noise; the classes then overlap a little


def made_up(folder, rows, width, classes, size):
    """Gaussian classes in a memory-mapped file, with up to ``size`` candidates a row: the truth, and random ones."""
    rng = np.random.default_rng(0)
    centres, truth = rng.normal(size=(classes, width)) * SEPARATION / width**0.5, rng.integers(classes, size=rows)
    features = np.lib.format.open_memmap(folder / "features.npy", "w+", np.float32, (rows, width))
    for start in range(0, rows, 10_000):
        part = centres[truth[start : start + 10_000]]
        features[start : start + 10_000] = part + rng.standard_normal(part.shape, np.float32)
    ids = rng.permuted(np.c_[truth, rng.integers(classes, size=(rows, size - 1))], axis=1)
    return features, CandidateSet.from_padded(ids, num_classes=classes), ids[:, 0], truth


def banking(data):
    from pllkit import io
    from pllkit.encoders import TextEncoder

    file = io.read(data / "weak" / "banking77.train.csv", text="text", ranked=True)
    first = [file.candidates.classes.index(cell.split(";")[0]) for cell in file.table["candidates"]]
    return TextEncoder().encode(file.texts), file.annotations, np.array(first), file.truth


def votes(items=200_000, per_item=5, workers=2000, classes=5):
    rng = np.random.default_rng(0)
    truth, task = rng.integers(classes, size=items), np.arange(items).repeat(per_item)
    worker = (rng.integers(workers, size=(items, 1)) + np.arange(per_item)).ravel() % workers
    right = rng.random(len(task)) < rng.uniform(0.2, 0.9, workers)[worker]
    label = np.where(right, truth[task], rng.integers(classes, size=len(task)))
    return None, pd.DataFrame({"task": task, "worker": worker, "label": label}), None, truth


# A name, what it is, and the rows, columns, classes and candidates a row of made-up data.
CASES = {
    "banking": ("Banking77's vectors, 4,000 x 384, 77 classes", None),
    "random": ("4,000 x 384, 77 classes, random candidates", (4000, 384, 77, 3)),
    "medium": ("20,000 x 384, 20 classes", (20_000, 384, 20, 3)),
    "tenfold": ("200,000 x 384, 20 classes", (200_000, 384, 20, 3)),
    "small": ("2,000 x 20, 10 classes", (2000, 20, 10, 3)),
    "classes": ("2,000 x 64, 1,000 classes", (2000, 64, 1000, 5)),
    "votes": ("1,000,000 votes, 200,000 items, no features", None),
    "wide": ("200,000 x 64, 1,000 classes, 5 candidates a row", (200_000, 64, 1000, 5)),
    "million": ("1,000,000 x 384, memory-mapped, 100 classes", (1_000_000, 384, 100, 3)),
}
LARGE, WITH_A_REGRESSION = ("tenfold", "wide", "million"), ("banking", "random", "medium", "small")


def ours(features, labels, first):
    if features is None:
        labels = Annotations.from_long(labels["task"], labels["worker"], labels["label"])
    model = PartialLabelClassifier(random_state=0).fit(features, labels)
    return model.label_probs_.argmax(1)


def peer(features, labels, first):
    """What a user of cleanlab runs, on one label a row, or crowd-kit's Dawid-Skene."""
    if features is None:
        from crowdkit.aggregation import DawidSkene

        return DawidSkene().fit_predict(labels).sort_index().to_numpy()
    folds = KFold(5, shuffle=True, random_state=0)
    return cross_val_predict(LogisticRegression(max_iter=1000), np.float64(features), first, cv=folds)


def measure(fit, case, args):
    """The seconds, the process's peak gigabytes and the share of right labels."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        sizes = CASES[case][1]
        *given, truth = made_up(Path(folder), *sizes) if sizes else votes() if case == "votes" else banking(args.data)
        start = time.process_time()
        labels = fit(*given)
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return seconds, peak, (labels == truth).mean()


def in_a_new_process(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--cases", nargs="+", choices=CASES)
    args = parser.parse_args()
    usual = [case for case in CASES if (args.large or case not in LARGE) and (args.data or case != "banking")]
    print()
    print_header("work", "seconds", "peak GB", "right", "peer's seconds", "peer's right", "ratio of times")
    for case in args.cases or usual:
        seconds, peak, right = in_a_new_process(ours, case, args)
        beside = ["", "", ""]
        if case in WITH_A_REGRESSION or (case == "votes" and importlib.util.find_spec("crowdkit")):
            its_seconds, _, its_right = in_a_new_process(peer, case, args)
            beside = [f"{its_seconds:.2f}", f"{its_right:.1%}", f"{seconds / its_seconds:.2f}"]
        print_row(CASES[case][0], f"{seconds:.1f}", f"{peak:.2f}", f"{right:.1%}", *beside)


if __name__ == "__main__":
    main()
