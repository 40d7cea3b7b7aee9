"""Answers find their rows again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pllkit import io
from tests.support import ROOT

LABELS = ["cat;dog", "dog", "fox", "cat"]
TABLES = {
    "ids": ({"id": ["007", "8", "9", "10"], "labels": LABELS}, {}),
    "texts": ({"labels": LABELS, "body": ["a  b", "c", "=d", "e"]}, {"text": "body"}),
    "features": ({"x": [1.5, 1 / 3, np.nan, 2e-9], "labels": LABELS}, {}),
    "other columns": ({"shop": ["a", "a", "b", "b"], "day": ["mo", "tu", "mo", "tu"], "labels": LABELS}, {}),
    "labels alone": ({"labels": LABELS}, {}),
}


def answered(data, *answers):
    return io.with_answers(data, np.array(answers, object), np.array(["random", "", "", "useful"], "U9"))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("name", TABLES)
def test_answers_follow_their_rows_through_any_format_and_order(tmp_path, name, suffix):
    columns, arguments = TABLES[name]
    pd.DataFrame(columns).to_csv(tmp_path / "file.csv", index=False)
    io.write(
        tmp_path / f"sheet.{suffix}",
        io.read(tmp_path / "file.csv", **arguments),
        {"label": LABELS[1:2] * 4, "missing_probability": 0.0},
    )
    sheet = answered(io.read(tmp_path / f"sheet.{suffix}", **arguments), "fox", None, "?", "cat")
    pd.DataFrame(columns)[::-1].to_csv(tmp_path / "file.csv", index=False)
    merged = io.with_answers_of(io.read(tmp_path / "file.csv", **arguments), sheet)
    assert io.answers_in(merged).tolist() == ["cat", "?", None, "fox"]
    assert merged.review.tolist() == ["useful", "", "", "random"]


def test_the_same_ids_with_other_texts_get_no_answers():
    table = pd.DataFrame({"id": [1, 2, 3, 4], "body": list("abcd"), "labels": LABELS})
    sheet = answered(io.read(table, text="body"), "fox", None, None, "cat")
    with pytest.raises(ValueError, match=r"2 answers .* lacks or has changed"):
        io.with_answers_of(io.read(table.assign(body=list("wxyz")), text="body"), sheet)


@pytest.fixture
def data():
    return io.read(pd.DataFrame({"id": ["a", "b", "c", "d"], "x": [1.5, 2.0, 3.0, 4.0], "labels": LABELS}))


def test_a_journal_of_version_1_opens_and_gives_way_to_a_typed_answer(tmp_path, data):
    shutil.copy(ROOT / "tests" / "formats" / "journal-v1.json", tmp_path / "sheet.csv.answers")
    journal = io.Journal(tmp_path / "sheet.csv")
    assert io.answers_in(journal.applied_to(data)).tolist() == ["dog", None, "other", None]
    assert journal.applied_to(data).review.tolist() == ["random", "", "useful", ""]
    typed = answered(data, "fox", None, None, None)
    assert io.answers_in(journal.applied_to(typed)).tolist() == ["fox", None, "other", None]
    with pytest.raises(ValueError, match="has answers about rows"):
        journal.applied_to(io.read(pd.DataFrame({"labels": LABELS})))


@pytest.mark.parametrize(
    ("text", "problem"), [('{"version": 2}', "later pllkit"), ("[1", "damaged"), ("[]", "damaged")]
)
def test_a_journal_that_cannot_be_read_is_left_alone(tmp_path, text, problem):
    Path(tmp_path, "sheet.csv.answers").write_text(text)
    with pytest.raises(ValueError, match=problem):
        io.Journal(tmp_path / "sheet.csv")
    assert Path(tmp_path, "sheet.csv.answers").read_text() == text


def test_a_folder_of_photos_has_a_class_for_each_subfolder(tmp_path):
    for name in ("cat, big/1.JPG", "dog/2.png", "dog/notes.txt", "dog/._2.png", ".cache/x/3.png"):
        Path(tmp_path, "photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, "photos", name).touch()
    data = io.read(tmp_path / "photos")
    assert data.candidates.to_lists() == [["cat, big"], ["dog"]]
    assert data.images == [tmp_path / "photos" / "cat, big" / "1.JPG", tmp_path / "photos" / "dog" / "2.png"]
    with pytest.raises(ValueError, match="several folders deep"):
        io.read(tmp_path)
