"""Finds the encoding of a text file and turns the file into UTF-8."""

import codecs
import re

from pllkit.io._request import ContentError, Request

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def to_utf8(raw: bytes, request: Request) -> tuple[bytes, bool]:
    """Return the text without its byte-order mark, and whether it was plain UTF-8 from the start."""
    encoding = request.encoding or _declared(raw)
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


def _declared(raw: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if raw.startswith(mark):
            return encoding
    even, odd = raw[0:2000:2].count(0), raw[1:2000:2].count(0)
    if max(even, odd) > min(len(raw), 2000) / 4 > 4 * min(even, odd):  # UTF-16 without a mark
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
        raise ContentError(
            f"line {line} is not valid {encoding}: the file is truncated, mixes encodings, or needs encoding=."
        ) from error


def _check_is_text(text: bytes) -> None:
    head = text[:4096]
    if len(_CONTROL.findall(head)) > max(2, len(head) / 25):
        raise ContentError("it holds binary data of an unknown kind, not text. If it is text, pass encoding=.")
