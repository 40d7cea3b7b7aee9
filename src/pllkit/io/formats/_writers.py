"""Spells a table in each format that can be written."""

import csv
import datetime
import decimal
import io
import json
import math
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from pllkit.io._data import Style
from pllkit.io._numbers import look_at, to_floats
from pllkit.io._request import ContentError
from pllkit.io._table import cells_of, in_one_piece, is_blank, is_text, to_arrow
from pllkit.io.formats._csv import FORMULA, guard
from pllkit.io.formats._excel_archive import SHEET_COLUMNS, SHEET_ROWS
from pllkit.io.formats._parquet import HUGGING_FACE, as_class_ids

_CELL_CHARACTERS = 32_767
# What XML cannot hold or would change, and an underscore that would pass for the start of such an escape.
_ESCAPED_IN_SHEETS = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_NEVER_GUARDED = r"^(?:\w|-?[\d.,]*$)"  # most cells, which then need no closer look
_ROWS_AT_A_TIME = 50_000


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


class Part(NamedTuple):
    """Some rows to write. ``untyped`` are the columns that came from a text file, and may spell numbers."""

    columns: list[pd.Series]
    untyped: frozenset[int]
    style: Style

    def typed(self) -> list[pd.Series]:
        return [
            _restore_numbers(column, self.style) if position in self.untyped else column
            for position, column in enumerate(self.columns)
        ]


Writer = Callable[[IO[bytes], Iterable[Part]], None]


def _restore_numbers(column: pd.Series, style: Style) -> pd.Series:
    cells = look_at(column)
    if not column.str.len().any():
        return pd.Series([None] * len(column), dtype=object, name=column.name)
    if cells.is_numbers and not cells.is_flags and not column.str.contains(r"^\s*(?:0\d+|-?\d{16,})\s*$").any():
        with suppress(ContentError):
            values = to_floats(cells, "", str, style.decimal).tolist()
            kind = float if column.str.contains("[.,eEiI]").any() else int
            restored = [kind(x) if math.isfinite(x) else text or None for x, text in zip(values, column, strict=True)]
            return pd.Series(restored, dtype=object, name=column.name)
    return column


def _rows(columns: list[pd.Series]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(columns[0]), _ROWS_AT_A_TIME):
        yield from zip(
            *(map(_plain, cells_of(column.iloc[start : start + _ROWS_AT_A_TIME])) for column in columns), strict=True
        )


def _unique_names(columns: list[pd.Series]) -> list[str]:
    names: dict[str, None] = {}
    for position, column in enumerate(columns, 1):
        name = str(column.name)
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def write_commas(file: IO[bytes], parts: Iterable[Part]) -> None:
    """The delimiter is that of the input, which may be a semicolon."""
    _write_csv(file, parts, None)


def write_tabs(file: IO[bytes], parts: Iterable[Part]) -> None:
    _write_csv(file, parts, "\t")


def _write_csv(file: IO[bytes], parts: Iterable[Part], delimiter: str | None) -> None:
    for number, (columns, _, style) in enumerate(parts):
        text = io.StringIO("\ufeff" if number == 0 and style.byte_order_mark else "", newline="")
        text.seek(0, io.SEEK_END)
        writer = csv.writer(text, delimiter=delimiter or style.delimiter.replace("\t", ","))
        if number == 0:
            writer.writerow(guard(str(column.name)) for column in columns)
        for start in range(0, len(columns[0]), _ROWS_AT_A_TIME):
            cells = (_for_csv(column.iloc[start : start + _ROWS_AT_A_TIME], style.decimal) for column in columns)
            writer.writerows(zip(*cells, strict=True))
            file.write(text.getvalue().encode(errors="replace"))
            text.seek(0)
            text.truncate()


def _for_csv(column: pd.Series, mark: str) -> list[str]:
    def spell(value: Any) -> str:
        if value is None or isinstance(value, float):
            return "" if value is None else repr(value).replace(".", mark)
        return guard(_text(value))

    array = to_arrow(column)
    if not is_text(array):
        return [spell(_plain(value)) for value in cells_of(column)]
    array = array.fill_null("")
    cells: list[str] = array.to_pylist()
    for row in np.flatnonzero(pc.invert(pc.match_substring_regex(array, _NEVER_GUARDED))).tolist():
        cells[row] = guard(cells[row])
    return cells


