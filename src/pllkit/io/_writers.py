"""Spells a table in each format that can be written."""

import csv
import datetime
import decimal
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from pllkit.io._data import Style
from pllkit.io._excel import SHEET_COLUMNS, SHEET_ROWS
from pllkit.io._numbers import look_at, to_floats
from pllkit.io._request import ContentError
from pllkit.io._table import is_blank, to_arrow

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_HARMLESS = re.compile(r"\s*(?:[-+](?:[\d.,]+|\d{1,3}(?:[' \xa0\u202f]\d{3})+(?:[.,]\d+)?)(?:[eE][-+]?\d+)?%?|-+)\s*")
_CELL_CHARACTERS = 32_767


def _plain(value: Any) -> Any:
    """Return a cell as one of Python's own types, with ``None`` for a blank."""
    if is_blank(value):
        return None
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, (set, frozenset)):
        value = sorted(value, key=str)
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    return {str(key): _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _text(value: Any) -> str:
    return _json(value) if isinstance(value, (list, dict)) else str(value)


def _columns(own: pd.DataFrame, added: pd.DataFrame, style: Style, *, typed: bool) -> Iterator[pd.Series]:
    """Yield every column. With ``typed``, the numbers of a text file become numbers again."""
    for position, (_, column) in enumerate(own.items()):
        restore = typed and style.all_text and position not in style.label_columns
        yield _restore_numbers(column, style) if restore else column
    yield from (column for _, column in added.items())


def _restore_numbers(column: pd.Series, style: Style) -> pd.Series:
    cells = look_at(column)
    if cells.is_numbers and not cells.is_flags and not column.str.contains(r"^\s*(?:0\d+|-?\d{16,})\s*$").any():
        with suppress(ContentError):
            values = to_floats(cells, "", str, style.decimal).tolist()
            kind = float if column.str.contains("[.,eEiI]").any() else int
            restored = [kind(x) if math.isfinite(x) else text or None for x, text in zip(values, column, strict=True)]
            return pd.Series(restored, dtype=object, name=column.name)
    return column


def _rows(columns: list[pd.Series]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(columns[0]), 50_000):
        yield from zip(*(map(_plain, column.iloc[start : start + 50_000].tolist()) for column in columns), strict=True)


def _unique_names(columns: list[pd.Series]) -> list[str]:
    names: dict[str, None] = {}
    for position, column in enumerate(columns, 1):
        name = str(column.name)
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def _write_csv(file: IO[bytes], own: pd.DataFrame, added: pd.DataFrame, style: Style) -> None:
    def spell(value: Any) -> str:
        if value is None or isinstance(value, float):
            return "" if value is None else repr(value).replace(".", style.decimal)
        text = _text(value)
        return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text

    columns = list(_columns(own, added, style, typed=False))
    stream = io.TextIOWrapper(file, "utf-8-sig" if style.byte_order_mark else "utf-8", "replace", newline="")
    writer = csv.writer(stream, delimiter=style.delimiter)
    try:
        writer.writerow(spell(str(column.name)) for column in columns)
        writer.writerows(map(spell, row) for row in _rows(columns))
    finally:
        stream.detach()


def _write_excel(file: IO[bytes], own: pd.DataFrame, added: pd.DataFrame, style: Style) -> None:
    columns = list(_columns(own, added, style, typed=True))
    if len(own) >= SHEET_ROWS or len(columns) > SHEET_COLUMNS:
        raise ValueError(f"{len(own):,} rows of {len(columns):,} columns do not fit a sheet; write .csv or .parquet.")
    rows = [[_for_sheet(value) for value in row] for row in ([str(c.name) for c in columns], *_rows(columns))]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # openpyxl takes "=..." for a formula and "#N/A" for an error
        if _FORMULA.match(value):
            text.quotePrefix = True  # and so it stays text after an edit
        return text

    for row in rows:
        sheet.append(list(map(cell, row)))
    book.save(file)


def _for_sheet(value: Any) -> Any:
    """Keep what a sheet can hold exactly, and spell the rest as text."""
    if value is None or value == "":
        return None
    if isinstance(value, int) and abs(value) < 10**15:
        return value
    if isinstance(value, (float, decimal.Decimal)) and math.isfinite(value):
        return value
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta)) and not getattr(value, "tzinfo", None):
        return value
    text = ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", _text(value))
    if len(text) > _CELL_CHARACTERS:
        raise ValueError(f"the cell {text!r:.40}... is too long for a sheet; write .csv or .parquet.")
    return text.encode(errors="replace").decode()


def _write_parquet(file: IO[bytes], own: pd.DataFrame, added: pd.DataFrame, style: Style) -> None:
    def typed(column: pd.Series) -> Any:
        array = to_arrow(column)
        if array is None and (cells := look_at(column)).is_numbers and not cells.is_codes:
            with suppress(ContentError):  # numbers among words for "missing"
                array = pa.array(to_floats(cells, "", str, style.decimal), from_pandas=True)
        if array is None:
            return pa.array([None if value is None else _text(value) for value in map(_plain, column)], pa.string())
        return array

    columns = list(_columns(own, added, style, typed=True))
    pyarrow.parquet.write_table(pa.table(list(map(typed, columns)), names=_unique_names(columns)), file)


def _write_json_lines(file: IO[bytes], own: pd.DataFrame, added: pd.DataFrame, style: Style) -> None:
    columns = list(_columns(own, added, style, typed=True))
    names = _unique_names(columns)
    for row in _rows(columns):
        file.write(f"{_json(dict(zip(names, row, strict=True)))}\n".encode(errors="backslashreplace"))


def _write_commas(file: IO[bytes], own: pd.DataFrame, added: pd.DataFrame, style: Style) -> None:
    _write_csv(file, own, added, replace(style, delimiter=",") if style.delimiter == "\t" else style)


def _write_tabs(file: IO[bytes], own: pd.DataFrame, added: pd.DataFrame, style: Style) -> None:
    _write_csv(file, own, added, replace(style, delimiter="\t"))


WRITERS: dict[str, Callable[[IO[bytes], pd.DataFrame, pd.DataFrame, Style], None]] = {
    ".csv": _write_commas,
    ".tsv": _write_tabs,
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
}
