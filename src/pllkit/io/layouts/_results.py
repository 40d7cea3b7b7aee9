"""The columns that an earlier ``pllkit resolve`` wrote, and the answers that a person has put into them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit._checks import first_few
from pllkit.candidates import CandidateSet, Classes
from pllkit.io._headers import spelling_key, stem
from pllkit.io._numbers import MISSING
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place, Table, cells_of, refuse_formulas
from pllkit.io.layouts._cells import whole_cells
from pllkit.io.layouts._classes import match_classes, one_label_each
from pllkit.io.layouts._picks import Picks, spell
from pllkit.labels import OTHER, UNSURE, did_you_mean, is_other, is_unsure

_RESULTS = ["label", "probability", "runner_up", "missing_probability"]
_LATER_RESULTS = ["doubt", "suggestion"]
SETTINGS = "pllkit_settings"
_ROUNDING = 0.011  # a spreadsheet may keep two decimals
_REASONS = ("contested", "random", "useful")
_WHOLE = re.compile(r"([-+]?\d{1,15})(?:[.,]0+)?")


def find_results(table: Table) -> list[int]:
    """Find them all, also where a person has moved or deleted some. Learning from them would only confirm them."""
    stems = list(map(stem, table.names))
    review, found = find_review(table), list[int]()
    for start in (start for start in range(len(stems)) if stems[start : start + 3] == _RESULTS[:3]):
        found += range(start, start + 3 + (stems[start + 3 : start + 4] == _RESULTS[3:]))
    signs = len({*_RESULTS[1:]} & {*stems}) + (review is not None)  # one alone may be the user's own
    if len(found) < len(_RESULTS) and (signs > 1 or "missing_probability" in stems):
        found = sorted({*found, *(position for name in _RESULTS if (position := _latest(table, name)) is not None)})
    if "missing_probability" in stems or (found and review is not None) or table.has(SETTINGS):
        later = (_latest(table, name) for name in _LATER_RESULTS)
        found += [position for position in later if position is not None and position > min(found, default=-1)]
    each_class = [position for position, name in enumerate(stems) if name.startswith("probability_of") and found]
    if review is None and found and stems[max(found) + 1 : max(found) + 3] == ["review", "checked"]:
        review = max(found) + 1 if not whole_cells(table.column(max(found) + 1), table.place).spellings else None
    found += [position for position, name in enumerate(table.names) if name == SETTINGS]
    if review is None:
        return found + each_class
    checked = review + 1 if stems[review + 1 : review + 2] == ["checked"] else _latest(table, "checked")
    return [*found, *each_class, review] + ([] if checked is None else [checked])


def _latest(table: Table, name: str) -> int | None:
    """The writer takes the first free one of ``name``, ``name_2``, ... A ``name_1`` shows a series of the user's."""
    found = [position for position, other in enumerate(table.names) if stem(other) == name]
    found.sort(key=lambda position: (len(table.names[position]), spelling_key(table.names[position])))
    return None if not found else found[0] if table.has(f"{name}_1") else found[-1]


def find_review(table: Table) -> int | None:
    """A column called ``review`` may as well hold what customers wrote, so its cells decide."""
    for position in reversed(range(len(table.names))):
        if stem(table.names[position]) == "review":
            with suppress(ContentError):
                cells = whole_cells(table.column(position), table.place)
                ours = np.array([spelling_key(spelling) in _REASONS for spelling in cells.spellings], bool)
                if 2 * ours[cells.codes].sum() > len(cells.codes):
                    return position
    return None


def read_review(table: Table, position: int) -> NDArray[np.str_]:
    cells = whole_cells(table.column(position), table.place)
    reasons = list(map(spelling_key, cells.spellings))
    if odd := [code for code, reason in enumerate(reasons) if reason not in _REASONS]:
        raise ContentError(
            f"{table.place(cells.first_row(odd[0]))} holds {cells.spellings[odd[0]]!r:.60} under"
            f" {table.names[position]!r}, which takes only 'contested', 'random' or 'useful'. Answers go under"
            f" {_answers_column(table)}."
        )
    review = np.full(len(table.frame), "", "U9")
    review[cells.rows] = np.array(reasons, "U9")[cells.codes]
    return review


def _answers_column(table: Table) -> str:
    names = [name for name in table.names_of(find_results(table)) if stem(name) == "checked"]
    return repr(names[-1] if names else "checked")


def read_unsure(table: Table, positions: Sequence[int], checked: Any) -> dict[int, str]:
    """By row, the answers which say that the person could not tell, or that the row is of none of the classes."""
    cells = (cell for position in positions for cell in enumerate(cells_of(table.column(position))))
    unanswered = ((row, answer) for row, answer in cells if checked is None or checked[row] < 0)
    return {row: answer for row, answer in unanswered if is_unsure(answer) or is_other(answer)}


