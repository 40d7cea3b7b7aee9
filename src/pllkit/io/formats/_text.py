"""Finds the encoding of a text file and turns the file into UTF-8."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, NamedTuple

from pllkit.io._request import ContentError, Request

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_SAMPLE_BYTES = 1 << 21
_CONTINUATIONS = bytes(range(0x80, 0xC0))  # the rest of a UTF-8 letter that began in the part before


class Sample(NamedTuple):
    """The first lines of a long file in UTF-8, whether the file is plain UTF-8, and a way to go through all lines."""

    head: bytes
    plain_utf8: bool
    lines: Callable[[], Iterator[str]]


def to_utf8(raw: bytes, request: Request) -> tuple[bytes, bool]:
    """Return the text without its byte-order mark, and whether it was plain UTF-8 from the start."""
    encoding = _marked(raw) or request.encoding or _unmarked_utf16(raw)
    if encoding is None and not raw.isascii() and not _is_mostly_utf8(raw):
        encoding = "windows-1252"
        _check_is_text(raw)
        request.notes.append("The text is not UTF-8 and was read as Windows-1252; pass encoding= if it is another.")
    text = raw if encoding is None and raw.isascii() else _recode(raw, encoding or "utf-8")
    text = text.removeprefix(codecs.BOM_UTF8)
    _check_is_text(text)
    if text.startswith(b"```"):  # pasted with its Markdown fence; the lines keep their numbers
        text = re.sub(rb"\A```\w*|```\s*\Z", b"", text)
    if not text or text.isspace():
        raise ContentError("it is empty.")
    return text.removesuffix(b"\x1a"), encoding is None


def sample_text(file: IO[bytes], request: Request) -> Sample | None:
    """Prepare to read a long file line by line. ``None`` says that it is short enough to be read whole."""
    start = file.read(_SAMPLE_BYTES)
    if len(start) < _SAMPLE_BYTES:
        return None
    encoding = _marked(start) or request.encoding or _unmarked_utf16(start)
    if encoding is None:  # the first letter beyond ASCII may come late
        odd = next(
            (part for part in chain([start], iter(lambda: file.read(_SAMPLE_BYTES), b"")) if not part.isascii()), b""
        )
        encoding = (
            None if _is_mostly_utf8((odd + file.readline(_SAMPLE_BYTES)).lstrip(_CONTINUATIONS)) else "windows-1252"
        )
    codec = "utf-8-sig" if encoding in (None, "utf-8") else str(encoding)

    def lines() -> Iterator[str]:
        file.seek(0)
        stream = io.TextIOWrapper(file, codec, newline="")
        count = 0
        try:
            for count, line in enumerate(stream, 1):  # noqa: B007
                yield line
        except UnicodeDecodeError as error:
            raise ContentError(f"the text after line {count} {_invalid(encoding or 'utf-8')}") from error
        finally:
            if not file.closed:
                stream.detach()

    head = "".join(start.decode(codec, "ignore").splitlines(keepends=True)[:-1]).encode()
    _check_is_text(head)
    return Sample(head, encoding is None, lines) if head.count(b"\n") > 1 else None


def _marked(raw: bytes) -> str | None:
    """A byte-order mark outranks ``encoding=``, which may be meant for the file that this one was written from."""
    return next((encoding for mark, encoding in _MARKS.items() if raw.startswith(mark)), None)


def _invalid(encoding: str) -> str:
    return f"is not valid {encoding}: the file is truncated, mixes encodings, or needs encoding=."


def _unmarked_utf16(raw: bytes) -> str | None:
    even, odd = raw[0:2000:2].count(0), raw[1:2000:2].count(0)
    if max(even, odd) > min(len(raw), 2000) / 4 > 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _is_mostly_utf8(raw: bytes) -> bool:
    """Other encodings hardly ever form UTF-8's sequences, so a file that does is UTF-8, even if it is damaged."""
    text = raw.decode("utf-8", "replace")
    broken = text.count("\ufffd")
    return not broken or len(text) - len(text.encode("ascii", "ignore")) >= 2 * broken


def _recode(raw: bytes, encoding: str) -> bytes:
    try:
        return raw.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line = len((raw[: error.start].decode(encoding, "replace") + ".").encode().splitlines())
        raise ContentError(f"line {line} {_invalid(encoding)}") from error


def _check_is_text(text: bytes) -> None:
    head = text[:4096]
    if len(_CONTROL.findall(head)) > max(2, len(head) / 25):
        raise ContentError("it holds binary data of an unknown kind, not text. If it is text, pass encoding=.")
