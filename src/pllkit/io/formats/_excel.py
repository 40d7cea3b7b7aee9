"""Excel workbooks (``.xlsx``)."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any

import openpyxl
import pandas as pd
from openpyxl.utils.escape import unescape

from pllkit._checks import first_few
from pllkit.io._data import Style
from pllkit.io._headers import HEAD_ROWS, filled, find_header, names_candidates, spelling_key
from pllkit.io._limits import MAX_VALUES, check_limit, check_unpacked
from pllkit.io._request import ContentError, Request, parsing
from pllkit.io._table import Table

SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384


class _Formula(str):
    """The text of a formula, which stands in until its stored result is found."""


def read_excel(file: IO[bytes], size: int, request: Request) -> Table:
    with parsing("an Excel workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which hold no data
        with closing(openpyxl.load_workbook(file, read_only=True, keep_links=False)) as book:
            title = _choose_sheet(book, request)
            rows = dict(_rows(book[title]))
        if any(isinstance(value, _Formula) for row in rows.values() for value in row):
            with closing(openpyxl.load_workbook(file, read_only=True, keep_links=False, data_only=True)) as book:
                _fill_results(rows, book[title])
    numbers, cells = list(rows), list(rows.values())
    check_unpacked(sum(len(value) for row in cells for value in row if isinstance(value, str)), size)  # shared texts
    top = find_header([_as_text(row) for row in cells[:HEAD_ROWS]], request)
    if top:
        request.notes.append(f"The header is on row {numbers[top]}; the rows above it were skipped.")
    width = max(map(len, cells[top:]))
    check_limit("cells", width * len(cells), MAX_VALUES // 8)
    frame = pd.DataFrame([row + [None] * (width - len(row)) for row in cells[top:]], dtype=object).dropna(
        axis=1, how="all"
    )
    header = ["" if pd.isna(name) else str(name) for name in frame.iloc[0]]
    frame = frame.iloc[1:].reset_index(drop=True).set_axis(header, axis=1)
    return Table(frame, lambda row: f"row {numbers[top + 1 + row]} of sheet {title!r}", Style(sheet=title))


def _value(cell: Any) -> Any:
    value = cell.value
    if cell.data_type == "f":
        return _Formula(getattr(value, "text", value))
    if isinstance(value, str):
        return unescape(value) if "_x0" in value else value
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # the sheet shows 007
    return value


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rows that are not blank, with their numbers."""
    sheet.reset_dimensions()  # some programs record a wrong size
    total = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        total += len(cells)
        check_limit("rows in a sheet", number, SHEET_ROWS)
        check_limit("cells", total, MAX_VALUES // 8)
        row = [_value(cell) for cell in cells]
        while row and row[-1] is None:
            row.pop()
        if any(value is not None and str(value).strip() for value in row):
            yield number, row


def _fill_results(rows: dict[int, list[Any]], sheet: Any) -> None:
    """Replace formulas by the results stored with them. One that was never calculated stays as its text."""
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = rows.get(number, [])
        for position, (value, cell) in enumerate(zip(row, cells, strict=False)):
            if isinstance(value, _Formula):
                row[position] = str(value) if cell.value is None and cell.data_type == "n" else _value(cell)
        if number in rows and not filled(_as_text(row)):
            del rows[number]


def _as_text(row: list[Any]) -> list[str]:
    return ["" if value is None else str(value) for value in row]


def _choose_sheet(book: Any, request: Request) -> str:
    sheets = {str(sheet.title): sheet for sheet in book.worksheets}
    if request.sheet is not None:
        for title in sheets:
            if spelling_key(title) == spelling_key(request.sheet):
                return title
        raise ContentError(
            f"there is no sheet {request.sheet!r}; pass sheet= with one of {first_few(list(sheets), 20)}."
        )
    heads = {
        title: [_as_text(row) for _, row in islice(_rows(sheet), HEAD_ROWS)]
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    used = [title for title, head in heads.items() if head]
    if not used:
        raise ContentError("it is empty.")
    tables = [title for title in used if len(heads[title]) > 1 and max(map(filled, heads[title])) > 1]
    named = [title for title in used if names_candidates(heads[title][find_header(heads[title], request)], request)]
    likely = [title for title in named if title in tables] or named or tables or used
    if len(likely) > 1:
        raise ContentError(f"the sheets {first_few(likely, 20)} could each be the data; pass sheet= with one of them.")
    if len(used) > 1:
        request.notes.append(f"Sheet {likely[0]!r} was read; pass sheet= for another.")
    return likely[0]
