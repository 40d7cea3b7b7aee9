"""Cells that hold an object: ``{annotator: label}``, ``{class: count}``, ``{class: 0 or 1}`` or ``{class: score}``."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pllkit.io._headers import ANSWER_NAMES, HEAD_ROWS, VOTE_NAMES, bare, names_a_voter, spelling_key
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place, Table, cells_of, first_filled, is_blank
from pllkit.io.layouts._picks import Listed, Picks, spell
from pllkit.io.layouts._results import find_results

_PRINTED = re.compile(r"\s*(?:```\w*\s*)?([\[{].*[\]}])\s*(?:```\s*)?", re.DOTALL)
_EMPTY = re.compile(r"\s*(?:(?:\{\s*\}|\[\])\s*)?")
_LONGEST_LITERAL = 100_000  # Python's parser takes far more memory than the text


def ballot(votes: Iterable[tuple[str, str]]) -> str:
    """Spell one item's (annotator, label) pairs as the cell that :func:`read_objects` reads back.

    >>> ballot([("Ana", "cat"), ("Bo", "cat"), ("Bo", "dog")])
    '{"Ana": "cat", "Bo": ["cat", "dog"]}'
    """
    given: dict[str, list[str]] = {}
    for annotator, label in votes:
        given.setdefault(annotator, []).append(label)
    return to_json({annotator: labels if labels[1:] else labels[0] for annotator, labels in given.items()})


to_json = json.JSONEncoder(ensure_ascii=False).encode


def nested(cell: Any) -> Any:
    """The list or object that a cell holds, typed or printed as JSON or by Python, or else the cell itself."""
    if isinstance(cell, str) and (printed := _PRINTED.fullmatch(cell)):
        with suppress(ValueError, RecursionError):
            return json.loads(printed[1])
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(printed[1]) if len(cell) < _LONGEST_LITERAL else cell
    if isinstance(cell, list) and cell and isinstance(cell[0], tuple) and len(cell[0]) == 2:  # a map in Parquet
        return dict(cell)
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def as_object(cell: Any) -> dict[Any, Any] | None:
    return found if isinstance(found := nested(cell), dict) else None


def holds_objects(column: pd.Series) -> bool:
    cell = first_filled(column)
    if isinstance(cell, (str, list)) and _EMPTY.fullmatch(str(cell)):
        cell = next((cell for cell in cells_of(column) if not is_blank(cell) and not _EMPTY.fullmatch(str(cell))), None)
    found = as_object(cell)
    return found is not None and "choices" not in found  # Label Studio's way to write a list


def holds_ballots(table: Table, position: int) -> bool:
    """Whether a column holds ``{annotator: label}``. Unlike the fields of a record, annotators share their values."""
    if not holds_objects(table.column(position)):
        return False
    cells = [as_object(cell) or {} for cell in cells_of(table.column(position).iloc[:HEAD_ROWS])]
    if bare(table.names[position]) in ANSWER_NAMES | VOTE_NAMES:
        return True
    pairs = {(key, value) for cell in cells for key, value in cell.items() if isinstance(value, str) and value}
    return len(pairs) > len({value for _, value in pairs})


def keys_vary(table: Table, position: int) -> bool:
    """Whether the objects of a column have different keys, as votes do and the fields of a record seldom do."""
    cells = cells_of(table.column(position).iloc[:HEAD_ROWS])
    return len({frozenset(found) for found in map(as_object, cells) if found}) > 1


def read_objects(table: Table, position: int, request: Request) -> Listed:
    name = table.names[position]
    rows, keys, values = _entries(table.column(position), table.place)
    if "count" in bare(name):
        values = [_as_count(value) for value in values]
    if not (name in table.ballots or _names_annotators(name, request) or find_results(table)):
        _refuse_records(name, rows, keys, values)
    if len({isinstance(value, str) for value in values if value != ""}) > 1 and not _names_annotators(name, request):
        at = next(at for at, value in enumerate(values) if isinstance(value, str) and value)
        raise ContentError(
            f"{table.place(int(rows[at]))} gives {keys[at]!r:.60} the text {values[at]!r:.60} where other rows have"
            f" numbers. Correct it, or pass annotator= with {name!r} if the keys are annotators."
        )
    if _keys_are_annotators(name, rows, keys, values, request):
        sources, annotators = pd.factorize(np.array(keys, object))
        codes, spellings = pd.factorize(np.array([v if type(v) is str else spell(v) for v in values], object))
        typed = not any(isinstance(value, str) for value in values)
        picks = Picks(rows, codes, spellings.tolist(), typed, sources)
        no_vote = request.no_vote - set(map(str, request.classes or ())) if typed else set()
        return Listed(picks.without({"", *no_vote}), "votes", annotators=annotators.tolist())
    weights = np.array(values, np.float64)
    if (odd := ~(np.isfinite(weights) & (weights >= 0))).any():
        at = int(odd.argmax())
        raise ContentError(
            f"{table.place(int(rows[at]))} gives {keys[at]!r:.60} the number {values[at]}, which is no count or"
            f" probability. If the keys are annotators, pass annotator= with {name!r}."
        )
    codes, spellings = pd.factorize(np.array(keys, object))
    picks = Picks(rows, codes, spellings.tolist(), values=weights).keep(weights > 0)
    if (weights != weights.round()).any():
        return Listed(picks, "scores")
    return Listed(picks, "votes") if (weights > 1).any() else Listed(picks._replace(values=None))


def _refuse_records(name: str, rows: Any, keys: list[str], values: list[Any]) -> None:
    """Annotators give each other's answers. The fields of a record do not, and are in most rows."""
    entries = pd.DataFrame({"key": keys, "value": list(map(str, values))})
    are_words = (
        pd.Series([isinstance(value, str) for value in values], dtype=bool).groupby(entries["key"], sort=False).all()
    )
    fields = are_words.index[are_words]
    if len(fields) and entries["key"].value_counts().median() > 0.9 * len(np.unique(rows)):
        is_shared = entries.groupby("value")["key"].transform("nunique") > 1
        if is_shared.mean() < 0.5 and not any(map(names_a_voter, fields)):
            readings = {f"{key!r} is the label": {"candidates": f"{name}.{key}"} for key in fields[:5]}
            readings["the keys are annotators"] = {"annotator": name}
            raise ContentError(f"the objects under {name!r} look like answers with fields.", readings)


