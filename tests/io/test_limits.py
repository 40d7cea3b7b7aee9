"""Small files that would cost much. ``benchmarks/reading.py --costly`` times such files at full size."""

import json
import zipfile

import numpy as np
import openpyxl
import pytest

from pllkit.io import read


def test_the_columns_of_a_wide_table_keep_their_own_spellings(load):
    spellings = [("1.5", "NA"), ("1,5", "2"), ("TRUE", "false"), ("007", "8"), ("1 234", ""), ("word", "word")] * 50
    lines = [[f"x{i}" for i in range(len(spellings))], *zip(*spellings, strict=True)]
    text = "".join(";".join([*line, label]) + "\n" for line, label in zip(lines, ["labels", "a", "b"], strict=True))
    np.testing.assert_array_equal(load(text).features, [[1.5, 1.5, 1, 1234] * 50, [np.nan, 2, 0, np.nan] * 50])
    with pytest.raises(ValueError, match="'oops' on line 3, column 'x4'"):
        load(text.replace("8;;", "8;oops;", 1), features=["x0", "x2", "x4", "x10", "x16"])


def test_records_with_keys_of_their_own(load):
    with pytest.raises(ValueError, match="nearly all blank"):
        load("\n".join(json.dumps({"labels": "a", f"k{i}": 1}) for i in range(3000)), "a.jsonl")
    data = load("\n".join(json.dumps({"labels": "a", "more": {f"k{i}": 1}}) for i in range(3000)), "a.jsonl")
    assert (len(data.candidates), data.features) == (3000, None)


def with_rows(folder, rows):
    """A workbook with a header and one row, followed by these rows of XML."""
    book = openpyxl.Workbook()
    for row in (["x", "labels"], [1, "a"]):
        book.active.append(row)
    book.save(folder / "a.xlsx")
    with zipfile.ZipFile(folder / "a.xlsx") as old, zipfile.ZipFile(folder / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", f"{rows}</sheetData>".encode()))
    return folder / "b.xlsx"


def test_empty_cells_far_to_the_right_are_left_out(tmp_path):
    row = '<row r="{0}"><c r="B{0}" t="inlineStr"><is><t>b</t></is></c><c s="0" r="XFD{0}"/></row>'
    data = read(with_rows(tmp_path, "".join(map(row.format, range(3, 1002)))))
    assert (data.table.shape, data.place(999)) == ((1000, 2), "row 1001 of sheet 'Sheet'")


def test_empty_cells_without_an_address_keep_their_places(tmp_path):
    data = read(with_rows(tmp_path, '<row/><row><c/><c t="inlineStr"><is><t>b</t></is></c></row>'))
    assert (data.candidates.to_lists(), data.place(1)) == ([["a"], ["b"]], "row 4 of sheet 'Sheet'")


def test_a_value_far_from_the_others_is_refused_before_the_sheet_is_laid_out(tmp_path):
    with pytest.raises(ValueError, match=r"limit|nearly all blank"):
        read(with_rows(tmp_path, '<row r="1000000"><c r="XFD1000000"><v>1</v></c></row>'))
