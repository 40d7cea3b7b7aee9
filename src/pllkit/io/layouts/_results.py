"""The columns that an earlier ``pllkit resolve`` wrote, and the answers that a person has put into them."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import first_few
from pllkit.candidates._parse import Classes
from pllkit.io._headers import spelling_key, stem
from pllkit.io._numbers import MISSING
from pllkit.io._request import ContentError
from pllkit.io._table import Table, refuse_formulas
from pllkit.io.layouts._cells import whole_cells
from pllkit.io.layouts._classes import match_classes, one_label_each
from pllkit.io.layouts._picks import Picks

_PREDICTIONS = ["label", "probability", "runner_up"]
_RESULTS = [*_PREDICTIONS, "missing_probability"]
_REASONS = ("random", "useful")
_WHOLE = re.compile(r"([-+]?\d{1,15})(?:[.,]0+)?")


def find_results(table: Table) -> list[int]:
    """Find them all, also where a person has moved them. Learning from them would only confirm them."""
    stems = list(map(stem, table.names))
    found: list[int] = []
    for start in (start for start, name in enumerate(stems) if name == _RESULTS[0]):
        for run in (_RESULTS, _PREDICTIONS):
            if stems[start : start + len(run)] == run:
                found += range(start, start + len(run))
                break
    review = find_review(table)
    if len(found) < len(_RESULTS) and "runner_up" in stems and (review is not None or "missing_probability" in stems):
        found = [position for name in _RESULTS if (position := _latest(table, name)) is not None]
    if review is None and found and stems[max(found) + 1 : max(found) + 3] == ["review", "checked"]:
        review = max(found) + 1 if not whole_cells(table.column(max(found) + 1), table.place).spellings else None
    if review is None:
        return found
    checked = review + 1 if stems[review + 1 : review + 2] == ["checked"] else _latest(table, "checked")
    return [*found, review] + ([] if checked is None else [checked])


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
            f" {table.names[position]!r}, which takes only 'random' or 'useful'. Answers go in the column 'checked'."
        )
    review = np.full(len(table.frame), "", "U6")
    review[cells.rows] = np.array(reasons, "U6")[cells.codes]
    return review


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
    cells = whole_cells(table.column(position), table.place)
    cells = cells.without((MISSING | {"-1", "-1.0"}) - {key for name in classes for key in _keys(name)})
    found = _match(cells, classes, ids)
    if found.min(initial=0) < 0:
        unknown = cells.keep(found[cells.codes] < 0)
        answer = unknown.spellings[unknown.codes[0]].strip()
        names = {spelling_key(name): name for name in classes}
        nearest = names[difflib.get_close_matches(spelling_key(answer)[:200], names, 1, 0)[0]]
        more = f" (the first of {len(unknown.rows)} such rows)" if len(unknown.rows) > 1 else ""
        raise ContentError(
            f"{table.place(int(unknown.rows[0]))} has {answer!r:.60} under {table.names[position]!r}, which is not"
            f" among the classes {first_few(classes, 12)}{more}. Did you mean {nearest!r}? If it is a new class, pass"
            " classes= with all of them."
        )
    return one_label_each(cells.rows, found[cells.codes], len(table.frame), table.place)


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
