"""Gathers a table's columns of numbers into the feature matrix."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pllkit.candidates import Classes
from pllkit.io._headers import ABOUT_LABELLING, HEAD_ROWS, LABEL_NAMES, bare, names_an_id, spelling_key
from pllkit.io._limits import MAX_VALUES, check_filled, check_limit
from pllkit.io._numbers import Cells, Floats, array_of, look_at_all, to_floats, together
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Formula, Place, Table, cells_of, first_filled, is_list, is_text, refuse_formulas
from pllkit.io.layouts._picks import encode

_ABOUT_LABELS = re.compile(
    r"(?i:(?!(has|is)[\W_])(.*[\W_])?(labels?([\W_]?(\d+|count(s|er)?|dist(ribution)?))?|annotations|hash))|.*[a-z](Labels?|Hash)"
)
_VECTOR = re.compile(r"\[\s*-?\d+(\.\d+)?([eE][-+]?\d+)?\s*,.*[.eE].*\]|\[-?\d+\.\d+,.*\]")
_FEWEST_ROWS, _AGREEING = 4, 0.9  # for numbers to pass as a count of the rows, or as the label under another name
_FEW_CATEGORIES = 50  # a column with more, and a new one in every other row, holds texts or ids
_SHORT_COLUMN = 5000  # with fewer rows, reading a column costs less than the calls that do it

Found = tuple[int, str, Cells]  # a feature's column, its name and its cells


class Features(NamedTuple):
    values: Floats | None
    names: tuple[str, ...] | None
    decimal: str


def read_features(table: Table, taken: Collection[int], request: Request) -> Features:
    """Read the columns asked for, or else every column of numbers that is not ``taken`` and is no id."""
    free = [position for position in range(len(table.names)) if position not in taken]
    if request.features is not None:
        positions = [table.find("features", name) for name in request.features]
        if clash := [position for position in positions if position in taken]:
            raise ContentError(f"features= names {table.named(clash)}, which hold labels or are ignored.")
    else:
        positions = [position for position in free if _may_be_a_feature(table.names[position], table)]
    found = [one for one in _look_at_parts(table, positions) if request.features is not None or one[2].is_numbers]
    found = [part for one in found for part in (_categories(table, *one) if one[2].is_words else [one])]
    used = {position for position, _, _ in found}
    if request.features is None and (carried := [position for position in free if position not in used]):
        request.notes.append(f"The columns {table.named(carried)} are carried along and are not features.")
        if formulas := [i for i in carried if _holds_formulas(table.column(i))]:
            request.warn(
                f"The columns {table.named(formulas)} hold formulas without results. If they are features, open the"
                " workbook in Excel or LibreOffice and save it."
            )
    return _as_matrix(table, found, request)


def about_labelling(table: Table, free: list[int], classes: Classes, best: Any, request: Request) -> list[int]:
    """The columns of numbers that may tell of the labels and not of the rows. ``best`` is each row's plain label."""
    names, found = set(map(spelling_key, classes)), []
    free = [position for position in free if _may_be_a_feature(table.names[position], table)]
    head = table.head(10 * HEAD_ROWS)
    for position, cells in zip(free, look_at_all([array_of(head, i) for i in free]), strict=True):
        name = table.names[position]
        is_named = ABOUT_LABELLING.search(name) or names & {spelling_key(name), spelling_key(name).removeprefix("p_")}
        if cells.is_numbers and (is_named or _restates_or_counts(head.column(position), best, names)):
            found.append(position)
    if found:
        request.notes.append(
            f"The columns {table.named(found)} may be about the labels. To learn from them, pass features=."
        )
    return found


def _restates_or_counts(column: pd.Series, best: Any, classes: set[str]) -> bool:
    """Whether numbers never change, or are whole and rise from row to row, or are codes for the plain labels."""
    values = pd.to_numeric(pd.Series(cells_of(column), dtype=object), errors="coerce").dropna()
    if len(values) < _FEWEST_ROWS or values.nunique() == 1 or (values % 1).any():
        return len(values) == len(best) >= _FEWEST_ROWS and values.nunique() == 1
    if not all(str(int(value)) in classes or 0 <= value <= len(classes) for value in values.unique()):
        return bool((values.diff()[1:] > 0).all())
    counts = pd.crosstab(values, best[values.index]).to_numpy()
    return bool(len(counts) == len(set(counts.argmax(1))) and counts.max(1).sum() >= _AGREEING * len(values))


