"""Excel workbooks (``.xlsx``)."""

import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any

import openpyxl
import pandas as pd
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from pllkit._checks import first_few
from pllkit.io._data import Style
from pllkit.io._headers import HEAD_ROWS, filled, find_header, names_candidates, spelling_key
from pllkit.io._limits import MAX_VALUES, check_filled, check_limit, check_unpacked
from pllkit.io._request import ContentError, Request, parsing
from pllkit.io._table import Formula, Table
from pllkit.io.formats._excel_archive import SHEET_ROWS, repack

_MAX_CELLS = MAX_VALUES // 8

Row = dict[int, Any]  # the cells that hold anything, by their column from 1


def read_excel(file: IO[bytes], size: int, request: Request) -> Table:
    with parsing("an Excel workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which hold no data
        file, merged = repack(file)
        with closing(openpyxl.load_workbook(file, read_only=True, keep_links=False)) as book:
            title = _choose_sheet(book, request)
            rows = dict(_rows(book[title]))
            ranges = list(map(range_boundaries, merged.get(book[title]._worksheet_path, ())))
        if any(isinstance(value, Formula) for row in rows.values() for value in row.values()):
            with closing(openpyxl.load_workbook(file, read_only=True, keep_links=False, data_only=True)) as book:
                _fill_results(rows, book[title])
        numbers, cells = list(rows), list(rows.values())
        top = find_header([_as_text(row) for row in cells[:HEAD_ROWS]], request)
        used = sorted({column for row in cells[top:] for column in row})
        check_limit("cells", len(used) * len(cells), _MAX_CELLS)
        check_filled(len(cells), len(used), sum(map(len, cells)))
        _fill_merged(rows, numbers[top + 1 :], used, ranges)
    check_unpacked(sum(len(value) for row in cells for value in row.values() if isinstance(value, str)), size)
    if top:
        request.notes.append(f"The header is on row {numbers[top]}; the rows above it were skipped.")
    frame = pd.DataFrame([list(map(row.get, used)) for row in cells[top + 1 :]], dtype=object, columns=used)
    frame.columns = [str(cells[top].get(column, "")) for column in used]
    return Table(
        frame, lambda row: f"row {numbers[top + 1 + row]} of sheet {title!r}", Style(sheet=title), header_assumed=True
    )


def _value(cell: Any) -> Any:
    value = cell.value
    if cell.data_type == "f":
        return Formula(getattr(value, "text", value))
    if isinstance(value, str):
        return unescape(value) if "_x" in value else value
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # the sheet shows 007
    return value


def _rows(sheet: Any) -> Iterator[tuple[int, Row]]:
    """Yield the rows that are not blank, with their numbers."""
    sheet.reset_dimensions()  # some programs record a wrong size
    total = given = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        check_limit("rows in a sheet", number, SHEET_ROWS)
        if cells:
            row = {cell.column: _value(cell) for cell in cells if cell is not EMPTY_CELL and cell.value is not None}
            total, given = total + len(cells), given + len(row)
            check_limit("cells", total, _MAX_CELLS)
            check_filled(number, total // number, given)
            if any(str(value).strip() for value in row.values()):
                yield number, row


def _fill_results(rows: dict[int, Row], sheet: Any) -> None:
    """Replace formulas by the results stored with them. One that was never calculated stays a formula."""
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = rows.get(number, {})
        for column in [column for column, value in row.items() if isinstance(value, Formula)]:
            cell = cells[column - 1]
            if cell.value is not None:
                row[column] = _value(cell)
            elif cell.data_type != "n":  # the result is an empty text
                del row[column]
        if number in rows and not any(str(value).strip() for value in row.values()):
            del rows[number]


def _fill_merged(rows: dict[int, Row], body: list[int], used: list[int], ranges: list[Any]) -> None:
    """Give every cell of a merged range below the header the value that the range shows."""
    total = 0
    for left, first, right, last in ranges:
        if not body or first < body[0] or left not in rows.get(first, ()):
            continue
        columns = used[bisect_left(used, left) : bisect_right(used, right)]
        numbers = body[bisect_left(body, first) : bisect_right(body, last)]
        total += len(columns) * len(numbers)
        if total > len(used) * len(body):
            raise ValueError("its merged ranges overlap")
        for number in numbers:
            rows[number].update(dict.fromkeys(columns, rows[first][left]))


def _as_text(row: Row) -> list[str]:
    return [str(row.get(column, "")) for column in range(1, max(row) + 1)]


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
