"""Turns a table of one row a vote into one row an item, with the item's votes in one cell."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pllkit.candidates import Ints
from pllkit.io._arguments import Layout, Roles
from pllkit.io._cells import spelt, to_json
from pllkit.io._errors import ContentError
from pllkit.io._long import Long
from pllkit.io._names import MISSING
from pllkit.io._table import Table


def gathered(table: Table, items: Ints, long: Long, layout: Layout, roles: Roles) -> Table:
    """Keep the columns that all of an item's votes share. The entries of ``long`` are in the order of their items."""
    first = np.unique(items, return_index=True)[1]
    needed = {table.start_of(name) for name in roles.columns}
    columns: dict[str, Any] = {}
    dropped = []
    for name, column in table.columns.items():
        if name in (*layout.candidates, *layout.score_columns, layout.annotator):
            continue
        rows, clashing = _shared_cells(column, items, first)
        if not len(clashing):
            columns[name] = column.array.take(rows)
        elif name in needed:
            places = " and ".join(table.place(int(row)) for row in (rows[items[clashing[0]]], clashing[0]))
            raise ContentError(f"{name!r} differs between {places}, though both are votes on one item.")
        else:
            dropped.append(name)
    columns |= {name: table[name].array.take(first) for name in layout.item if name not in table.columns}
    columns[gathered_name(layout)] = pd.arrays.ArrowExtensionArray(_cells(long, len(first)))
    order = [name for name in (*layout.item, *table.columns, gathered_name(layout)) if name in columns]
    by = "" if layout.annotator is None else f" by {layout.annotator!r}"
    table.notes.add(f"Each row was read as a vote{by} on {list(layout.item)}, which gave {len(first):,} items.")
    if dropped:
        table.notes.add(f"The columns {dropped} differ between an item's votes, and were left out.")
    return replace(table.take(first), frame=pd.DataFrame({name: columns[name] for name in order}))


def gathered_name(layout: Layout) -> str:
    return layout.candidates[0] if len(layout.candidates) == 1 else "votes"


def _shared_cells(column: pd.Series, items: Ints, first: Ints) -> tuple[Ints, Ints]:
    """For each item a row that has its cell, and the rows that have another. A blank agrees with any."""
    cells = spelt(column).cat
    codes = cells.remove_categories([cell for cell in cells.categories if cell.lower() in MISSING]).cat.codes.to_numpy()
    filled = np.flatnonzero(codes >= 0)
    rows = first.copy()
    rows[items[filled[::-1]]] = filled[::-1]
    return rows, filled[codes[filled] != codes[rows[items[filled]]]]


def _cells(long: Long, count: int) -> Any:
    """As JSON: ``{annotator: label}``, ``{class: score}``, or a list of labels. Arrow joins a million at once."""
    entries = long.entries
    if long.kind == "votes" and "value" in entries:
        entries = entries.take(np.arange(len(entries)).repeat(np.ceil(entries["value"]).astype(int)))
    items = entries.index.to_numpy()
    if long.kind == "scores":
        return _joined(
            _concatenated(_quoted(entries["label"]), ": ", pa.array(entries["value"].map(repr))), items, count
        )
    if "annotator" not in entries or long.kind == "ranks":
        return _joined(_quoted(entries["label"]), items, count, "[]")
    keys = items * len(entries["annotator"].cat.categories) + entries["annotator"].cat.codes.to_numpy()
    order = keys.argsort(kind="stable")
    _, first, ballots, sizes = np.unique(keys[order], return_index=True, return_inverse=True, return_counts=True)
    labels = _quoted(entries["label"]).take(order)
    labels = pc.if_else(sizes > 1, _joined(labels, ballots, len(first), "[]"), labels.take(first))
    pairs = _concatenated(_quoted(entries["annotator"]).take(order[first]), ": ", labels)
    return _joined(pairs, items[order[first]], count)


def _quoted(column: pd.Series) -> Any:
    names = pa.array([to_json(str(name)) for name in column.cat.categories], pa.string())
    return names.take(column.cat.codes.to_numpy())


def _concatenated(*parts: Any) -> Any:
    return pc.binary_join_element_wise(
        *(part if isinstance(part, str) else part.cast(pa.string()) for part in parts), ""
    )


def _joined(texts: Any, owners: Ints, count: int, brackets: str = "{}") -> Any:
    lists = pa.ListArray.from_arrays(np.searchsorted(owners, np.arange(count + 1)).astype(np.int32), texts)
    return _concatenated(brackets[0], pc.binary_join(lists, ", "), brackets[1])
