"""Writes a workbook that a person can read and answer in. Text stays text."""

import datetime
import decimal
import math
import re
from typing import IO, Any, NamedTuple

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from pllkit.io._cells import spell
from pllkit.io._table import HEAD_ROWS
from pllkit.io.formats._csv import runs_as_formula
from pllkit.io.formats._writers import rows_of

_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_UNITS = 32_767  # of UTF-16
_SHEET_DIGITS = 15
# What XML cannot hold or would change, and an underscore that would pass for the start of such an escape.
_ESCAPED_IN_SHEETS = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_WIDEST = 60  # characters; longer texts wrap
_MARGIN = 4  # characters, for a filter's button
_WRAPPED = Alignment(wrap_text=True, vertical="top")


class Form(NamedTuple):
    """The places of a review sheet's columns, and what the cells for the answers offer."""

    marks: int
    answers: int
    hidden: list[int]
    choices: list[str]


def write_workbook(file: IO[bytes], columns: list[pd.Series], title: str, form: Form | None) -> None:
    if len(columns[0]) >= _SHEET_ROWS or len(columns) > _SHEET_COLUMNS:
        raise ValueError(f"a sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns; write .csv or .parquet.")
    # Every cell is checked before the workbook is begun, since an unfinished one leaves a draft.
    rows = [list(map(_for_sheet, row)) for row in ([str(column.name) for column in columns], *rows_of(columns))]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "A2"
    for place, values in enumerate(zip(*rows[:HEAD_ROWS], strict=True)):
        _column(sheet, place).width = _width_for(values)
    if form:
        _lay_out(sheet, rows, form)
        _offer_choices(book, sheet, len(rows), form)
    for row in rows:
        cells = [_text_cell(sheet, value) if isinstance(value, str) else value for value in row]
        if form:  # as text, or a spreadsheet would turn 1.10 into 1.1
            cells[form.answers] = _text_cell(sheet, spell(row[form.answers]) or None)
            cells[form.answers].number_format = "@"
        sheet.append(cells)
    book.save(file)


def _column(sheet: Any, place: int) -> Any:
    return sheet.column_dimensions[get_column_letter(place + 1)]


def _width_for(values: Any) -> int:
    return min(_WIDEST, max(len(spell(value)) for value in values)) + _MARGIN


def _lay_out(sheet: Any, rows: list[list[Any]], form: Form) -> None:
    """While answers are due, a filter shows the marked rows alone. The rows keep their order."""
    for place in form.hidden:
        _column(sheet, place).hidden = True
    _column(sheet, form.answers).width = _width_for([rows[0][form.answers], *form.choices])
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(rows[0]))}{len(rows)}"
    if not any(row[form.marks] and row[form.answers] is None for row in rows):
        return
    sheet.auto_filter.add_filter_column(form.marks, sorted({row[form.marks] for row in rows[1:]} - {None}))
    for number, row in enumerate(rows, start=1):
        if not row[form.marks]:
            sheet.row_dimensions[number].hidden = True


def _offer_choices(book: Any, sheet: Any, num_rows: int, form: Form) -> None:
    listing = book.create_sheet("pllkit classes")
    listing.sheet_state = "hidden"
    for name in form.choices:
        listing.append([_text_cell(listing, _for_sheet(name))])
    letter = get_column_letter(form.answers + 1)
    listed = f"'{listing.title}'!$A$1:$A${len(form.choices)}"
    sheet.data_validations.append(
        DataValidation("list", listed, allow_blank=True, sqref=f"{letter}2:{letter}{num_rows}")
    )


def _text_cell(sheet: Any, text: str | None) -> Any:
    cell = WriteOnlyCell(sheet, text)
    if text is not None:
        cell.data_type = "s"  # openpyxl takes "=..." for a formula and "#N/A" for an error
    if text is not None and runs_as_formula(text):
        cell.quotePrefix = True  # and so it stays text after an edit
    if text is not None and len(text) > _WIDEST:
        cell.alignment = _WRAPPED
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
