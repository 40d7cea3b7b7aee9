"""Turns the names that rows list into classes, candidate sets, votes and true labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._checks import first_few
from pllkit.candidates import Annotations, CandidateSet, Classes, Ints, Rows, SortedNames
from pllkit.io._headers import spelling_key
from pllkit.io._limits import MAX_CLASSES, MAX_VALUES, SMALL_MATRIX, check_limit
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place
from pllkit.io.layouts._picks import Listed, Picks

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\u200b\ufeff]")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(128) if chr(code).isalnum()}
_LOOKALIKES = {**_FULL_WIDTH, 0xA0: ord(" "), 0x202F: ord(" ")}  # and no-break spaces
_CELLS_A_VOTE = 2000  # lets a thousand classes have one vote a row
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def _tidy(spellings: Sequence[str]) -> list[str]:
    names = [unicodedata.normalize("NFC", _INVISIBLE.sub("", spelling)).strip() for spelling in spellings]
    names = [name if name.isascii() else name.translate(_LOOKALIKES) for name in names]
    if all(_INTEGER.fullmatch(name.removesuffix(".0")) for name in names):  # a gap makes pandas write 1 as 1.0
        return [name.removesuffix(".0") for name in names]
    return names


def as_classes(names: Sequence[object]) -> Classes:
    """Classes are the ids ``0..K-1`` or else text, so that an integer is never both an id and a name."""
    is_ids = all(type(name) is int for name in names) and list(names) == list(range(len(names)))
    return tuple(range(len(names))) if is_ids else tuple(map(str, names))


def find_classes(picks: Picks, request: Request) -> Classes:
    """Return the classes in sorted order, each under its most frequent spelling."""
    if request.classes is not None:
        return request.classes
    check_limit("distinct names among its candidates", len(set(picks.spellings)), 4 * MAX_CLASSES)
    groups: dict[str, Counter[str]] = {}
    counts = np.bincount(picks.codes, minlength=len(picks.spellings)).tolist()
    for name, count in zip(_tidy(picks.spellings), counts, strict=True):
        if count and name:
            groups.setdefault(name.lower(), Counter())[name] += count
    check_limit("classes", len(groups), MAX_CLASSES)
    if not groups:
        raise ContentError("no row has a candidate. Pass candidates= with the column that holds them.")
    names = sorted(max(group, key=lambda name: (group[name], name)) for group in groups.values())
    merged = [
        f"{' = '.join(map(repr, groups[name.lower()]))} as {name!r}" for name in names if len(groups[name.lower()]) > 1
    ]
    if merged:
        more = f" and {len(merged) - 5} more" if len(merged) > 5 else ""
        request.warn(f"Spellings that differ only in case were read as one class: {'; '.join(merged[:5])}{more}.")
    if dotted := [name for name in names if name.endswith(".") and name[:-1].lower() in groups]:
        request.warn(f"The classes {first_few(dotted)} differ from others only by a full stop, and were kept apart.")
    if all(map(_INTEGER.fullmatch, names)):
        numbers = sorted(map(int, names))
        return as_classes(numbers if picks.integers else list(map(str, numbers)))
    return SortedNames(names)


def match_classes(picks: Picks, classes: Classes, *, ids: bool = True) -> Ints:
    """Return the class id of each spelling, or -1. With ``ids``, integers are ids where no spelling is a name."""
    known = _tidy(list(map(str, classes)))
    exact = {name: place for place, name in enumerate(known)}
    alike = {name.lower(): place for place, name in reversed(list(enumerate(known)))}
    names = _tidy(picks.spellings)
    found = [exact.get(name, alike.get(name.lower(), -1)) for name in names]
    unnamed = ids and max(found, default=0) < 0 and not any(map(_INTEGER.fullmatch, known))
    if unnamed and all(map(_INTEGER.fullmatch, names)):
        found = [int(name) if 0 <= int(name) < len(classes) else -1 for name in names]
    return np.array(found, np.int32)


def class_ids(picks: Picks, classes: Classes, place: Place, request: Request) -> Ints:
    """Return the class id of each pick."""
    by_spelling = match_classes(picks, classes)
    ids = by_spelling.take(picks.codes)
    if ids.min(initial=0) < 0:
        unknown = picks.keep(ids < 0)
        first = int(unknown.rows.argmin())
        raise ContentError(
            f"{place(int(unknown.rows[first]))} names {picks.spellings[unknown.codes[first]].strip()!r:.60}, which is"
            f" not among the classes {first_few(classes, 12)}{_others(np.unique(unknown.rows))}."
            " Correct it, list it in classes=, or pass free_text=True if the answers are written out."
        )
    if request.classes is not None:
        pairs = zip(_tidy(picks.spellings), (str(classes[i]) for i in by_spelling), strict=True)
        respelt = sorted({name for name, given in pairs if name != given and name.lower() == spelling_key(given)})
        if respelt:
            request.warn(f"The spellings {first_few(respelt)} were read as the classes that differ only in case.")
    return ids


def _others(rows: Ints) -> str:
    return f" (the first of {len(rows)} such rows)" if len(rows) > 1 else ""


def candidate_set(
    owners: Ints, ids: Ints, num_rows: int, classes: Classes, place: Place, request: Request, excused: Any = False
) -> CandidateSet:
    """Gather (row, id) pairs, in any order and with repeats. ``excused`` marks the rows that may always be empty."""
    pairs = owners.astype(np.int32), ids.astype(np.int32, copy=False)
    marked = scipy.sparse.csr_array((np.ones(len(ids), bool), pairs), shape=(num_rows, len(classes)))
    rows = Rows.from_sizes(np.diff(marked.indptr), marked.indices, len(classes))
    empty = np.flatnonzero(rows.sizes == 0)
    unexpected = np.flatnonzero((rows.sizes == 0) & ~np.asarray(excused))
    if len(unexpected) and request.on_empty == "error":
        raise ContentError(
            f"{place(int(unexpected[0]))} has no candidate{_others(unexpected)}."
            " Fill it in, remove it, or pass on_empty='full' to read such rows as unlabelled."
        )
    most = min(MAX_VALUES // 4, max(SMALL_MATRIX // 2, _CELLS_A_VOTE * len(ids)))
    check_limit("candidates in unlabelled rows", len(empty) * len(classes), most)
    if len(empty):
        request.notes.append(f"Rows with no candidate were given every class: {len(empty):,} of {num_rows:,}.")
    return CandidateSet._from_rows(rows, classes, "full")


def annotate(
    listed: Listed, ids: Ints, num_rows: int, classes: Classes, request: Request, items: Sequence[str] | None = None
) -> Annotations | None:
    """Keep who proposed each label or how strongly, if the file says so. ``ids`` is the class of each pick."""
    picks = listed.picks
    if listed.kind == "scores" and picks.values is not None:
        best = picks._replace(codes=ids).keep(np.lexsort((-picks.values, picks.rows)))
        ranks = best.places()
        return Annotations._build("scores", best.rows, best.codes, num_rows, classes, sources=ranks, values=best.values)
    if request.ranked:
        if listed.in_order or picks.values is not None:
            raise ContentError("its candidates are marks or counts, which have no order; leave out ranked=.")
        return Annotations._ranked(picks.rows, ids, num_rows, classes)
    if listed.kind is None:
        return None
    return Annotations._build(
        "votes",
        picks.rows,
        ids,
        num_rows,
        classes,
        sources=picks.sources,
        values=picks.values,
        annotators=listed.annotators,
        items=items,
    )


def tally(annotations: Annotations | None) -> NDArray[np.int64] | None:
    """Count the votes of each row for each class, if there are votes. An annotator's repeats count once."""
    if annotations is None or annotations.kind != "votes":
        return None
    rows = annotations._entries.rows
    num_rows, num_classes = annotations.shape
    check_limit("vote counts", num_rows * num_classes, MAX_VALUES)
    if num_rows * num_classes > max(SMALL_MATRIX, _CELLS_A_VOTE * len(rows)):
        raise ContentError(
            f"it has {num_classes:,} classes for {len(rows):,} votes on {num_rows:,} rows, which are too many to count."
            " If those are ids or texts, pass candidates= with the labels."
        )
    return np.asarray(annotations._counts().astype(np.int64).toarray())


def one_label_each(rows: Ints, ids: Ints, num_rows: int, place: Place) -> NDArray[np.int64]:
    """Return one class id a row, and -1 for a row that has none."""
    crowded = np.flatnonzero(np.bincount(rows, minlength=num_rows) > 1)
    if len(crowded):
        raise ContentError(
            f"{place(int(crowded[0]))} has more than one true label{_others(crowded)}; pass truth= with the right"
            " ones, or ignore= to leave these out."
        )
    truth = np.full(num_rows, -1, np.int64)
    truth[rows] = ids
    return truth
