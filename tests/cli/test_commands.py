"""The ``pllkit`` command, and the guide that teaches it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

GUIDE = (Path(__file__).parents[2] / "docs" / "spreadsheet.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def animals(tmp_path, monkeypatch):
    """Work in a folder that holds the guide's spreadsheet."""
    monkeypatch.chdir(tmp_path)
    exec(blocks("python")[0], {})
    return tmp_path / "animals.csv"


def test_the_guide_leads_to_resolved_labels(run):
    commands = [line for block in blocks("console") for line in re.findall(r"^\$ pllkit (.*)", block, re.MULTILINE)]
    assert [run(command)[0] for command in commands] == [0, 0, 0]
    table = pd.read_csv("resolved.csv", dtype={"photo": str})
    pd.testing.assert_frame_equal(table.iloc[:, :5], pd.read_csv("animals.csv", dtype={"photo": str}))
    by_weight = pd.cut(table["weight_kg"], [0, 3, 8, 20], labels=["marten", "fox", "badger"])
    assert table["label"].tolist() == by_weight.tolist()
    assert table.loc[table["missing_probability"] > 0.5, "photo"].tolist() == ["007"]
    assert "Rows to check again" in Path("report.html").read_text(encoding="utf-8")

    status, out, err = run("inspect resolved.csv --quick --json")
    assert (status, json.loads(out)["features"]) == (0, 3)
    assert "earlier results" in err


def test_resolve_prints_json_and_scores_known_labels(run, animals):
    table = pd.read_csv(animals)
    table.assign(truth=table["labels"].where(~table["labels"].str.contains(";"))).to_csv("known.csv")
    status, out, err = run("resolve known.csv -o out.xlsx --json --quiet")
    assert (status, err) == (0, "")
    assert (json.loads(out)["rows"], json.loads(out)["accuracy"]) == (24, 1)
    assert len(pd.read_excel("out.xlsx")) == 24


def test_compare_prints_json_and_saves_the_table(run):
    status, out, _ = run("compare animals.csv --methods proden,cc --splits 1 --epochs 2 --json -o table.md")
    assert status == 0
    assert [(row["method"], row["std"]) for row in json.loads(out)["methods"]] == [("proden", None), ("cc", None)]
    assert "proden" in Path("table.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "line",
    [
        "a.csv --candidates a b",
        "--candidates a b a.csv",
        "a.csv --candidates a,b",
        "--candidates a --candidates b a.csv",
    ],
)
def test_lists_of_columns(run, line):
    Path("a.csv").write_text("a,b\nx,\nx,x\n,x\n")
    assert json.loads(run(f"inspect --json {line}")[1])["set_sizes"] == {"1": 2, "2": 1}


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("inspect nowhere.csv", 1, "nowhere.csv: No such file"),
        ("inspect .", 1, "folder"),
        ("inspect gap.csv", 1, "line 3 has no candidate. Fill it in, remove it, or pass --on-empty full to"),
        ("inspect animals.csv --candidates kind", 1, "pass --candidates with"),
        ("inspect animals.csv --report animals.csv", 1, "is the input"),
        ("resolve animals.csv -o ./animals.csv", 1, "is the input"),
        ("resolve animals.csv -o out.doc", 1, "must end in"),
        ("resolve animals.csv -o nowhere/out.csv", 1, "folder does not exist"),
        ("resolve gap.csv --on-empty full -o out.csv", 1, "needs something to learn from"),
        ("compare animals.csv -o animals.csv", 1, "is the input"),
        ("compare animals.csv -q --methods best", 1, "'proden'"),
        ("resolve animals.csv", 2, "--output"),
        ("inspect", 2, "FILE"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(run, animals, line, status, words):
    Path("gap.csv").write_text("name,labels\na,cat;dog\nb,\n")
    before = {path: path.read_bytes() for path in animals.parent.iterdir()}
    found, out, err = run(line)
    assert (found, out, len(err.splitlines())) == (status, "", 1)
    assert words in err
    assert before == {path: path.read_bytes() for path in animals.parent.iterdir()}


def test_without_the_extra_it_says_what_to_install():
    code = "import runpy, sys; sys.modules['pandas'] = None; runpy.run_module('pllkit.cli', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", code, "inspect", "animals.csv"], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "[tools]" in done.stderr
