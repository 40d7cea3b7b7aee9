"""Splits cells into the class names that they list. No cell is ever evaluated."""

import ast
import json
import re
import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pllkit.candidates._annotations import Kind
from pllkit.candidates._rows import Ints
from pllkit.io._headers import spelling_key
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place, cells_of, in_one_piece, is_blank, is_list, is_text, marks_in, spread, to_arrow

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WRAPPED = re.compile(
    r"(?:(?:np\.|numpy\.)?array|frozenset|set|tensor)\((.*?)(?:,\s*dtype=[^()]*)?\)|\{\s*\"choices\":(.*)\}", re.DOTALL
)
_SCALAR = re.compile(rf"(?:np|numpy)\.\w+\(({_QUOTED}|[-\d.]+)\)")
_ITEM = re.compile(rf"[\s,]*(?:[ub]?({_QUOTED})|(-?\d+(?:\.\d*)?|None|null|nan|NaN)(?![^\s,]))[\s,]*")
_CALL = r"^(?:(?:np\.|numpy\.)?array|frozenset|set|tensor)\("
_SIMPLE_ITEM = re.compile(r"""[\[ ]?(?:'([^'\\]+)'|"([^"\\]+)"|(\d+))\]?""")
_MAY_BE_SPACE = np.array([0 < byte <= 32 or byte > 127 for byte in range(256)])
_OPENS_LIST = np.array([byte in b"[({'\"" for byte in range(256)])
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_STRAY = " \t\r\n;|,"


class Picks(NamedTuple):
    """Row ``rows[i]`` lists ``spellings[codes[i]]``. Those of one row are in the order in which it lists them.

    Attributes:
        integers: Whether the cells were typed as such.
        sources: The number of each pick's annotator. ``join`` and ``expand`` come before this is set.
        values: The number of votes that each pick stands for, or its score.
    """

    rows: Ints
    codes: Ints
    spellings: list[str]
    integers: bool = False
    sources: Ints | None = None
    values: NDArray[np.float64] | None = None

    @classmethod
    def join(cls, parts: Sequence["Picks"]) -> "Picks":
        parts = [part for part in parts if part.spellings] or parts
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(len(part.spellings) for part in parts)])
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.codes + int(offset) for part, offset in zip(parts, offsets, strict=False)]),
            [spelling for part in parts for spelling in part.spellings],
            all(part.integers or not len(part.rows) for part in parts),
        )

    def keep(self, flags: NDArray[Any]) -> "Picks":
        sources, values = (None if part is None else part[flags] for part in (self.sources, self.values))
        return self._replace(rows=self.rows[flags], codes=self.codes[flags], sources=sources, values=values)

    def by_row(self) -> "Picks":
        in_order = (self.rows[1:] >= self.rows[:-1]).all()
        return self if in_order else self.keep(np.argsort(self.rows, kind="stable"))

    def without(self, unwanted: Any) -> "Picks":
        """Drop the picks whose spelling, in lower case and trimmed, is among ``unwanted``."""
        wanted = np.array([spelling_key(spelling) not in unwanted for spelling in self.spellings], bool)
        if wanted.all():
            return self
        kept = self.keep(wanted[self.codes])
        spellings = [spelling for spelling, flag in zip(self.spellings, wanted, strict=True) if flag]
        return kept._replace(codes=(np.cumsum(wanted) - 1)[kept.codes], spellings=spellings)

    def first_row(self, code: int) -> int:
        return int(self.rows[self.codes == code].min())

    def expand(self, inner: "Picks") -> "Picks":
        """Replace each spelling by the picks of the row of ``inner`` that has its number."""
        if np.array_equal(inner.rows, np.arange(len(self.spellings))):  # one name a cell
            return inner._replace(rows=self.rows, codes=inner.codes.take(self.codes))
        order = np.argsort(inner.rows, kind="stable")
        starts = np.searchsorted(inner.rows[order], np.arange(len(self.spellings) + 1))
        lists = pa.LargeListArray.from_arrays(starts, inner.codes[order].astype(np.int32)).take(self.codes)
        return inner._replace(rows=_owners(lists, self.rows), codes=lists.flatten().to_numpy())


