"""Times an epoch of a linear head with each updater, beside the same with cross-entropy. Prints a Markdown table."""

import time

import numpy as np
import torch
from timing import print_header, print_row

from pllkit import CcLoss, FredisUpdater, LabelUpdater, corruption

ROWS, CLASSES, WIDTH, BATCH = 100_000, 1000, 384, 1024


def seconds_of_epoch(x, step, finish=lambda: None):
    """The head starts at zero, so its predictions are nearly flat."""
    head = torch.nn.Linear(WIDTH, CLASSES)
    for weights in head.parameters():
        torch.nn.init.zeros_(weights)
    optimizer = torch.optim.SGD(head.parameters(), 0.01)
    start = time.process_time()
    for index in torch.randperm(ROWS).split(BATCH):
        step(head(x[index]), index).backward()
        optimizer.step()
        optimizer.zero_grad()
    finish()
    return time.process_time() - start


def with_label_updater(x, sets):
    updater = LabelUpdater(sets)

    def step(logits, index):
        updater.observe(logits.softmax(-1), index)
        return torch.nn.functional.cross_entropy(logits, updater.targets[index])

    return seconds_of_epoch(x, step, updater.step)


def with_fredis(x, sets, **settings):
    updater = FredisUpdater(sets, **settings)
    loss_fn = CcLoss()

    def step(logits, index):
        updater.observe(logits.softmax(-1), index)
        return loss_fn(logits, updater.candidates[index])

    return seconds_of_epoch(x, step, updater.step)


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    labels = torch.from_numpy(np.random.default_rng(0).integers(CLASSES, size=ROWS))
    x = torch.randn(CLASSES, WIDTH)[labels] + torch.randn(ROWS, WIDTH)
    sets = corruption.unreliable(labels, CLASSES, missing_rate=0.1, flip_rate=0.004, seed=0)
    plain = seconds_of_epoch(x, lambda logits, index: torch.nn.functional.cross_entropy(logits, labels[index]))
    print_header("an epoch with", "seconds", "times that with cross-entropy")
    for name, seconds in {
        "`LabelUpdater`": with_label_updater(x, sets),
        "CC and `FredisUpdater`": with_fredis(x, sets),
        "CC and `FredisUpdater` with the paper's rule": with_fredis(x, sets, remove_threshold=0.5),
    }.items():
        print_row(name, f"{seconds:.1f}", f"{seconds / plain:.1f}")


if __name__ == "__main__":
    main()
