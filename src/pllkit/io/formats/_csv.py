"""CSV and TSV files, which Arrow reads once their delimiter and header are known."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pllkit.io._arguments import WHOLE
from pllkit.io._data import Style
from pllkit.io._errors import ContentError, Notes, check_shape, parsing
from pllkit.io._names import holds_wanted
from pllkit.io._numbers import is_number
from pllkit.io._table import HEAD_ROWS, Table
from pllkit.io.formats._header import below_the_headers, find_header

_HEAD_CHARACTERS = 1 << 21
_END = "\x1e"  # a last row, which a quote that is never closed would swallow
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
# A signed number, a dash, or the list '+ve', '-ve' without its first quote.
_HARMLESS = re.compile(r"\s*([-+]\d*([.,' \xa0\u202f]\d+)*([eE][-+]?\d+)?%?|-+)\s*|[-+][\w ]*'(\s*,\s*'[-+\w ,']*)?")


def read_csv(text: str, delimiter: str | None, wanted: Sequence[str], notes: Notes, byte_order_mark: bool) -> Table:
    if declared := re.match(r'"?sep=([^\w\r\n])"?(?=[\r\n])', text):  # Excel's hint
        delimiter = delimiter or declared[1]
        text = text[declared.end() :]
    start = text[:_HEAD_CHARACTERS]
    delimiter = delimiter or max(("\t", ";", ",", "|", WHOLE, " "), key=lambda mark: _fit(start, mark, wanted))
    if delimiter != " " and any(re.match(' +"', cell) for row in _head(start, delimiter, padded=False) for cell in row):
        text = re.sub(r' *("(?:[^"]|"")*")', r"\1", text)  # Arrow knows no space before a quote
    head = _head(text[:_HEAD_CHARACTERS], delimiter, padded=False)
    top = find_header(head, wanted)
    header = head[top]
    check_shape(1, len(header), len(header))
    body = head[top + 1 :]
    if len(body) > 1 and all(row[:1] == [str(n)] and len(row) == len(header) + 1 for n, row in enumerate(body, 1)):
        header = ["", *header]  # R numbers the rows in a column that the header leaves out

    @cache
    def first_lines(count: int) -> list[int]:
        return [line for line, _ in islice(_records(text, delimiter), count)]

    def line_of(record: int) -> str:
        return f"line {first_lines(1 << int(record).bit_length())[record]}"  # counted only as far as it is asked for

    if any("".join(row).strip() for row in head[:top]):
        notes.add(f"The header is on {line_of(top)}; the lines above it were skipped.")
    columns = _split(text, delimiter, top, len(header), line_of)
    is_filled = [np.asarray(pc.not_equal(pc.utf8_trim_whitespace(column), "")) for column in columns]
    rows = np.flatnonzero(np.any(is_filled, 0))
    kept = [place for place, name in enumerate(header) if name.strip() or is_filled[place].any()]
    cells = pa.table([_unguarded(columns[place]) for place in kept], list(map(str, kept)))
    frame = (cells if len(rows) == len(cells) else cells.take(rows)).to_pandas(types_mapper=pd.ArrowDtype)
    frame.columns = [_unguard(header[place]) for place in kept]
    style = Style("," if delimiter in (WHOLE, " ") else delimiter, byte_order_mark=byte_order_mark, all_text=True)
    return below_the_headers(Table(frame, lambda row: line_of(top + 1 + rows[row]), notes, style))


def _records(text: str, delimiter: str, padded: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line on which it starts."""
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=padded)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _head(start: str, delimiter: str, padded: bool) -> list[list[str]]:
    return [cells for _, cells in islice(_records(start, delimiter, padded), HEAD_ROWS)]


def _fit(start: str, delimiter: str, wanted: Sequence[str]) -> tuple[bool, float, int]:
    """Under the right delimiter, the header names the wanted columns, and the rows are as wide as the header."""
    rows = [row for row in _head(start, delimiter, padded=True) if "".join(row).strip()] or [[WHOLE]]
    header, *body = rows[find_header(rows, wanted) :]
    share = sum(len(row) == len(header) for row in body) / max(len(body), 1)
    if delimiter == WHOLE:
        return holds_wanted(header, wanted), -0.5, 1  # any delimiter that parts the header is better
    if len(header) == 1 or (delimiter == " " and (share < 1 or len(body) < 2)):  # spaces are usual within names
        return False, -1, 0
    return holds_wanted(header, wanted), -0.75 if delimiter == " " and not wanted else share, len(header)


def _split(text: str, delimiter: str, top: int, width: int, line_of: Any) -> list[Any]:
    """The columns below record ``top``. Arrow hands over the rows of another width, which are padded or refused."""
    names = list(map(str, range(width)))
    ragged: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = next(_records(row.text, delimiter))[1]
        return "skip"

    with parsing("a CSV file"):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(f"{text}\n{delimiter.join([_END] * width)}\n".encode(errors="replace")),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    count = len(table) + len(ragged)
    if count - 1 in ragged or table[width - 1][-1].as_py() != _END:
        raise ContentError(f"{line_of(count - 1)} opens a quote that is never closed; the file may be truncated.")
    check_shape(count, width, len(table) * width + sum(map(len, ragged.values())))
    last_rows = [list(row.values()) for row in table.slice(max(len(table) - 4, 0)).to_pylist()] if ragged else []
    numeric = max((place for row in last_rows for place, cell in enumerate(row) if is_number(cell)), default=-1)
    for record, cells in ragged.items():
        is_cut = record == count - 2 and len(cells) < width and len(table) > 2 and not text.endswith(("\n", "\r"))
        if (
            record > top
            and "".join(cells).strip()
            and ("".join(cells[width:]).strip() or is_cut or len(cells) <= numeric)
        ):
            raise ContentError(
                f"{line_of(record)} has {len(cells)} cells, but the header has {width}. The file may be truncated. Put"
                f" quotes around a cell that holds {delimiter!r}, or pass delimiter= if that is another character."
            )
    if ragged:
        padded = zip(*([*cells, *[""] * width][:width] for cells in ragged.values()), strict=True)
        table = pa.concat_tables([table, pa.table(list(map(list, padded)), schema=table.schema)])
        table = table.take(np.append(np.delete(np.arange(count), list(ragged)), list(ragged)).argsort())
    return list(table.slice(top + 1, count - top - 2).columns)


def runs_as_formula(text: str) -> bool:
    return bool(_FORMULA.match(text))


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Text that looks guarded gets one more.

    >>> [guard(text) for text in ("+ve", "'+ve", "-1.5", "'tis")]
    ["'+ve", "''+ve", '-1.5', "'tis"]
    """
    inner = text.lstrip("'")
    return f"'{text}" if runs_as_formula(inner) and not _HARMLESS.fullmatch(inner) else text


def _unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text


def _unguarded(column: Any) -> Any:
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pa.array(map(_unguard, column.to_pylist()), column.type)
