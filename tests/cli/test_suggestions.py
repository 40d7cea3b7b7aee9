"""A sheet carries its suggestions and its settings from one round to the next."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.cli.test_review import answer, load
from tests.sources import guessed_by_a_model
from tests.support import ROOT


@pytest.fixture
def gold(run):
    """The true labels of ``guesses.csv``, in which a model errs consistently."""
    features, guesses, truth = guessed_by_a_model(0, top=1, rows=700)
    names = np.array(list("abcdefghijklmnop"))
    table = pd.DataFrame(features).add_prefix("x")
    table.assign(labels=names[guesses.candidates.to_numpy().argmax(1)]).to_csv("guesses.csv", index=False)
    return names[truth]


@pytest.fixture
def pets_sheet(ok, pets):
    ok("resolve pets.csv --source model --review 6 -o sheet.csv")
    return load("sheet.csv")


def test_the_answers_to_contested_rows_settle_the_suggestions(ok, gold):
    assert "have a suggestion" in ok("resolve guesses.csv --review 30 -o sheet.csv")
    sheet = answer("sheet.csv", gold)
    assert sheet["label"].equals(sheet["labels"])
    assert (sheet["suggestion"][sheet["review"] == "contested"] != "").tolist() == [True] * 20
    assert "suggestions were accepted: in " in ok("resolve sheet.csv -o final.csv")
    assert (load("final.csv")["label"] == gold).mean() > (sheet["label"] == gold).mean() + 0.1


def test_suggestions_can_be_accepted_unchecked(ok, gold):
    found = json.loads(ok("resolve guesses.csv --accept-suggestions --json -o out.csv"))
    out = load("out.csv")
    assert found["suggestions"]["status"] == "accepted"
    assert found["suggestions"]["suggested"] == (out["label"] != out["labels"]).sum() > 0


def test_a_sheet_remembers_its_settings_unless_a_flag_says_otherwise(ok, pets_sheet):
    assert json.loads(ok("resolve sheet.csv --json -o a.csv"))["source"] == "model"
    assert json.loads(ok("resolve sheet.csv --source people --json -o b.csv"))["source"] == "people"


def test_a_flag_with_its_default_value_wins_over_the_sheet(ok, pets):
    ok("resolve pets.csv --seed 5 --accept-suggestions --review 4 -o sheet.csv")
    ok("resolve sheet.csv --seed 0 --no-accept-suggestions --review 4 -o next.csv")
    settings = json.loads(pd.read_csv("next.csv")["pllkit_settings"].dropna().iloc[0])
    assert (settings["seed"], settings["accept_suggestions"]) == (0, False)


@pytest.mark.parametrize(("cell", "error"), [("ranked", "was edited"), ('{"version": 99}', "99")])
def test_settings_that_cannot_be_read_are_refused(run, pets_sheet, cell, error):
    pets_sheet.assign(pllkit_settings=cell).to_csv("sheet.csv", index=False)
    status, _, message = run("resolve sheet.csv -o out.csv")
    assert status == 1
    assert error in message


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_sheet_opens_with_all_its_answers(ok, version):
    stored = load(str(ROOT / "tests" / "formats" / f"sheet-v{version}.csv"))
    stored.to_csv("sheet.csv", index=False)
    found = json.loads(ok("resolve sheet.csv --review 2 --json -o out.csv"))
    assert (found["other"], found["source"]) == (1, "model" if version == 2 else "people")
    out = load("out.csv")
    assert out["checked"].equals(stored["checked"])
    answered = stored["checked"] != ""
    assert out["label"][answered].tolist() == stored["checked"][answered].replace("none", "").tolist()
