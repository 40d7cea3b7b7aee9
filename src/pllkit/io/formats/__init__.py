"""Turns a file into a table or into named arrays, and a table into a file. Nothing here knows what a label is."""

import gzip
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import ftfy

from pllkit.io._arguments import Spelling
from pllkit.io._errors import MAX_BYTES, ContentError, Notes, check_limit, check_unpacked, parsing, unpack_allowance
from pllkit.io._table import Table
from pllkit.io.formats._csv import read_csv
from pllkit.io.formats._json import read_json
from pllkit.io.formats._matrices import Arrays, read_mat, read_npz
from pllkit.io.formats._parquet import read_parquet
from pllkit.io.formats._photos import IMAGE, photos_in, read_photos
from pllkit.io.formats._workbook import read_workbook

_UNREAD = {
    r"\A\s*<(?i:!doctype|html|\?xml)": "a web page or XML, as a failed download leaves",
    r"\Aversion https://git-lfs": "a Git LFS pointer, not the data; run git lfs pull",
    r"(?im)^@relation\s": "an ARFF file, which is not read; save it as CSV",
    r"\A(\d+ \d+ \d+\r?\n)?[-+\d.,]* \d+:[-+\d.eE]+\s": "a LIBSVM file, which is not read; save it as CSV or .npz",
    r"\x00": "binary data. Give it its format's extension, or pass encoding= if it is text. A pickle is never loaded",
}


def read_file(path: Path, spelling: Spelling, wanted: Sequence[str], notes: Notes) -> Table | Arrays:
    """The file's name tells its format. The ``wanted`` columns help to find the header, the sheet or the records."""
    if path.is_dir():
        photos = photos_in(path)
        return read_photos(path, photos, notes) if photos else read_parquet(path, notes)
    size = path.stat().st_size
    if not path.is_file():
        raise ContentError("it is a device or a pipe; pass the path of a file.")
    check_limit("bytes", size, MAX_BYTES)
    suffix = path.suffix.lower()
    if suffix in (".npz", ".xlsx", ".xlsm", ".xlsb", ".ods"):
        with parsing(f"a file of the kind {suffix}"), zipfile.ZipFile(path) as archive:
            check_unpacked(sum(entry.file_size for entry in archive.infolist()), size)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return read_workbook(path, spelling.sheet, wanted, notes)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, notes)
    if suffix in (".npz", ".mat"):
        return read_npz(path) if suffix == ".npz" else read_mat(path)

    if suffix == ".gz":
        with parsing("a gzip file"), gzip.open(path) as stream:
            raw = stream.read(unpack_allowance(size) + 1)
        check_unpacked(len(raw), size)
    else:
        raw = path.read_bytes()
    text, is_plain = _as_text(raw, spelling.encoding, notes)
    for pattern, description in _UNREAD.items():
        if re.search(pattern, text[: 1 << 16]):
            raise ContentError(f"it is {description}.")
    if {".json", ".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes[-2:])) or re.match(r'[\s\[]*\{\s*"', text):
        return read_json(text, wanted, notes)
    return read_csv(text, spelling.delimiter, wanted, notes, byte_order_mark=not is_plain)


def folder_of(path: Path) -> Path:
    """Where the relative paths in a file's table start."""
    return path.resolve().parent if path.is_dir() else path.parent.resolve()


def _as_text(raw: bytes, encoding: str | None, notes: Notes) -> tuple[str, bool]:
    """Return the text, and whether it was UTF-8 without a byte-order mark."""
    if encoding is None or raw.startswith(b"\xef\xbb\xbf"):  # it may be meant for the file that this was written from
        text, found = ftfy.guess_bytes(raw)
        if not found.startswith("utf-8"):
            notes.add(f"The text was read as {found.removeprefix('sloppy-')}; pass encoding= if it is another.")
    else:
        with parsing(f"text in {encoding}"):
            text, found = raw.decode(encoding), encoding
    is_plain = found.startswith("utf-8") and not text.startswith("\ufeff")
    text = text.removeprefix("\ufeff").removesuffix("\x1a")  # DOS's end of file
    if text.startswith("```"):  # pasted with its Markdown fence; the lines keep their numbers
        text = re.sub(r"\A```\w*|```\s*\Z", "", text)
    if not text or text.isspace():
        raise ContentError("it is empty.")
    return text, is_plain
