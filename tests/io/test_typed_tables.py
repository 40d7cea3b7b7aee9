"""Workbooks, Parquet, JSON and DataFrames."""

import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pllkit.io import read
from tests.io.support import counts

SETS = [["cat", "dog"], ["fox"], ["cat", "dog", "fox"], ["dog"]]
FRAME = pd.DataFrame({"name": ["007", "b", "c", "d"], "weight": [1.5, None, 0.5, 3.0], "labels": SETS})
JOINED = FRAME.assign(labels=list(map(";".join, SETS)))
SAVE = {
    "a.xlsx": lambda path: JOINED.to_excel(path, startrow=2, startcol=1),
    "a.parquet": FRAME.to_parquet,
    "index.parquet": lambda path: JOINED.set_axis(pd.Index([9, 3, 7, 1], name="sample")).to_parquet(path),
    "categories.parquet": lambda path: JOINED.astype({"labels": "category"}).to_parquet(path),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "records.json": lambda path: JOINED.to_json(path, orient="records", indent=1),
    "columns.json": FRAME.to_json,
}


@pytest.mark.parametrize("name", SAVE)
def test_each_format_reads_alike(tmp_path, name):
    SAVE[name](tmp_path / name)
    data = read(tmp_path / name)
    assert data.candidates.to_lists() == SETS
    np.testing.assert_array_equal(data.features, [[1.5], [np.nan], [0.5], [3.0]])
    assert data.table["name"].tolist()[0] == "007"


@pytest.mark.parametrize("name", SAVE)
def test_a_truncated_file_is_refused(tmp_path, name):
    SAVE[name](tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"{name}.*truncated"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.npz", "a.mat"])
def test_text_under_another_name_is_refused(tmp_path, name):
    JOINED.to_csv(tmp_path / name)
    with pytest.raises(ValueError, match="truncated, damaged or not"):
        read(tmp_path / name)


@pytest.mark.parametrize("kind", [list, tuple, set, np.array, lambda row: row if len(row) > 1 else row[0]])
def test_a_frame_may_hold_any_collection(kind):
    frame = FRAME.assign(labels=[kind(row) for row in SETS])
    before = frame.copy()
    assert read(frame).candidates.to_lists() == SETS
    pd.testing.assert_frame_equal(frame, before)


def test_typed_integers_are_ids_only_if_they_count_from_zero():
    assert read(pd.DataFrame({"labels": [[0, 2], [1]]})).candidates.classes == (0, 1, 2)
    assert read(pd.DataFrame({"labels": [[10, 2], [1]]})).candidates.classes == ("1", "2", "10")


def test_typed_marks_and_votes():
    marks = pd.DataFrame({0: [True, False], 1: [1.0, np.nan], 2: [None, "x"]})
    assert read(marks, candidates=[0, 1, 2]).candidates.to_lists() == [["0", "1"], ["2"]]
    votes = pd.DataFrame({"vote1": [0, 1], "vote2": [1.0, np.nan], "vote3": [None, None]})
    assert read(votes).annotations.counts().toarray().tolist() == [[1, 1], [0, 1]]


def test_vectors_and_objects_in_cells_are_features():
    frame = pd.DataFrame({"e": [[1.0, 2.0], None], "box": [{"w": 3, "id": 1}, {"w": 4, "id": 2}], "labels": ["a", "b"]})
    assert read(frame).feature_names == ("e[0]", "e[1]")
    data = read(frame, features=["e", "box.w"])
    assert data.feature_names == ("e[0]", "e[1]", "box.w")
    np.testing.assert_array_equal(data.features, [[1, 2, 3], [np.nan, np.nan, 4]])


def test_errors_name_the_index_of_a_frame():
    with pytest.raises(ValueError, match="index 'q' has no candidate"):
        read(pd.DataFrame({"labels": [["a"], []]}, index=["p", "q"]))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_sheet_is_found_or_asked_for(tmp_path):
    rows = [["x", "labels"], [1, "a;b"], ["2,5", 7]]
    data = read(workbook(tmp_path / "a.xlsx", notes=[["Read me"], ["Labels are typed by hand"]], data=rows))
    assert (data.candidates.to_lists(), data.features.tolist()) == ([["a", "b"], ["7"]], [[1], [2.5]])
    path = workbook(tmp_path / "b.xlsx", spring=rows, autumn=[*rows, [], [3, None]])
    with pytest.raises(ValueError, match=r"'spring', 'autumn'.*sheet="):
        read(path)
    assert len(read(path, sheet="Spring").candidates) == 2
    with pytest.raises(ValueError, match="row 5 of sheet 'autumn'"):
        read(path, sheet="autumn")


def test_a_sheet_gives_what_it_shows(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["tag", "x", "labels"], ["007", "=1+1", "a"]])
    with (
        zipfile.ZipFile(path) as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):  # store a result, as Excel does
        for name in old.namelist():
            text = old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            new.writestr(name, text.replace(b"<f>1+1</f><v></v>", b"<f>1+1</f><v>2</v>"))
    assert read(tmp_path / "b.xlsx").table.iloc[0].tolist() == ["007", 2, "a"]