class Listed(NamedTuple):
    """What a table's rows say about their labels.

    Attributes:
        kind: What the picks are, if they are more than sets.
        in_order: Whether the spellings are the classes, in their order.
        annotators: The names that ``picks.sources`` point to.
        may_abstain: Whether a row without any pick is usual, as it is among rules.
    """

    picks: Picks
    kind: Kind | None = None
    in_order: bool = False
    annotators: Sequence[Hashable] | None = None
    may_abstain: bool = False


def _owners(lists: Any, numbers: Ints) -> Ints:
    """The number of its list for each item."""
    places: Ints = pc.list_parent_indices(lists).to_numpy()
    return (
        places
        if len(numbers) and numbers[-1] == len(numbers) - 1 and (np.diff(numbers) == 1).all()
        else numbers[places]
    )


def whole_cells(column: pd.Series, place: Place) -> Picks:
    """Read each cell as one name."""
    array = to_arrow(column)
    if array is None or pa.types.is_nested(array.type):
        return _from_objects(column, place)
    return _encode(array, np.arange(len(array))).without({""})


def split_cells(column: pd.Series, place: Place, request: Request) -> Picks:
    """Read each cell as a list of names."""
    array = to_arrow(column)
    if is_list(array) and not pa.types.is_nested(array.type.value_type):
        sizes = pc.list_value_length(array).fill_null(0).to_numpy()
        return _encode(array.flatten(), np.repeat(np.arange(len(array)), sizes)).without({""})
    if array is not None and not pa.types.is_nested(array.type) and not is_text(array):
        return whole_cells(column, place)
    parts = []
    if not is_text(array):  # mixed: lists are taken as they are, and the other cells as text
        cells = cells_of(column)
        if not any(isinstance(cell, (str, bytes)) for cell in cells):
            return _from_objects(cells, place)
        listed = [isinstance(cell, (list, tuple, set, frozenset, dict, np.ndarray)) for cell in cells]
        parts.append(_from_objects([cell if flag else None for cell, flag in zip(cells, listed, strict=True)], place))
        rest = [None if flag else spell(cell) for cell, flag in zip(cells, listed, strict=True)]
        array = pa.array(rest, pa.large_string())
    array = array.fill_null("") if array.null_count else array
    if not parts and len(array) > 5000 and len(spread(array, 5000).unique()) > 4000:  # few cells repeat
        return _split_text(in_one_piece(array), place, request).without({""})
    encoded = in_one_piece(array.dictionary_encode())
    by_cell = Picks(np.arange(len(array)), encoded.indices.to_numpy(), [""] * len(encoded.dictionary))
    names = _split_text(encoded.dictionary, lambda cell: place(by_cell.first_row(cell)), request)
    return (Picks.join([*parts, by_cell.expand(names)]) if parts else by_cell.expand(names)).without({""})


