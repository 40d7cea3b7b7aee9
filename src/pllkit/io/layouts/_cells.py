"""Splits cells into the class names that they list. No cell is ever evaluated."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pllkit.candidates._rows import Ints
from pllkit.io._headers import spelling_key
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place, cells_of, in_one_piece, is_blank, is_list, is_text, spread, to_arrow
from pllkit.io.layouts._picks import Picks, encode, spell, split_on
from pllkit.io.layouts._printed import CALL, parse_list, r_range
from pllkit.io.layouts._separators import split_plain

_SIMPLE_ITEM = re.compile(r"""[\[ ]?(?:'([^'\\]+)'|"([^"\\]+)"|(\d+))\]?""")
_MAY_BE_SPACE = np.array([0 < byte <= 32 or byte > 127 for byte in range(256)])
_OPENS_LIST = np.array([byte in b"[({'\"" for byte in range(256)])


def whole_cells(column: pd.Series, place: Place) -> Picks:
    """Read each cell as one name."""
    array = to_arrow(column)
    if array is None or pa.types.is_nested(array.type):
        return _from_objects(column, place)
    return encode(array, np.arange(len(array))).without({""})


def split_cells(column: pd.Series, place: Place, request: Request) -> Picks:
    """Read each cell as a list of names."""
    array = to_arrow(column)
    if is_list(array) and not pa.types.is_nested(array.type.value_type):
        sizes = pc.list_value_length(array).fill_null(0).to_numpy()
        return encode(array.flatten(), np.repeat(np.arange(len(array)), sizes)).without({""})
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
    picks = encode(pa.array(list(map(spell, values)), pa.large_string()), np.array(rows, np.int64))
    return picks._replace(integers=not any(isinstance(value, (str, bytes)) for value in values)).without({""})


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
        printed[called] = _flags(pc.match_substring_regex(pc.filter(cells, called), CALL))
    from_r = called.any() and pc.any(pc.match_substring_regex(cells, r"^c\(\d")).as_py()
    if from_r:
        printed |= _flags(pc.match_substring_regex(cells, r"^\d+:\d+$"))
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
                listed = None if spelling_key(cell) in known else (from_r and r_range(cell)) or parse_list(cell)
            except ValueError as error:
                raise ContentError(f"{place(number)} holds {cell!r:.60}, {error}.") from None
            printed[number] = listed is not None
            rows += [number] * len(listed or ())
            names += listed or ()
        parts.append(encode(pa.array(list(map(spell, names)), pa.large_string()), np.array(rows, np.int64)))
    plain = pc.filter(cells, ~printed) if printed.any() else cells
    return Picks.join([*parts, split_plain(plain, np.flatnonzero(~printed), place, request)])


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
    pieces = split_on(cells if bracketed.all() else pc.filter(cells, bracketed), np.flatnonzero(bracketed), ",")
    items = [_SIMPLE_ITEM.fullmatch(spelling) for spelling in pieces.spellings]
    simple = bracketed.copy()
    if not all(items):
        simple[pieces.rows[np.array([item is None for item in items], bool)[pieces.codes]]] = False
        pieces = pieces.keep(simple[pieces.rows])
    used = np.bincount(pieces.codes, minlength=len(items)) > 0
    names = [item[1] or item[2] or item[3] if item and flag else "" for item, flag in zip(items, used, strict=True)]
    return simple, pieces._replace(spellings=names)
