"""Nothing that a person typed is lost, and no slip in a sheet gives a wrong result in silence."""

import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from pllkit import io
from tests.cli.test_review import answer, load
from tests.support import python


def edit(path, change):
    change(load(path)).to_csv(path, index=False)


def files():
    return sorted(path.name for path in Path().iterdir())


EDITS = {
    "an unmarked row": lambda sheet: sheet.assign(checked=np.where(sheet["review"] == "", "cat", "")),
    "cleared marks": lambda sheet: sheet.assign(checked="cat", review=""),
    "a label": lambda sheet: sheet.assign(label="cat"),
    "a new column": lambda sheet: sheet.assign(remark="look again"),
}


@pytest.mark.parametrize("change", EDITS)
def test_an_edited_sheet_is_kept_beside_the_new_one(ok, pets, change):
    ok(command := "resolve pets.csv --review 6 -o sheet.csv")
    written = Path("sheet.csv").read_bytes()
    edit("sheet.csv", EDITS[change])
    typed = Path("sheet.csv").read_bytes()
    assert "was kept as sheet_kept.csv" in ok(command)
    assert (Path("sheet_kept.csv").read_bytes(), Path("sheet.csv").read_bytes()) == (typed, written)


@pytest.mark.parametrize(
    "command",
    [
        "predict pets.model pets.csv -o sheet.csv",
        "propose notes.csv --text note --classes cat,dog --encoder tfidf -o sheet.csv",
        "resolve pets.csv -o other.csv --save-model sheet.csv",
        "compare pets.csv --methods cc --splits 2 --epochs 1 -o sheet.csv",
    ],
    ids=lambda command: command.split()[0],
)
def test_every_output_keeps_a_file_that_is_not_its_own(ok, pets, truth, command):
    ok("resolve pets.csv -o first.csv --save-model pets.model")
    pets.assign(note=truth).to_csv("notes.csv", index=False)
    for kept in ("sheet_kept.csv", "sheet_kept_2.csv"):
        Path("sheet.csv").write_text(typed := f"labels,checked\ncat,cat,{kept}\n")
        assert json.loads(ok(f"{command} --json"))["kept"] == {"sheet.csv": kept}
        assert Path(kept).read_text() == typed


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_untouched_output_is_replaced_unless_it_has_answers_that_would_be_lost(ok, pets, truth, suffix):
    for flags in ("", "--review 6"):
        ok(f"resolve pets.csv {flags} -o sheet.{suffix}")
    shutil.copy(f"sheet.{suffix}", f"older.{suffix}")
    answer(f"older.{suffix}", np.roll(truth, 1))
    for skip in (1, 0):
        answer(f"sheet.{suffix}", truth, skip)
        ok(f"resolve sheet.{suffix} -o final.{suffix}")
    assert not any("kept" in name for name in files())
    final = Path(f"final.{suffix}").read_bytes()
    ok(f"resolve older.{suffix} -o final.{suffix}")
    assert Path(f"final_kept.{suffix}").read_bytes() == final


def test_an_output_is_kept_once_it_is_the_only_copy_of_its_input(ok, pets):
    pets.assign(remark="typed").to_csv("mine.csv", index=False)
    ok("resolve mine.csv -o out.csv")
    Path("mine.csv").unlink()
    ok("resolve pets.csv -o out.csv")
    assert "remark" in load("out_kept.csv")


@pytest.mark.parametrize("gone", ["runner_up", "probability", "missing_probability", "label", "review"])
def test_a_sheet_may_lose_one_of_our_columns(ok, pets, truth, gone):
    ok("resolve pets.csv --review 6 --probabilities -o sheet.csv")
    answer("sheet.csv", truth)
    edit("sheet.csv", lambda sheet: sheet.drop(columns=gone))
    found = json.loads(ok("inspect sheet.csv --json"))
    assert (found["features"], found["true_missing_rate"], found["changes"]["unchecked"]) == (3, None, 54)