def spell(value: Any) -> str:
    """The text of one value. A whole number has no decimals, however it was typed."""
    if is_blank(value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    whole = isinstance(value, (float, np.floating)) and float(value).is_integer()
    return str(int(value) if whole else value).encode(errors="replace").decode()


def _encode(values: Any, rows: Ints) -> Picks:
    if pa.types.is_null(values.type):
        return Picks(rows[:0], rows[:0], [])
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    encoded = in_one_piece(values.dictionary_encode(null_encoding="encode"))
    numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    return Picks(rows, encoded.indices.to_numpy(), list(map(spell, encoded.dictionary.to_pylist())), numeric)


def _from_objects(cells: Any, place: Place) -> Picks:
    rows, values = [], []
    for row, cell in enumerate(cells):
        cell = cell["choices"] if isinstance(cell, dict) and "choices" in cell else cell
        cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
        for value in cell if isinstance(cell, (list, tuple, set, frozenset)) else [cell]:
            if isinstance(value, (list, tuple, set, frozenset, dict, np.ndarray)):
                raise ContentError(f"{place(row)} holds the nested value {cell!r:.60}; expected a flat list of names.")
            if not is_blank(value):
                rows.append(row)
                values.append(value)
    picks = _encode(pa.array(list(map(spell, values)), pa.large_string()), np.array(rows, np.int64))
    return picks._replace(integers=not any(isinstance(value, (str, bytes)) for value in values)).without({""})


def _split_on(cells: Any, numbers: Ints, separator: str) -> Picks:
    lists = pc.split_pattern(cells, separator)
    return _encode(lists.flatten(), _owners(lists, numbers))


def _flags(array: Any) -> NDArray[np.bool_]:
    return np.array(array.to_numpy(zero_copy_only=False), bool)


def _split_text(raw: Any, place: Place, request: Request) -> Picks:
    """Split distinct cells. Arrow takes the common forms, so that a million distinct cells stay quick."""
    first, last = _end_bytes(raw)
    cells = raw
    if _MAY_BE_SPACE.take(first).any() or _MAY_BE_SPACE.take(last).any():
        cells = pc.utf8_trim_whitespace(raw)
        first, last = _end_bytes(cells)
        padded = _flags(pc.not_equal(pc.binary_length(cells), pc.binary_length(raw))) & (first != 0)
        if padded.any():
            example = raw[int(padded.argmax())].as_py()
            request.notes.append(f"Spaces around names were dropped, as in {example!r:.60}.")
    printed = _OPENS_LIST.take(first)
    if (called := ~printed & (last == ord(")"))).any():
        printed[called] = _flags(pc.match_substring_regex(pc.filter(cells, called), _CALL))
    parts = []
    if printed.any():
        simple, inside = _split_simple_lists(cells, (first == ord("[")) & (last == ord("]")))
        parts.append(inside)
        known = set(map(spelling_key, request.classes or ()))
        others = np.flatnonzero(printed & ~simple)
        rows: list[int] = []
        names: list[str] = []
        for number, cell in zip(others.tolist(), cells.take(others).to_pylist(), strict=True):
            try:
                listed = None if spelling_key(cell) in known else _parse_list(cell)
            except ValueError as error:
                raise ContentError(f"{place(number)} holds {cell!r:.60}, {error}.") from None
            printed[number] = listed is not None
            rows += [number] * len(listed or ())
            names += listed or ()
        parts.append(_encode(pa.array(list(map(spell, names)), pa.large_string()), np.array(rows, np.int64)))
    plain = pc.filter(cells, ~printed) if printed.any() else cells
    return Picks.join([*parts, _split_plain(plain, np.flatnonzero(~printed), place, request)])


def _end_bytes(cells: Any) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The first and the last byte of each cell; 0 for an empty one."""
    _, offsets, characters = cells.buffers()
    bounds: Ints = np.frombuffer(offsets, np.int32 if pa.types.is_string(cells.type) else np.int64)
    bounds = bounds[cells.offset : cells.offset + len(cells) + 1]
    text = np.frombuffer(characters or b"\0", np.uint8)
    given = bounds[1:] > bounds[:-1]
    return text.take(bounds[:-1], mode="clip") * given, text.take(bounds[1:] - 1, mode="clip") * given


def _split_simple_lists(cells: Any, bracketed: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], Picks]:
    """Split at commas the lists whose pieces are then each a whole item. Return which cells those are."""
    pieces = _split_on(cells if bracketed.all() else pc.filter(cells, bracketed), np.flatnonzero(bracketed), ",")
    items = [_SIMPLE_ITEM.fullmatch(spelling) for spelling in pieces.spellings]
    simple = bracketed.copy()
    if not all(items):
        simple[pieces.rows[np.array([item is None for item in items], bool)[pieces.codes]]] = False
        pieces = pieces.keep(simple[pieces.rows])
    used = np.bincount(pieces.codes, minlength=len(items)) > 0
    names = [item[1] or item[2] or item[3] if item and flag else "" for item, flag in zip(items, used, strict=True)]
    return simple, pieces._replace(spellings=names)


def _parse_list(cell: str) -> list[str] | None:
    """Return the items of a printed list, set, tuple or array, or ``None`` if the cell is plain text."""
    if wrapped := _WRAPPED.fullmatch(cell):
        cell = (wrapped[1] or wrapped[2] or "[]").strip() or "[]"
    bracketed = cell[0] in _CLOSERS and cell[-1] == _CLOSERS[cell[0]]
    inner = _SCALAR.sub(r"\1", cell[1:-1] if bracketed else cell).strip()
    items, position = [], 0
    while item := _ITEM.match(inner, position):
        items.append(_unquote(item[1]) if item[1] else item[2].removesuffix("."))
        position = item.end()
        if item[2] in ("None", "null", "nan", "NaN") and bracketed and re.search("['\"]|^null$", inner):
            items.pop()  # among quoted names, a bare None is no name
    if position == len(inner):
        return items
    if re.match(r"[\[({]\s*['\"\[({]", cell):
        raise ValueError("which is cut short, nested or not a plain list of names")
    if cell[0] != "[" and not set(inner) & set(",;|"):  # a name such as (none)
        return None
    if bracketed and not re.search(r"^[^\[({]*[\])}]", inner):  # [cat, dog], but not (a) or (b)
        if "..." in inner.split():
            raise ValueError("a list that was printed with its middle left out")
        return re.split(r"[;|\r\n]" if re.search(r"[;|\r\n]", inner) else ",", inner)
    if cell[0] == "[" and "]" not in cell:
        raise ValueError("a list that is never closed")
    return None


def _unquote(literal: str) -> str:
    """Undo the escapes of one quoted string."""
    if "\\" in literal:
        with suppress(ValueError):
            return str(json.loads(literal))
        with suppress(SyntaxError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return str(ast.literal_eval(literal))
    return literal[1:-1]


def _split_plain(cells: Any, numbers: Ints, place: Place, request: Request) -> Picks:
    if request.separator is not None:
        return _split_on(cells, numbers, request.separator)
    present = marks_in(cells, ";|\n\r,")
    if len(present) > 1:  # one at the end of a cell does not show which separator is in use
        cells = pc.ascii_trim(cells, _STRAY)
        present = marks_in(cells, ";|\n\r,")
    strong = [mark for mark in present if mark != ","]
    if not strong and not any("," in str(name) for name in request.classes or ()):
        return _split_on(cells, numbers, ",")
    for mark in strong[1:]:
        cells = pc.replace_substring(cells, mark, strong[0])
    picks = _split_on(cells, numbers, strong[0] if strong else ";")
    picks = picks._replace(spellings=[spelling.strip(_STRAY) for spelling in picks.spellings])
    return _settle_commas(picks, place, request) if "," in present else picks


def _settle_commas(picks: Picks, place: Place, request: Request) -> Picks:
    """Beside another separator, a comma belongs to a name unless all that it parts are classes."""
    alone = [spelling for spelling in picks.spellings if "," not in spelling]
    known = {_comma_key(str(name)): str(name) for name in request.classes or alone if name != ""}
    beside_others = np.bincount(picks.codes, np.bincount(picks.rows)[picks.rows] > 1, len(picks.spellings)) > 0
    commas_in_names = any(flag and "," in name for flag, name in zip(beside_others, picks.spellings, strict=True))
    longest = 1 + max((name.count(",") for name in known), default=0)
    groups, example = [], None
    for code, spelling in enumerate(picks.spellings):
        group = _known_runs(spelling, known, longest) if "," in spelling else None
        if group and len(group) > 1 and not request.classes:
            example = example or f"{spelling!r:.60}"
        unsure = "," in spelling and not (group or request.classes or commas_in_names)
        if unsure and any(_comma_key(piece) in known for piece in spelling.split(",")):
            raise ContentError(
                f"{place(picks.first_row(code))} holds {spelling!r:.60}, while other cells use another separator."
                " If it is one name, pass separator= with that other one; if not, pass classes=."
            )
        groups.append(group or [spelling])
    if example:
        request.warn(f"Separators are mixed: commas also part names, as in {example}. Pass separator= if they do not.")
    names = [name for group in groups for name in group]
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return picks.expand(Picks(owners, np.arange(len(names)), names))


def _comma_key(name: str) -> str:
    return ",".join(map(spelling_key, name.split(",")))


def _known_runs(text: str, known: dict[str, str], longest: int) -> list[str] | None:
    """Cut text at commas into known names, the longest first. ``None`` if some part is unknown."""
    pieces = [piece for piece in text.split(",") if piece.strip()]
    names, start = [], 0
    while start < len(pieces):
        ends = range(min(start + longest, len(pieces)), start, -1)
        end = next((end for end in ends if _comma_key(",".join(pieces[start:end])) in known), None)
        if end is None:
            return None
        names.append(pieces[start] if end == start + 1 else known[_comma_key(",".join(pieces[start:end]))])
        start = end
    return names
