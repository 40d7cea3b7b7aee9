"""Times whole commands on made-up files, beside the imports that they cannot do without. Prints a Markdown table."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from timing import print_header, print_row

IMPORTS = "import pandas, scipy.sparse"
COMMANDS = {
    "resolve votes.csv -o out.csv": "8,070 votes on 807 items",
    "inspect votes.csv --quick": "the same",
    "resolve votes.csv -o out.xlsx --review 200 --report out.html": "the same",
    "resolve table.csv -o out.csv --save-model out.model": "2,000 rows of 20 features",
    "predict out.model table.csv -o new.csv": "the same",
}


def write_files(folder):
    rng = np.random.default_rng(0)
    items, truth = np.arange(8070) // 10, rng.integers(4, size=2000)
    labels = np.where(rng.random(8070) < 0.6, truth[items], rng.integers(4, size=8070))
    workers = (items * 7 + np.arange(8070) % 10) % 109
    pd.DataFrame({"task": items, "worker": workers, "label": labels}).to_csv(f"{folder}/votes.csv", index=False)
    table = pd.DataFrame(rng.normal(size=(4, 20))[truth] + rng.normal(size=(2000, 20))).add_prefix("x")
    table["labels"] = [f"{label};{(label + rng.integers(1, 4)) % 4}" for label in truth]
    table.to_csv(f"{folder}/table.csv", index=False)


def seconds(arguments, folder):
    """The median processor time of three runs, on one thread."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PLLKIT_CACHE": folder}
    totals = [sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
    for _ in range(3):
        subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)
        totals.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    return statistics.median(np.diff(totals))


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder)
        least = seconds(["-c", IMPORTS], folder)
        print_header("command", "on", "seconds", f"times `{IMPORTS}`")
        for command, data in COMMANDS.items():
            taken = seconds(["-m", "pllkit.cli", *command.split()], folder)
            print_row(f"`pllkit {command}`", data, f"{taken:.2f}", f"{taken / least:.1f}")


if __name__ == "__main__":
    main()
