"""Times how long ``pllkit review`` keeps a person waiting for the next row while it refits. Prints a Markdown table."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import urllib.request

import numpy as np
import pandas as pd
from timing import print_header, print_row

FEATURES = 20
CLASSES = 10


def write_file(path, rows):
    """A model's single guesses, of which a fifth name the next class. Returns the true labels."""
    rng = np.random.default_rng(0)
    truth = rng.integers(CLASSES, size=rows)
    table = pd.DataFrame(rng.normal(size=(CLASSES, FEATURES))[truth] + rng.normal(size=(rows, FEATURES))).round(3)
    guesses = (truth + (rng.random(rows) < 0.2)) % CLASSES
    table.add_prefix("x").assign(labels=guesses).to_csv(path, index=False)
    return truth


def call(address, body=None):
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(urllib.request.Request(address, data, {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


def measure(folder, rows, answers, pause):
    """The seconds until the page is there, for each answer, and for finishing."""
    truth = write_file(f"{folder}/rows.csv", rows)
    command = [sys.executable, "-m", "pllkit.cli", "review", "rows.csv", "--no-browser", "--quiet"]
    times = [time.perf_counter()]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as review:
        address = next(line.strip() for line in review.stdout if line.startswith("http"))
        state = call(f"{address}state")
        start = time.perf_counter() - times.pop()
        for _ in range(answers):
            time.sleep(pause)
            row = state["question"]["row"]
            before = time.perf_counter()
            state = call(f"{address}answer", {"row": row, "answer": str(truth[row])})
            times.append(time.perf_counter() - before)
        before = time.perf_counter()
        call(f"{address}finish", {})
        review.communicate()
    return start, times, time.perf_counter() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 100_000])
    parser.add_argument("--answers", type=int, default=80)
    parser.add_argument("--pause", type=float, default=0.5, help="seconds between answers")
    options = parser.parse_args()
    print_header("rows", "start", "next row, median", "next row, at worst", "finish")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            start, waits, finish = measure(folder, rows, options.answers, options.pause)
        median, worst = 1000 * np.quantile(waits, [0.5, 1])
        print_row(f"{rows:,}", f"{start:.0f} s", f"{median:.0f} ms", f"{worst:.0f} ms", f"{finish:.0f} s")


if __name__ == "__main__":
    main()
