"""The columns that an earlier ``pllkit resolve`` wrote, and the answers that a person has put into them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit._checks import first_few
from pllkit.candidates import CandidateSet, Classes
from pllkit.io._cells import spelt
from pllkit.io._errors import ContentError
from pllkit.io._long import match_classes
from pllkit.io._names import MISSING, stem, value_key
from pllkit.io._numbers import Numbers
from pllkit.io._table import Table
from pllkit.labels import OTHER, UNSURE, did_you_mean

SETTINGS = "pllkit_settings"
WRITTEN = "pllkit_label"  # in a review sheet, a copy of the label as it was written, by which an edit shows
_FIGURES = ("probability", "runner_up", "missing_probability")
_ROUNDING = 0.011  # a spreadsheet may keep two decimals
MARKS = ("contested", "random", "useful")  # in the order in which a person is asked
NO_CLASS = UNSURE | OTHER | MISSING  # the answers that are kept though they name no class


def find_results(table: Table) -> dict[str, str]:
    """By what each is, also where a person has moved or deleted some. Learning from them would only confirm them."""
    found = {stem(name): name for name in table.columns}  # ours has the highest number, unless a series starts at 1
    found |= {key: key for key in found if key in table.columns and table.has(f"{key}_1")}
    review = spelt(table[found["review"]]).dropna() if "review" in found else None
    is_ours = review is not None and 2 * review.map(value_key).isin(MARKS).sum() > len(review)  # or a customer's
    signs = len(found.keys() & {*_FIGURES, SETTINGS}) + is_ours  # one alone may be the user's own
    if signs < 2 and "missing_probability" not in found and not is_ours:
        return {}
    ours = ["label", *_FIGURES, SETTINGS, WRITTEN, *(key for key in found if key.startswith("probability_of"))]
    if signs > 2 or is_ours:
        start = list(table.columns).index(found.get("label") or next(iter(table.columns)))
        ours += [key for key in ("doubt", "suggestion") if found.get(key) in list(table.columns)[start:]]
    if is_ours or (review is not None and not len(review)):
        ours += ["review", "checked"]
    return {key: found[key] for key in ours if key in found}


def read_review(table: Table, name: str) -> NDArray[np.str_]:
    cells = spelt(table[name]).cat
    marks = np.array([*map(value_key, cells.categories), ""])[cells.codes]
    if len(odd := np.flatnonzero(~np.isin(marks, [*MARKS, ""]))):
        problem = f"{table.place(int(odd[0]))} holds {str(marks[odd[0]])!r:.60} under {name!r}"
        raise ContentError(f"{problem}, which takes only {list(MARKS)}. Answers go under 'checked'.")
    return np.asarray(marks, "U9")


def read_checked(table: Table, names: Sequence[str], classes: Classes, or_ids: bool) -> tuple[Any, dict[int, str]]:
    """Join some columns' answers. Also return, by row, those which say "cannot tell" or "none of the classes"."""
    checked = np.full(len(table), -1, np.int64)
    unsure: dict[int, str] = {}
    slips = []
    for name in names:
        cells = spelt(table[name])
        ids, unknown = answers_of(cells, classes, or_ids)
        for row in np.flatnonzero(cells.notna() & ((ids < 0) | (ids >= len(classes)))).tolist():
            answer = cells[row]
            if value_key(answer) in NO_CLASS:
                unsure[row] = answer
            elif answer in unknown:
                slips.append(f"{table.place(row)} has {answer!r:.60} under {name!r}.{did_you_mean(answer, classes)}")
        ids[ids >= len(classes)] = -1
        for row in np.flatnonzero((checked >= 0) & (ids >= 0) & (checked != ids)).tolist():
            slips.append(f"{table.place(row)} is checked as both {classes[checked[row]]!r} and {classes[ids[row]]!r}.")
        checked = np.maximum(checked, ids)
    if slips:
        raise ContentError(
            f"{' '.join(slips[:50])} An answer must be one of the classes {first_few(classes, 12)}, 'other' for none of"
            f" them, or '?' if you cannot tell; {len(slips):,} cannot be read. For a new class, pass classes= with all."
        )
    return checked, {row: answer for row, answer in unsure.items() if checked[row] < 0}


def answers_of(column: pd.Series, classes: Classes, or_ids: bool = False) -> tuple[NDArray[np.int64], list[str]]:
    """Return the class id of each answer, or -1, and the answers that are no class, whose ids follow the classes'."""
    cells = spelt(column).cat
    keys = list(map(as_left_by_a_sheet, classes))
    alike = {str(number): number for number in range(len(classes)) if or_ids}
    alike |= {key: number for number, key in enumerate(keys) if keys.count(key) == 1 or len(keys) > 1000}
    ids = []
    others: list[str] = []
    for answer, number in zip(cells.categories, match_classes(cells.categories, classes, or_ids=False), strict=True):
        number = number if number >= 0 else alike.get(as_left_by_a_sheet(answer), -1)
        if number < 0 and value_key(answer) not in (MISSING - OTHER) | UNSURE | {"-1"}:
            number = len(classes) + len(others)
            others.append(answer)
        ids.append(number)
    return np.array([*ids, -1], np.int64)[cells.codes], others


def as_left_by_a_sheet(name: object) -> str:
    """A spreadsheet turns 1 into 1.0, 007 into 7 and 1.5 into 1,5, and a person doubles spaces."""
    key = " ".join(re.sub(r"(?<=\d),(?=\d)", ".", value_key(name)).lstrip("'").split())
    return key.lstrip("0") or "0" if key.isdecimal() else key


def warn_of_edits(table: Table, results: dict[str, str], sets: CandidateSet, checked: Any) -> None:
    """Without a copy of the labels, find those that cannot go with their runner-up or their probabilities."""
    if "label" not in results or not (WRITTEN in results or results.keys() >= {*_FIGURES}):
        return
    label = answers_of(table[results["label"]], sets.classes)[0]
    if WRITTEN in results:
        is_edited = label != answers_of(table[results[WRITTEN]], sets.classes)[0]
    else:
        sure, missing = (Numbers(table[results[name]]).read(name, table.place, ".") for name in _FIGURES[::2])
        room = np.where(sets.contains(label.clip(0, sets.num_classes - 1)), 1 - missing, missing)
        runner_up = answers_of(table[results["runner_up"]], sets.classes)[0]
        is_edited = (label >= sets.num_classes) | (label == runner_up) | (sure > room + _ROUNDING)
    if len(edited := np.flatnonzero(is_edited & (label >= 0) & (label != checked))):
        table.notes.warn(
            f"{results['label']!r} was edited in {len(edited):,} rows, first on {table.place(int(edited[0]))}. It is"
            f" a result, and is not read: to correct a label, write it under {results.get('checked', 'checked')!r}."
        )
