"""Writing the user's rows back."""

import csv
import datetime
import decimal
import json
import signal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pllkit.io import read, write

TEXT = 'id,n,weight,note,labels\n007,1,-1.50,=1+1,"1,2"\n12345678901234567890,-2,n/a,"two\nlines",@a\n'
ADDED = {"label": ["2", "@a"], "p": [0.25, 1.0]}


@pytest.fixture
def data(tmp_path):
    (tmp_path / "in.csv").write_bytes(TEXT.encode())
    return read(tmp_path / "in.csv")


def test_csv_keeps_every_cell_and_disarms_formulas(data, tmp_path):
    write(tmp_path / "out.csv", data, ADDED)
    with open(tmp_path / "out.csv", newline="") as file:
        assert list(csv.reader(file)) == [
            ["id", "n", "weight", "note", "labels", "label", "p"],
            ["007", "1", "-1.50", "'=1+1", "1,2", "2", "0.25"],
            ["12345678901234567890", "-2", "n/a", "two\nlines", "'@a", "'@a", "1.0"],
        ]


def test_a_workbook_has_numbers_and_no_formulas(data, tmp_path):
    write(tmp_path / "out.xlsx", data, ADDED)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(sheet.values)[1:] == [
        ("007", 1, -1.5, "=1+1", "1,2", "2", 0.25),
        ("12345678901234567890", -2, "n/a", "two\nlines", "@a", "@a", 1),
    ]
    assert {cell.data_type for row in sheet.iter_rows() for cell in row} == {"s", "n"}


def test_parquet_and_json_have_numbers(data, tmp_path):
    first = {"id": "007", "n": 1, "weight": -1.5, "note": "=1+1", "labels": "1,2", "label": "2", "p": 0.25}
    write(tmp_path / "out.parquet", data, ADDED)
    write(tmp_path / "out.jsonl", data, ADDED)
    assert pd.read_parquet(tmp_path / "out.parquet").iloc[0].to_dict() == first
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0]) == first


def test_a_european_file_stays_european(tmp_path):
    (tmp_path / "in.csv").write_bytes("x;labels\n-1,5;écureuil\n".encode("cp1252"))
    write(tmp_path / "out.csv", read(tmp_path / "in.csv"), {"p": [0.5]})
    assert (tmp_path / "out.csv").read_bytes() == "x;labels;p\r\n-1,5;écureuil;0,5\r\n".encode("utf-8-sig")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_typed_cells_survive_every_format(tmp_path, suffix):
    when = datetime.datetime(2024, 1, 2, 3, 4)
    columns = {"x": [0.1, np.nan], "when": [when, None], "odd": ["a\x01b", 5], "labels": [{"b", "a"}, ("c",)]}
    data = read(pd.DataFrame(columns, index=pd.Index(["p", "q"], name="key")), features=["x"])
    write(tmp_path / f"out{suffix}", data, {"X": [1, 2]})
    again = read(tmp_path / f"out{suffix}", features=["x"])
    assert list(again.table) == ["key", "x", "when", "odd", "labels", "X_2"]
    assert again.candidates == data.candidates
    np.testing.assert_array_equal(again.features, data.features)
    assert (str(again.table["when"][0]), again.table["odd"][0]) == (str(when), "a\x01b")


def test_a_file_of_arrays_gets_numbered_rows(tmp_path):
    np.savez(tmp_path / "in.npz", candidates=[[1, 1], [0, 1], [1, 0]])
    write(tmp_path / "out.csv", read(tmp_path / "in.npz"), {"label": [0, 1, 0]})
    assert (tmp_path / "out.csv").read_text().split() == ["row,candidates,label", "1,0;1,0", "2,1,1", "3,0,0"]