def _categories(table: Table, position: int, name: str, cells: Cells) -> list[Found]:
    """A column of words as one feature of 0 and 1 for each, called ``column=word``."""
    words = sorted(set(map(spelling_key, cells.text.unique().drop_null().to_pylist())) - {""})
    if len(words) > max(_FEW_CATEGORIES, len(cells.text) / 2):
        raise ContentError(f"column {name!r} has {len(words):,} values, too many for categories. Is it for text=?")
    check_limit("feature values", len(words) * len(cells.text), MAX_VALUES)
    marked = _marks(cells.text, words)
    return [(position, f"{name}={word}", marked[word]) for word in words]


def _marks(array: Any, words: Iterable[str]) -> dict[str, Cells]:
    picks = encode(array, np.arange(len(array)))
    keys = np.array(list(map(spelling_key, picks.spellings)), object)
    return {word: Cells.of((keys == word)[picks.codes].astype(np.float64)) for word in words}


def _find_named(table: Table, names: Sequence[str]) -> dict[str, list[Found]]:
    """The features that may have these names, columns, or parts such as ``box.w``, ``x[3]`` and ``colour=red``."""
    wanted = set(map(spelling_key, names))
    starts = wanted | {name[: found.start()] for name in wanted for found in re.finditer(r"[.\[=]", name)}
    present: dict[str, list[Found]] = {}
    for one in _look_at_parts(table, [i for i, name in enumerate(table.names) if spelling_key(name) in starts]):
        present.setdefault(key := spelling_key(one[1]), []).append(one)
        if key not in wanted and key in starts:
            words = [name.removeprefix(f"{key}=") for name in wanted if name.startswith(f"{key}=")]
            array = array_of(table, one[0]) if one[2].text is None else one[2].text
            for word, cells in _marks(array, words).items() if words else ():
                present.setdefault(f"{key}={word}", [(one[0], f"{one[1]}={word}", cells)])
    return present


def absent_features(table: Table, names: Sequence[str]) -> list[str]:
    present = _find_named(table, names)
    return [name for name in names if spelling_key(name) not in present]


def select_features(table: Table, names: Sequence[str], request: Request) -> Features:
    """Read the features that have these names. One that these rows happen to lack is missing in each of them."""
    present = _find_named(table, names)
    found = []
    for name in names:
        alike = present.get(spelling_key(name)) or [(0, name, Cells(np.full(len(table.frame), np.nan)))]
        place = next((place for place, (_, spelt, _) in enumerate(alike) if spelt == name), 0)
        found.append(alike.pop(place) if alike[1:] else alike[0])  # names may repeat
    return _as_matrix(table, found, request)


def _as_matrix(table: Table, found: list[Found], request: Request) -> Features:
    used = {position for position, _, _ in found}
    for position in used:
        refuse_formulas(table, position)
    if table.widths is not None and used and (short := np.flatnonzero(table.widths <= max(used))).size:
        raise ContentError(
            f"{table.place(int(short[0]))} has {table.widths[short[0]]} cells, but the header has {len(table.names)}."
            " Give it a cell for each column, blank where the value is missing."
        )
    marks = {mark for _, _, cells in found for mark in cells.marks}
    if not found:
        return Features(None, None, request.decimal or ".")
    check_limit("feature values", len(found) * len(table.frame), MAX_VALUES)
    values = np.empty((len(table.frame), len(found)), order="F")
    alike: dict[tuple[Any, ...], list[int]] = {}
    for column, (_, _, cells) in enumerate(found):
        mark = request.decimal or _assumed_mark(cells, marks, table.style.delimiter)
        is_short = cells.text is not None and len(values) < _SHORT_COLUMN
        alike.setdefault((mark, cells.marks, cells.is_flags, is_short or -1 - column), []).append(column)
    for (mark, *_), columns in alike.items():
        values.T[columns] = _read_alike([found[column] for column in columns], table.place, mark)
    names = tuple(name for _, name, _ in found)
    check_finite(values, table.place, names)
    return Features(values, names, request.decimal or ("," if marks == {","} else "."))


