"""Time ``pllkit.io.read`` against ``pandas.read_csv`` on made-up CSV files of a million rows.

Run ``python benchmarks/reading.py``. Both readers use one thread, and the clock is the process's CPU time.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pllkit.io


def label_cells(rng: np.random.Generator, rows: int, classes: int, spell: Callable[[list[str]], str]) -> list[str]:
    picks = rng.integers(0, classes, (rows, 4)).tolist()
    sizes = rng.integers(1, 5, rows).tolist()
    return [spell([f"class{k}" for k in row[:size]]) for row, size in zip(picks, sizes, strict=True)]


def cases(rows: int) -> Iterator[tuple[str, pd.DataFrame, dict, dict]]:
    """Yield a description, the table, how it is spelt, and the arguments of ``read``."""
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(rows, 10)).round(4)).add_prefix("x")
    narrow = wide.iloc[:, :2]
    usual = label_cells(rng, rows, 10, ";".join)
    yield "2 features, 10 classes as `a;b`", narrow.assign(labels=usual), {}, {}
    yield "10 features, 10 classes as `a;b`", wide.assign(labels=usual), {}, {}
    gaps = wide.mask(rng.random(wide.shape) < 0.05).assign(labels=usual)
    yield "the same with decimal commas and gaps", gaps, {"sep": ";", "decimal": ","}, {}
    yield "2 features, 1,000 classes as `a;b`", narrow.assign(labels=label_cells(rng, rows, 1000, ";".join)), {}, {}
    yield "2 features, 1,000 classes as `['a', 'b']`", narrow.assign(labels=label_cells(rng, rows, 1000, str)), {}, {}
    marks = pd.DataFrame((rng.random((rows, 10)) < 0.2) | np.eye(10, dtype=bool)[rng.integers(0, 10, rows)], dtype=int)
    marks = marks.add_prefix("class")
    yield "2 features, 10 columns of 0/1", narrow.join(marks), {}, {"candidates": list(marks)}
    votes = pd.DataFrame(rng.choice(["cat", "dog", "fox", "owl"], (rows, 3))).add_prefix("vote")
    yield "2 features, 3 columns of votes", narrow.join(votes), {}, {}


def seconds(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the best time counts")
    options = parser.parse_args(argv)
    print(f"| {options.rows:,} rows | `pandas.read_csv` | `pllkit.io.read` | ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, frame, spelling, arguments in cases(options.rows):
            frame.to_csv(path, index=False, **spelling)
            theirs = seconds(partial(pd.read_csv, path, **spelling), options.repeats)
            ours = seconds(partial(pllkit.io.read, path, **arguments), options.repeats)
            print(f"| {name} | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
