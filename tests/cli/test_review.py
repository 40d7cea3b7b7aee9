"""Resolving, answering in the sheet and resolving again, as a user does it."""

import errno
import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pllkit.estimator import Model
from tests.support import ROOT


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def load(path):
    return (pd.read_excel if path.endswith(".xlsx") else pd.read_csv)(path, dtype=str).fillna("")


def answer(path, truth, skip=0):
    """Answer the marked rows, but for the first ``skip`` random ones."""
    sheet = load(path)
    drawn = sheet["review"] == "random"
    sheet["checked"] = np.where((sheet["review"] != "") & ~(drawn & (drawn.cumsum() <= skip)), truth, sheet["checked"])
    (sheet.to_excel if path.endswith(".xlsx") else sheet.to_csv)(path, index=False)
    return sheet


@pytest.fixture
def votes(pets, truth):
    """One row a vote. ``careless`` is wrong on half of the items."""
    rows = [
        {"question": f"q{row}", "worker": worker, "answer": truth[row - (worker == "careless" and row % 2)]}
        | pets.iloc[row, :3].to_dict()
        for row in range(len(truth))
        for worker in ("ana", "bo", "careless")
    ]
    return pd.DataFrame(rows)


def test_the_manuals_commands_lead_from_no_labels_to_a_model(ok, monkeypatch):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / "review.md").read_text(encoding="utf-8"), re.S | re.M)
    (block,) = [block for block in blocks if "pllkit propose" in block]
    printed = []
    for program, *words in (shlex.split(line, comments=True) for line in block.splitlines()):
        if program == "python":
            monkeypatch.setattr(sys, "argv", words)
            ticket = runpy.run_path(str(ROOT / words[0]), run_name="__main__")["ticket"]
        else:
            printed.append(ok(shlex.join(words)))

    final, predicted = load("final.csv"), load("predicted.csv")
    truth, new_truth = (np.array([ticket(int(number))[1] for number in rows["id"]]) for rows in (final, predicted))
    assert (final["candidates"].str.split(";").str[0] == truth).mean() < 0.85
    assert (final["label"] == truth).mean() > 0.95
    assert (predicted["label"] == new_truth).mean() > 0.95
    assert list(predicted) == ["id", "body", "label", "probability", "runner_up"]
    assert "cannot be told" in printed[1]
    assert "warning: The labels come from models" in printed[1]
    assert "%" not in printed[1]
    assert "95% interval" in printed[2]
    assert "warning" not in printed[2]

    proposed = strict_json(ok(f"{printed[0].splitlines()[-1]} --json --report r.html"))
    assert not proposed["missing_rate_supported"]
    page = Path("r.html").read_text(encoding="utf-8")
    assert "The labels come from models" in page
    assert "Missing true labels" not in page
    assert "These probabilities are not verified" in page


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_rounds_keep_their_answers_and_their_columns(ok, pets, truth, suffix):
    first = strict_json(ok(f"resolve pets.csv --review 12 --json -o sheet.{suffix}"))
    assert list(first)[:7] == ["output", "rows", "missing_rate", "rows_to_check", "accuracy", "warnings", "notes"]
    assert (first["estimated_accuracy"], first["accuracy_interval"]) == (None, None)
    before = answer(f"sheet.{suffix}", truth)
    asked = before["review"] != ""
    assert before["review"][asked].value_counts().to_dict() == {"random": 6, "useful": 6}

    second = strict_json(ok(f"{first['next']} --review 8 --json"))
    after = load(f"sheet_2.{suffix}")
    assert list(after) == list(before)
    assert after[["review", "checked"]][asked].equals(before[["review", "checked"]][asked])
    assert (after["review"][~asked] != "").sum() == 8
    assert second["accuracy_interval"][0] < second["estimated_accuracy"] == 1
    assert second["next"].endswith(f"-o sheet_3.{suffix}")

    named = strict_json(ok(f"resolve sheet.{suffix} --checked checked --json -o named.csv"))
    inspected = strict_json(ok(f"inspect sheet.{suffix} --json"))
    assert named["accuracy_interval"] == inspected["accuracy_interval"] == second["accuracy_interval"]


def test_skipped_random_rows_stay_marked_and_are_warned_of(ok, pets, truth):
    ok("resolve pets.csv --review 12 -o sheet.csv")
    ok("resolve sheet.csv --review 4 -o fewer.csv")
    assert (load("fewer.csv")["review"] != "").sum() == 4
    marked = answer("sheet.csv", truth, skip=2)["review"] != ""
    assert "warning: 2 of the 6 rows that were drawn" in ok("resolve sheet.csv --review 4 -o again.csv")
    again = load("again.csv")["review"] != ""
    assert again[marked].all()
    assert again[~marked].sum() == 4


