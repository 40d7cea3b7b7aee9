"""The flags by which a user says what they know of the labels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rules():
    spam = np.arange(200) % 10 == 0
    columns = {f"rule_{number}": np.where(spam & (np.arange(200) % 3 != number), "spam", "") for number in range(3)}
    pd.DataFrame({"id": range(200), **columns, "truth": np.where(spam, "spam", "ham")}).to_csv("rules.csv", index=False)


@pytest.mark.parametrize("flags", ["--otherwise ham", "--on-empty full --class-shares ham=90% spam=0.1"])
def test_the_flags_reach_the_model_and_the_next_command(ok, rules, flags):
    command = f"resolve rules.csv --classes ham spam --source rules {flags} --review 4 -o sheet.csv --json"
    result = json.loads(ok(command))
    assert (result["accuracy"], result["source"]) == (1, "rules")
    assert json.loads(ok(result["next"] + " --json"))["accuracy"] == 1


def test_a_guessed_source_is_said(ok, rules):
    assert "taken to be from rules" in ok("resolve rules.csv --classes ham spam --otherwise ham -o out.csv")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--otherwise eggs", "list all classes in --classes"),
        ("--on-empty full --ordered", "List them, lowest first, in --classes"),
        ("--on-empty full --class-shares 0.9 0.1", "such as spam=0.1, got '0.9'"),
        ("--classes ham spam --on-empty full --class-shares ham=0.9", "class_shares lacks the classes ['spam']"),
    ],
)
def test_bad_flags_are_named_and_nothing_is_written(run, rules, flags, message):
    status, _, error = run(f"resolve rules.csv -o out.csv {flags}")
    assert (status, message in error) == (1, True)
    assert not Path("out.csv").exists()


def test_the_awkward_files_reach_their_figures(ok, data_folder):
    folder = data_folder.parent / "raw" / "resolve"
    if not folder.is_dir():
        pytest.skip("there is no raw/resolve beside the folder of data sets")
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        Path(name).write_bytes((folder / name).read_bytes())
        result = json.loads(ok(f"resolve {name} {' '.join(case['flags'])} -o out.csv --json"))
        assert result["accuracy"] >= case["least_accuracy"], name
