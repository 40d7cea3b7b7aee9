"""Times whole commands on made-up files, beside the least that could do their job. Prints a Markdown table."""

import compileall
import os
import resource
import statistics
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from timing import print_header, print_row

import pllkit

IMPORTS = "import pandas, scipy.sparse"
SCRIPT = """
import pandas
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

table = pandas.read_csv("table.csv")
first = table["labels"].str.split(";").str[0]
table["label"] = cross_val_predict(LogisticRegression(), table.filter(like="x"), first)
table.to_csv("plain.csv", index=False)
"""
PEERS = {IMPORTS: f"`{IMPORTS}`", SCRIPT: "pandas and a cross-validated logistic regression"}
COMMANDS = {
    "resolve votes.csv -o out.csv": ("8,070 votes on 807 items", IMPORTS),
    "inspect votes.csv --quick": ("the same", IMPORTS),
    "resolve votes.csv -o out.xlsx --review 200 --report out.html": ("the same", IMPORTS),
    "resolve table.csv -o out.csv --save-model out.model": ("2,000 rows of 20 features", SCRIPT),
    "predict out.model table.csv -o new.csv": ("the same", SCRIPT),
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
    compileall.compile_dir(pllkit.__path__[0], quiet=1)  # as pip has done for the other libraries
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder)
        least = {program: seconds(["-c", program], folder) for program in PEERS}
        print_header("command", "on", "seconds", "beside", "ratio")
        for command, (data, peer) in COMMANDS.items():
            taken = seconds(["-m", "pllkit.cli", *command.split()], folder)
            print_row(f"`pllkit {command}`", data, f"{taken:.2f}", PEERS[peer], f"{taken / least[peer]:.1f}")


if __name__ == "__main__":
    main()
