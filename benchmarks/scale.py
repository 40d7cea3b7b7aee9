"""Times the tables at a tenth of their target size and at all of it. Needs about 2 GB."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import scipy.special
import torch
from memory import numpy_megabytes, torch_megabytes
from timing import medians, print_header, print_row

import pllkit
from pllkit import Annotations, CandidateSet, FredisUpdater, LabelUpdater, corruption

RNG = np.random.default_rng(0)
SOFT_SIZES = (256, 10, 50_000), (256, 100, 50_000), (1024, 1000, 50_000), (1024, 1000, 100_000)


def five_of_ten_thousand(rows):
    return RNG.integers(2000, size=(rows, 5), dtype=np.int16) + np.arange(0, 10_000, 2000, dtype=np.int16)


def build_sets(rows):
    ids = five_of_ten_thousand(rows)
    return lambda: CandidateSet.from_padded(ids, num_classes=10_000)


def corrupt(rows):
    labels = RNG.integers(1000, size=rows)
    return lambda: corruption.unreliable(labels, 1000, missing_rate=0.3, flip_rate=0.004, seed=0)


def observe_and_step(rows):
    updater = FredisUpdater(corrupt(rows)())
    probs = scipy.special.softmax(6 * RNG.normal(size=(1000, 1000)), 1).astype(np.float32)

    def work():
        for start in range(0, rows, 1000):
            updater.observe(probs, np.arange(start, start + 1000))
        updater.step()

    return work


def three_votes(rows, classes):
    truth, wrong = RNG.integers(classes, size=(rows, 1)), RNG.integers(classes, size=(rows, 3))
    labels = np.where(RNG.random((rows, 3)) < 0.7, truth, wrong)
    return Annotations.from_matrix(labels, classes=range(classes))


def soft_labels(rows):
    votes = three_votes(rows, 1000)
    probs = scipy.special.softmax(6 * RNG.normal(size=(1000, 1000)), 1).astype(np.float32)

    def work():
        updater = LabelUpdater(votes, source="people")
        for start in range(0, rows, 1000):
            updater.observe(probs, np.arange(start, start + 1000))
        updater.step()

    return work


def proden_state(rows):
    mask, logits = torch.from_numpy(build_sets(256)().to_numpy()), torch.randn(256, 10_000)

    def work():
        loss_fn, index = pllkit.ProdenLoss(rows, 10_000, max_candidates=5), torch.randint(rows, (256,))
        loss_fn(logits, mask, index)
        loss_fn.update(logits, mask, index)

    return work


def measure(prepare, rows):
    """The median seconds of three runs, and the peak megabytes of a fourth."""
    times = []
    for _ in range(3):
        work, start = prepare(rows), time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.median(times), (torch_megabytes if prepare is proden_state else numpy_megabytes)(prepare(rows))


def growth():
    print_header("work", "rows", "seconds", "peak MB", "times a tenth of the rows: time, memory")
    for name, prepare, rows in [
        ("`CandidateSet.from_padded`, 10,000 classes, 5 a row", build_sets, 10_000_000),
        ("`corruption.unreliable`, 1,000 classes, flip rate 0.004", corrupt, 1_000_000),
        ("`observe` all rows, then `step`, 1,000 classes", observe_and_step, 1_000_000),
        ("`LabelUpdater`, 1,000 classes, 3 votes a row: build, observe all, step", soft_labels, 1_000_000),
        ("`ProdenLoss(max_candidates=5)`, 10,000 classes: build, one batch", proden_state, 10_000_000),
    ]:
        small, large = (measure(prepare, size) for size in (rows // 10, rows))
        print_row(
            name,
            f"{rows:,}",
            f"{large[0]:.2f}",
            f"{large[1]:.0f}",
            f"{large[0] / small[0]:.1f}, {large[1] / small[1]:.1f}",
        )


def updater_step(flip_rate):
    labels = RNG.integers(100, size=50_000)
    sets = corruption.unreliable(labels, 100, missing_rate=0.3, flip_rate=flip_rate, seed=0)
    logits = (2 * RNG.normal(size=sets.shape) + 8 * np.eye(100)[labels]).astype(np.float32)
    probs = scipy.special.softmax(logits, 1)
    updaters = iter([FredisUpdater(sets) for _ in range(12)])
    functions = [lambda: next(updaters).step(probs), lambda: scipy.special.softmax(logits, 1)]
    times = medians(functions, 0)
    name = f"`FredisUpdater.step`, 50,000 x 100, flip rate {flip_rate} ({numpy_megabytes(functions[0]):.0f} MB)"
    return name, "`scipy.special.softmax`, float32", times


def lookup():
    both = [build_sets(rows)() for rows in (10_000_000, 10_000)]
    times = medians([lambda sets=sets: sets[RNG.integers(len(sets), size=256)] for sets in both])
    return "`candidates[index]`, 256 of 10,000,000 rows", "of 10,000 rows", times


def targets_and_observe(batch, classes, rows):
    updater, index = LabelUpdater(three_votes(rows, classes), source="people"), torch.randperm(rows)[:batch]
    logits, targets = torch.randn(batch, classes, requires_grad=True), updater.targets[index]
    probs = logits.softmax(-1)
    times = medians(
        [
            lambda: (updater.targets[index], updater.observe(probs, index)),
            lambda: torch.nn.functional.cross_entropy(logits, targets).backward(),
        ]
    )
    name = f"`LabelUpdater`'s lookup and `observe`, {batch} x {classes:,} of {rows:,} rows"
    return name, "cross-entropy, forward and backward", times


def imports():
    programs = "import pllkit", "import numpy, scipy.sparse"
    times = medians(
        [lambda program=program: subprocess.run([sys.executable, "-c", program], check=True) for program in programs]
    )
    return *(f"`{program}`" for program in programs), times


def lenet_step():
    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    import models

    sets = corruption.unreliable(RNG.integers(10, size=54_000), 10, missing_rate=0.3, flip_rate=0.3, seed=0)
    model = models.Network(*models.lenet((1, 28, 28)), 10).to(memory_format=torch.channels_last)
    optimizer, updater = torch.optim.SGD(model.parameters(), 0.01, 0.9), FredisUpdater(sets)
    loss_fn, views = pllkit.FredisLoss(*sets.shape), torch.randn(3 * 256, 1, 28, 28)

    def calls(view_logits):
        index = torch.randint(len(sets), (256,))
        mask = updater.candidates[index]
        loss_fn(view_logits, mask, index).backward()
        loss_fn.update(view_logits, mask, index)
        updater.observe(view_logits[0].softmax(-1), index)

    def step():
        calls(model(views).unflatten(0, (3, -1)))
        optimizer.step()
        optimizer.zero_grad()

    times = medians([lambda: calls(torch.randn(3, 256, 10, requires_grad=True)), step])
    return "pllkit's calls in a step of the FREDIS example", "the whole step, LeNet", times


def main():
    torch.set_num_threads(1)
    print()
    growth()
    print()
    print_header("work", "ms", "beside", "ms", "ratio")
    soft = [targets_and_observe(*size) for size in SOFT_SIZES]
    for name, other, (ours, theirs) in updater_step(0.05), updater_step(0.1), lookup(), *soft, imports(), lenet_step():
        print_row(name, f"{ours * 1e3:.2f}", other, f"{theirs * 1e3:.2f}", f"{ours / theirs:.3g}")


if __name__ == "__main__":
    main()
