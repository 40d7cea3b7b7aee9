"""Splits cells into the class names that they list. No cell is ever evaluated."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pllkit.io._headers import spelling_key
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place, cells_of, in_one_piece, is_blank, is_list, is_text, to_arrow
from pllkit.io.layouts._picks import Picks, encode, spell, split_on
from pllkit.io.layouts._printed import CALL, parse_list, r_range
from pllkit.io.layouts._separators import split_plain

_SIMPLE_ITEM = re.compile(r"""[\[ ]?(?:'([^'\\]+)'|"([^"\\]+)"|(\d+))\]?""")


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
    if array is not None and not pa.types.is_nested(array.type) and (request.free_text or not is_text(array)):
        return whole_cells(column, place)
    parts = []
    if not is_text(array):  # mixed: lists are taken as they are, and the other cells as text
        cells = cells_of(column)
        if request.free_text or not any(isinstance(cell, (str, bytes)) for cell in cells):
            return _from_objects(cells, place)
        listed = [isinstance(cell, (list, tuple, set, frozenset, dict, np.ndarray)) for cell in cells]
        parts.append(_from_objects([cell if flag else None for cell, flag in zip(cells, listed, strict=True)], place))
        rest = [None if flag else spell(cell) for cell, flag in zip(cells, listed, strict=True)]
        array = pa.array(rest, pa.large_string())
    array = array.fill_null("") if array.null_count else array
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


def _matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return np.array(pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False), bool)


def _split_text(raw: Any, place: Place, request: Request) -> Picks:
    """Split distinct cells. Arrow takes the common forms, so that a million distinct cells stay quick."""
    cells = pc.utf8_trim_whitespace(raw)
    if len(padded := raw.filter(pc.and_(pc.not_equal(cells, raw), pc.not_equal(cells, "")))):
        request.notes.append(f"Spaces around names were dropped, as in {padded[0].as_py()!r:.60}.")
    printed = _matches(cells, rf"""^[\[({{'"]|(?s:{CALL}.*\)$)""")
    if from_r := printed.any() and _matches(cells, r"^c\(\d").any():
        printed |= _matches(cells, r"^\d+:\d+$")
    parts = []
    if printed.any():
        simple, inside = _split_simple_lists(cells, _matches(cells, r"(?s)^\[.*\]$"))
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
