"""Dotted paths into nested values, items of several columns, and ``where``. Each leaves a table of plain columns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pllkit._checks import first_few
from pllkit.io._headers import SCORE_WORD, spelling_key
from pllkit.io._request import WHOLE, ContentError, Request
from pllkit.io._table import Table, cells_of, first_filled, is_blank
from pllkit.io.layouts._objects import ballot, nested, to_json
from pllkit.io.layouts._picks import spell
from pllkit.io.layouts._results import find_results

Values = list[list[Any]]  # of each row: one, or one for each item of a list on the way


def paths_in(table: Table, position: int) -> list[str]:
    """The paths to the plain values in a column, going by its first cell. A plain column is its own path."""

    def leaves(path: str, value: Any) -> Iterator[str]:
        if isinstance(value := nested(value), list) and value:
            yield from leaves(path, value[0])
        elif isinstance(value, dict):
            yield from (leaf for key, inner in value.items() for leaf in leaves(f"{path}.{key}", inner))
        else:
            yield path

    return list(leaves(table.names[position], first_filled(table.column(position))))


def _walk(value: Any, path: str) -> list[Any]:
    if not path:
        return [value]
    if isinstance(value := nested(value), list):
        return [found for item in value for found in _walk(item, path)]
    for key in value if isinstance(value, dict) else ():
        if f"{path}.".startswith(step := f"{spelling_key(key)}."):
            return _walk(value[key], path[len(step) :])
    return [None]


def _follow(table: Table, path: str) -> tuple[str, Values] | None:
    """The column in which a path starts, and the values that it leads to. A column of that very name wins."""
    for position, column in enumerate(table.names if "." in path and not table.has(path) else ()):
        if (key := spelling_key(path)).startswith(start := f"{spelling_key(column)}."):
            values = [_walk(cell, key[len(start) :]) for cell in cells_of(table.column(position))]
            if any(value is not None for row in values for value in row):
                return column, values
    return None


def with_paths(table: Table, request: Request) -> tuple[Table, Request]:
    """Return the rows that ``where`` keeps, with a column for each path, and the request as it applies to them."""
    request = replace(request, text=_in_full(table, request.text), image=_in_full(table, request.image))
    labels = request.candidates or []
    siblings = [path for i, name in enumerate(table.names) if labels and labels[0].startswith(f"{name}.")
                for path in paths_in(table, i) if SCORE_WORD.search(path.rpartition(".")[2])]  # fmt: skip
    names = [*labels, *siblings, *request.item_parts, *(request.features or ())]
    names += filter(None, [request.annotator, request.truth, request.checked, request.text, request.image])
    found = {name: followed for name in names if (followed := _follow(table, name))}
    kept = _keep_where(table, found, request)
    columns = {name: _cells(values) for name, (_, values) in found.items()}
    if labels and labels[0] in found:
        request = replace(request, separator=request.separator or WHOLE)
        if request.annotator in found and any(row[1:] for row in found[request.annotator][1]):
            columns[labels[0]] = _ballots(table, found[labels[0]][1], found[request.annotator][1])
            table, request = replace(table, ballots=frozenset(labels)), replace(request, annotator=None)
    table = table.with_columns(columns)
    if request.item is not None and request.item_parts[1:] and not table.has(request.item):
        parts = [map(spell, cells_of(table.column(table.find("item", name)))) for name in request.item_parts]
        items = [to_json(list(map(str.strip, row))) if all(row) else None for row in zip(*parts, strict=True)]
        table = table.with_columns({request.item: items})
    used = {table.names[table.find("item", name)] for name in (*request.item_parts, *request.where) if table.has(name)}
    used |= {*columns, *(found[name][0] for name in labels if name in found)}
    table = replace(table, bookkeeping=table.bookkeeping | used)
    return table if kept.all() else table.take(np.flatnonzero(kept)), request


def _in_full(table: Table, name: str | None) -> str | None:
    """``text`` also finds ``data.text`` and ``Input.text``, and ``data.text`` finds ``text``."""
    if name is None or table.has(name):
        return name
    paths = (path for position in range(len(table.names)) for path in paths_in(table, position))
    found = [
        path for path in paths if f".{spelling_key(path)}".endswith(f".{spelling_key(name).removeprefix('data.')}")
    ]
    return found[0] if len(found) == 1 else name


def _keep_where(table: Table, found: dict[str, tuple[str, Values]], request: Request) -> Any:
    """Mark the rows that pass. Where a list holds several votes, blank in ``found`` those that do not."""
    kept = np.ones(len(table.frame), bool)
    for name, wanted in request.where.items():
        if not (followed := _follow(table, name)) and not table.has(name) and find_results(table):
            continue  # a sheet that we wrote holds what passed
        start, values = followed or (name, [[cell] for cell in cells_of(table.column(table.find("where", name)))])
        passes = [[spelling_key(spell(value)) in wanted for value in row] for row in values]
        kept &= list(map(any, passes))
        if not kept.any():
            seen = sorted({spell(value) for row in values for value in row})
            raise ContentError(f"where= leaves no row; {name!r} holds {first_few(seen, 12)}.")
        for other in (other for column, other in found.values() if column == start):
            for row, flags in zip(other, passes, strict=True):
                if len(row) == len(flags):
                    row[:] = [value if flag else None for value, flag in zip(row, flags, strict=True)]
        failed, total = sum(flags.count(False) for flags in passes), sum(map(len, passes))
        request.notes.append(f"Votes or rows left out for their {name!r}: {failed:,} of {total:,}.")
    return kept


def _flat(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value]) if not is_blank(item)]


def _cells(values: Values) -> pd.Series:
    are_lists = any(row[1:] for row in values)
    return pd.Series([_flat(row) if are_lists else row[0] if row else None for row in values], dtype=object)


def _ballots(table: Table, labels: Values, voters: Values) -> list[str]:
    cells = []
    for row, (given, names) in enumerate(zip(labels, voters, strict=True)):
        if len(given) != len(names):
            raise ContentError(f"{table.place(row)} has {len(given)} votes but {len(names)} annotators.")
        pairs = zip(names, given, strict=True)
        cells.append(ballot((spell(name), spell(label)) for name, value in pairs for label in _flat([value])))
    return cells
