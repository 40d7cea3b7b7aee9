"""Turns the columns of labels, in whichever layout, into the long table."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pllkit._checks import first_few
from pllkit.io._arguments import Layout
from pllkit.io._cells import categorical, spelt
from pllkit.io._errors import ContentError
from pllkit.io._lists import split_cells
from pllkit.io._long import Long, first_row, spellings, without
from pllkit.io._names import (
    MISSING,
    SHEET_ERRORS,
    VOTES,
    are_whole_numbers,
    bare,
    names_a_rule,
    names_a_voter,
    value_key,
)
from pllkit.io._numbers import is_number
from pllkit.io._objects import by_class, holds_objects, read_objects
from pllkit.io._table import Table

_YES = {"1", "+1", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "x", "\u00d7", "\u2713", "\u2714", "\u2705"}
_NO = {"0", "-1", "false", "f", "no", "n", "falsch", "nein", "faux", "non"} | MISSING
_SCORE_PREFIX = re.compile(r"(?i)^(p|prob|proba|probability|score)[\W_]+")
_NUMBERING = re.compile(r"(?i)\d+(st|nd|rd|th)?|first|second|third|fourth|fifth")
_SLIPS = 0.02  # up to this share of rows may name a class twice by mistake; beyond it, repeats are votes


def as_long(table: Table, layout: Layout, are_votes: bool = False) -> Long:
    """``table`` has the columns of ``layout``, with a row for each vote if they were paths into lists."""
    name = layout.candidates[0]
    if len(layout.candidates) > 1:
        long = _of_columns(table, layout)
    elif holds_objects(table[name]) and (layout.keys or not layout.free_text):
        long = read_objects(stacked(table, [name]), table, name, layout)
        long.entries = split_cells(long.entries, table, layout) if layout.free_text else long.entries
    else:
        long = _of_lists(table, name, layout)
    if layout.score_columns:
        long = replace(long, entries=_with_scores(long.entries, table, layout), kind="scores")
    if layout.annotator is not None:
        long = replace(long, entries=_with_annotators(long.entries, table, layout.annotator), kind="votes")
    if layout.ranked:
        if (long.kind == "votes" and len(layout.candidates) == 1) or long.classes or "value" in long.entries:
            raise ContentError("its labels are votes, marks or scores, which have no order; leave out ranked=.")
        long.kind = "ranks"
    if are_votes and long.kind is None:
        long.kind = "votes"
    long.may_abstain |= layout.abstain is not None or layout.free_text
    long.entries = _without_abstentions(long, table, layout)
    return long


def stacked(table: Table, names: list[str]) -> pd.DataFrame:
    """The cells of some columns that are not blank, row by row. Of several, each column is an ``annotator``."""
    entries = pd.DataFrame({"label": spelt(pd.concat([table[name] for name in names]))})
    if len(names) > 1:
        entries["annotator"] = categorical(np.arange(len(names)).repeat(len(table)), names)
    return entries.dropna(subset="label").sort_index(kind="stable")


def _has_repeats(entries: pd.DataFrame) -> bool:
    early = entries[entries.index < 5000]
    keys = np.array(list(map(value_key, spellings(entries))), object)[early["label"].cat.codes]
    repeats = early.index[pd.DataFrame({"row": early.index, "key": keys}).duplicated()]
    return bool(repeats.nunique() > _SLIPS * early.index.nunique())


def _of_lists(table: Table, name: str, layout: Layout) -> Long:
    """Each cell is a set or some votes. Lists of one length may instead have a place for each class or annotator."""
    entries = split_cells(stacked(table, [name]), table, layout)
    keys = set(map(value_key, spellings(entries)))
    if value_key(name) in keys:
        table.notes.warn(f"{name!r} is both the column's name and a class. Is the header missing, or repeated?")
    width = len(entries) // len(table)
    has_places = width > 1 and (np.bincount(entries.index, minlength=len(table)) == width).all()
    places = np.arange(len(entries)) % max(width, 1)
    meaning = layout.keys if has_places else None
    if has_places and not meaning and width > 2 and keys in ({"0", "1"}, {"true", "false"}):
        if not layout.classes and bare(name) not in VOTES:
            readings = {"each place is a class": {"keys": "classes"}, "a vote": {"keys": "annotators"}}
            raise ContentError(f"the lists under {name!r} hold only {sorted(keys)}.", readings)
        meaning = "classes" if layout.classes and not keys <= layout.known else None
    if meaning == "classes":
        classes = layout.classes or tuple(range(width))
        if len(classes) != width:
            raise ContentError(f"each cell has a place for {width} classes, but classes= has {len(classes)} names.")
        entries["annotator"] = categorical(places, list(map(str, classes)))
        return replace(_per_class(entries, table, layout), classes=classes)
    is_vote = ~entries["label"].isin([name for name in spellings(entries) if value_key(name) == "-1"]).to_numpy()
    if has_places and are_whole_numbers(keys) and "-1" in keys - layout.known and not meaning:
        if np.all(np.diff(is_vote.reshape(-1, width).astype(int)) <= 0):  # -1 only pads them
            entries = without(entries, {"-1"})
        elif width > 2:
            meaning = "annotators"
    if meaning == "annotators":
        annotators = pd.Categorical.from_codes(places, range(width))
        return Long(entries.assign(annotator=annotators), "votes", may_abstain=True)
    are_votes = not (layout.ranked or layout.scores) and (bare(name) == "votes" or _has_repeats(entries))
    return Long(entries, "votes" if are_votes else None)


def _of_columns(table: Table, layout: Layout) -> Long:
    names = list(layout.candidates)
    entries = stacked(table, names)
    classes = list(layout.as_asked) if len(layout.as_asked) == len(names) else names
    if all(map(_SCORE_PREFIX.match, classes)):
        classes = [_SCORE_PREFIX.sub("", name) for name in classes]
    if (layout.keys or _meaning_of_columns(entries, table, classes, layout)) == "classes":
        entries["annotator"] = entries["annotator"].cat.rename_categories(classes)
        return replace(_per_class(entries, table, layout), classes=tuple(classes))
    entries = split_cells(entries, table, layout)
    is_numbered = len({_NUMBERING.sub("", name) for name in names}) == 1 and not names_a_voter(names[0])
    if is_numbered and not (layout.keys or layout.scores or _has_repeats(entries)) and layout.ranked is None:
        readings = {"they are guesses, best first": {"ranked": True}, "each is an annotator": {"ranked": False}}
        raise ContentError(f"the columns {first_few(names)} never agree, so they may be ranked.", readings)
    are_rules = all(map(names_a_rule, names))
    keys = set(map(value_key, spellings(entries)))
    always_vote = len(entries) == len(table) * len(names) and not keys & (MISSING | {"-1"})
    if are_rules and always_vote and "0" in keys and not (layout.classes or layout.abstain):
        raise ContentError("no rule ever abstains.", {"0 is no vote": {"abstain": 0}, "not": {"abstain": -1}})
    return Long(entries, "votes", may_abstain=are_rules)


def _meaning_of_columns(entries: pd.DataFrame, table: Table, names: list[str], layout: Layout) -> str:
    if layout.scores is True or layout.known.issuperset(map(value_key, names)):
        return "classes"
    is_told = layout.classes or layout.abstain or layout.scores
    if is_told or all(map(names_a_voter, names)):
        return "annotators"
    counts = entries["label"].value_counts().groupby(value_key, observed=True).sum().drop(MISSING, errors="ignore")
    keys = set(counts.index)
    is_mark = counts.index.isin(_YES | _NO)
    is_score = [is_number(key.removesuffix("%")) for key in counts.index]
    readings = {"each column is a class": {"keys": "classes"}, "each is an annotator": {"keys": "annotators"}}
    if are_whole_numbers(keys) and (not is_mark.all() or {"-1", "0"} <= keys):
        if "-1" in keys or (len({_NUMBERING.sub("", name) for name in names} | {""}) == 2 and not names[0].isdigit()):
            return "annotators"
        raise ContentError(f"the numbers under {first_few(names)} could count votes or name classes.", readings)
    if 2 * counts[is_mark | is_score].sum() <= counts.sum():
        return "annotators"
    marked = entries.index[entries["label"].map(lambda cell: value_key(cell) not in _NO).astype(bool)]
    if is_mark.all() and layout.on_empty == "error" and len(empty := np.setdiff1d(range(len(table)), marked)):
        readings["each column is a class"]["on_empty"] = "full"
        raise ContentError(f"{table.place(int(empty[0]))} has no mark, so these may be votes.", readings)
    table.notes.add("The columns were read as one for each class. If each is an annotator, pass keys='annotators'.")
    return "classes"


def _per_class(entries: pd.DataFrame, table: Table, layout: Layout) -> Long:
    """The cells are marks or numbers, and their ``annotator`` is a class."""
    entries = without(entries, MISSING)
    values = _numbers(entries, table, "0/1, yes/no, x or a number. If each column is a vote, pass keys='annotators'")
    return by_class(pd.DataFrame({"label": entries["annotator"], "value": values}, entries.index), layout)


def _numbers(entries: pd.DataFrame, table: Table, expected: str) -> pd.Series:
    text = pd.Series(spellings(entries), dtype=str).str.normalize("NFKC").str.lower().str.replace("\u2212", "-")
    values = pd.to_numeric(text.str.replace(",", ".").str.rstrip("% "), errors="coerce").astype(float)
    values = values.mask(text.str.endswith("%"), values / 100)
    values = values.fillna(text.map(dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)))
    if len(odd := np.flatnonzero(~np.isfinite(values))):
        cell = spellings(entries)[odd[0]]
        raise ContentError(f"{cell!r:.60} on {table.place(first_row(entries, cell))} is not {expected}.")
    return pd.Series(values.to_numpy()[entries["label"].cat.codes], entries.index)


def _places(entries: pd.DataFrame) -> pd.MultiIndex:
    """Each entry's row, and its column or else its place in the row's list."""
    places = entries["annotator"].cat.codes if "annotator" in entries else entries.groupby(level=0).cumcount()
    return pd.MultiIndex.from_arrays([entries.index, places])


def _with_scores(entries: pd.DataFrame, table: Table, layout: Layout) -> pd.DataFrame:
    """A label without a score comes after its row's others, or else has the usual score."""
    if len(layout.score_columns) != len(layout.candidates) or _places(entries).has_duplicates:
        raise ContentError("scores= needs a column for each of candidates=, and a score for each label.")
    cells = without(split_cells(stacked(table, list(layout.score_columns)), table, Layout(separator=";")), MISSING)
    scores = _numbers(cells, table, "a score").set_axis(_places(cells))
    if len(unpaired := _places(cells).difference(_places(entries))) and "annotator" not in entries:
        raise ContentError(f"{table.place(int(unpaired[0][0]))} has more scores than labels.")
    scores = scores.reindex(_places(entries))
    lowest = scores.groupby(level=0).transform("min")
    scores = scores.fillna(lowest - lowest.abs() / 2).fillna(scores.mean())
    is_percent = scores.min() >= 0 and 10 < scores.max() <= 100  # a scale that people use has no more than ten steps
    return entries[["label"]].assign(value=scores.to_numpy() / (100 if is_percent else 1))


