"""What the ``compare`` command adds to the function."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from pllkit.cli import main

OWN = """
import torch
from pllkit import functional, methods

class Mine(methods.Method):
    def loss(self, batch, progress):
        return functional.cc_loss(self.network(batch.view("weak")), batch.mask).mean()

def network(num_classes):
    return torch.nn.Linear(2, num_classes)
"""


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    """Two files with the same easy rows. The test part of one has them all labelled wrongly."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    labels = np.arange(40) % 2
    rows = {"features": np.eye(2)[labels], "candidates": np.eye(2, dtype=bool)[labels], "truth": labels}
    np.savez("plain.npz", **rows)
    np.savez("parted.npz", **rows, test_features=np.eye(2)[labels[:6]], test_truth=1 - labels[:6])
    Path("own_method.py").write_text(OWN)

    def run(line):
        status = main(f"compare {line} --splits 1 --epochs 20 --learning-rate 0.3 --json".split())
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    yield run
    sys.modules.pop("own_method", None)


def test_a_files_own_test_part_is_used_unless_a_test_size_is_given(compare):
    result = compare("parted.npz --methods cc --search 1")
    assert result["methods"][0]["mean"] == 0
    assert "the 6 test rows of parted.npz" in result["notes"][-1]
    assert compare("parted.npz --methods cc --search 1 --test-size 0.2")["methods"][0]["mean"] == 1


def test_a_method_and_a_network_of_ones_own_on_two_files(compare):
    result = compare("plain.npz --also parted.npz --methods own_method:Mine --network own_method:network --search 1")
    assert [(row["method"], row["data"], row["mean"]) for row in result["methods"]] == [
        ("own_method:Mine", "plain", 1),
        ("own_method:Mine", "parted", 0),
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--methods nowhere:Mine", "cannot import nowhere:Mine: No module named 'nowhere'"),
        ("--methods own_method:Yours", "has no attribute 'Yours'"),
        ("--methods cc --network own_method", "must be a module and a name in it"),
        ("--methods cc cc", "twice"),
    ],
)
def test_a_name_that_cannot_be_used_is_one_line(compare, line, words):
    error = compare(f"plain.npz -q {line}")
    assert words in error
    assert len(error.splitlines()) == 1
