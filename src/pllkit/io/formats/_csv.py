"""CSV and TSV files. Arrow splits regular ones; the standard library takes the ragged and counts lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from pllkit.io._data import Style
from pllkit.io._headers import HEAD_ROWS, filled, find_header, has_number, names_candidates
from pllkit.io._limits import MAX_COLUMNS, MAX_VALUES, SMALL_MATRIX, check_filled, check_limit
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place, Table, marks_in
from pllkit.io.formats._text import Sample

_DELIMITERS = "\t;,| "
_ONE_COLUMN = "\x1f"  # a delimiter that no text uses
_END = "\x1e"
_SHORT_ROWS_FIT = 0.75  # Mechanical Turk leaves the last columns out of every row; that still beats a single column
_PADDED_QUOTE = re.compile(r' +"')
FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_HARMLESS = re.compile(r"\s*(?:[-+](?:[\d.,]+|\d{1,3}(?:[' \xa0\u202f]\d{3})+(?:[.,]\d+)?)(?:[eE][-+]?\d+)?%?|-+)\s*")
_QUOTED_FIRST = re.compile(
    r"[-+][\w ]*'(?:$|\s*[,;|]\s*'[-+\w ,;|']*$)"
)  # the list '+ve', '-ve' without its first quote
Record = tuple[int, list[str]]


class _Layout(NamedTuple):
    """How a file parts its cells, and where its header is. With ``padded``, spaces may come before a quote."""

    delimiter: str
    padded: bool
    header_line: int
    header: list[str]


def read_csv(text: bytes, plain_utf8: bool, request: Request) -> Table:
    with _long_cells():
        layout = _find_layout(text, request)
        delimiter, padded, header_line, header = layout
        body = _after_header(text, delimiter, padded, header_line)
        columns, widths = None if padded else _split_regular(body, delimiter, len(header), b'"' in text), None
        if columns is None:
            if not padded and _has_padded_quotes(list(_records(_lines(text), delimiter, False))):
                layout = layout._replace(padded=True)
            rows = list(_data_records(_lines(text), layout))
            if _has_row_names(header, rows):
                header = ["", *header]
            columns, widths = _split_ragged(rows, len(header), delimiter, text.endswith((b"\n", b"\r")))

    @cache
    def line_numbers(count: int) -> NDArray[np.int64]:
        with _long_cells():
            return np.fromiter((line for line, _ in islice(_data_records(_lines(text), layout), count)), np.int64)

    def place(row: int) -> str:
        return f"line {line_numbers(1 << int(row).bit_length())[row]}"  # counted only as far as it is asked for

    kept = [i for i, name in enumerate(header) if name.strip() or not _blank(columns[i]).all()]
    widths = None if widths is None else np.searchsorted(kept, widths)
    return _table([header[i] for i in kept], [columns[i] for i in kept], widths, place, delimiter, plain_utf8)


def stream_csv(sample: Sample, request: Request, size: int) -> Iterator[Table]:
    """Yield ``size`` rows at a time, laid out as the first lines of the file show."""
    with _long_cells():
        layout = _find_layout(sample.head, request)
    records, header = _data_records(sample.lines(), layout), None
    while True:
        with _long_cells():
            rows = list(islice(records, max(min(size, SMALL_MATRIX // 32 // len(layout.header)), 2)))
        if not rows:
            return
        header = header or (["", *layout.header] if _has_row_names(layout.header, rows) else layout.header)
        columns, widths = _split_ragged(rows, len(header), layout.delimiter, ended=True)
        place = [f"line {line}" for line, _ in rows].__getitem__
        yield _table(header, columns, widths, place, layout.delimiter, sample.plain_utf8)


def _find_layout(text: bytes, request: Request) -> _Layout:
    delimiter = request.delimiter or _sniff(text, request)
    padded = delimiter == " " or _has_padded_quotes(_head(text, delimiter, False))
    head = _head(text, delimiter, padded)
    header_line, header = head[find_header([cells for _, cells in head], request)]
    check_limit("columns", len(header), MAX_COLUMNS)
    if any(line < header_line for line, _ in head):
        request.notes.append(f"The header is on line {header_line}; the lines above it were skipped.")
    return _Layout(delimiter, padded, header_line, header)


def _table(header: list[str], columns: list[Any], widths: Any, place: Place, delimiter: str, plain_utf8: bool) -> Table:
    columns = list(map(_unguarded, columns))
    frame = pa.table(columns, list(map(str, range(len(columns))))).to_pandas(types_mapper=pd.ArrowDtype)
    frame.columns = list(map(unguard, header))
    style = Style("," if delimiter in (_ONE_COLUMN, " ") else delimiter, byte_order_mark=not plain_utf8, all_text=True)
    return Table(frame, place, style, widths=widths, header_assumed=True, arrays=(frame, columns))


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Text that looks guarded gets one more, so that :func:`unguard` always gives back what came in.

    >>> [guard(text) for text in ("+ve", "'+ve", "-1.5", "'tis")]
    ["'+ve", "''+ve", '-1.5', "'tis"]
    """
    return f"'{text}" if _needs_guard(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_guard(text[1:]) else text


def _needs_guard(text: str) -> bool:
    inner = text.lstrip("'")
    return bool(FORMULA.match(inner)) and not _HARMLESS.fullmatch(inner) and not _QUOTED_FIRST.match(inner)


def _unguarded(column: Any) -> Any:
    if not marks_in(column, "'") or not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pa.array(map(unguard, column.to_pylist()), column.type)


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")


def _records(lines: Iterable[str], delimiter: str, padded: bool, *, strict: bool = True) -> Iterator[Record]:
    """Yield each record with the line on which it starts. Unless ``strict``, an open quote just ends them."""

    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=padded)
    line = 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells == [_END] or (line > 1 and not strict):
                    return
                raise ContentError(f"line {line} opens a quote that is never closed; the file may be truncated.")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ContentError(f"line {line} cannot be read as CSV ({error}).") from error


