"""Prepares a workbook's archive for openpyxl, whose quick mode ignores merged cells and is slow on empty ones."""

import io
import re
import zipfile
from typing import IO

from pllkit.io._limits import check_limit
from pllkit.io._request import ContentError

SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384

_TAG = rb"<(?:\w+:)?"
_EMPTY_CELL = re.compile(_TAG + rb"c [^<>]*(?:/>|></(?:\w+:)?c>)")
_EMPTY_ROW = re.compile(_TAG + rb"row [^<>]*(?:/>|></(?:\w+:)?row>)")
# Without an address, a cell or a row has its place from those before it, which must then stay.
_UNPLACED_CELL = re.compile(_TAG + rb'c(?![^<>]* r=")[ />]')
_UNPLACED_ROW = re.compile(_TAG + rb'row(?![^<>]* r=")[ />]')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_PREFIX = re.compile(rb"<(\w+:)?sheetData")
# The most empty cells that are worth a few seconds: of those that are cut out here, and of those that openpyxl gets.
_MOST_CUT, _MOST_KEPT = 4_000_000, 200_000
_EMPTY_TO_FILLED = 20  # a large sheet may have more, in proportion


def repack(file: IO[bytes]) -> tuple[IO[bytes], dict[str, list[str]]]:
    """Return the archive without cells that hold only a format, and the merged ranges of each sheet's file."""
    packed, merged = io.BytesIO(), {}
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(packed, "w") as new:
        for name in dict.fromkeys(old.namelist()):
            content = old.read(name)
            if name.lower().endswith("sharedstrings.xml"):
                # openpyxl drops this escape of an underscore, and _x005F_x0041_ would then pass for an escaped A.
                content = content.replace(b"_x005F_", b"_x005f_")
            elif name.startswith("xl/worksheets/") and (root := _PREFIX.search(content)):
                content = _without_empty_cells(content, root[1] or b"")
                merged[name] = [cells.decode() for cells in _MERGED.findall(content)]
            new.writestr(name, content)
    return packed, merged


def _without_empty_cells(sheet: bytes, prefix: bytes) -> bytes:
    def count(*starts: bytes) -> int:
        return sum(sheet.count(b"<" + prefix + start) for start in starts)

    def check(cells: int, most: int) -> None:
        if cells - filled > max(most, _EMPTY_TO_FILLED * filled):
            raise ContentError(
                f"a sheet stores {cells - filled:,} empty cells beside {filled:,} values. Copy the table to a new"
                " workbook, or save it as CSV."
            )

    rows = count(b"row ", b"row>", b"row/")
    check_limit("rows in a sheet", rows, SHEET_ROWS)
    cells, filled = count(b"c ", b"c>", b"c/"), count(b"v>", b"v ", b"is>")
    check(cells, _MOST_CUT)
    if not _UNPLACED_CELL.search(sheet):
        sheet = _EMPTY_CELL.sub(b"", sheet)
        cells = count(b"c ")
    check(cells, _MOST_KEPT)
    if _UNPLACED_ROW.search(sheet):
        check(rows, _MOST_KEPT)
        return sheet
    return _EMPTY_ROW.sub(b"", sheet)
