"""Finds a table's columns of candidates and of true labels, where the caller has not named them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pllkit.candidates._parse import Classes
from pllkit.io._headers import CANDIDATE_NAMES, HEAD_ROWS, LABEL_NAMES, TRUTH_NAMES, bare, names_a_voter, names_an_id
from pllkit.io._numbers import look_at
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table, first_filled
from pllkit.io.layouts._across import holds_marks
from pllkit.io.layouts._cells import split_cells, whole_cells
from pllkit.io.layouts._classes import match_classes
from pllkit.io.layouts._objects import holds_ballots, holds_objects

_NUMBERED_LABEL = re.compile(r"(label|candidate|choice)\d+")


def find_candidates(table: Table, free: Sequence[int]) -> list[int]:
    if found := [position for position in free if table.names[position] in table.ballots | table.answers]:
        return [only(table, found, "candidates")]
    for names in CANDIDATE_NAMES:
        if found := [position for position in free if bare(table.names[position]) in names]:
            return [only(table, found, "candidates")]
    free = [position for position in free if bare(table.names[position]) not in TRUTH_NAMES]
    if found := [position for position in free if holds_ballots(table, position)]:
        return [only(table, found, "candidates")]
    free = [position for position in free if _is_flat(table.column(position))]
    voters = [
        position
        for position, name in zip(free, map(table.names.__getitem__, free), strict=True)
        if _NUMBERED_LABEL.fullmatch(bare(name)) or (names_a_voter(name) and re.search(r"(\d|[\W_][a-zA-Z])$", name))
    ]
    if len(voters) > 1:
        return voters
    if any(re.fullmatch(r"[-+]?\d*[.,]\d+|.*[;|].*", name) for name in table.names):
        raise ContentError(
            f"the first row, {table.named(range(len(table.names)))}, looks like data. Add a header that names the"
            " columns, or pass candidates= if this is one."
        )
    words = [i for i in free if not names_an_id(table.names[i]) and not look_at(table.column(i)).is_numbers]
    marks = [position for position in free if _holds_marks(table, position)] if len(free) < 2000 else []
    lists = [position for position in words if _lists_classes(table, position)]
    labels = [position for position in free if bare(table.names[position]) in LABEL_NAMES - {"y"}]
    if found := lists or (labels if len(marks) < 2 else []):
        return [only(table, found, "candidates")]
    hint = f" If {table.named(marks)} are one column per class, pass them all." if len(marks) > 1 else ""
    raise ContentError(
        f"cannot tell which column holds the candidates; pass candidates= with one or more of"
        f" {table.named(range(len(table.names)))}.{hint}"
    )


def _is_flat(column: pd.Series) -> bool:
    """Whether a column could hold names or lists of names, and is not some unrelated object."""
    cell = first_filled(column)
    inner = cell[0] if isinstance(cell, (list, tuple, np.ndarray)) and len(cell) else None
    return not holds_objects(column) and not isinstance(inner, (dict, list, tuple, np.ndarray))


def _holds_marks(table: Table, position: int) -> bool:
    try:
        return holds_marks(whole_cells(table.column(position).iloc[:HEAD_ROWS], table.place))
    except ContentError:
        return False


def _lists_classes(table: Table, position: int) -> bool:
    """Whether some cells hold several short names, and the names recur as classes do and prose does not."""
    try:
        picks = split_cells(table.column(position).iloc[: 10 * HEAD_ROWS], str, Request())
    except ContentError:
        return False
    names = {spelling.strip().lower() for spelling in picks.spellings}
    if not names or table.names[position].lower() in names or max(map(len, names)) > 60:
        return False
    spelt = np.array([spelling.strip().lower() for spelling in picks.spellings])[picks.codes]
    leads = np.diff(picks.rows, prepend=-1) != 0
    return not set(spelt[leads]).isdisjoint(spelt[~leads])  # unlike "Doe, Jane", a class may come first or later


def find_truth(table: Table, free: Sequence[int]) -> list[int]:
    """The column of true labels, if there is one."""
    found = [position for position in free if bare(table.names[position]) in TRUTH_NAMES]
    return [only(table, found, "truth")] if found else []


def find_plain_label(table: Table, free: Sequence[int], classes: Classes) -> list[int]:
    """A column called "label" or the like holds the truth if all its cells are classes. As a feature it would leak."""
    for position in free:
        if bare(table.names[position]) in LABEL_NAMES and _is_flat(table.column(position)):
            picks = whole_cells(table.column(position), table.place)
            named = {spelling.strip().lower() for spelling in picks.spellings}
            if named and named <= {str(name).lower() for name in classes} and match_classes(picks, classes).min() >= 0:
                return [position]
    return []


def only(table: Table, found: list[int], argument: str) -> int:
    if len(found) > 1:
        raise ContentError(f"the columns {table.named(found)} could each hold the {argument}; pass {argument}=.")
    return found[0]
