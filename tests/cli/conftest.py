import shlex

import numpy as np
import pandas as pd
import pytest

from pllkit.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and return its status, its output and its errors."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(shlex.split(line.removeprefix("pllkit ")))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def ok(run):
    """Run a command that must succeed, and return its output."""

    def ok(line):
        status, out, err = run(line)
        assert status == 0, err
        return out

    return ok


@pytest.fixture
def truth():
    return np.array(["cat", "dog", "fox"])[np.arange(60) % 3]


@pytest.fixture
def pets(run, truth):
    """The rows of ``pets.csv``. Each has its true label and, in every other row, a wrong one."""
    numbers = 6 * np.eye(3)[np.arange(60) % 3] + np.random.default_rng(0).normal(size=(60, 3))
    table = pd.DataFrame(numbers.round(3), columns=["a", "b", "c"])
    table["labels"] = [f"{name};{truth[row - 1 - row % 4 // 2]}" if row % 2 else name for row, name in enumerate(truth)]
    table.to_csv("pets.csv", index=False)
    return table
