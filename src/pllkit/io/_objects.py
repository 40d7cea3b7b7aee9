"""Cells that hold an object, whose keys are annotators or classes."""

from typing import Any

import numpy as np
import pandas as pd

from pllkit.io._arguments import Layout
from pllkit.io._cells import nested, spell, spelt
from pllkit.io._errors import ContentError
from pllkit.io._long import Long, first_row, spellings, spread
from pllkit.io._names import bare, names_a_voter, value_key
from pllkit.io._table import HEAD_ROWS, Table


def _first_cell(column: pd.Series) -> Any:
    return next((cell for cell in map(nested, column.array) if cell not in (None, "", [], {})), None)


def holds_objects(column: pd.Series) -> bool:
    first = _first_cell(column)
    return isinstance(first, dict) and "choices" not in first  # Label Studio's way to write a list


def holds_ballots(column: pd.Series) -> bool:
    """Whether the cells are ``{annotator: label}`` as we write them: mostly with one label, in text."""
    values = [
        value for cell in map(nested, column.array[:HEAD_ROWS]) if isinstance(cell, dict) for value in cell.values()
    ]
    return holds_objects(column) and str in map(type, values) and set(map(type, values)) <= {str, list}


def read_objects(entries: pd.DataFrame, table: Table, name: str, layout: Layout) -> Long:
    """``{annotator: label}``, or ``{class: ...}`` with a number of votes, a score, a yes or no, or a list of voters."""
    found = []
    for code, cell in enumerate(spellings(entries)):
        pairs = nested(cell) or {}
        if not isinstance(pairs, dict):
            raise ContentError(f"{table.place(first_row(entries, cell))} holds {cell!r:.60}, not a whole object.")
        for key, given in pairs.items():
            is_list = isinstance(given, list)
            found += [(code, str(key), value, is_list) for value in (given if is_list else [given]) if spell(value)]
    parts = pd.DataFrame(found, columns=["code", "key", "value", "listed"], dtype=object)
    if any(isinstance(value, dict | list) for value in parts["value"]):
        raise ContentError(f"the objects under {name!r} are nested. Pass candidates= with a path into them.")
    keys = spelt(parts["key"])
    values = spelt(parts["value"])
    if (layout.keys or _meaning_of_keys(parts, name, layout)) == "annotators":
        return Long(spread(entries, parts["code"], pd.DataFrame({"annotator": keys, "label": values})), "votes")
    if parts["listed"].any():
        return Long(spread(entries, parts["code"], pd.DataFrame({"annotator": values, "label": keys})), "votes")
    numbers = pd.to_numeric(parts["value"], errors="coerce").astype(float)
    entries = spread(entries, parts["code"], pd.DataFrame({"label": keys, "value": numbers}))
    if len(odd := entries[~np.isfinite(entries["value"])]):
        raise ContentError(f"{table.place(int(odd.index[0]))} gives {odd['label'].iloc[0]!r:.60} no number.")
    return by_class(entries, layout)


def by_class(entries: pd.DataFrame, layout: Layout) -> Long:
    """From a number under each class: a mark, a count of votes, or a score."""
    values = entries["value"]
    given = entries[values > 0]
    if layout.scores or (values % 1).any():
        return Long(entries if values.min() < 0 else given, "scores")
    return Long(given, "votes") if values.max() > 1 else Long(given.drop(columns="value"))


def _meaning_of_keys(parts: pd.DataFrame, name: str, layout: Layout) -> str:
    keys = set(map(value_key, set(parts["key"])))
    kinds = set(map(type, parts["value"]))
    if layout.scores or "count" in bare(name) or kinds <= {bool} or keys <= layout.known:
        return "classes"
    if all(map(names_a_voter, keys)) or set(map(value_key, set(parts["value"]))) - {"-1"} <= layout.known:
        return "annotators"
    if str not in kinds and (parts["value"] % 1).any():
        return "classes"
    readings: dict[str, dict[str, Any]] = {}
    if str in kinds and parts["listed"].mean() < 0.5:
        # Annotators give each other's answers, and the fields of a record do not.
        if (parts.groupby("value")["key"].transform("nunique") > 1).mean() >= 0.5:
            return "annotators"
        readings = {f"{key!r} is the label": {"candidates": f"{name}.{key}"} for key in parts["key"].unique()[:5]}
    elif str not in kinds:
        readings["the numbers are scores of classes"] = {"keys": "classes", "scores": True}
    if str not in kinds or not readings:
        readings["each class has its votes"] = {"keys": "classes"}
    readings["the keys are annotators"] = {"keys": "annotators"}
    raise ContentError(f"the objects under {name!r} can be read in several ways.", readings)
