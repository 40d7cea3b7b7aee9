"""Spells a table in each format that can be written. Text stays text in all of them."""

import csv
import datetime
import decimal
import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from pllkit.io._cells import cells_of, plain, spell, to_json
from pllkit.io._data import Style
from pllkit.io._names import MISSING, free_name
from pllkit.io.formats._csv import guard, runs_as_formula

_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_UNITS = 32_767  # of UTF-16
_SHEET_DIGITS = 15
# What XML cannot hold or would change, and an underscore that would pass for the start of such an escape.
_ESCAPED_IN_SHEETS = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ROWS_AT_A_TIME = 50_000


def _rows(columns: list[pd.Series]) -> Iterator[list[Any]]:
    for start in range(0, len(columns[0]), _ROWS_AT_A_TIME):
        for row in zip(*(cells_of(column.iloc[start : start + _ROWS_AT_A_TIME]) for column in columns), strict=True):
            yield [cell if type(cell) is str else plain(cell) for cell in row]


def _unique_names(columns: list[pd.Series]) -> list[str]:
    names = [str(column.name) for column in columns]
    taken: set[str] = set()
    return names if len(set(names)) == len(names) else [free_name(name, taken) for name in names]


def write_csv(file: IO[bytes], columns: list[pd.Series], style: Style) -> None:
    def as_text(cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).replace(".", style.decimal)
        text = cell if isinstance(cell, str) else spell(cell)
        return text if text[:1].isalnum() else guard(text)

    stream = io.TextIOWrapper(file, "utf-8-sig" if style.byte_order_mark else "utf-8", "replace", newline="")
    writer = csv.writer(stream, delimiter=style.delimiter)
    writer.writerow(guard(str(column.name)) for column in columns)
    writer.writerows(map(as_text, row) for row in _rows(columns))
    stream.detach()


def write_json_lines(file: IO[bytes], columns: list[pd.Series]) -> None:
    names = _unique_names(columns)
    for row in _rows(columns):
        file.write(f"{to_json(dict(zip(names, row, strict=True)))}\n".encode(errors="backslashreplace"))


def write_parquet(file: IO[bytes], columns: list[pd.Series]) -> None:
    pyarrow.parquet.write_table(pa.table(list(map(_for_parquet, columns)), _unique_names(columns)), file)


def _for_parquet(column: pd.Series) -> Any:
    """Cells of mixed types become text. So do objects, of which Arrow would make a column for every key."""
    if column.dtype != object:
        return pa.array(column)
    cells = list(map(plain, column))
    if any(isinstance(cell, int | float) for cell in cells):  # numbers among words for "missing"
        cells = [None if isinstance(cell, str) and cell.lower() in MISSING else cell for cell in cells]
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        if not any(isinstance(cell, dict) or (isinstance(cell, list) and dict in map(type, cell)) for cell in cells):
            return pa.array(cells)
    return pa.array([None if cell is None else spell(cell) for cell in cells], pa.string())


def write_workbook(
    file: IO[bytes], columns: list[pd.Series], style: Style, answers: int | None, choices: list[str]
) -> None:
    """The column at the place ``answers`` offers the ``choices``."""
    import openpyxl  # slow to load
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    if len(columns[0]) >= _SHEET_ROWS or len(columns) > _SHEET_COLUMNS:
        raise ValueError(f"a sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns; write .csv or .parquet.")
    # Every cell is checked before the workbook is begun, since an unfinished one leaves a draft.
    rows = [list(map(_for_sheet, row)) for row in ([str(column.name) for column in columns], *_rows(columns))]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(style.sheet)
    sheet.freeze_panes = "A2"
    for row in rows:
        cells = [_text_cell(sheet, value) if isinstance(value, str) else value for value in row]
        if answers is not None:  # as text, or a spreadsheet would turn 1.10 into 1.1
            cells[answers] = _text_cell(sheet, spell(row[answers]) or None)
            cells[answers].number_format = "@"
        sheet.append(cells)
    if answers is not None:
        listing = book.create_sheet("pllkit classes")
        listing.sheet_state = "hidden"
        for name in choices:
            listing.append([_text_cell(listing, _for_sheet(name))])
        letter = get_column_letter(answers + 1)
        listed = f"'{listing.title}'!$A$1:$A${len(choices)}"
        sheet.data_validations.append(
            DataValidation("list", listed, allow_blank=True, sqref=f"{letter}2:{letter}{len(rows)}")
        )
    book.save(file)


def _text_cell(sheet: Any, text: str | None) -> Any:
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(sheet, text)
    if text is not None:
        cell.data_type = "s"  # openpyxl takes "=..." for a formula and "#N/A" for an error
    if text is not None and runs_as_formula(text):
        cell.quotePrefix = True  # and so it stays text after an edit
    return cell


def _for_sheet(value: Any) -> Any:
    """Keep what a sheet can hold exactly, and spell the rest as text."""
    if value is None or value == "":
        return None
    is_number = isinstance(value, float | int | decimal.Decimal) and math.isfinite(value)
    if is_number and (isinstance(value, float) or sum(map(str.isdigit, str(value))) <= _SHEET_DIGITS):
        return value
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if is_time and not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900:
        return value
    text = _ESCAPED_IN_SHEETS.sub(lambda found: f"_x{ord(found[0]):04X}_", spell(value))
    if len(text.encode("utf-16-le")) > 2 * _CELL_UNITS:
        raise ValueError(f"the cell {text!r:.40}... is too long for a sheet; write .csv or .parquet.")
    return text
