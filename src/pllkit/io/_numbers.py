"""Decides which columns hold numbers, and reads them however they were spelt."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pllkit.io._cells import plain, spell
from pllkit.io._errors import ContentError
from pllkit.io._names import MISSING, value_key
from pllkit.io._table import HEAD_ROWS, Place

Floats = NDArray[np.float64]

_NUMBER = r"^[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)$"
_SPELT_NUMBER = re.compile(r"[-+]?(\d*[.,]?\d+|\d{1,3}([ '.,]\d{3})+([.,]\d+)?)(e[-+]?\d+)?|-?inf|true|false")
_CODE = re.compile(r"0\d+|\d{16,}")  # as a number, it would lose digits
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # may have a decimal mark or a thousands mark


def is_number(cell: str) -> bool:
    return bool(_SPELT_NUMBER.fullmatch(value_key(cell)))


class Numbers:
    """A column that may hold numbers, as a sample of its cells shows.

    Attributes:
        is_numbers: Whether at least half of the cells that hold anything hold a number. Codes such as 007 do not count.
        marks: The decimal marks that the sample shows beyond doubt.
    """

    def __init__(self, column: pd.Series) -> None:
        self.marks: set[str] = set()
        self.has_comma = False
        if column.dtype.kind in "biuf":
            self.cells = pa.array(column.to_numpy(np.float64, na_value=np.nan))
            self.is_numbers = bool(column.notna().any())
            return
        is_text = pd.api.types.is_string_dtype(column.dtype) and column.dtype != object
        self.cells = pa.array(column if is_text else map(_as_text, column), pa.large_string())
        sample = _sample(self.cells) or _sample(_tidy(self.cells).drop_null())
        numbers = list(filter(_SPELT_NUMBER.fullmatch, sample))
        self.is_numbers = bool(numbers) and 2 * len(numbers) >= len(sample) and not any(map(_CODE.fullmatch, numbers))
        self.has_comma = any("," in number for number in numbers)
        self.marks = {mark for number in numbers if (mark := _decimal_mark(number))}

    def read(self, name: str, place: Place, decimal: str | None) -> Floats:
        """``decimal`` is the mark to assume in 1,234 and 1.234 where the column does not tell, or else those fail."""
        mark = next(iter(self.marks)) if len(self.marks) == 1 else decimal
        if pa.types.is_floating(self.cells.type):
            return _floats(self.cells)
        if mark == "." or (mark == "," and not pc.any(pc.match_substring(self.cells, ".")).as_py()):
            with suppress(pa.ArrowInvalid):  # the quick way, for plain numbers and blanks
                filled = pc.if_else(pc.equal(self.cells, ""), None, self.cells)
                return _floats(filled if mark == "." else pc.replace_substring(filled, ",", "."))
        text = _tidy(self.cells)
        if mark is None:
            problem = "could be a decimal or have a thousands mark. Pass decimal='.' or decimal=','"
            self._refuse(pc.match_substring_regex(text, _EITHER), name, place, problem)
        thousands = {",": "[ '.]", ".": "[ ',]", None: "[ ']"}[mark]
        is_grouped = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([.,]\d+)?$")
        if pc.any(is_grouped).as_py():
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, thousands, ""), text)
        for old, new in ((",", "."), ("true", "1"), ("false", "0")):
            text = pc.replace_substring(text, old, new)
        problem = "is not a number. Correct it, leave it blank, or pass ignore= with the column"
        self._refuse(pc.invert(pc.match_substring_regex(text, _NUMBER)), name, place, problem)
        return _floats(pc.utf8_ltrim(text, "+"))

    def _refuse(self, flags: Any, name: str, place: Place, problem: str) -> None:
        if (row := pc.index(flags, True).as_py()) >= 0:
            raise ContentError(f"{self.cells[row].as_py()!r:.60} on {place(row)}, column {name!r}, {problem}.")


def _as_text(cell: Any) -> str:
    """A typed number takes a form that no choice of decimal mark changes."""
    cell = plain(cell)
    return f"{cell:.17e}" if isinstance(cell, float) else spell(cell)


def _sample(text: Any) -> list[str]:
    step = 1 + len(text) // HEAD_ROWS
    keys = (value_key(text[row].as_py() or "") for row in range(0, len(text), step))
    return [key for key in keys if key not in MISSING]


def _decimal_mark(number: str) -> str | None:
    marks = re.findall("[.,]", number)
    if not marks or re.match(_EITHER, number) or marks.count(marks[-1]) > 1:
        return None
    return str(marks[-1])


def _tidy(text: Any) -> Any:
    if not pc.all(pc.string_is_ascii(text)).as_py():  # full-width digits, no-break spaces, a true minus sign
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array(MISSING, text.type)), pa.scalar(None, text.type), text)


def _floats(cells: Any) -> Floats:
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False), np.float64)
