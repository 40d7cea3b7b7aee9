"""Spells a table as CSV, JSON Lines or Parquet. Text stays text in all of them."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from pllkit.io._cells import cells_of, plain, spell, to_json
from pllkit.io._data import Style
from pllkit.io._names import MISSING, free_name
from pllkit.io.formats._csv import guard

_ROWS_AT_A_TIME = 50_000


def rows_of(columns: list[pd.Series]) -> Iterator[list[Any]]:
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
    writer.writerows(map(as_text, row) for row in rows_of(columns))
    stream.detach()


def write_json_lines(file: IO[bytes], columns: list[pd.Series]) -> None:
    names = _unique_names(columns)
    for row in rows_of(columns):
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