def _as_count(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value.strip()) else value


def _names_annotators(name: str, request: Request) -> bool:
    return request.annotator is not None and spelling_key(request.annotator) == spelling_key(name)


def _entries(column: pd.Series, place: Place) -> tuple[Any, list[str], list[Any]]:
    """The row, the key and the value of every entry. A list gives an entry for each of its values."""
    rows, keys, values = [], [], []
    for row, cell in enumerate(cells_of(column)):
        found = as_object(cell)
        if found is None and not (is_blank(cell) or _EMPTY.fullmatch(str(cell))):
            raise ContentError(f"{place(row)} holds {cell!r:.60}, which is not a whole object as in the other rows.")
        for key, given in (found or {}).items():
            for value in given if isinstance(given, (list, np.ndarray)) else (given,):
                if type(value) is not str:
                    if is_blank(value):
                        continue
                    if not isinstance(value, (int, float, np.number, np.bool_)):
                        raise ContentError(f"{place(row)} holds the nested value {cell!r:.60}; expected plain labels.")
                rows.append(row)
                keys.append(str(key))
                values.append(value)
    return np.array(rows, np.int64), keys, values


def _keys_are_annotators(name: str, rows: Any, keys: list[str], values: list[Any], request: Request) -> bool:
    """Tell ``{annotator: class id}`` from ``{class: count}``."""
    if any(isinstance(value, str) for value in values) or _names_annotators(name, request):
        return True
    distinct = set(map(spelling_key, set(keys)))
    numbers = np.array(values, np.float64)
    if not len(numbers) or (numbers != numbers.round()).any() or "count" in bare(name):
        return False
    if request.classes and distinct.isdisjoint(map(spelling_key, request.classes)):
        return True
    ragged = len(set(np.bincount(rows).tolist()) - {0}) > 1
    if (ragged and (numbers <= 0).any()) or all(map(names_a_voter, distinct)):  # counts list all zeros or none
        return True
    if not all(key.isdigit() for key in distinct):
        return False
    if bare(name) in VOTE_NAMES - {"votes"}:
        return True
    if request.classes:
        return not distinct <= set(map(spelling_key, request.classes))
    raise ContentError(
        f"the objects under {name!r} map numbers to numbers. If they count the votes for each class, pass classes="
        f" with their keys. If they give each annotator's vote, pass annotator= with {name!r}."
    )
