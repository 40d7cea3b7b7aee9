"""Time ``pllkit.io.read`` against ``pandas.read_csv`` on made-up CSV files of a million rows.

Run ``python benchmarks/reading.py``. Both readers use one thread, and the clock is the process's CPU time. With
``--costly`` it instead shows the time and the peak memory of small files that ask for much, on Linux.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

import pllkit.io


def label_cells(rng: np.random.Generator, rows: int, classes: int, spell: Callable[[list[str]], str]) -> list[str]:
    picks = rng.integers(0, classes, (rows, 4)).tolist()
    sizes = rng.integers(1, 5, rows).tolist()
    return [spell([f"class{k}" for k in dict.fromkeys(row[:size])]) for row, size in zip(picks, sizes, strict=True)]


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
    yield "2 features, 10 columns of 0/1", narrow.join(marks), {}, {"candidates": list(marks), "keys": "classes"}
    votes = pd.DataFrame(rng.choice(["cat", "dog", "fox", "owl"], (rows, 3))).add_prefix("vote")
    yield "2 features, 3 columns of votes", narrow.join(votes), {}, {"features": "x*"}
    long = {"task": np.arange(rows) // 5, "worker": rng.integers(0, 3000, rows), "label": votes["vote0"]}
    yield "one row a vote, 5 votes an item", pd.DataFrame(long), {}, {}


def workbook(path: Path, rows: bytes) -> None:
    """Save a header and one row, followed by these rows of XML."""
    book = openpyxl.Workbook()
    for row in (["x", "labels"], [1, "a;b"]):
        book.active.append(row)
    book.save(plain := path.with_name("plain.xlsx"))
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", rows + b"</sheetData>"))


def costly_files(folder: Path, size: int) -> Iterator[tuple[str, Path]]:
    text, lines, sheet = folder / "a.csv", folder / "a.jsonl", folder / "a.xlsx"
    text.write_text("".join(f"x{i}," for i in range(size)) + "labels\n" + ("1.5," * size + "a;b\n") * 2)
    yield f"CSV of 2 rows and {size:,} columns", text
    lines.write_text("".join(json.dumps({"labels": ["a"], f"key{i}": 1}) + "\n" for i in range(size)))
    yield f"{size:,} JSON lines, each with a key of its own", lines
    rows = size * 23 // 20
    text.write_text("vote1,vote2\n" + "".join(f"c{i},c{i}\n" for i in range(rows)))
    yield f"{rows:,} rows of votes on as many classes", text
    row = '<row r="{0}"><c r="B{0}" t="inlineStr"><is><t>a</t></is></c><c r="XFD{0}" s="0"/></row>'
    workbook(sheet, "".join(map(row.format, range(3, size + 2))).encode())
    yield f"xlsx of {size:,} rows with empty cells in column XFD", sheet
    workbook(sheet, b"<row>" + b"<c/>" * 1300 * size + b"</row>")
    yield f"xlsx with {1300 * size:,} empty cells in a row", sheet


def cost(path: Path) -> str:
    """Read a file, and describe what this process has spent."""
    start, outcome = time.process_time(), "read"
    try:
        pllkit.io.read(path)
    except ValueError:
        outcome = "refused"
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return f"{outcome} | {time.process_time() - start:.1f} s | {int(peak.split()[1]) >> 10} MiB"


def show_costs(size: int) -> None:
    print("| file | result | time | peak memory |\n|---|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, path in costly_files(Path(folder), size):
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                print(f"| {name} | {fresh.apply(cost, (path,))} |", flush=True)


def read_votes(path: Path) -> pllkit.Annotations:
    table = pd.read_csv(path)
    return pllkit.Annotations.from_long(table["task"], table["worker"], table["label"])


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
    parser.add_argument("--costly", type=int, nargs="?", const=20_000, metavar="SIZE")
    options = parser.parse_args(argv)
    if options.costly:
        show_costs(options.costly)
        return
    print(f"| {options.rows:,} rows | `pandas.read_csv` | `pllkit.io.read` | ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, frame, spelling, arguments in cases(options.rows):
            frame.to_csv(path, index=False, **spelling)
            plain = read_votes if "worker" in frame else partial(pd.read_csv, **spelling)
            theirs = seconds(partial(plain, path), options.repeats)
            ours = seconds(partial(pllkit.io.read, path, **arguments), options.repeats)
            print(f"| {name} | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
