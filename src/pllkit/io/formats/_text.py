"""Turns the bytes of a text file into text."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, NamedTuple

import chardet

from pllkit.io._request import ContentError, Request, parsing

# A few accents cannot tell Windows-1252 from the other European code pages, so those have to be asked for.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp932 gb18030 cp949".split()  # noqa: SIM905
_TEXT = "text, but binary data; an unusual encoding needs encoding="
_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 21, 1000


class Sample(NamedTuple):
    """The first lines of a long file in UTF-8, whether the file is plain UTF-8, and a way to go through all lines."""

    head: bytes
    plain_utf8: bool
    lines: Callable[[], Iterator[str]]


def _encoding_of(raw: bytes, request: Request) -> str:
    if request.encoding and not raw.startswith(_MARKS):  # it may be meant for the file that this was written from
        return request.encoding
    found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    if not found.lower().startswith(("utf", "ascii")):
        request.notes.append(f"The text is not UTF-8 and was read as {found}; pass encoding= if it is another.")
    return found


def to_utf8(raw: bytes, request: Request) -> tuple[bytes, bool]:
    """Return the text without its byte-order mark, and whether it was plain UTF-8 from the start."""
    raw = raw.removesuffix(b"\x1a")  # DOS's end of file
    with parsing(_TEXT):
        text = raw.decode(_encoding_of(raw, request)).encode().removeprefix(codecs.BOM_UTF8)
    plain = text == raw
    if text.startswith(b"```"):  # pasted with its Markdown fence; the lines keep their numbers
        text = re.sub(rb"\A```\w*|```\s*\Z", b"", text)
    if not text or text.isspace():
        raise ContentError("it is empty.")
    return text, plain


def sample_text(file: IO[bytes], request: Request) -> Sample | None:
    """Prepare to read a long file line by line. ``None`` says that it is short enough to be read whole."""
    if len(start := file.read(_SAMPLE_BYTES)) < _SAMPLE_BYTES:
        return None
    file.seek(0)
    accented = islice((line for line in file if not line.isascii()), _SAMPLE_LINES)  # the first may come late
    encoding = _encoding_of(start if 0 in start else b"".join(accented), request)

    def lines() -> Iterator[str]:
        file.seek(0)
        stream = io.TextIOWrapper(file, encoding, newline="")
        try:
            with parsing(_TEXT):
                yield from iter(stream.readline, "")
        finally:
            if not file.closed:
                stream.detach()

    head = "".join(start.decode(encoding, "ignore").splitlines(keepends=True)[:-1]).encode()
    return Sample(head, start.startswith(head), lines) if head.count(b"\n") > 1 else None
