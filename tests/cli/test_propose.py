"""``pllkit propose``."""

import json
import shlex
from pathlib import Path

import huggingface_hub
import pandas as pd
import pytest

from pllkit import Annotations, io
from pllkit.cli import main
from pllkit.encoders import propose
from tests.encoders.tiny import text_model

TEXTS = ["billing failed after the login", "no login", "=1+1 a refund, please", "login to see billing, billing"]


@pytest.fixture(autouse=True)
def _tickets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(TEXTS)


def write(texts, **columns):
    table = pd.DataFrame({"id": [f"00{row}" for row in range(len(texts))], "body": texts, **columns})
    table.to_csv("tickets.csv", index=False)


@pytest.fixture
def run(capsys):
    def run(flags, classes=("billing,login,refund",)):
        capsys.readouterr()
        usual = ["propose", "tickets.csv", "--text", "body", "--encoder", "tfidf", "-o", "weak.csv"]
        return main([*usual, "--classes", *classes, *shlex.split(flags)]), *capsys.readouterr()

    return run


def test_it_writes_the_files_columns_and_ranked_candidates(run, monkeypatch):
    status, out, err = run("-q")
    assert (status, err) == (0, "")
    assert Path("weak.csv").read_text().splitlines()[::2] == [
        "id,body,candidates",
        "001,no login,login",
        '003,"login to see billing, billing",billing;login',
    ]
    assert out.splitlines()[-1] == (
        "pllkit resolve weak.csv --text body --candidates candidates --encoder tfidf --ranked -o weak_resolved.csv"
    )


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "names",
    [
        ["billing", "log in", "refund"],
        ["billing, late", "login; lost", 'refund "a|b"'],
        ["=billing", "[login]", "refund: 1"],
        ["billing's", "login/2.0", "refund & réclamation"],
    ],
)
def test_the_output_reads_back_the_same(run, names, suffix):
    texts = [*TEXTS, "", "zzz"]
    write(texts)
    status, out, _ = run(f"-o weak.{suffix}", names)
    assert status == 0
    assert "matches no class: 2" in out
    assert "--on-empty full" in out.splitlines()[-1]
    data = io.read(f"weak.{suffix}", ranked=True, text="body", on_empty="full")
    assert data.annotations == propose(texts, sorted(names), encoder="tfidf")
    assert data.texts == texts


def test_the_next_command_names_the_new_column_and_keeps_unused_classes(run):
    write(TEXTS, candidates="old")
    _, out, _ = run("--json --top 1 -o 'my weak.csv'", ["billing", "login", "refund", "x, y"])
    result = json.loads(out)
    assert (result["rows"], result["column"], result["unused_classes"]) == (4, "candidates_2", ["x, y"])
    assert shlex.split(result["next"])[2:11] == [
        "my weak.csv", "--text", "body", "--candidates", "candidates_2", "--encoder", "tfidf",
        "--classes", 'billing,login,refund,"x, y"',
    ]  # fmt: skip
    assert set(pd.read_csv("my weak.csv").candidates) == {"old"}


def test_a_folder_is_an_encoder_and_a_bad_cache_is_a_note(run, device, monkeypatch):
    text_model(Path("model"))
    write(["a b", "c", "d"])
    monkeypatch.setenv("PLLKIT_CACHE", "tickets.csv")
    status, _, err = run(f"--encoder model --device {device} --top 1", ["d,c,a_b"])
    assert (status, err.count("note: Vectors are not being cached")) == (0, 1)
    assert io.read("weak.csv", ranked=True, text="body").annotations == Annotations.from_ranked([["a_b"], ["c"], ["d"]])


@pytest.mark.parametrize(
    ("flags", "classes", "message"),
    [
        ("-o absent/weak.csv --text absent", "a,b", "its folder does not exist"),
        ("-o tickets.csv", "a,b", "is the input file"),
        ("--text absent", "a,b", "there is no column 'absent'"),
        ("", "billing,", "two or more"),
        ("--top 3", "a,b,c", "at most 2"),
        ("", "qqq,zzz", "no text under 'body' matches any class"),
        ("--device nowhere", "a,b", "device must be"),
        ("--encoder some/model", "a,b", "pass --encoder with a folder that holds a model, or --encoder tfidf, which"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run, flags, classes, message, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    status, out, err = run(f"-q {flags}", [classes])
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert [path.name for path in Path().iterdir()] == ["tickets.csv"]
