"""Tells the kind of a file from its first bytes, and checks it against the file's name."""

import gzip
import re
import zipfile
from typing import IO

from pllkit.io._limits import check_unpacked, unpack_allowance
from pllkit.io._request import ContentError, parsing

BY_SUFFIX = {
    ".csv": "text", ".tsv": "text", ".tab": "text", ".txt": "text", ".json": "text", ".jsonl": "text",
    ".ndjson": "text", ".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet", ".pq": "parquet", ".npz": "npz",
    ".mat": "mat", ".gz": "gz",
}  # fmt: skip
_DESCRIPTIONS = {
    "text": "text", "xlsx": "an Excel workbook", "parquet": "a Parquet file", "npz": "an .npz archive",
    "mat": "a MATLAB file", "gz": "a gzip file",
}  # fmt: skip
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file; save it as .xlsx without a password",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded; save the data as CSV, Parquet or .npz",
    rb"\x93NUMPY": "a single .npy array; save it with numpy.savez(path, candidates=...)",
    rb"%PDF-|\x89PNG|\xff\xd8\xff|GIF8[79]a": "a document or an image, not a table",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)": "a web page or XML, as a failed download leaves",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run git lfs pull",
    rb"# Created by Octave": "Octave's text format; save it with save -v7",
}
HDF5 = b"\x89HDF\r\n\x1a\n"


def kind_of(file: IO[bytes], suffix: str, size: int) -> str:
    head = file.read(1024)
    file.seek(0)
    if not head:
        raise ContentError("it is empty.")
    for start, description in _UNREAD.items():
        if re.match(start, head):
            raise ContentError(f"it is {description}.")
    expected = BY_SUFFIX.get(suffix)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        kind = _kind_of_zip(file, size)
    elif head.startswith(b"PAR1") and (expected != "text" or b"\0" in head):
        kind = "parquet"
    elif head.startswith(b"\x1f\x8b"):
        kind = "gz"
    elif re.match(rb"MATLAB \d\.\d MAT-file", head) or HDF5 in (head[:8], head[512:520]):
        kind = "mat"
    else:
        kind = "mat" if expected == "mat" and 0 in head[:4] else "text"  # version 4 has no signature
    if expected not in (None, kind):
        found = "is truncated or holds something else" if kind == "text" else f"holds {_DESCRIPTIONS[kind]}"
        raise ContentError(
            f"its name says {_DESCRIPTIONS[expected]}, but it {found}. Give it the right extension, or save it again."
        )
    return kind


def _kind_of_zip(file: IO[bytes], size: int) -> str:
    with parsing("a zip archive, as .xlsx and .npz files are"), zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
    file.seek(0)
    check_unpacked(sum(entry.file_size for entry in entries), size)
    if any(entry.filename.startswith("xl/") for entry in entries):
        return "xlsx"
    if all(entry.filename.endswith(".npy") for entry in entries):
        return "npz"
    raise ContentError("it is a zip archive, but not .xlsx or .npz. Unpack it, or save the table as .xlsx or CSV.")


def gunzip(file: IO[bytes], size: int) -> bytes:
    parts, total = [], 0
    with parsing("a gzip file"), gzip.GzipFile(fileobj=file) as stream:
        while total <= unpack_allowance(size) and (part := stream.read(1 << 24)):
            parts.append(part)
            total += len(part)
    check_unpacked(total, size)
    return b"".join(parts)