def warn_of_edits(table: Table, results: Sequence[int], sets: CandidateSet, checked: Any, request: Request) -> None:
    """Find labels that we cannot have written beside their probabilities, their runner-up and their candidates."""
    ours = {stem(table.names[position]): position for position in results}
    if "label" not in ours or not {"review", "missing_probability"} & ours.keys():
        return
    texts = {name: list(map(spell, cells_of(table.column(ours[name])))) for name in _RESULTS if name in ours}
    label, runner_up = (answers_of(texts.get(name, [""]), sets.classes)[0] for name in ("label", "runner_up"))
    sure, missing = (
        pd.to_numeric([text.replace(",", ".") for text in texts.get(name, [""])], errors="coerce")
        for name in ("probability", "missing_probability")
    )
    room = np.where(sets.contains(label.clip(0, sets.num_classes - 1)), 1 - missing, missing)
    is_odd = (label >= sets.num_classes) | (label == runner_up) | (sure > room + _ROUNDING)
    if (edited := is_odd & (label >= 0) & (label != checked)).any():
        request.warn(
            f"{table.names[ours['label']]!r} or the candidates were edited in {edited.sum():,} rows, first on"
            f" {table.place(int(edited.argmax()))}. That column is a result, and is not read: to correct a label, write"
            f" it under {_answers_column(table)}."
        )


def read_checked(table: Table, positions: Sequence[int], classes: Classes, *, ids: bool) -> NDArray[np.int64]:
    """Join the answers of the columns. With ``ids``, the file calls the classes by their numbers."""
    checked = np.full(len(table.frame), -1, np.int64)
    for position in positions:
        answers = _read_answers(table, position, classes, ids)
        if (clash := (checked >= 0) & (answers >= 0) & (checked != answers)).any():
            row = int(clash.argmax())
            raise ContentError(
                f"{table.place(row)} is checked as both {classes[checked[row]]!r} and {classes[answers[row]]!r} in the"
                f" columns {table.named(positions)}. Make them agree."
            )
        checked = np.maximum(checked, answers)
    return checked


def _read_answers(table: Table, position: int, classes: Classes, ids: bool) -> NDArray[np.int64]:
    refuse_formulas(table, position)
    cells = _answers_in(table.column(position), table.place, classes, UNSURE | OTHER)
    found = _match(cells, classes, ids)
    if found.min(initial=0) < 0:
        unknown = cells.keep(found[cells.codes] < 0)
        answer = unknown.spellings[unknown.codes[0]].strip()
        more = f" (the first of {len(unknown.rows)} such rows)" if len(unknown.rows) > 1 else ""
        raise ContentError(
            f"{table.place(int(unknown.rows[0]))} has {answer!r:.60} under {table.names[position]!r}, which is not"
            f" among the classes {first_few(classes, 12)}{more}.{did_you_mean(answer, classes)} If it is a new class,"
            " pass classes= with all of them. If it is none of them, write 'other', and if you cannot tell, '?'."
        )
    return one_label_each(cells.rows, found[cells.codes], len(table.frame), table.place)


def answers_of(texts: list[str], classes: Classes) -> tuple[NDArray[np.int64], list[str]]:
    """Return the class id of each answer, or -1, and the answers that are no class, whose ids follow the classes'."""
    cells = _answers_in(pd.Series(texts, dtype=object), str, classes, UNSURE)
    found, ids = _match(cells, classes, False), np.full(len(texts), -1)
    others = [spelling for spelling, number in zip(cells.spellings, found, strict=True) if number < 0]
    found[found < 0] = len(classes) + np.arange(len(others))
    ids[cells.rows] = found[cells.codes]
    return ids, others


def _answers_in(column: pd.Series, place: Place, classes: Classes, no_class: frozenset[str]) -> Picks:
    blanks = (MISSING - OTHER | no_class | {"-1", "-1.0"}) - {key for name in classes for key in _keys(name)}
    return whole_cells(column, place).without(blanks)


def _keys(name: object) -> tuple[str, str]:
    """A name as it is, and as a spreadsheet may leave it: 1 as 1.0, 007 as 7, 1.5 as 1,5 and spaces doubled."""
    key = spelling_key(name)
    whole = _WHOLE.fullmatch(key)
    return key, str(int(whole[1])) if whole else " ".join(re.sub(r"(?<=\d),(?=\d)", ".", key).lstrip("'").split())


def _match(cells: Picks, classes: Classes, ids: bool) -> NDArray[np.int64]:
    loose: dict[str, int] = {}
    for number, name in enumerate(classes):
        key = _keys(name)[1]
        loose[key] = -1 if key in loose else number  # 7 cannot choose between 07 and 007
    numbers = {str(number): number for number in range(len(classes))} if ids else {}
    named = match_classes(cells, classes, ids=False)
    loose = {**numbers, **loose}
    alike = [loose.get(_keys(spelling)[1], -1) for spelling in cells.spellings]
    return np.where(named >= 0, named, np.array(alike, np.int64))
