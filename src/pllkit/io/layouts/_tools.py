"""What each labelling tool adds to its export: where its answers are, which rows it rejects, and its own numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit.io._headers import bare, spelling_key
from pllkit.io._request import WHOLE, Request
from pllkit.io._table import Table, cells_of, first_filled, frame_of
from pllkit.io.layouts._label_studio import is_export, read_tasks, with_leaves
from pllkit.io.layouts._picks import spell

_LABEL_STUDIO = {"annotator", "annotationid", "leadtime", "agreement", "createdat", "updatedat"}


def as_exported(table: Table, request: Request) -> Table:
    """Know a tool by its columns, and so how it parts several labels. Our sheets keep enough of those columns."""
    names = table.names
    spelt = {bare(name): name for name in names}
    if is_export(table):
        return read_tasks(table, request)
    if "weaklabels" in spelt and table.has("data"):  # WRENCH
        return _with_fields(table, table.find("text", "data"))
    if "annotationid" in spelt:  # Label Studio's CSV and JSON-MIN
        own = {name for name in names if bare(name) in _LABEL_STUDIO}
        request.separator = request.separator or WHOLE
        item = "id" if "annotator" in spelt and "id" in names else None
        return replace(with_leaves(table), item=item, bookkeeping=table.bookkeeping | own)
    if "hitid" in spelt:  # Mechanical Turk
        request.separator = request.separator or "|"
        answers = frozenset(name for name in names if name.lower().startswith("answer."))
        own = {name for name in names if not name.lower().startswith("input.")} if answers else set()
        table = replace(table, answers=answers, bookkeeping=table.bookkeeping | own)
        return _rejecting(table, spelt.get("assignmentstatus"), {"rejected"}, request)
    if table.has("_unit_id"):  # CrowdFlower, later Figure Eight and Appen
        request.separator = request.separator or "\n"
        own = {name for name in names if re.fullmatch(r"(?i)_.*|orig_.*|.*(_gold(_reason)?|:confidence)", name)}
        return _rejecting(replace(table, bookkeeping=table.bookkeeping | own), spelt.get("tainted"), {"true"}, request)
    if table.has("_task_hash") or table.has("_input_hash") or {"accept", "answer"} <= set(names):  # Prodigy
        own = {name for name in names if name.startswith("_") or name in ("answer", "config", "meta", "score")}
        request.separator = request.separator or WHOLE
        answers = frozenset({"accept" if "accept" in names else "label"})
        table = replace(table, answers=answers, bookkeeping=table.bookkeeping | own)
        return _rejecting(table, spelt.get("answer"), {"reject", "ignore"}, request)
    return table


def _rejecting(table: Table, name: str | None, verdicts: set[str], request: Request) -> Table:
    if name is None or spelling_key(name) in map(spelling_key, request.ignore or ()):
        return table
    cells = cells_of(table.column(table.names.index(name)))
    rejected: NDArray[np.bool_] = np.array([spelling_key(spell(cell)) in verdicts for cell in cells], bool)
    if not rejected.any():
        return table
    request.notes.append(f"Rows that {name!r} marks as rejected give no label: {rejected.sum():,}.")
    return replace(table, rejected=rejected)


def _with_fields(table: Table, position: int) -> Table:
    """Give each field of a column of objects a column of its own, in that column's place."""
    if not isinstance(first_filled(table.column(position)), dict):
        return table
    cells = [cell if isinstance(cell, dict) else {} for cell in cells_of(table.column(position))]
    fields = frame_of(cells).set_axis(table.frame.index)
    fields.columns = [f"{table.names[position]}.{name}" if table.has(name) else name for name in fields.columns]
    parts = table.frame.iloc[:, :position], fields, table.frame.iloc[:, position + 1 :]
    return replace(table, frame=pd.concat(parts, axis=1))
