"""Workbooks of Excel and LibreOffice, which calamine reads."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from pllkit._checks import first_few
from pllkit.io._cells import spell
from pllkit.io._data import Style
from pllkit.io._errors import ContentError, Notes, check_shape, parsing
from pllkit.io._names import holds_wanted, spelling_key
from pllkit.io._table import HEAD_ROWS, Table
from pllkit.io.formats._header import below_the_headers, find_header

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)><(?!/)')
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?: s="\d+")?(?: t="n")?><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')


def read_workbook(path: Path, title: str | None, wanted: Sequence[str], notes: Notes) -> Table:
    with parsing("a workbook without a password"):
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            _check_sheets(path)
        with CalamineWorkbook.from_path(path) as book:
            title = _choose_sheet(book, title, wanted, notes)
            has_merged_cells = path.suffix.lower() != ".ods"
            sheet = book.get_sheet_by_name(title, load_merged_cells=has_merged_cells)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    top = find_header([list(map(spell, row)) for row in rows[:HEAD_ROWS]], wanted)
    grid = np.array([list(map(_value, row)) for row in rows], object)
    if pd.notna(grid[:top]).any():
        notes.add(f"The header is on row {top + 1}; the rows above it were skipped.")
    is_filled = pd.notna(grid[top:])
    body = top + 1 + np.flatnonzero(is_filled[1:].any(1))
    used = is_filled.any(0)
    for (first, left), (last, right) in sheet.merged_cell_ranges if has_merged_cells else ():
        if top < first < len(grid) and left < len(used):
            grid[first : last + 1, left : right + 1] = grid[first, left]
    frame = pd.DataFrame(grid[body][:, used], columns=list(map(spell, grid[top, used])), dtype=object)
    table = Table(frame, lambda row: f"row {body[row] + 1} of sheet {title!r}", notes, Style(sheet=title))
    return below_the_headers(table)


def _value(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return None if isinstance(cell, str) and not cell.strip() else cell


def _check_sheets(path: Path) -> None:
    """calamine takes memory for the whole rectangle of a sheet, and reads a formula without a result as a blank."""
    with zipfile.ZipFile(path) as archive:
        for content in (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/")):
            if formula := _UNCALCULATED.search(content):
                raise ContentError(
                    f"cell {formula[1].decode()} holds a formula without its result. Open the workbook in Excel or"
                    " LibreOffice and save it, so that it is calculated."
                )
            if cells := _FILLED_CELL.findall(content):
                letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
                width = sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))
                check_shape(max(int(row) for _, row in cells), width, len(cells))


def _choose_sheet(book: Any, asked: str | None, wanted: Sequence[str], notes: Notes) -> str:
    if asked is not None:
        found = [str(title) for title in book.sheet_names if spelling_key(title) == spelling_key(asked)]
        if not found:
            raise ContentError(f"there is no sheet {asked!r}; pass sheet= with one of {first_few(book.sheet_names)}.")
        return found[0]
    titles = [str(sheet.name) for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if len(titles) == 1:
        return titles[0]
    heads = {title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(nrows=10) for title in titles}
    tables = [title for title, rows in heads.items() if len(rows) > 1]
    likely = [title for title in tables if any(holds_wanted(map(spell, row), wanted) for row in heads[title])]
    likely = likely or tables or titles[:1]
    if len(likely) > 1:
        raise ContentError(f"the sheets {first_few(likely, 20)} could each be the data; pass sheet= with one of them.")
    notes.add(f"Sheet {likely[0]!r} was read; pass sheet= for another.")
    return likely[0]
