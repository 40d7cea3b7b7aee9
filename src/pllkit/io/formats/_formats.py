"""The table of formats. A file's first bytes tell which one it has, and must agree with its name."""

import gzip
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from pllkit.io._limits import MAX_BYTES, check_limit, check_unpacked, unpack_allowance
from pllkit.io._request import ContentError, Request, parsing
from pllkit.io._table import Arrays, Table
from pllkit.io.formats import _writers
from pllkit.io.formats._csv import read_csv, stream_csv
from pllkit.io.formats._json import is_json_lines, looks_like_json, read_json, stream_json_lines
from pllkit.io.formats._mat import is_mat5, read_mat
from pllkit.io.formats._npz import read_npz
from pllkit.io.formats._parquet import read_parquet, read_parts, stream_parquet
from pllkit.io.formats._text import sample_text, to_utf8

_HDF5 = b"\x89HDF\r\n\x1a\n"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


class Source(NamedTuple):
    """An open file."""

    file: IO[bytes]
    path: Path
    size: int


class Format(NamedTuple):
    """``stream`` yields a few rows at a time, where the format allows it. ``writers`` go by suffix."""

    description: str
    suffixes: tuple[str, ...]
    read: Callable[[Source, Request], Table | Arrays]
    stream: Callable[[Source, Request, int], Iterator[Table | Arrays]] | None = None
    writers: tuple[tuple[str, _writers.Writer], ...] = ()


def _is_json(source: Source, text: bytes) -> bool:
    return source.path.name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES) or looks_like_json(text)


def _read_text(source: Source, request: Request) -> Table:
    text, plain = to_utf8(source.file.read(), request)
    return read_json(text, request) if _is_json(source, text) else read_csv(text, plain, request)


def _stream_text(source: Source, request: Request, rows: int) -> Iterator[Table]:
    sample = sample_text(source.file, request)
    if sample is not None and not _is_json(source, sample.head):
        yield from stream_csv(sample, request, rows)
    elif sample is not None and is_json_lines(sample.head):
        yield from stream_json_lines(sample.lines, rows)
    else:
        source.file.seek(0)
        yield _read_text(source, request)


def _unpacked(source: Source) -> Source:
    parts, total = [], 0
    with parsing("a gzip file"), gzip.GzipFile(fileobj=source.file) as stream:
        while total <= unpack_allowance(source.size) and (part := stream.read(1 << 24)):
            parts.append(part)
            total += len(part)
    check_unpacked(total, source.size)
    return Source(io.BytesIO(b"".join(parts)), source.path, total)


def _read_excel(source: Source, request: Request) -> Table:
    from pllkit.io.formats._excel import read_excel  # openpyxl and h5py take longer to import than a CSV file to read

    return read_excel(source.file, source.size, request)


def _read_matlab(source: Source, request: Request) -> Arrays:
    from pllkit.io.formats._mat73 import read_mat73

    head = source.file.read(520)
    source.file.seek(0)
    is_hdf5 = _HDF5 in (head[:8], head[512:]) or head.startswith(b"MATLAB 7.3")
    return Arrays(read_mat73(source.file, source.size) if is_hdf5 else read_mat(source.file.read()), matlab=True)