def _data_records(lines: Iterable[str], layout: _Layout) -> Iterator[Record]:
    records = _records(lines, layout.delimiter, layout.padded)
    return ((line, cells) for line, cells in records if line > layout.header_line and "".join(cells).strip())


def _head(text: bytes, delimiter: str, padded: bool) -> list[Record]:
    """The first records that are not blank; fewer of them where they are long."""
    head: list[Record] = []
    size = 0
    for line, cells in _records(_lines(text), delimiter, padded, strict=False):
        if not "".join(cells).strip():
            continue
        check_limit("columns", len(cells), MAX_COLUMNS)
        if not (line == 1 and re.fullmatch(r"sep=.?", "".join(cells).strip())):
            head.append((line, cells))
        size += len(cells) + sum(map(len, cells))
        if len(head) == HEAD_ROWS or (size > 1 << 16 and len(head) > 20):
            break
    return head


def _has_padded_quotes(records: list[Record]) -> bool:
    return any(_PADDED_QUOTE.match(cell) for _, cells in records for cell in cells)


def _sniff(text: bytes, request: Request) -> str:
    """Choose the delimiter under which the header names the candidates and the rows are as wide as the header."""
    if declared := re.match(rb'"?sep=([^\w\r\n])"?[\r\n]', text):
        return declared[1].decode("latin-1")
    scores: dict[str, tuple[bool, float, int]] = {}
    failure = None
    for delimiter in (*_DELIMITERS, _ONE_COLUMN):
        if delimiter != _ONE_COLUMN and delimiter.encode() not in text[: 1 << 20]:
            continue
        try:
            rows = [cells for _, cells in _head(text, delimiter, True)]
            header, *body = rows[find_header(rows, request) :]
        except ContentError as error:
            if delimiter not in (" ", _ONE_COLUMN):
                failure = failure or error
            continue
        named = names_candidates(header, request)
        fit = sum(len(cells) == len(header) for cells in body) / max(len(body), 1)
        widths = set(map(len, body))
        if delimiter != " " and len(widths) == 1 and len(header) / 2 < min(widths) < len(header):
            fit = _SHORT_ROWS_FIT
        if delimiter == _ONE_COLUMN:
            scores[delimiter] = (named, 0.0 if named else 0.5, 1)
        elif delimiter == " " and (scores or fit < 1 or not all(map(has_number, body))):
            continue  # spaces are usual within names
        elif len(header) > 1 and (named or header is rows[0] or not _recurs(header, body)):
            scores[delimiter] = (named, fit + (0.6 if header is rows[0] else 0.0), len(header))
    if failure and set(scores) <= {_ONE_COLUMN, " "}:
        raise failure
    return max(scores, key=scores.__getitem__, default=",")


