"""Candidates that are all in one column: each cell is a set, a list of votes, a mask or an object."""

import re
from collections.abc import Iterable

import numpy as np

from pllkit.io._headers import VOTE_NAMES, bare, spelling_key
from pllkit.io._numbers import MISSING, SHEET_ERRORS
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table
from pllkit.io.layouts._cells import split_cells
from pllkit.io.layouts._objects import holds_ballots, holds_objects, read_objects
from pllkit.io.layouts._picks import Listed, Picks

_WHOLE = re.compile(r"-?\d{1,9}(\.0)?")
_MASKS = ({"0", "1"}, {"0.0", "1.0"}, {"True", "False"}, {"true", "false"}, {"TRUE", "FALSE"})
_SLIPS = 0.02  # up to this share of rows may name a class twice by mistake; beyond it, repeats are votes
_ROWS_SAMPLED = 5000


def are_whole(keys: Iterable[str]) -> bool:
    return all(_WHOLE.fullmatch(key) or key in MISSING for key in keys)


def without_abstentions(votes: Picks, request: Request, *, signs: bool = True) -> Picks:
    """Drop -1, NA and their like, unless they are classes. With ``signs``, -1 stays if the only other vote is 1."""
    known = set(map(spelling_key, request.classes or ()))
    keys = set(map(spelling_key, votes.spellings))
    are_signs = signs and not known and request.abstain is None and keys - request.no_vote - MISSING <= {"1", "1.0"}
    if known or are_whole(keys - request.no_vote):
        return votes.without(((set() if are_signs else request.no_vote) | MISSING) - known)
    keys -= request.no_vote
    if odd := sorted({name for name in votes.spellings if spelling_key(name) in keys & MISSING - SHEET_ERRORS}):
        request.warn(f"{odd} were read as classes. If they stand for no vote, pass abstain= or classes=.")
    return votes.without(request.no_vote)


def read_column(table: Table, position: int, request: Request) -> Listed:
    name, num_rows = table.names[position], len(table.frame)
    if holds_ballots(table, position) if request.free_text else holds_objects(table.column(position)):
        return read_objects(table, position, request)
    picks = split_cells(table.column(position), table.place, request)
    spellings = {spelling.strip() for spelling in picks.spellings}
    if name in spellings:
        request.warn(
            f"{name!r} is both the column's name and a class. Is the header missing, or repeated among the rows?"
        )
    if name in table.ballots:
        return Listed(picks, "votes")
    are_votes = bare(name) in VOTE_NAMES
    abstains = bool(set(map(spelling_key, spellings)) & request.no_vote - set(map(str, request.classes or ())))
    abstains = abstains and (are_whole(spellings) or request.abstain is not None)
    if abstains or spellings in _MASKS or bare(name) == "weaklabels":
        picks = picks.by_row()
        width = len(picks.rows) // num_rows
        if width > 1 and (np.bincount(picks.rows, minlength=num_rows) == width).all():
            if abstains or bare(name) == "weaklabels":
                return _from_slots(name, picks, width, request)
            if width > 2 and _is_mask(are_votes, request):
                return _from_masks(name, picks, width, table, request)
    if bare(name) == "votes" or has_repeats(picks) or (are_votes and abstains):
        return Listed(without_abstentions(picks, request) if abstains else picks, "votes")
    return Listed(picks)


def has_repeats(picks: Picks) -> bool:
    early = picks.keep(picks.rows < _ROWS_SAMPLED)
    _, names = np.unique([spelling_key(spelling) for spelling in picks.spellings], return_inverse=True)
    pairs, counts = np.unique(early.rows * len(names) + names[early.codes], return_counts=True)
    return len(np.unique(pairs[counts > 1] // max(len(names), 1))) > _SLIPS * len(np.unique(early.rows))


def _from_slots(name: str, picks: Picks, width: int, request: Request) -> Listed:
    """Read lists of one length with -1 in them: it pads a set at the end, or an annotator abstains in that place."""
    slots = np.tile(np.arange(width), len(picks.rows) // width)
    given = without_abstentions(picks._replace(sources=slots), request, signs=bare(name) != "weaklabels")
    assert given.sources is not None
    padded = np.array_equal(given.sources, given.places())
    repeats = has_repeats(given)
    if bare(name) not in VOTE_NAMES and not padded and not has_repeats(picks) and width == 2 and not request.abstain:
        return Listed(picks)  # pairs such as -1;0, in which -1 is a class like any other
    if len(given.rows) < len(picks.rows) and request.abstain is None:
        request.notes.append(f"In {name!r}, -1 was read as no label; list it in classes= if it is a class.")
    if padded and bare(name) != "weaklabels":
        return Listed(given._replace(sources=None), "votes" if repeats or bare(name) in VOTE_NAMES else None)
    return Listed(given, "votes", annotators=range(width), may_abstain=True)


def _is_mask(named_as_votes: bool, request: Request) -> bool:
    """Whether lists of 0 and 1 mark classes by position, or are votes on two classes."""
    return len(request.classes) != 2 if request.classes else not named_as_votes


def _from_masks(name: str, picks: Picks, width: int, table: Table, request: Request) -> Listed:
    """Read cells such as ``[1, 0, 1]``, which mark the classes by position."""
    marked = np.array([spelling_key(spelling) in ("1", "1.0", "true") for spelling in picks.spellings])
    marked = marked[picks.codes].reshape(-1, width)
    if not request.classes and request.on_empty == "error" and not marked.any(1).all():
        raise ContentError(
            f"{table.place(int(marked.any(1).argmin()))} has only zeros under {name!r}. If the cells hold votes on two"
            f" classes, pass classes= with 0 and 1. If they mark {width} classes, pass classes= with their names, and"
            " on_empty='full'."
        )
    rows, places = marked.nonzero()
    request.notes.append(
        f"Each cell was read as a mask over {width} classes. If it holds votes, pass classes= with 0 and 1."
    )
    request.classes = request.classes or tuple(range(width))
    if len(request.classes) != width:
        raise ContentError(f"each cell marks {width} classes, but classes= has {len(request.classes)} names.")
    return Listed(Picks(rows, places, list(map(str, request.classes))), in_order=True)