def test_the_input_is_never_overwritten(data, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    (tmp_path / "twin.csv").hardlink_to(tmp_path / "in.csv")
    for name in ("in.csv", "link.csv", "twin.csv"):
        with pytest.raises(ValueError, match="is the input"):
            write(tmp_path / name, data, ADDED)
    assert (tmp_path / "in.csv").read_bytes() == TEXT.encode()


def test_a_failed_write_leaves_the_old_file(data, tmp_path):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(ValueError, match="too long for a sheet"):
        write(tmp_path / "out.xlsx", data, {"long": ["a", "a" * 40_000]})
    with pytest.raises(ValueError, match="has 1 rows"):
        write(tmp_path / "out.xlsx", data, {"short": [1]})
    with pytest.raises(ValueError, match="must end in"):
        write(tmp_path / "out.doc", data, ADDED)
    assert (tmp_path / "out.xlsx").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.xlsx"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_classes_come_back_as_they_were(tmp_path, suffix):
    names = ["+ve", "-ve", "'+ve", "''=a", "=a", "@a", "-1", "--", "'tis", "_x0041_", "_x005F_", "_x0041\x01", "a\x0bb"]
    frame = pd.DataFrame({"labels": names, "=note": names})
    data = read(frame)
    write(tmp_path / f"out{suffix}", data, {"ok": names})
    again = read(tmp_path / f"out{suffix}", text="=note", checked="ok")
    assert (again.candidates, again.texts) == (data.candidates, names)
    assert [again.candidates.classes[number] for number in again.checked] == names


def test_a_list_of_quoted_signs_is_not_taken_for_a_guarded_cell(load):
    assert load("labels\n\"'+ve', '-ve'\"\n'+ve'\n").candidates.to_lists() == [["+ve", "-ve"], ["+ve"]]


def test_names_with_separators_survive_a_file_of_arrays(tmp_path):
    np.savez(tmp_path / "in.npz", candidates=[[1, 1], [0, 1], [1, 0]], classes=["a;b", "c, d"])
    data = read(tmp_path / "in.npz")
    write(tmp_path / "out.csv", data, {"n": [1, 2, 3]})
    assert read(tmp_path / "out.csv").candidates == data.candidates


def test_the_arguments_for_the_input_serve_for_the_output(load, tmp_path):
    data = load("labels\nдичь;ёж\n".encode("cp1251"), encoding="cp1251")
    write(tmp_path / "out.csv", data, {"n": [1]})
    assert read(tmp_path / "out.csv", encoding="cp1251").candidates == data.candidates
    data.table.to_excel(tmp_path / "in.xlsx", sheet_name="spring", index=False)
    write(tmp_path / "out.xlsx", read(tmp_path / "in.xlsx", sheet="spring"), {"n": [1]})
    assert read(tmp_path / "out.xlsx", sheet="spring").candidates == data.candidates


@pytest.mark.parametrize(
    ("lock", "message"),
    [("~$out.xlsx", "open in Excel"), (".~lock.out.xlsx#", "open in LibreOffice"), ("", "read-only")],
)
def test_a_file_that_is_open_or_read_only_is_not_replaced(data, tmp_path, lock, message):
    (tmp_path / "out.xlsx").write_text("old")
    if lock:
        (tmp_path / lock).touch()
    else:
        (tmp_path / "out.xlsx").chmod(0o444)
    with pytest.raises(PermissionError, match=f"out.xlsx: .*{message}"):
        write(tmp_path / "out.xlsx", data, ADDED)
    assert (tmp_path / "out.xlsx").read_text() == "old"


def test_sigterm_leaves_no_draft(data, tmp_path):
    class Interrupts:
        def __str__(self):
            assert len(list(tmp_path.iterdir())) == 2
            assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
            signal.raise_signal(signal.SIGTERM)

    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with pytest.raises(SystemExit, match="143"):
            write(tmp_path / "out.csv", data, {"odd": [1, Interrupts()]})
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGTERM, before)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("value", [decimal.Decimal("123456789012345678"), 10**17 + 1, datetime.date(1850, 3, 1)])
def test_what_a_sheet_cannot_hold_exactly_is_text(tmp_path, value):
    write(tmp_path / "a.xlsx", read(pd.DataFrame({"v": [value], "labels": ["a"]}), features=[]), {"n": [0]})
    assert list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)[1] == (str(value), "a", 0)


def test_a_cell_is_measured_as_a_sheet_counts_it(data, tmp_path):
    with pytest.raises(ValueError, match="too long for a sheet"):
        write(tmp_path / "out.xlsx", data, {"long": ["a", "\N{GRINNING FACE}" * 20_000]})
