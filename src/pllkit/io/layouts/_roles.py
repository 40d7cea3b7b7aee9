"""Finds a table's columns of candidates and of true labels, where the caller has not named them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from pllkit._checks import first_few
from pllkit.candidates import Classes
from pllkit.io._headers import (
    ANSWER_NAMES,
    CANDIDATE_NAMES,
    HEAD_ROWS,
    LABEL_NAMES,
    SCORE_WORD,
    TRUTH_NAMES,
    bare,
    names_a_rule,
    names_a_voter,
    names_an_id,
)
from pllkit.io._numbers import array_of, look_at_all
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table, cells_of, first_filled
from pllkit.io.layouts._across import holds_marks
from pllkit.io.layouts._cells import split_cells, whole_cells
from pllkit.io.layouts._classes import match_classes
from pllkit.io.layouts._objects import as_object, holds_ballots, holds_objects, keys_vary
from pllkit.io.layouts._paths import paths_in
from pllkit.io.layouts._picks import spell
from pllkit.io.layouts._scores import find_probabilities

_NUMBERED_LABEL = re.compile(r"(.*label|candidate|choice|top|guess)\d+")
_LABEL_WORD = re.compile(r"(?i)label|class|answer|categor|tag|vote|choice|content|value")
_USUAL_NAMES = TRUTH_NAMES.union(ANSWER_NAMES, *CANDIDATE_NAMES)
_MOST_SEARCHED = 2000  # among more columns, the labels are not looked for by what they hold
_MOST_HEADERS = 3  # below the first
_PROSE_WORDS = 3  # a longer first cell may be a text as well as a name


def check_header(table: Table) -> None:
    """Refuse a sheet whose first row is like the others. Read as a header, that row would be lost."""
    names = table.names
    counted = any(names == list(map(str, range(first, first + len(names)))) for first in (0, 1))  # pandas' own names
    if not table.header_assumed or counted or not _USUAL_NAMES.isdisjoint(map(bare, names)):
        return
    alike = False
    for position, name in enumerate(names[:HEAD_ROWS]):
        shapes = {shape for cell in cells_of(table.column(position).iloc[:HEAD_ROWS]) for shape in _shapes(spell(cell))}
        if name and _shapes(name) <= shapes:
            alike = True
        elif name and len(name.split()) < _PROSE_WORDS:
            return
    if alike:
        raise _no_header(table)


def without_more_headers(table: Table, request: Request) -> Table:
    """Skip first rows in which every column of numbers, and two cells at least, hold a name, a unit or an object."""
    count, head = 0, table.head()
    while table.header_assumed and count < min(_MOST_HEADERS, len(head.frame) - 2) and len(table.names) < HEAD_ROWS:
        cells, last = (list(map(spell, head.frame.iloc[row])) for row in (count, -1))
        words, numbers = (look_at_all([pa.array([cell]) for cell in row]) for row in (cells, last))
        odd = [
            (word.is_words and not word.is_codes, number.is_numbers)
            for word, number in zip(words, numbers, strict=True)
        ]
        signs = sum(
            all(pair) or bare(cell) == bare(name) != "" or (as_object(cell) is not None and as_object(other) is None)
            for pair, cell, name, other in zip(odd, cells, table.names, last, strict=True)
        )
        if signs < 2 or any(word.is_numbers for word in words):
            break
        request.warn(f"{table.place(count).capitalize()} was skipped as a further header: {first_few(cells, 4):.200}.")
        count += 1
    return replace(table.take(range(count, len(table.frame))), more_headers=True) if count else table


def _shapes(cell: str) -> set[str]:
    """The names that a cell lists, with all numbers made the same."""
    return {part.strip(" []'\"") for part in re.split("[;|,]", re.sub(r"-?\d+(\.\d+)?", "0", cell.lower()))}


def _no_header(table: Table) -> ContentError:
    return ContentError(
        f"the first row, {table.named(range(len(table.names)))}, looks like data. Add a header that names the columns."
    )


def find_candidates(table: Table, free: Sequence[int], request: Request) -> list[int]:
    if found := [position for position in free if table.names[position] in table.ballots | table.answers]:
        return [only(table, found, "candidates")]
    free = [position for position in free if bare(table.names[position]) not in TRUTH_NAMES]
    named = [[position for position in free if bare(table.names[position]) in names] for names in CANDIDATE_NAMES]
    found = named[0] or named[1] or [position for position in free if holds_ballots(table, position)]
    if found := found or next(filter(None, named), []):
        return [only(table, found, "candidates")]
    objects = [position for position in free if holds_objects(table.column(position))]
    free = [position for position in free if _is_flat(table.column(position))]
    voters = [
        position
        for position, name in zip(free, map(table.names.__getitem__, free), strict=True)
        if _NUMBERED_LABEL.fullmatch(bare(name))
        or names_a_rule(name)
        or (names_a_voter(name) and re.search(r"(\d|[\W_][a-zA-Z])$", name))
    ]
    if len(voters) > 1:
        return voters
    if table.header_assumed and any(re.fullmatch(r"[-+]?\d*[.,]\d+|.*[;|].*", name) for name in table.names):
        raise _no_header(table)
    looked = look_at_all([array_of(table, position) for position in free])
    words = [
        i for i, cells in zip(free, looked, strict=True) if not cells.is_numbers and not names_an_id(table.names[i])
    ]
    marks = [position for position in free if _holds_marks(table, position)] if len(free) < _MOST_SEARCHED else []
    lists = [position for position in words if _lists_classes(table, position)] if len(words) < _MOST_SEARCHED else []
    labels = [position for position in free if bare(table.names[position]) in LABEL_NAMES - {"y"}]
    numeric = [position for position, cells in zip(free, looked, strict=True) if cells.is_numbers]
    if not lists and (scores := find_probabilities(table, numeric, request)) and _go_with(table, scores, labels):
        return scores
    if lists:  # another column may be called a label, and these be notes on it
        lists += [i for i in words if i not in {*lists, *labels} and re.search("(?i)label|class", table.names[i])]
    if found := lists or (labels if len(marks) < 2 else []) or [i for i in objects if keys_vary(table, i)]:
        return [only(table, found, "candidates")]
    hint = " If those are data, add a header that names the columns." if table.header_assumed else ""
    if len(marks) > 1:
        hint = (
            f" If {table.named(marks)} are one column per class, pass them all. If each is one annotator's vote, also"
            " pass classes= with the values voted for."
        )
    raise ContentError(
        f"cannot tell which column holds the candidates; pass candidates= with one or more of {_choices(table)}.{hint}"
    )


def _go_with(table: Table, scores: list[int], labels: list[int]) -> bool:
    """Whether columns of fractions are named after the classes in a column of labels, if there is one."""
    first = bare(spell(first_filled(table.column(labels[0])))) if labels else ""
    return any(bare(name).endswith(first) for name in table.names_of(scores))


def _choices(table: Table, taken: Sequence[int] = ()) -> str:
    """The columns and paths that might hold labels, the likeliest first."""
    others = [i for i, name in enumerate(table.names[:HEAD_ROWS]) if not names_an_id(name)]
    paths = [path for position in others for path in paths_in(table, position) if path not in table.names_of(taken)]
    paths.sort(key=lambda path: (bool(SCORE_WORD.search(path)), not _LABEL_WORD.search(path.rpartition(".")[2])))
    return first_few(paths, 12)


@contextmanager
def about_labels(table: Table, positions: Sequence[int]) -> Iterator[None]:
    """Add to a fault in the labels where they were taken from, since that may be the real fault."""
    try:
        yield
    except ContentError as error:
        others = "" if (choices := _choices(table, positions)) == "[]" else f"; candidates= could also name {choices}"
        error.args = (f"{error} The labels were taken from {table.named(positions)}{others}.",)
        raise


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
    names = TRUTH_NAMES | {"label"} if table.has("weak_labels") else TRUTH_NAMES  # as WRENCH has it
    found = [position for position in free if bare(table.names[position]) in names]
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
        readings = {f"it is {name!r}": {argument: name} for name in table.names_of(found[:5])}
        raise ContentError(f"the columns {table.named(found)} could each hold the {argument}.", readings)
    return found[0]
