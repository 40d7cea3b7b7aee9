"""Finds a table's columns of candidates and of true labels, where the caller has not named them."""

import re
from collections.abc import Sequence

import numpy as np

from pllkit.candidates._parse import Classes
from pllkit.io._across import holds_marks
from pllkit.io._cells import split_cells, whole_cells
from pllkit.io._classes import match_classes
from pllkit.io._headers import CANDIDATE_NAMES, HEAD_ROWS, LABEL_NAMES, TRUTH_NAMES, bare, names_a_voter, names_an_id
from pllkit.io._numbers import look_at
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table

_RESULTS = ["label", "probability", "runner_up", "missing_probability"]
_NUMBERED_LABEL = re.compile(r"(label|candidate|choice)\d+")


def find_candidates(table: Table, free: Sequence[int]) -> list[int]:
    if ballots := [position for position in free if table.names[position] in table.ballots]:
        return ballots
    for names in CANDIDATE_NAMES:
        if found := [position for position in free if bare(table.names[position]) in names]:
            return [_only(table, found, "candidates")]
    free = [position for position in free if bare(table.names[position]) not in TRUTH_NAMES]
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
    marks = (
        [i for i in free if holds_marks(whole_cells(table.column(i).iloc[:HEAD_ROWS], table.place))]
        if len(free) < 2000
        else []
    )
    lists = [position for position in words if _lists_classes(table, position)]
    labels = [position for position in free if bare(table.names[position]) in LABEL_NAMES - {"y"}]
    if found := lists or (labels if len(marks) < 2 else []):
        return [_only(table, found, "candidates")]
    hint = f" If {table.named(marks)} are one column per class, pass them all." if len(marks) > 1 else ""
    raise ContentError(
        f"cannot tell which column holds the candidates; pass candidates= with one or more of"
        f" {table.named(range(len(table.names)))}.{hint}"
    )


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


def find_results(table: Table) -> list[int]:
    """The columns that an earlier ``pllkit resolve`` added. Learning from them would only confirm them."""
    stems = [re.sub(r"_\d+$", "", name) for name in table.names]
    width = len(_RESULTS)
    return [start + i for start in range(len(stems)) if stems[start : start + width] == _RESULTS for i in range(width)]


def find_truth(table: Table, free: Sequence[int]) -> int | None:
    found = [position for position in free if bare(table.names[position]) in TRUTH_NAMES]
    return _only(table, found, "truth") if found else None


def find_plain_label(table: Table, free: Sequence[int], classes: Classes) -> int | None:
    """A column called "label" or the like holds the truth if all its cells are classes. As a feature it would leak."""
    for position in free:
        if bare(table.names[position]) in LABEL_NAMES:
            picks = whole_cells(table.column(position), table.place)
            named = {spelling.strip().lower() for spelling in picks.spellings}
            if named and named <= {str(name).lower() for name in classes} and match_classes(picks, classes).min() >= 0:
                return position
    return None


def _only(table: Table, found: list[int], argument: str) -> int:
    if len(found) > 1:
        raise ContentError(f"the columns {table.named(found)} could each hold the {argument}; pass {argument}=.")
    return found[0]
