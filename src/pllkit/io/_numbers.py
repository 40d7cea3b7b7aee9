"""Decides which columns hold numbers, and reads them however they were spelt."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pllkit.io._request import ContentError
from pllkit.io._table import Place, Table, chunks, is_blank, is_text, marks_in, spread, to_arrow

Floats = NDArray[np.float64]

SHEET_ERRORS = frozenset({
    "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!",
})  # fmt: skip
MISSING = SHEET_ERRORS | frozenset({
    "", "na", "n/a", "n.a.", "<na>", "nan", "null", "none", "missing", "-", "--", "\u2013", "\u2014", "?", ".", "\\n",
    "#na",
})  # fmt: skip
_USUAL_GAPS = frozenset({"", "NA", "N/A", "n/a", "null", "NULL", "None", "?", "-"})
_NUMBER = r"^[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)$"
_NUMBER_LIKE = r"^[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+|\d{1,3}(?:[ '.,]\d{3})+(?:[.,]\d+)?)(?:e[-+]?\d+)?|inf|infinity)$"
_CODE = r"^\s*(?:0\d+|\d{16,})\s*$"
_GROUPED = {",": r"^[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?$", ".": r"^[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$"}
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_FEWEST_SAMPLED = 20
_OTHER_MARK = {",": ".", ".": ","}


class Cells(NamedTuple):
    """A column that may hold numbers: already ``values``, or ``text`` with what a sample of it shows.

    Attributes:
        is_numbers: Whether most cells that hold anything hold a number. Codes such as 007 do not count.
        is_words: Whether most of them hold something else.
        marks: The decimal marks that the sample shows beyond doubt.
    """

    values: Floats | None = None
    text: Any = None
    is_numbers: bool = False
    is_words: bool = False
    is_codes: bool = False
    is_flags: bool = False
    has_comma: bool = False
    marks: frozenset[str] = frozenset()

    @classmethod
    def of(cls, values: Floats) -> "Cells":
        return cls(values, is_numbers=not np.isnan(values).all())


def _drop_missing(text: Any, spellings: Collection[str] = MISSING) -> Any:
    return pc.if_else(pc.is_in(text, pa.array(sorted(spellings), text.type)), pa.scalar(None, text.type), text)


def _tidy(text: Any) -> Any:
    if not pc.all(pc.string_is_ascii(text)).as_py():  # full-width digits, no-break spaces, a true minus sign
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
    return _drop_missing(pc.ascii_lower(pc.ascii_trim_whitespace(text)))


def _as_text(value: Any) -> str | None:
    """Spell a cell of a mixed column. A typed number takes a form that no choice of decimal mark changes."""
    if is_blank(value):
        return None
    return f"{value:.17e}" if isinstance(value, (float, np.floating)) else str(value).encode(errors="replace").decode()


def as_array(column: pd.Series) -> Any:
    """A column as an Arrow array. One of mixed types becomes text."""
    array = to_arrow(column)
    return pa.array([_as_text(value) for value in column], pa.large_string()) if array is None else array


def array_of(table: Table, position: int) -> Any:
    frame, arrays = table.arrays or (None, [])
    return arrays[position] if frame is table.frame else as_array(table.column(position))


def look_at(column: pd.Series) -> Cells:
    return look_at_all([as_array(column)])[0]


def look_at_all(arrays: Sequence[Any]) -> list[Cells]:
    """Each call into Arrow costs as much as a thousand cells, so the samples of all columns are looked at together."""
    texts = iter(_look_at_texts([array for array in arrays if is_text(array)]))
    return [next(texts) if is_text(array) else _look_at_typed(array) for array in arrays]


def _look_at_typed(array: Any) -> Cells:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null)
    return Cells.of(_floats(array)) if any(is_kind(array.type) for is_kind in kinds) else Cells()


def _sample(text: Any) -> Any:
    sample = spread(text)
    if len(sample) < len(text) and len(_tidy(sample).drop_null()) < _FEWEST_SAMPLED:  # mostly blank
        return spread(_tidy(text).drop_null())
    return sample


def _joined(texts: Sequence[Any]) -> Any:
    pieces = [piece for text in texts for piece in chunks(text)]
    alike = len({piece.type for piece in pieces}) == 1
    return pa.concat_arrays(pieces if alike else [piece.cast(pa.large_string()) for piece in pieces])


def _look_at_texts(texts: Sequence[Any]) -> list[Cells]:
    if not texts:
        return []
    samples = list(map(_sample, texts))
    cells = _tidy(_joined(samples))
    owners = np.repeat(np.arange(len(texts)), list(map(len, samples)))

    def matches(pattern: str) -> NDArray[np.bool_]:
        return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False), bool)

    def count(flags: NDArray[np.bool_]) -> NDArray[np.int64]:
        return np.bincount(owners[flags], minlength=len(texts))

    filled = count(matches(""))
    is_codes = (count(matches(_CODE)) > 0) & (count(matches("[.,]")) == 0)
    is_flags = (filled > 0) & (count(matches("^(?:true|false)$")) == filled)
    lead = np.where(is_flags, 1, np.where(is_codes, -1, 2 * count(matches(_NUMBER_LIKE)) - filled))  # of the numbers
    sure = ~matches(_EITHER)
    shows = {
        mark: count(sure & matches(rf"^[^{mark}]*[{mark}]\d+(?:e[-+]?\d+)?$|^[^{mark}]*(?:[{other}]\d{{3}}){{2}}$"))
        for mark, other in _OTHER_MARK.items()
    }
    facts = np.stack([lead > 0, lead < 0, is_codes, is_flags, count(matches(",")) > 0], 1).tolist()
    return [
        Cells(None, text, *facts[i])._replace(marks=frozenset(mark for mark in shows if shows[mark][i]))
        for i, text in enumerate(texts)
    ]


def together(columns: Sequence[Cells]) -> Cells:
    """Columns of text that are spelt alike, end to end, so that one call of :func:`to_floats` reads them all."""
    return columns[0]._replace(text=_joined([column.text for column in columns]))


def _floats(array: Any) -> Floats:
    return np.asarray(pc.cast(array, pa.float64(), safe=False).to_numpy(zero_copy_only=False), np.float64)


def to_floats(cells: Cells, name: str, place: Place, decimal: str | None) -> Floats:
    """Read a column of numbers. ``decimal`` is the mark to assume in 1,234 and 1.234, if there is one."""
    if cells.values is not None:
        return cells.values
    if cells.text is None:
        raise ContentError(f"column {name!r} does not hold numbers; leave it out of features=.")
    text = cells.text
    marks = cells.marks
    mark = next(iter(marks)) if len(marks) == 1 else None if marks else decimal
    mark = mark or (None if marks_in(text, ".,") else ".")
    if mark == "." or (mark == "," and not marks_in(text, ".")):
        for gaps in (None, _USUAL_GAPS):
            with suppress(pa.ArrowInvalid):
                _cast(spread(text), mark, gaps)  # a cast that fails is slow, so try a few cells first
                return np.concatenate([_cast(chunk, mark, gaps) for chunk in chunks(text)])
    tidy = _tidy(text)
    if cells.is_flags:
        tidy = pc.replace_substring(pc.replace_substring(tidy, "true", "1"), "false", "0")
    if mark is None:
        _refuse(
            pc.match_substring_regex(tidy, _EITHER),
            text,
            name,
            place,
            "could be a decimal or have a thousands mark. Pass decimal='.' or decimal=','",
        )
    else:
        grouped = pc.match_substring_regex(tidy, _GROUPED[mark])
        tidy = pc.if_else(grouped, pc.replace_substring(tidy, _OTHER_MARK[mark], ""), tidy)
    spaced = pc.match_substring_regex(tidy, r"^[-+]?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?$")
    tidy = pc.replace_substring(pc.if_else(spaced, pc.replace_substring_regex(tidy, "[ ']", ""), tidy), ",", ".")
    _refuse(
        pc.invert(pc.match_substring_regex(tidy, _NUMBER)),
        text,
        name,
        place,
        "is not a number. Correct it, leave it blank, or pass ignore= with the column",
    )
    return _floats(pc.utf8_ltrim(tidy, "+"))


def _cast(text: Any, mark: str, gaps: Collection[str] | None) -> Floats:
    """The quick way for plain numbers."""
    text = _drop_missing(pc.ascii_trim_whitespace(text), gaps) if gaps else text
    return _floats(pc.replace_substring(text, ",", ".") if mark == "," else text)


def _refuse(flags: Any, text: Any, name: str, place: Place, problem: str) -> None:
    row = pc.index(flags, True).as_py()
    if row >= 0:
        raise ContentError(f"{text[row].as_py()!r:.60} on {place(row)}, column {name!r}, {problem}.")