def test_an_archive_that_unpacks_beyond_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.getinfo("xl/workbook.xml").file_size = 1 << 30
    with pytest.raises(ValueError, match=r"unpacks to more than the limit of 256 MiB"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"labels": ["a"]}\n\n{"labels": []}\n', "line 3 has no candidate"),
        ('{"labels": ["a"]}\n{"labels": [a]}\n', "line 2 is not valid JSON"),
        ('{"labels": ["a"]}\n[1]\n', "line 2.*expected an object"),
        ('{"labels": [["a"], "b"]}\n', "nested"),
        ('{"labels": ' + "[" * 50 + "]" * 50 + "}", "nested"),
        ("[" * 100_000, "recursion depth"),
        ("[]", "no records"),
    ],
    ids=range(7),
)
def test_json_faults_are_named(tmp_path, text, message):
    (tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.jsonl")


def test_label_studio_counts_each_annotation():
    data = read(Path(__file__).parent / "inputs" / "label_studio.json")
    assert counts(data) == [[1, 1, 0], [0, 0, 1], [1, 1, 1], [0, 1, 0]]
    assert list(data.table) == ["id", "weight", "height", "labels"]


def test_label_studio_with_several_questions(tmp_path):
    def annotation(*path):
        kind = {"from_name": "kind", "value": {"taxonomy": [list(path)]}}
        return {"result": [kind, {"from_name": "blur", "value": {"choices": ["no"]}}, {"type": "relation"}]}

    given = [
        annotation("pet", "cat"),
        annotation("pet", "cat"),
        annotation("pet", "other"),
        annotation("wild", "other"),
    ]
    tasks = [{"id": 5, "data": {"kind": "a.jpg"}, "annotations": given}, {"id": 9, "data": {}, "annotations": []}]
    (tmp_path / "a.json").write_text(json.dumps(tasks))
    with pytest.raises(ValueError, match=r"'kind', 'blur'.*candidates="):
        read(tmp_path / "a.json")
    with pytest.raises(ValueError, match=r"record 2.*on_empty"):
        read(tmp_path / "a.json", candidates="kind")
    data = read(tmp_path / "a.json", candidates="kind", on_empty="full")
    assert data.candidates.classes == ("cat", "pet > other", "wild > other")
    assert counts(data) == [[2, 1, 1], [0, 0, 0]]


def test_a_text_repeated_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pllkit.io._errors.MAX_BYTES", 1 << 20)
    pd.DataFrame({"labels": ["a" * 1000] * 5000}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="unpacks to more"):
        read(tmp_path / "a.parquet")


def test_a_workbook_of_libreoffice(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    rows = "".join(f"<table:table-row>{cell(text)}</table:table-row>" for text in ("labels", "a;b", "b"))
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = f'<table:table table:name="one">{rows}</table:table>'
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    assert read(tmp_path / "a.ods").candidates.to_lists() == [["a", "b"], ["b"]]