def _with_annotators(entries: pd.DataFrame, table: Table, name: str) -> pd.DataFrame:
    """A cell names the annotator of all its row's labels, or lists one for each."""
    cells = stacked(table, [name])
    first = next(iter(spellings(cells)), "")
    if not (first.startswith("[") or bare(name).endswith("s")):
        voters = cells["label"].cat.add_categories("").reindex(range(len(table)), fill_value="")
        return entries.assign(annotator=voters.array.take(entries.index))
    cells = split_cells(cells, table, Layout(classes=("",)))
    sizes = [np.bincount(part.index, minlength=len(table)) for part in (entries, cells)]
    if len(odd := np.flatnonzero((sizes[0] != sizes[1]) & (sizes[1] != 1))):
        raise ContentError(
            f"{table.place(int(odd[0]))} has {sizes[0][odd[0]]} votes but {sizes[1][odd[0]]} annotators."
        )
    return entries.assign(annotator=cells["label"].array.repeat(np.where(sizes[1] == 1, sizes[0], 1)[cells.index]))


def _without_abstentions(long: Long, table: Table, layout: Layout) -> pd.DataFrame:
    """Among votes, -1 is none unless the only other is 1. So are NA and its like, among numbers or given classes."""
    keys = {value_key(name): name for name in spellings(long.entries)}
    for key in keys.keys() & SHEET_ERRORS - layout.known:
        where = table.place(first_row(long.entries, keys[key]))
        raise ContentError(f"{where} holds the spreadsheet error {keys[key]} in place of a label. Correct or clear it.")
    marks = {layout.abstain or "-1"}
    if long.classes or not (long.kind == "votes" or len(layout.candidates) > 1):
        return without(long.entries, marks if layout.abstain else set())
    if layout.classes or are_whole_numbers(keys.keys() - marks):
        marks |= MISSING
    elif odd := sorted(keys[key] for key in keys.keys() & MISSING - marks):
        table.notes.warn(f"{odd} were read as classes. If they stand for no vote, pass abstain= or classes=.")
    if "-1" in keys and not (layout.classes or long.may_abstain):
        if keys.keys() - marks == {"1"}:
            marks.remove("-1")
        elif keys.keys() - marks == {"0", "1"}:
            table.notes.warn("A vote of -1 was read as no vote. If -1 is a class, pass classes= with it.")
    return without(long.entries, marks - layout.known | {layout.abstain or ""})