FORMATS = {
    "text": Format(
        "text",
        (".csv", ".tsv", ".tab", ".txt", *_JSON_SUFFIXES),
        _read_text,
        _stream_text,
        ((".csv", _writers.write_commas), (".tsv", _writers.write_tabs), (".jsonl", _writers.write_json_lines)),
    ),
    "gz": Format(
        "a gzip file",
        (".gz",),
        lambda source, request: _read_text(_unpacked(source), request),
        lambda source, request, rows: _stream_text(_unpacked(source), request, rows),
    ),
    "xlsx": Format(
        "an Excel workbook",
        (".xlsx", ".xlsm"),
        _read_excel,
        writers=((".xlsx", _writers.write_excel),),
    ),
    "parquet": Format(
        "a Parquet file",
        (".parquet", ".pq"),
        lambda source, request: read_parquet(source.file, source.size),
        lambda source, request, rows: stream_parquet(source.file, source.size, rows),
        ((".parquet", _writers.write_parquet),),
    ),
    "npz": Format("an .npz archive", (".npz",), lambda source, request: Arrays(read_npz(source.file))),
    "mat": Format("a MATLAB file", (".mat",), _read_matlab),
}
WRITERS = dict(writer for entry in FORMATS.values() for writer in entry.writers)
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file; save it as .xlsx without a password",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded; save the data as CSV, Parquet or .npz",
    rb"\x93NUMPY": "a single .npy array; save it with numpy.savez(path, candidates=...)",
    rb"%PDF-|\x89PNG|\xff\xd8\xff|GIF8[79]a": "a document or an image, not a table",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)": "a web page or XML, as a failed download leaves",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run git lfs pull",
    rb"# Created by Octave": "Octave's text format; save it with save -v7",
    rb"(?i)(\xef\xbb\xbf)?(\s*%[^\n]*\n)*\s*@relation\s": (
        "an ARFF file, which is not read; save it as CSV, in Weka or with scipy.io.arff.loadarff"
    ),
    rb"(#[^\n]*\n)*(\d+ \d+ \d+\r?\n)?[-+\d.,]* (qid:\d+ )?\d+:[-+\d.eE]+( \d+:|( #.*| *)\r?\n[-+\d.,]* \d+:)": (
        "a LIBSVM file, which is not read; load it with sklearn.datasets.load_svmlight_file and save it as .npz"
    ),
}


def read_file(path: Path, request: Request) -> Table | Arrays:
    if path.is_dir():
        return read_parts(path)
    with _opened(path) as (source, found):
        check_limit("bytes", source.size, MAX_BYTES)
        return found.read(source, request)


def stream_file(path: Path, request: Request, rows: int) -> Iterator[Table | Arrays]:
    """Yield about ``rows`` rows at a time, or the whole file where its format has to be read whole."""
    if not path.is_dir():
        with _opened(path) as (source, found):
            if found.stream is not None:
                yield from found.stream(source, request, rows)
                return
    yield read_file(path, request)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Source, Format]]:
    if path.exists() and not path.is_file():
        raise ContentError("it is a device or a pipe; pass the path of a file.")
    with open(path, "rb") as file:
        source = Source(file, path, os.fstat(file.fileno()).st_size)
        yield source, FORMATS[_kind_of(source)]


def _kind_of(source: Source) -> str:
    head = source.file.read(1 << 16)
    source.file.seek(0)
    if not head:
        raise ContentError("it is empty.")
    for start, description in _UNREAD.items():
        if re.match(start, head):
            raise ContentError(f"it is {description}.")
    expected = next((kind for kind, entry in FORMATS.items() if source.path.suffix.lower() in entry.suffixes), None)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        kind = _kind_of_zip(source)
    elif head.startswith(b"PAR1") and (expected != "text" or b"\0" in head):
        kind = "parquet"
    elif head.startswith(b"\x1f\x8b"):
        kind = "gz"
    elif re.match(rb"MATLAB \d\.\d MAT-file", head) or _HDF5 in (head[:8], head[512:520]) or is_mat5(head):
        kind = "mat"
    else:
        kind = "mat" if expected == "mat" and 0 in head[:4] else "text"  # version 4 has no signature
    if expected is not None and expected != kind:
        found = "is truncated or holds something else" if kind == "text" else f"holds {FORMATS[kind].description}"
        raise ContentError(
            f"its name says {FORMATS[expected].description}, but it {found}. Give it the right extension, or save it"
            " again."
        )
    return kind


def _kind_of_zip(source: Source) -> str:
    with parsing("a zip archive, as .xlsx and .npz files are"), zipfile.ZipFile(source.file) as archive:
        entries = archive.infolist()
    source.file.seek(0)
    check_unpacked(sum(entry.file_size for entry in entries), source.size)
    if any(entry.filename.startswith("xl/") for entry in entries):
        return "xlsx"
    if all(entry.filename.endswith(".npy") for entry in entries):
        return "npz"
    raise ContentError("it is a zip archive, but not .xlsx or .npz. Unpack it, or save the table as .xlsx or CSV.")