def _recurs(header: list[str], body: list[list[str]]) -> bool:
    """Whether a supposed header shares names with the rows, as when a lone column of candidates is split."""
    return any(cell in header for row in body for cell in row if cell.strip())


def _after_header(text: bytes, delimiter: str, padded: bool, header_line: int) -> memoryview:
    following = next((line for line, _ in _records(_lines(text), delimiter, padded) if line > header_line), None)
    if following is None:
        raise ContentError(f"it has a header on line {header_line} but no rows.")
    return memoryview(text)[sum(len(line.encode()) for line in islice(_lines(text), following - 1)) :]


def _blank(column: Any) -> NDArray[np.bool_]:
    empty = pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))
    return np.asarray(empty.to_numpy(zero_copy_only=False), bool)


def _split_regular(body: memoryview, delimiter: str, width: int, quoted: bool) -> list[Any] | None:
    """Split rows that are all as wide as the header and have their quotes closed, or return ``None``."""
    names = list(map(str, range(width)))
    closing = ("\n" + delimiter.join([_END] * width) + "\n").encode()  # an open quote would swallow this row
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(b"".join([body, closing]) if quoted else body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=max(1 << 20, 1000 * width)),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=quoted,
                invalid_row_handler=lambda row: "error" if row.text.replace(delimiter, "").strip() else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        if not quoted or (table.num_rows and table.column(width - 1)[-1].as_py() == _END):
            table = table.slice(0, table.num_rows - quoted)
            blank = _blank(table.column(0))
            for column in table.columns[1:]:
                if not blank.any():
                    break
                blank = blank & _blank(column)
            return list((table.filter(~blank) if blank.any() else table).columns)
    return None


def _has_row_names(header: list[str], rows: list[Record]) -> bool:
    """R's ``write.table`` numbers the rows in a column that the header leaves out."""
    return len(rows) > 1 and all(
        len(cells) == len(header) + 1 and cells[0] == str(number) for number, (_, cells) in enumerate(rows, 1)
    )


def _split_ragged(rows: list[Record], width: int, delimiter: str, ended: bool) -> tuple[list[Any], NDArray[np.int64]]:
    check_limit("cells", len(rows) * width, MAX_VALUES)
    widths = np.array([len(cells) for _, cells in rows], np.int64)
    check_filled(len(rows), width, int(widths.sum()))
    for row in np.flatnonzero(widths > width):
        line, cells = rows[row]
        if filled(cells[width:]):
            raise ContentError(
                f"line {line} has {len(cells)} cells, but the header has {width}. Put quotes around a cell that holds"
                f" {delimiter!r}, or pass delimiter= if another character separates the columns."
            )
    if not ended and np.flatnonzero(widths < width).tolist() == [len(rows) - 1]:
        raise ContentError(f"line {rows[-1][0]} stops after {widths[-1]} of {width} cells; the file looks truncated.")
    texts = ([cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(width))
    return [pa.array(column, pa.large_string()) for column in texts], widths