def _read_alike(found: list[Found], place: Place, mark: str | None) -> Floats:
    """Read columns in one go, ``[columns, rows]``. If that fails, halve them until the faulty one can be named."""
    if len(found) == 1:
        return to_floats(found[0][2], found[0][1], place, mark)[None]
    try:
        return to_floats(together([cells for _, _, cells in found]), "", str, mark).reshape(len(found), -1)
    except ContentError:
        halves = found[: len(found) // 2], found[len(found) // 2 :]
        return np.concatenate([_read_alike(half, place, mark) for half in halves])


def _may_be_a_feature(name: str, table: Table) -> bool:
    is_label = bare(name) in LABEL_NAMES - {"y"} or _ABOUT_LABELS.fullmatch(name)
    return not (is_label or names_an_id(name) or name in table.bookkeeping)


def _holds_formulas(column: pd.Series) -> bool:
    return column.dtype == object and isinstance(first_filled(column), Formula)


def check_finite(values: NDArray[Any], place: Place, names: tuple[str, ...] | None = None) -> None:
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0].tolist()
        where = repr(names[column]) if names else column + 1
        raise ContentError(f"{place(row)}, column {where}, is infinite. Make it a number, or leave it missing.")


def _assumed_mark(cells: Cells, marks: set[str], delimiter: str) -> str | None:
    """The mark of a column whose own cells do not tell. ``None`` makes 1,234 and 1.234 errors."""
    if cells.text is None:
        return None
    if not cells.has_comma:
        return None if marks == {","} else "."
    if len(marks) == 1:
        return next(iter(marks))
    return "," if delimiter == ";" and not marks else None


def _look_at_parts(table: Table, positions: Iterable[int]) -> list[Found]:
    parts = [
        (position, name, part)
        for position in positions
        for name, part in _unpack(table.names[position], array_of(table, position), table.place)
    ]
    looked = iter(look_at_all([part for _, _, part in parts if not isinstance(part, Cells)]))
    return [(position, name, part if isinstance(part, Cells) else next(looked)) for position, name, part in parts]


def _unpack(name: str, array: Any, place: Place) -> Iterator[tuple[str, Any]]:
    """Yield a column, or the parts of one that holds a vector or an object in each cell, as an array or as cells."""
    if is_text(array) and _VECTOR.fullmatch(_first_text(array)):  # as a sheet has to hold it
        with suppress(ValueError, TypeError, RecursionError):
            vectors = [json.loads(cell) if cell and cell.strip() else None for cell in array.to_pylist()]
            array = pa.array(vectors, pa.list_(pa.float64()))
    if isinstance(array, pa.StructArray):
        for field, part in zip(array.type, array.flatten(), strict=True):
            if not names_an_id(field.name):
                yield from _unpack(f"{name}.{field.name}", part, place)
    elif is_list(array) and (pa.types.is_floating(array.type.value_type) or pa.types.is_integer(array.type.value_type)):
        sizes = pc.list_value_length(array).fill_null(0).to_numpy()
        width = int(np.bincount(sizes)[1:].argmax()) + 1 if sizes.any() else 0
        odd = np.flatnonzero((sizes != width) & (sizes > 0))
        if odd.size and pa.types.is_floating(array.type.value_type):
            raise ContentError(
                f"{place(int(odd[0]))}, column {name!r}, has {sizes[odd[0]]} numbers where most rows have {width}."
                " Correct it, or pass ignore= with the column."
            )
        if odd.size or not width:
            yield name, Cells()
            return
        check_limit("feature values", width * len(array), MAX_VALUES)
        check_filled(len(array), width, int(sizes.sum()))
        parts = np.full((width, len(array)), np.nan)
        parts[:, sizes > 0] = array.flatten().to_numpy(zero_copy_only=False).reshape(-1, width).T
        yield from ((f"{name}[{i}]", Cells.of(part)) for i, part in enumerate(parts))
    else:
        yield name, array


def _first_text(array: Any) -> str:
    return array[0].as_py() or next(filter(None, array[:HEAD_ROWS].to_pylist()), "")
