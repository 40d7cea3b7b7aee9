"""Reads a person's answers, and which rows were drawn at random for them."""

import difflib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import to_numpy
from pllkit._checks import first_few, is_missing
from pllkit.candidates import CandidateSet, as_list
from pllkit.labels._suggest import is_clearly_more
from pllkit.labels._tables import Ids
from pllkit.labels._told import class_places

UNSURE = frozenset({"?", "??", "???", "unsure", "not sure", "unclear", "unknown", "don't know", "can't tell"})
"""Answers which say that the person could not tell, unless they are classes."""
OTHER = frozenset({"other", "none", "neither", "none of these", "none of them", "none of the above"})
"""Answers which say that the row is of none of the classes, unless they are classes."""


class Answers(NamedTuple):
    """What a person said of each row.

    Attributes:
        ids: The place of its checked label among the classes, or -1.
        other: By row, the answers which say that it is of none of the classes, as they were written.
        unsure: Likewise those which say that the person could not tell.
    """

    ids: Ids
    other: dict[int, str]
    unsure: dict[int, str]


def read_checked(checked: Any, classes: NDArray[Any], num_rows: int) -> NDArray[np.intp]:
    """Return the place of each row's checked label among the classes, or -1."""
    if checked is None:
        return np.full(num_rows, -1)
    if isinstance(checked, list | tuple) and set(map(type, checked)) != {bool}:
        checked = np.array(checked, object)  # or NumPy would turn numbers among names into text
    labels = to_numpy(checked)
    if labels.shape != (num_rows,) or labels.dtype == bool:
        raise ValueError(
            f"checked must hold a class for each of the {num_rows} rows, with -1 where nobody checked, but has"
            f" {labels.dtype} of shape {list(labels.shape)}."
        )
    numbers: dict[Any, int] = {}
    codes = np.array([-1 if is_missing(name) else numbers.setdefault(name, len(numbers)) for name in labels.tolist()])
    names = list(numbers)
    places = _places_of_answers(names, classes, blanks=bool((codes < 0).any())) | {"": -1}
    places |= {name: -1 for name in names if name not in places and _is_among(name, UNSURE | OTHER)}
    for code, name in enumerate(names):
        if name not in places:
            hint = did_you_mean(name, classes.tolist()) if isinstance(name, str) else ""
            raise ValueError(
                f"checked has {name!r} in rows {first_few(np.flatnonzero(codes == code))}, which is not one of the"
                f" classes {first_few(classes, 10)}.{hint}"
            )
    found: NDArray[np.intp] = np.array([*map(places.get, names), -1], np.intp)[codes]
    return found


def _is_among(answer: Any, words: frozenset[str]) -> bool:
    return isinstance(answer, str) and answer.strip().lower() in words


def did_you_mean(answer: str, classes: Any) -> str:
    """A sentence with the class that an answer misspells, if there is one."""
    names = {str(name).lower(): name for name in classes}
    nearest = difflib.get_close_matches(answer.lower()[:200], names, 1)
    if not nearest:
        return ""
    return f" Did you mean {names[nearest[0]]!r}?"


def in_row_order(values: Any, *tables: Any) -> Any:
    """Undo any sorting of a pandas column, by the index of the first of ``tables`` that has one, or by row numbers."""
    if not hasattr(values, "reindex") or not values.index.is_unique:
        return values
    rows = next((table.index for table in tables if hasattr(table, "reindex")), range(len(values)))
    if len(rows) != len(values) or set(rows) != set(values.index):
        return values
    return values.reindex(rows)


def read_aligned(checked: Any, classes: NDArray[Any], sets: CandidateSet, *tables: Any) -> Answers:
    """Read the answers, in the order of the rows.

    A pandas column is refused if its answers fit the candidates clearly better by position. Its index is then that of
    a shuffled table, whose other columns came as arrays.
    """
    aligned = in_row_order(checked, *tables)
    answers = read_checked(aligned, classes, len(sets))

    def count_fitting(answers: Ids) -> int:
        rows = np.flatnonzero(answers >= 0)
        return int(sets[rows][np.arange(len(rows)), answers[rows]].sum())

    if aligned is not checked:
        by_position = read_checked(checked, classes, len(sets))
        if is_clearly_more(count_fitting(by_position), count_fitting(answers)):
            raise ValueError(
                "checked goes by its index, but its answers fit the candidates far better in the order that they are"
                " in. If that is the order of the rows, pass checked.to_numpy(), and likewise drawn."
            )
    written = [] if checked is None else as_list("checked", aligned)
    no_class = {row: answer for row, answer in enumerate(written) if isinstance(answer, str) and answers[row] < 0}
    other = {row: answer for row, answer in no_class.items() if _is_among(answer, OTHER)}
    unsure = {row: answer for row, answer in no_class.items() if _is_among(answer, UNSURE)}
    return Answers(answers, other, unsure)


def _places_of_answers(answers: list[Any], classes: NDArray[Any], *, blanks: bool) -> dict[Any, int]:
    """Integers are ids, with -1 for no answer. Where classes are named by other integers, they may be those names."""
    by_name = class_places(classes) | {str(name): place for place, name in enumerate(classes.tolist())}
    by_id = {place: place for place in range(-1, len(classes))}
    if blanks or not by_id.keys() >= set(answers):
        return {-1: -1} | by_name
    if all(answer == -1 or answer in by_name for answer in answers) and any(
        by_name.get(answer, answer) != answer for answer in answers
    ):
        raise ValueError(
            f"checked holds {first_few(sorted(answers))}, which could be the ids of classes or their names"
            f" {first_few(classes)}. Give the names, with None where nobody checked, or as text."
        )
    return by_id


def read_drawn(drawn: Any, num_rows: int) -> NDArray[np.bool_]:
    if drawn is None:
        return np.zeros(num_rows, bool)
    marks = to_numpy(drawn)
    if marks.shape != (num_rows,) or marks.dtype != bool:
        raise ValueError(
            f"drawn must hold True or False for each of the {num_rows} rows, such as review == 'random', but has"
            f" {marks.dtype} of shape {list(marks.shape)}."
        )
    return marks
