"""The long table that every layout becomes, and its way to classes, candidate sets and annotations."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pllkit._checks import first_few
from pllkit.candidates import Annotations, CandidateSet, Classes, Ints, Kind, Rows, SortedNames
from pllkit.io._arguments import Layout
from pllkit.io._cells import categorical
from pllkit.io._errors import MAX_COLUMNS, ContentError, Notes, check_limit
from pllkit.io._names import spelling_key, value_key
from pllkit.io._table import Place

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\u200b\ufeff]")
_LOOKALIKES = {code + 0xFEE0: code for code in range(128) if chr(code).isalnum()} | {0xA0: 32, 0x202F: 32}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


@dataclass
class Long:
    """A file's labels, one an entry.

    Attributes:
        entries: Indexed by the row that each is from, in the order that the row lists them. ``label`` is categorical.
            There may be an ``annotator``, and a ``value``, which is a number of votes or a score.
        kind: What the entries are, if they are more than sets.
        classes: Where the file fixes them.
        may_abstain: Whether a row without a label is usual, as it is among rules.
    """

    entries: pd.DataFrame
    kind: Kind | None = None
    classes: Classes | None = None
    may_abstain: bool = False


def spellings(entries: pd.DataFrame) -> list[str]:
    return list(entries["label"].cat.categories.tolist())


def spread(entries: pd.DataFrame, codes: Any, parts: pd.DataFrame) -> pd.DataFrame:
    """Replace each entry by the ``parts`` that have the code of its label. Their ``codes`` ascend."""
    own = entries["label"].cat.codes.to_numpy()
    starts = np.searchsorted(codes, np.arange(len(spellings(entries)) + 1))
    sizes = np.diff(starts)[own]
    places = np.arange(sizes.sum()) + np.repeat(starts[own] - np.cumsum(sizes) + sizes, sizes)
    found = entries.take(np.repeat(np.arange(len(own)), sizes))
    return found.assign(**{name: column.array.take(places) for name, column in parts.items()}).dropna(subset="label")


def relabelled(entries: pd.DataFrame, names_of: Callable[[str], Iterable[str]], place: Place = str) -> pd.DataFrame:
    """Replace each label by any number of names. ``names_of`` may raise a ``ValueError`` that ends a sentence."""
    lists = []
    for spelling in spellings(entries):
        try:
            lists.append(list(names_of(spelling)))
        except ValueError as error:
            raise ContentError(f"{place(first_row(entries, spelling))} holds {spelling!r:.60}, {error}.") from None
    codes, names = pd.factorize(np.array([name for names in lists for name in names], object))
    parts = pd.DataFrame({"label": categorical(codes, names.tolist())})
    return spread(entries, np.repeat(np.arange(len(lists)), list(map(len, lists))), parts)


def without(entries: pd.DataFrame, keys: set[str]) -> pd.DataFrame:
    unwanted = [name for name in spellings(entries) if value_key(name) in keys]
    return entries.assign(label=entries["label"].cat.remove_categories(unwanted)).dropna(subset="label")


def first_row(entries: pd.DataFrame, spelling: str) -> int:
    return int(entries.index[entries["label"] == spelling].min())


def as_classes(names: Sequence[object]) -> Classes:
    """Classes are the ids ``0..K-1`` or else text, so that an integer is never both an id and a name."""
    are_ids = all(type(name) is int for name in names) and list(names) == list(range(len(names)))
    return tuple(range(len(names))) if are_ids else tuple(map(str, names))


def _tidy(names: Iterable[object]) -> list[str]:
    tidy = [
        unicodedata.normalize("NFC", _INVISIBLE.sub("", str(name))).translate(_LOOKALIKES).strip() for name in names
    ]
    whole = [name.removesuffix(".0") for name in tidy]  # a gap makes pandas write 1 as 1.0
    return whole if all(map(_INTEGER.fullmatch, whole)) else tidy


def find_classes(counts: Counter[str], are_typed: bool, notes: Notes) -> Classes:
    """The classes in sorted order, each under its commonest spelling. Numbers that ``are_typed`` may be ids."""
    groups: dict[str, Counter[str]] = {}
    for name, count in zip(_tidy(counts), counts.values(), strict=True):
        groups.setdefault(name.lower(), Counter())[name] += count
    check_limit("classes", len(groups), MAX_COLUMNS)
    if not groups:
        raise ContentError("no row has a candidate. Pass candidates= with the column that holds them.")
    names = sorted(max(group, key=lambda name: (group[name], name)) for group in groups.values())
    if merged := [" = ".join(group) for group in groups.values() if len(group) > 1]:
        notes.warn(f"Spellings that differ only in case were read as one class: {first_few(merged)}.")
    if not all(map(_INTEGER.fullmatch, names)):
        return SortedNames(names)
    numbers = sorted(map(int, names))
    return as_classes(numbers if are_typed else list(map(str, numbers)))


def match_classes(names: Iterable[str], classes: Classes, *, or_ids: bool = True) -> Ints:
    """The class id of each name, or -1. With ``or_ids``, integers are ids where the classes are words."""
    names = _tidy(names)
    known = _tidy(classes)
    places = {name.lower(): place for place, name in enumerate(known)} | {name: n for n, name in enumerate(known)}
    if or_ids and all(map(_INTEGER.fullmatch, names)) and not any(map(_INTEGER.fullmatch, known)):
        places = {str(place): place for place in range(len(known))}
    return np.array([places.get(name, places.get(name.lower(), -1)) for name in names], np.int32)


def class_ids(entries: pd.DataFrame, classes: Classes, place: Place) -> Ints:
    ids: Ints = match_classes(spellings(entries), classes)[entries["label"].cat.codes]
    if len(unknown := entries["label"][ids < 0].sort_index()):
        raise ContentError(
            f"{place(int(unknown.index[0]))} names {unknown.iloc[0]!r:.60}, which is not among the classes"
            f" {first_few(classes, 12)}{_others(unknown.index.unique())}."
            " Correct it, list it in classes=, or pass free_text=True if the answers are written out."
        )
    return ids


def _others(rows: Any) -> str:
    return f" (the first of {len(rows)} such rows)" if len(rows) > 1 else ""


def one_label_each(rows: Any, ids: Ints, num_rows: int, place: Place) -> Any:
    """One class id a row, and -1 for a row that has none."""
    if len(crowded := np.flatnonzero(np.bincount(rows, minlength=num_rows) > 1)):
        problem = f"{place(int(crowded[0]))} has more than one true label{_others(crowded)}"
        raise ContentError(f"{problem}; pass truth= with the right ones, or ignore= to leave these out.")
    labels = np.full(num_rows, -1, np.int64)
    labels[rows] = ids
    return labels


def candidate_set(long: Long, shape: tuple[int, Classes], layout: Layout, place: Place, notes: Notes) -> CandidateSet:
    """The entries are indexed by item, and have the class ``id``. ``shape`` is the number of items, and the classes."""
    num_rows, classes = shape
    rows = Rows.from_pairs(long.entries.index.to_numpy(), long.entries["id"].to_numpy(), num_rows, len(classes))
    if len(empty := np.flatnonzero(rows.sizes == 0)):
        if layout.on_empty == "error" and not long.may_abstain:
            raise ContentError(
                f"{place(int(empty[0]))} has no candidate{_others(empty)}."
                " Fill it in, remove it, or pass on_empty='full' to read such rows as unlabelled."
            )
        most = max(1 << 24, 2000 * len(long.entries))  # lets a thousand classes have a label in every other row
        check_limit("candidates in unlabelled rows", len(empty) * len(classes), most)
        notes.add(f"Rows with no candidate were given every class: {len(empty):,} of {num_rows:,}.")
    return CandidateSet._from_rows(rows, classes, "full")


def annotate(long: Long, num_rows: int, classes: Classes, items: Sequence[str] | None = None) -> Annotations | None:
    """Keep who proposed each label or how strongly, if the file says so."""
    entries = long.entries
    if long.kind is None:
        return None
    if long.kind == "scores":
        entries = entries.sort_values("value", ascending=False, kind="stable")
    rows = entries.index.to_numpy()
    ids = entries["id"].to_numpy()
    if long.kind == "ranks":
        return Annotations._ranked(rows, ids, num_rows, classes)
    details: dict[str, Any] = {"values": entries.get("value")}
    if long.kind == "scores":
        details["sources"] = entries.groupby(level=0).cumcount().to_numpy()
    elif "annotator" in entries:
        annotators = entries["annotator"].cat
        details |= {"sources": annotators.codes.to_numpy(), "annotators": annotators.categories, "items": items}
    return Annotations._build(long.kind, rows, ids, num_rows, classes, **details)


def with_leaves(long: Long, layout: Layout) -> Counter[str]:
    """Put its leaves in the place of each parent, whose votes or score they share. Return all leaves."""
    if not layout.parents:
        return Counter()
    if long.kind == "ranks":
        raise ContentError("a parent's leaves have no order, so parents= cannot go with ranked=.")
    groups = {str(parent): list(map(str, children)) for parent, children in layout.parents.items()}
    sets = CandidateSet.from_groups(list(groups), groups)
    leaves = dict(zip(map(spelling_key, groups), sets.to_lists(), strict=True))
    if "value" in long.entries:
        sizes = [len(leaves.get(spelling_key(name), [name])) for name in spellings(long.entries)]
        long.entries["value"] /= np.array(sizes)[long.entries["label"].cat.codes]
    long.entries = relabelled(long.entries, lambda name: leaves.get(spelling_key(name), [name]))
    return Counter(sets.classes)
