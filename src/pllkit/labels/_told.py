"""Reads what the user tells of the classes and of the rows that were checked."""

import difflib
import warnings
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import to_numpy
from pllkit._checks import check_choice, first_few
from pllkit.candidates import Annotations, CandidateSet
from pllkit.labels._base import Known, Source
from pllkit.labels._choose import guess_source
from pllkit.labels._tables import Table, shares_of

UNSURE = frozenset({"?", "??", "???", "unsure", "not sure", "none", "unclear", "unknown", "don't know", "can't tell"})
"""Answers which say that the person could not tell, unless they are classes."""
_RAREST = 1e-4  # a share of 0 would rule a class out whatever was said


def class_places(classes: NDArray[Any], *, or_ids: bool = True) -> dict[Any, int]:
    """The column of each class. As in :class:`CandidateSet`, an integer is an id where the names are text."""
    names = classes.tolist()
    ids = range(len(names) if or_ids and isinstance(names[0], str) else 0)
    return {label: place for labels in (names, ids) for place, label in enumerate(labels)}


def place_of(argument: str, name: Any, classes: NDArray[Any]) -> int:
    places = {str(label): place for place, label in enumerate(classes.tolist())} | class_places(classes)
    if not isinstance(name, str | int | float | np.generic) or name not in places:
        raise ValueError(f"{argument} has {name!r}, which is not one of the classes {first_few(classes, 10)}.")
    return places[name]


def read_shares(shares: Any, classes: NDArray[Any]) -> Table:
    if isinstance(shares, Mapping) or hasattr(shares, "to_dict"):
        given = {place_of("class_shares", name, classes): share for name, share in shares.items()}
        if absent := [name for place, name in enumerate(classes.tolist()) if place not in given]:
            raise ValueError(f"class_shares lacks the classes {first_few(absent)}; give a rough share for each.")
        shares = [given[place] for place in range(len(classes))]
    values = np.asarray(shares)
    if values.dtype.kind not in "iuf" or values.shape != classes.shape:
        raise ValueError(
            f"class_shares must hold a number for each of the classes {first_few(classes)}, got {shares!r}."
        )
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise ValueError(f"class_shares must be finite, not negative and not all 0, got {first_few(values, 10)}.")
    return shares_of(shares_of(values.astype(np.float64)).clip(_RAREST))


def read_known(
    labels: Annotations | CandidateSet,
    classes: NDArray[Any],
    seen: NDArray[np.bool_],
    *,
    source: Any,
    class_shares: Any,
    otherwise: Any,
    ordered: Any,
) -> Known:
    """Check the user's arguments of these names, and put them in terms of the classes that are ``seen``."""
    if source is not None:
        check_choice("source", source, get_args(Source))
    if not isinstance(ordered, bool | np.bool_):
        raise TypeError(f"ordered must be True or False, got {ordered!r}. The order is that of the classes.")
    return Known(
        source or guess_source(labels),
        None if class_shares is None else shares_of(read_shares(class_shares, classes)[seen]),
        None if otherwise is None else int(seen[: place_of("otherwise", otherwise, classes)].sum()),
        np.flatnonzero(seen) if ordered else None,
    )


def read_checked(checked: Any, classes: NDArray[Any], num_rows: int) -> NDArray[np.intp]:
    """Return the place of each row's checked label among the classes, or -1."""
    if checked is None:
        return np.full(num_rows, -1)
    labels = np.array(checked, object) if isinstance(checked, list | tuple) else to_numpy(checked)
    if labels.shape != (num_rows,) or labels.dtype == bool:
        raise ValueError(
            f"checked must hold a class for each of the {num_rows} rows, with -1 where nobody checked, but has"
            f" {labels.dtype} of shape {list(labels.shape)}."
        )
    numbers: dict[Any, int] = {}
    codes = np.array([-1 if _is_nothing(name) else numbers.setdefault(name, len(numbers)) for name in labels.tolist()])
    names = list(numbers)
    places = _places_of_answers(names, classes, blanks=bool((codes < 0).any())) | {"": -1}
    places |= {name: -1 for name in names if name not in places and is_unsure(name)}
    for code, name in enumerate(names):
        if name not in places:
            hint = did_you_mean(name, classes.tolist()) if isinstance(name, str) else ""
            raise ValueError(
                f"checked has {name!r} in rows {first_few(np.flatnonzero(codes == code))}, which is not one of the"
                f" classes {first_few(classes, 10)}.{hint}"
            )
    found: NDArray[np.intp] = np.array([*map(places.get, names), -1], np.intp)[codes]
    return found


def is_unsure(answer: Any) -> bool:
    return isinstance(answer, str) and answer.strip().lower() in UNSURE


def did_you_mean(answer: str, classes: Any) -> str:
    """A sentence with the class that an answer misspells, if there is one."""
    names = {str(name).lower(): name for name in classes}
    nearest = difflib.get_close_matches(answer.lower()[:200], names, 1)
    return f" Did you mean {names[nearest[0]]!r}?" if nearest else ""


def in_row_order(name: str, values: Any, *tables: Any) -> Any:
    """Undo any sorting of a pandas column, by the index of the first of ``tables`` that has one, or by row numbers.

    Where the index may be that of a shuffled table, whose other columns came as arrays, it only warns.
    """
    if not hasattr(values, "reindex") or not values.index.is_unique:
        return values
    given = next((table.index for table in tables if hasattr(table, "reindex")), None)
    index, numbers = values.index.tolist(), list(range(len(values)))
    rows = numbers if given is None else given.tolist()
    if index == rows or len(index) != len(rows) or set(index) != set(rows):
        return values
    if getattr(values, "name", None) in ("checked", "review") or (given is not None and index != numbers):
        return values.reindex(rows)
    warnings.warn(
        f"{name} was taken by position, though its index is in another order than the rows. If that is right, pass"
        f" {name}.to_numpy(); if not, reindex it.",
        stacklevel=3,
    )
    return values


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
    marks = np.zeros(num_rows, bool) if drawn is None else to_numpy(drawn)
    if marks.shape != (num_rows,) or marks.dtype != bool:
        raise ValueError(
            f"drawn must hold True or False for each of the {num_rows} rows, such as review == 'random', but has"
            f" {marks.dtype} of shape {list(marks.shape)}."
        )
    return marks


def _is_nothing(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
