"""Candidates that are spread across columns: one column per class, or one per vote."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pllkit.io._cells import Picks, split_cells, whole_cells
from pllkit.io._headers import names_a_voter, spelling_key
from pllkit.io._numbers import MISSING
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table

_TICKS = {"x", "\u00d7", "\u2713", "\u2714", "\u2705"}
_YES = {"1", "1.0", "1,0", "+1", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui"} | _TICKS
_NO = {"0", "0.0", "0,0", "-1", "-1.0", "false", "f", "no", "n", "falsch", "nein", "faux", "non"} | MISSING
_WHOLE = re.compile(r"-?\d{1,9}(\.0)?")


class Listed(NamedTuple):
    """The names that rows list. With ``are_votes`` repeats count; ``in_order`` fixes the order of the classes."""

    picks: Picks
    are_votes: bool = False
    in_order: bool = False


def holds_marks(picks: Picks) -> bool:
    return all(spelling_key(spelling) in _YES or spelling_key(spelling) in _NO for spelling in picks.spellings)


def read_across(table: Table, positions: list[int], request: Request) -> Listed:
    names = [table.names[position] for position in positions]
    known = set(map(spelling_key, request.classes or ()))
    are_voters = all(map(names_a_voter, names)) and not known.issuperset(map(spelling_key, names))
    if are_voters or table.ballots.issuperset(names):
        return _per_vote(table, positions, known, request)
    columns = [whole_cells(table.column(position), table.place) for position in positions]
    cells = Picks.join(columns)
    keys = list(map(spelling_key, cells.spellings))
    is_mark = np.array([key in _YES or key in _NO for key in keys], bool)
    numeric = _are_whole(keys)
    numbered = len({re.sub(r"\d+$", "", name) for name in names}) == 1 and not names[0].isdigit()
    if known:
        per_class = known.issuperset(map(spelling_key, names))
    elif numeric and not is_mark.all():
        if not numbered:
            code = int(is_mark.argmin())
            raise ContentError(
                f"the columns {table.named(positions)} hold numbers such as {cells.spellings[code]} on"
                f" {table.place(cells.first_row(code))}, which could count votes or name classes. Pass classes= with"
                " the columns' names if they count, or with the numbers if each column is a vote."
            )
        per_class = False
    else:  # blanks and dashes say nothing about the layout
        telling = np.bincount(cells.codes, minlength=len(keys)) * [key not in MISSING for key in keys]
        per_class = 2 * telling[is_mark].sum() > telling.sum()
    if per_class:
        asked = {spelling_key(name): name.strip() for name in request.candidates or ()}
        names = [asked.get(spelling_key(name), name) for name in names] if len(asked) == len(names) else names
        return _per_class(table, names, columns, counts=numeric and not is_mark.all())
    return _per_vote(table, positions, known, request)


def _are_whole(keys: Iterable[str]) -> bool:
    return all(_WHOLE.fullmatch(key) or key in MISSING for key in keys)


def _per_vote(table: Table, positions: list[int], known: set[str], request: Request) -> Listed:
    votes = Picks.join([split_cells(table.column(position), table.place, request) for position in positions])
    if _are_whole(map(spelling_key, votes.spellings)):
        votes = votes.without(({"-1", "-1.0"} | MISSING) - known)
    elif known:
        votes = votes.without(MISSING - known)
    elif odd := sorted({spelling for spelling in votes.spellings if spelling_key(spelling) in MISSING}):
        request.warn(f"{odd} were read as classes. If they stand for no vote, pass classes= without them.")
    return Listed(votes, are_votes=True)


def _per_class(table: Table, names: list[str], columns: list[Picks], counts: bool) -> Listed:
    parts = []
    for name, cells in zip(names, columns, strict=True):
        weights = []
        for code, key in enumerate(map(spelling_key, cells.spellings)):
            if key in _YES or key in _NO:
                weights.append(int(key in _YES))
            elif counts and 0 <= float(key) <= 10_000:
                weights.append(int(float(key)))
            else:
                raise ContentError(
                    f"{cells.spellings[code]!r:.60} on {table.place(cells.first_row(code))}, column {name!r}, is not"
                    " 0/1, TRUE/FALSE, yes/no, x or blank. If each column is one vote, pass classes=."
                )
        rows = np.repeat(cells.rows, np.array(weights, np.int64)[cells.codes])
        parts.append(Picks(rows, np.zeros(len(rows), np.int64), [name]))
    return Listed(Picks.join(parts), are_votes=counts, in_order=True)