def test_the_next_command_reads_the_sheet_as_the_file_was_read(ok, pets, truth):
    names = {"cat": "кот", "dog": "пёс", "fox": "лис"}
    table = pets.assign(labels=pets["labels"].replace(names | {";": "/"}, regex=True), site=np.arange(60) // 2)
    table.loc[0, "labels"] = ""
    table.to_csv("odd.csv", index=False, encoding="cp1251", sep=";", decimal=",")
    flags = "--encoding cp1251 --delimiter ';' --decimal , --separator / --ranked --on-empty full --features a b"
    command = ok(f"resolve odd.csv {flags} --groups SITE --review 4 -o 'my sheet.tsv'").splitlines()[-1]
    assert command == "pllkit resolve 'my sheet.tsv' -o 'my sheet_2.tsv'"
    ok(command)
    assert Path("my sheet_2.tsv").read_bytes() == Path("my sheet.tsv").read_bytes()


def test_a_users_own_answers_are_kept_and_never_scored(run, ok, pets, truth):
    pets.assign(gold=["dog", *truth[1:9], *[""] * 51], truth=truth).to_csv("gold.csv", index=False)
    out = ok("resolve gold.csv --checked gold --truth truth -o out.csv")
    assert load("out.csv").loc[0, ["labels", "label", "probability"]].tolist() == ["cat", "dog", "1.0"]
    assert "right in 100.0% of the 51 unchecked rows" in out
    assert "interval" not in out

    pets.assign(gold=["dgo", *[""] * 59]).to_csv("typo.csv", index=False)
    status, _, err = run("resolve typo.csv --checked gold -o no.csv")
    assert status == 1
    assert re.search("line 2 has 'dgo' .* Did you mean 'dog'", err)


def test_with_every_row_answered_nothing_is_estimated_or_asked(ok, pets, truth):
    ok("resolve pets.csv --review 1000 -o sheet.csv")
    answer("sheet.csv", truth)
    values = strict_json(ok("resolve sheet.csv --review 5 --json -o final.csv"))
    assert (values["estimated_accuracy"], values["next"]) == (None, None)


@pytest.mark.parametrize("columns", [3, 6], ids=["votes alone", "with features"])
def test_one_row_a_vote_becomes_one_row_an_item(ok, votes, truth, columns):
    votes.iloc[:, :columns].to_csv("votes.csv", index=False)
    out = ok("resolve votes.csv --item question --annotator worker --candidates answer --review 6 -o items.csv")
    assert re.search(r"Annotators: 3, of whom 'careless' agrees least with the labels \(5[0-4]% of 60 votes\)", out)
    assert answer("items.csv", truth)["label"].tolist() == truth.tolist()
    again = strict_json(ok(f"{out.splitlines()[-1]} --json"))
    assert {row["annotator"]: row["votes"] for row in again["annotators"]} == {"ana": 60, "bo": 60, "careless": 60}
    assert again["estimated_accuracy"] == 1


def test_wrench_rules_are_warned_of_until_rows_are_checked(ok, truth):
    rules = [[k if row % 3 == k and row % (2 + n) else -1 for n in (0, 3) for k in range(3)] for row in range(60)]
    items = {row: {"data": {"text": f"{name} {row}"}, "weak_labels": rules[row]} for row, name in enumerate(truth)}
    Path("train.json").write_text(json.dumps(items))
    out = ok("resolve train.json --text text --encoder tfidf --review 59 -o sheet.csv")
    assert "warning: The votes come from rules" in out
    answer("sheet.csv", np.arange(60) % 3)
    assert "come from rules" not in ok(out.splitlines()[-1])
    assert load("sheet_2.csv")["label"].astype(int).tolist() == [0, 1, 2] * 20


def test_groups_are_held_out_together_and_are_no_feature(ok, pets, monkeypatch):
    seen, fit = {}, Model._fit

    def spy(self, features, *given):
        seen.update(groups=given[-1], features=features)
        return fit(self, features, *given)

    monkeypatch.setattr(Model, "_fit", spy)
    pets.assign(site=["", "", *(row // 2 for row in range(58))]).to_csv("sites.csv", index=False)
    ok("resolve sites.csv --groups site -o out.csv")
    assert list(seen["features"]) == ["a", "b", "c"]
    assert pd.factorize(seen["groups"])[0][:6].tolist() == [0, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("pets.csv --groups site", "--groups must name a column with one value for each item"),
        ("votes.csv --groups worker", "--groups must name a column with one value for each item"),
        ("pets.npz --review 4", "could not be resolved again"),
        ("votes.csv --ignore a,b,c --save-model m", "--save-model needs something to learn from"),
        ("pets.csv --save-model out.csv", "another output's name"),
        ("pets.csv --save-model nowhere/m", "folder does not exist"),
        ("pets.csv --encoder tfidf", "needs either --text or --image"),
        ("pets.csv --review -1", "--review: must be a whole number"),
        ("pets.csv --seed -1", "--seed: must be a whole number"),
    ],
)
def test_what_cannot_work_is_refused_before_the_fit(run, votes, monkeypatch, line, words):
    monkeypatch.delattr(Model, "_fit")
    votes.to_csv("votes.csv", index=False)
    np.savez("pets.npz", features=np.arange(8.0).reshape(4, 2), candidates=np.eye(3)[[0, 1, 2, 0]])
    status, _, err = run(f"resolve {line} -o out.csv")
    assert status
    assert words in err
    assert not Path("out.csv").exists()


def test_a_failed_output_keeps_its_old_file_and_costs_no_other(run, pets, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    Path("m").write_text("the old model")
    status, _, err = run("resolve pets.csv -q -o out.csv --save-model m --report r.html")
    assert (status, err) == (
        1,
        "pllkit: error: m was not written: No space left on device. Wrote out.csv and r.html.\n",
    )
    assert Path("m").read_text() == "the old model"
    assert sorted(path.name for path in Path().iterdir()) == ["m", "out.csv", "pets.csv", "r.html"]


def test_without_text_or_image_no_client_of_the_hub_is_loaded(pets):
    code = """if True:
        import sys
        from pllkit.cli import main
        assert main("resolve pets.csv -o out.csv --save-model m".split()) == 0
        assert main("predict m pets.csv -o new.csv".split()) == 0
        assert not {"transformers", "huggingface_hub"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
