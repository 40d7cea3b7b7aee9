"""Candidates that are spread across columns: one column per class, or one per vote."""

import re

import numpy as np
import pandas as pd

from pllkit.io._headers import names_a_rule, names_a_voter, spelling_key
from pllkit.io._numbers import MISSING, SHEET_ERRORS
from pllkit.io._request import WHOLE, ContentError, Request
from pllkit.io._table import Table, cells_of, class_names, refuse_formulas
from pllkit.io.layouts._cells import split_cells, whole_cells
from pllkit.io.layouts._column import are_whole, read_column, without_abstentions
from pllkit.io.layouts._free_text import named_classes
from pllkit.io.layouts._picks import Listed, Picks
from pllkit.io.layouts._scores import read_per_class

_TICKS = {"x", "\u00d7", "\u2713", "\u2714", "\u2705"}
_YES = {"1", "1.0", "1,0", "+1", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui"} | _TICKS
_NO = {"0", "0.0", "0,0", "-1", "-1.0", "false", "f", "no", "n", "falsch", "nein", "faux", "non"} | MISSING
_MOST_VOTES = 10_000  # for one class in one row; a larger number is no count


def holds_marks(picks: Picks) -> bool:
    return all(spelling_key(spelling) in _YES or spelling_key(spelling) in _NO for spelling in picks.spellings)


def read_labels(table: Table, positions: list[int], request: Request) -> Listed:
    """Read the candidates or votes of one column or of several. A rejected row has none."""
    for position in positions:
        refuse_formulas(table, position)
    if described := class_names((table.style.class_labels or {}).get(table.names[positions[0]])):
        request.classes, request.separator = request.classes or tuple(described), request.separator or WHOLE
    listed = _read_across(table, positions, request) if positions[1:] else read_column(table, positions[0], request)
    if request.abstain is not None:
        listed = listed._replace(picks=listed.picks.without(request.no_vote), may_abstain=True)
    if request.free_text:
        listed = listed._replace(picks=named_classes(listed.picks, request), may_abstain=True)
    errors = SHEET_ERRORS - set(map(spelling_key, request.classes or ()))
    for code, spelling in enumerate(listed.picks.spellings):
        if "#" in spelling and spelling_key(spelling) in errors and (listed.picks.codes == code).any():
            raise ContentError(
                f"{table.place(listed.picks.first_row(code))} holds the spreadsheet error {spelling.strip()} in place"
                " of a label. Correct the cell, or clear it."
            )
    if table.rejected is None:
        return listed
    return listed._replace(picks=listed.picks.keep(~table.rejected[listed.picks.rows]))


def _read_across(table: Table, positions: list[int], request: Request) -> Listed:
    names = [table.names[position] for position in positions]
    known = set(map(spelling_key, request.classes or ()))
    are_voters = all(names_a_voter(name) or names_a_rule(name) for name in names) and not known.issuperset(
        map(spelling_key, names)
    )
    if table.ballots.issuperset(names):
        parts = [read_column(table, position, request).picks for position in positions]
        return Listed(Picks.join([part._replace(sources=None) for part in parts]), "votes")
    if are_voters or request.free_text or request.abstain is not None:
        return _per_vote(table, positions, request)
    if scores := read_per_class(table, positions, request):
        return scores
    columns = [whole_cells(table.column(position), table.place) for position in positions]
    cells = Picks.join(columns)
    keys = list(map(spelling_key, cells.spellings))
    is_mark = np.array([key in _YES or key in _NO for key in keys], bool)
    numeric = are_whole(keys)
    numbered = len({re.sub(r"\d+$", "", name) for name in names}) == 1 and not names[0].isdigit()
    if known:
        per_class = known.issuperset(map(spelling_key, names))
    elif {"-1", "0"} <= {key.removesuffix(".0") for key in keys} and numeric:  # marks have only one way to say no
        per_class = False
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
        listed = _per_class(table, names, columns, counts=numeric and not is_mark.all())
        if not known:
            _doubt_marks(table, listed, request)
        return listed
    return _per_vote(table, positions, request)


def _doubt_marks(table: Table, listed: Listed, request: Request) -> None:
    """Yes and no may as well be votes on two classes. A row without any mark makes that likely."""
    way_out = "If each column is one annotator's vote, pass classes= with the values voted for."
    request.notes.append(f"The columns were read as one for each class. {way_out}")
    empty = np.bincount(listed.picks.rows, minlength=len(table.frame)) == 0
    if request.on_empty == "error" and table.rejected is None and empty.any():
        raise ContentError(
            f"{table.place(int(empty.argmax()))} has no candidate. {way_out} If each column is a class, mark one, or"
            " pass on_empty='full' to read such rows as unlabelled."
        )


def _per_vote(table: Table, positions: list[int], request: Request) -> Listed:
    size = len(table.frame)
    if len(positions) > size:  # end to end, since each column costs more than its few cells
        cells = pd.Series([cell for position in positions for cell in cells_of(table.column(position))], dtype=object)
        votes = split_cells(cells, lambda cell: table.place(cell % size), request)
        votes = votes._replace(rows=votes.rows % size, sources=votes.rows // size)
    else:
        columns = [split_cells(table.column(position), table.place, request) for position in positions]
        sources = np.repeat(np.arange(len(columns)), [len(column.rows) for column in columns])
        votes = Picks.join(columns)._replace(sources=sources)
    names = [table.names[position] for position in positions]
    are_rules = all(map(names_a_rule, names))
    votes = without_abstentions(votes, request, signs=not are_rules)
    if are_rules and len(votes.rows) == size * len(names) and not request.classes:
        request.warn("No rule ever abstains. If one of the values stands for no vote, pass abstain= with it.")
    return Listed(votes, "votes", annotators=names, may_abstain=are_rules)


def _per_class(table: Table, names: list[str], columns: list[Picks], counts: bool) -> Listed:
    parts, values = [], []
    for name, cells in zip(names, columns, strict=True):
        weights = []
        for code, key in enumerate(map(spelling_key, cells.spellings)):
            if key in _YES or key in _NO:
                weights.append(int(key in _YES))
            elif counts and 0 <= float(key) <= _MOST_VOTES:
                weights.append(int(float(key)))
            else:
                raise ContentError(
                    f"{cells.spellings[code]!r:.60} on {table.place(cells.first_row(code))}, column {name!r}, is not"
                    " 0/1, TRUE/FALSE, yes/no, x or blank. If each column is one vote, pass classes=."
                )
        given = np.array(weights, np.float64)[cells.codes]
        rows = cells.rows[given > 0]
        parts.append(Picks(rows, np.zeros(len(rows), np.int64), [name]))
        values.append(given[given > 0])
    picks = Picks.join(parts)._replace(values=np.concatenate(values) if counts else None)
    return Listed(picks, "votes" if counts else None, in_order=True)