@pytest.mark.parametrize("row", [0, 1], ids=["outside the candidates", "the runner-up"])
def test_a_correction_under_label_is_pointed_out(run, ok, pets, row):
    pets.assign(checked="n/a").to_csv("pets.csv", index=False)
    assert "fill in 'checked_2'" in ok("resolve pets.csv --review 6 -o sheet.csv")
    assert "edited" not in run("resolve sheet.csv -q -o out.csv")[2]
    sheet = load("sheet.csv")
    sheet.loc[row, "label"] = [({"dog", "fox"} - {sheet["runner_up"][0]}).pop(), sheet["runner_up"][1]][row]
    sheet.to_csv("sheet.csv", index=False)
    said = run("resolve sheet.csv -q -o out.csv")[2]
    assert f"edited in 1 rows, first on line {row + 2}" in said
    assert "write it under 'checked_2'" in said


def test_answers_on_the_wrong_rows_alone_give_no_estimate(ok, pets, truth):
    ok("resolve pets.csv --review 20 -o sheet.csv")
    sheet = load("sheet.csv")
    wrong = sheet.index[sheet["review"] == "random"][:3]
    sheet.loc[wrong, "checked"] = sheet["runner_up"][wrong]
    sheet.to_csv("sheet.csv", index=False)
    found = json.loads(ok("resolve sheet.csv --json -o out.csv"))
    assert found["estimated_accuracy"] is None
    assert ["only those with a wrong label" in warning for warning in found["warnings"]] == [True]


def test_a_person_who_cannot_tell_is_counted_and_not_asked_again(run, ok, pets, truth):
    ok("resolve pets.csv --review 8 -o sheet.csv")
    sheet = answer("sheet.csv", truth)
    rows, words = sheet.index[sheet["review"] == "useful"][:3], ["?", "Unsure", "unclear"]
    sheet.loc[rows, "checked"] = words
    sheet.to_csv("sheet.csv", index=False)
    out = ok("resolve sheet.csv --review 4 -o again.csv")
    assert "could not tell: 3" in out
    assert "in all 4 rows" in out
    assert load("again.csv")["checked"][rows].tolist() == words
    sheet.assign(checked="zebra").to_csv("sheet.csv", index=False)
    assert "Did you mean" not in run("resolve sheet.csv -o out.csv")[2]