def write_excel(file: IO[bytes], parts: Iterable[Part]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    rows: list[list[Any]] = []
    for part in parts:  # every cell is checked before the workbook is begun, since an unfinished one leaves a draft
        columns, title = part.typed(), part.style.sheet
        rows = rows or [[_for_sheet(str(column.name)) for column in columns]]
        if len(rows) + len(columns[0]) > SHEET_ROWS or len(columns) > SHEET_COLUMNS:
            raise ValueError(
                f"a sheet holds at most {SHEET_ROWS:,} rows of {SHEET_COLUMNS:,} columns; write .csv or .parquet."
            )
        rows += (list(map(_for_sheet, row)) for row in _rows(columns))
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "A2"

    def cell(value: Any, to: Any = sheet) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(to, value)
        text.data_type = "s"  # openpyxl takes "=..." for a formula and "#N/A" for an error
        if FORMULA.match(value):
            text.quotePrefix = True  # and so it stays text after an edit
        return text

    answers, classes = part.style.answers or (None, ())
    for row in rows:
        cells = list(map(cell, row))
        if answers is not None:  # as text, or a spreadsheet would turn 1.10 into 1.1
            cells[answers] = WriteOnlyCell(sheet) if row[answers] is None else cell(str(row[answers]))
            cells[answers].number_format = "@"
        sheet.append(cells)
    if answers is not None:
        choices, letter = book.create_sheet("pllkit classes"), get_column_letter(answers + 1)
        choices.sheet_state = "hidden"
        for name in (*classes, "?"):
            choices.append([cell(_for_sheet(str(name)), choices)])
        listed, column = f"'{choices.title}'!$A$1:$A${len(classes) + 1}", f"{letter}2:{letter}{len(rows)}"
        sheet.data_validations.append(DataValidation("list", listed, allow_blank=True, sqref=column))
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
    text = _ESCAPED_IN_SHEETS.sub(lambda found: f"_x{ord(found[0]):04X}_", _text(value))
    if len(text) > _CELL_CHARACTERS:
        raise ValueError(f"the cell {text!r:.40}... is too long for a sheet; write .csv or .parquet.")
    return text.encode(errors="replace").decode()


def write_parquet(file: IO[bytes], parts: Iterable[Part]) -> None:
    """A column's type is known only after its last part, so the parts wait in a scratch file."""
    with tempfile.TemporaryFile() as scratch:
        schemas, sizes = [], []
        for part in parts:
            columns, labels = part.typed(), part.style.class_labels or {}
            names = _unique_names(columns)
            arrays = [_for_parquet(column, part.style) for column in columns]
            labels = {name: labels[name] for name in names if name in labels}
            arrays = [
                as_class_ids(in_one_piece(a), labels[n]) if n in labels else a
                for n, a in zip(names, arrays, strict=True)
            ]
            table, sink = pa.table(arrays, names=names), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as stream:
                stream.write_table(table)
            schemas.append(table.schema)
            sizes.append(scratch.write(sink.getvalue()))
        metadata = {HUGGING_FACE: _json({"info": {"features": labels}})} if labels else None
        schema = pa.schema(map(_common_field, zip(*schemas, strict=True)), metadata)
        scratch.seek(0)
        with pyarrow.parquet.ParquetWriter(file, schema) as writer:
            for size in sizes:
                table = pa.ipc.open_stream(scratch.read(size)).read_all()
                writer.write_table(pa.table(list(map(_as_field, table.columns, schema)), schema=schema))


def _for_parquet(column: pd.Series, style: Style) -> Any:
    array = to_arrow(column)
    if array is None and (cells := look_at(column)).is_numbers and not cells.is_codes:
        with suppress(ContentError):  # numbers among words for "missing"
            array = pa.array(to_floats(cells, "", str, style.decimal), from_pandas=True)
    if array is None or "struct<>" in str(array.type):  # Parquet has no empty object
        return _spelt(column)
    return array


def _spelt(values: Iterable[Any]) -> Any:
    return pa.array([None if value is None else _text(value) for value in map(_plain, values)], pa.string())


def _common_field(fields: tuple[Any, ...]) -> Any:
    """The type that holds a column's values in all parts; at worst, text."""
    try:
        return pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive").field(0)
    except pa.ArrowException:
        return pa.field(fields[0].name, pa.string())


def _as_field(column: Any, field: Any) -> Any:
    if column.type == field.type:
        return column
    return _spelt(column.to_pylist()) if field.type == pa.string() else pa.array(column.to_pylist(), field.type)


def write_json_lines(file: IO[bytes], parts: Iterable[Part]) -> None:
    for part in parts:
        columns = part.typed()
        names = _unique_names(columns)
        for row in _rows(columns):
            file.write(f"{_json(dict(zip(names, row, strict=True)))}\n".encode(errors="backslashreplace"))