def test_a_workbook_offers_the_classes_as_text(ok, pets):
    names = {"cat": "1.10", "dog": "1.1", "fox": "=a"}
    pets.assign(labels=pets["labels"].replace(names, regex=True)).to_csv("pets.csv", index=False)
    ok("resolve pets.csv --review 6 -o sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    sheet, choices = book.worksheets
    (rule,) = sheet.data_validations.dataValidation
    assert (sheet["L1"].value, str(rule.sqref), rule.formula1) == ("checked", "L2:L61", "'pllkit classes'!$A$1:$A$5")
    assert [(cell.value, cell.data_type) for cell in choices["A"]] == [
        (name, "s") for name in ("1.1", "1.10", "=a", "other", "?")
    ]
    assert {cell.number_format for cell in sheet["L"][1:]} == {"@"}
    sheet["L3"] = "1.10"
    book.save("sheet.xlsx")
    ok("resolve sheet.xlsx -o out.csv")
    assert load("out.csv")["label"][1] == "1.10"


def test_predict_leaves_a_row_with_nothing_blank_and_scores_the_others(ok, pets, truth):
    ok("resolve pets.csv -o out.csv --save-model pets.model")
    new = pets.assign(gold=["cat", "owl", "", *truth[3:]])
    new.loc[0, ["a", "b", "c"]] = np.nan
    new.to_csv("new.csv", index=False)
    found = json.loads(ok("predict pets.model new.csv --truth gold --probabilities --json -o new.xlsx"))
    written = pd.read_excel("new.xlsx")
    assert (found["blank"], written["label"].isna().tolist()[:2], found["accuracy"]) == (1, [True, False], 57 / 58)
    assert [(row["class"], row["precision"], row["recall"]) for row in found["class_figures"]] == [
        ("cat", 1, 1),
        ("dog", 19 / 20, 1),
        ("fox", 1, 1),
        ("owl", None, 0),
    ]
    np.testing.assert_allclose(written.filter(like="probability_of_").max(axis=1), written["probability"])


def test_a_text_with_no_known_word_gets_no_label(ok, pets, truth):
    pets.assign(note=[f"a {name} here" for name in truth]).to_csv("notes.csv", index=False)
    ok("resolve notes.csv --text note --encoder tfidf -o out.csv --save-model pets.model")
    Path("new.csv").write_text("id,note\n1,\n2,zzz\n3,a dog here\n")
    assert "left blank: 2" in ok("predict pets.model new.csv -o predicted.csv")
    assert load("predicted.csv")["label"].tolist() == ["", "", "dog"]


def test_each_job_imports_only_what_it_uses(pets, truth):
    pd.DataFrame({"vote1": truth, "vote2": truth, "vote3": np.roll(truth, 1)}).to_csv("votes.csv", index=False)
    program = """if True:
        import sys
        from pllkit.cli import main
        commands = "resolve votes.csv --review 4 -o a.csv", "inspect pets.csv --quick"
        for command in *commands, "resolve pets.csv -o b.csv --save-model m", "predict m pets.csv -o c.csv":
            assert main(command.split()) == 0
            print("loaded", *sorted({"torch", "sklearn", "matplotlib", "openpyxl", "h5py"} & sys.modules.keys()))
    """
    loaded = [line for line in python("-c", program, cwd=Path.cwd()).splitlines() if line.startswith("loaded")]
    assert loaded == ["loaded"] * 4


def test_a_save_while_the_command_writes_is_kept(ok, pets, monkeypatch):
    ok(command := "resolve pets.csv --review 6 -o sheet.csv")
    write = io.write

    def write_late(*arguments, **keywords):
        edit("sheet.csv", EDITS["an unmarked row"])
        return write(*arguments, **keywords)

    monkeypatch.setattr(io, "write", write_late)
    assert "was kept as sheet_kept.csv" in ok(command)
    assert (load("sheet_kept.csv")["checked"] == "cat").sum() == 54


def test_a_workbook_shows_only_the_marked_rows_while_answers_are_due(ok, pets, truth):
    pets.assign(note="word " * 40).to_csv("pets.csv", index=False)
    ok("resolve pets.csv --review 6 -o sheet.xlsx")
    sheet = openpyxl.load_workbook("sheet.xlsx").worksheets[0]
    shown = [row for row in range(60) if not sheet.row_dimensions[row + 2].hidden]
    assert shown == load("sheet.xlsx").query("review != ''").index.tolist()
    (rule,) = sheet.auto_filter.filterColumn
    assert (sheet.cell(1, rule.colId + 1).value, list(rule.filters.filter)) == ("review", ["random", "useful"])
    assert sheet["E2"].alignment.wrap_text
    assert sheet.column_dimensions["A"].width < 15 < sheet.column_dimensions["E"].width < 70
    answer("sheet.xlsx", truth)
    ok("resolve sheet.xlsx -o final.xlsx")
    assert not any(row.hidden for row in openpyxl.load_workbook("final.xlsx").worksheets[0].row_dimensions.values())


def test_later_rows_keep_the_answers_of_a_sheet(run, ok, pets, truth):
    ok("resolve pets.csv --review 10 -o sheet.csv")
    sheet = answer("sheet.csv", truth)
    pd.concat([pets[:3].assign(a=0.5), pets]).to_csv("pets.csv", index=False)
    _, out, notes = run("resolve pets.csv --answers sheet.csv -o later.csv")
    assert ("from 5 checked at random" in out, "3 rows came after the random ones" in notes) == (True, True)
    assert load("later.csv")["checked"].tolist() == ["", "", "", *sheet["checked"]]
    assert "was kept" in ok("resolve pets.csv -o later.csv")


def test_a_sheet_remembers_a_class_that_only_its_file_listed(ok, pets, truth):
    listed = {"info": {"features": {"labels": {"_type": "ClassLabel", "names": ["cat", "dog", "fox", "owl"]}}}}
    table = pa.Table.from_pandas(pets.assign(labels=np.arange(60) % 3))
    pyarrow.parquet.write_table(table.replace_schema_metadata({"huggingface": json.dumps(listed)}), "pets.parquet")
    ok("resolve pets.parquet --review 2 -o sheet.csv")
    answer("sheet.csv", "owl")
    ok("resolve sheet.csv -o out.csv")
    assert (load("out.csv")["label"] == "owl").sum() >= 2


def test_a_file_is_replaced_on_a_drive_without_permissions(ok, pets, monkeypatch):
    def refuse(*arguments, **keywords):
        raise PermissionError(1, "Operation not permitted")

    ok("resolve pets.csv -o out.csv")
    monkeypatch.setattr("os.chmod", refuse)
    ok("resolve pets.csv --probabilities -o out.csv")
    assert (files(), "probability_of_cat" in load("out.csv")) == (["out.csv", "pets.csv"], True)
