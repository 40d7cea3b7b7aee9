"""Finds the columns that the user has not named, by their usual names. Where that leaves a doubt, it asks."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pllkit.io._arguments import Layout
from pllkit.io._cells import spelt
from pllkit.io._errors import ContentError
from pllkit.io._names import (
    ANNOTATORS,
    CANDIDATES,
    ITEMS,
    ONE_LABEL,
    ONE_VOTE,
    bare,
    names_a_rule,
    names_a_voter,
    names_an_id,
)
from pllkit.io._numbers import Numbers
from pllkit.io._presets import only_one
from pllkit.io._table import HEAD_ROWS, Table

_NUMBERED_LABEL = re.compile(r"(.*label|candidate|choice|top|guess)\d+")
_PEOPLE = re.compile(rf"(?i)(?<![a-z])({'|'.join(ANNOTATORS)}|user|participant|who)[\W_]?(id|name)?$")
_SCORE_WORDS = ("score", "confidence", "probability", "prob")
_FIRST_VOTES = 2 / 3  # in a table of votes, at least this share of rows is an annotator's first on the item


def numbered_cells(table: Table, names: Any) -> Any:
    """Number the rows in order of first appearance, so that those with equal cells share one. A blank gives -1."""
    codes = pd.DataFrame({name: spelt(table[name]).cat.codes for name in names})
    numbers = codes.groupby(list(codes), sort=False).ngroup() if len(names) > 1 else codes.iloc[:, 0]
    return np.where(codes.min(axis=1) < 0, -1, numbers.astype(np.int64))


def with_votes_found(table: Table, layout: Layout, free: list[str]) -> Layout:
    """Rows are votes if there is a usual column of annotators, and a usual one of items that repeats with others."""
    stems = {bare(name).removesuffix("id"): name for name in reversed(free) if bare(name)}
    annotator = layout.annotator or next((stems[stem] for stem in ANNOTATORS if stem in stems), None)
    if layout.item or annotator is None:
        return replace(layout, annotator=annotator)
    voters = numbered_cells(table, [annotator])
    for item in (stems[stem] for stem in ITEMS if stem in stems):
        items = numbered_cells(table, [item])
        pairs = len(pd.unique(items * (voters.max() + 2) + voters))
        if items.max() + 1 < (items >= 0).sum() and pairs >= _FIRST_VOTES * len(table):
            return replace(layout, item=(item,), annotator=annotator)
    return layout


def find_candidates(table: Table, layout: Layout, free: list[str]) -> tuple[str, ...]:
    for names in (*CANDIDATES, ONE_VOTE if layout.item else ()):
        if found := [name for name in free if bare(name) in names]:
            return only_one(found, "candidates")
    voters = [name for name in free if names_a_voter(name) and re.search(r"(\d|[\W_][a-zA-Z])$", name)]
    voters = [name for name in free if name in voters or names_a_rule(name) or _NUMBERED_LABEL.fullmatch(bare(name))]
    if len(voters) > 1:
        return tuple(voters)
    found = [name for name in free if bare(name) in ONE_LABEL or (layout.item and len(free) == 1)]
    if layout.item and not found:  # the column on which an item's annotators differ
        count = numbered_cells(table, layout.item).max()
        found = [
            name for name in free if not names_an_id(name) and numbered_cells(table, [*layout.item, name]).max() > count
        ]
    if found:
        return only_one(found, "candidates")
    raise ContentError(
        f"cannot tell which column holds the candidates; pass candidates= with one or more of {table.choices()}."
        " If those are data, add a header. If the texts have no labels yet, pllkit propose makes some."
    )


def find_scores(table: Table, layout: Layout, free: list[str]) -> tuple[str, ...]:
    """``score_2`` goes with ``label_2``, ``scores`` with ``labels``, and ``confidence`` with ``label``."""
    found: list[str] = []
    for name in layout.candidates:
        names = [re.sub(r"(?i)label(?=[^.]*$)", word, name) for word in _SCORE_WORDS]
        names += [f"{name}_{word}" for word in _SCORE_WORDS]
        names = [table.find("scores", other) for other in names if other != name and table.has(other)]
        found += [other for other in names if other in free or other not in table.columns][:1]
    if len(found) < len(layout.candidates):
        return ()
    first = [Numbers(table[name]) for name in found[:2]]
    if len(first) > 1 and all(column.is_numbers for column in first):
        best, second = (column.read(name, table.place, ",") for column, name in zip(first, found, strict=False))
        if (best < second).sum() > (best > second).sum():
            readings: dict[str, Any] = {"the order counts": {"ranked": True}, "the scores": {"scores": found}}
            raise ContentError(f"the labels under {layout.candidates[0]!r} have the lower scores.", readings)
    return () if found[0].lower() == "score" else tuple(found)  # which may as well be a feature


def refuse_hidden_votes(table: Table, free: list[str], annotator: str | None) -> None:
    """With one label a row, refuse what looks like a vote or a guess a row, since its items would be torn apart."""
    head = table.take(range(min(len(table), 100 * HEAD_ROWS)))
    for who in [annotator] if annotator else filter(_PEOPLE.search, free[:HEAD_ROWS]):
        others = [name for name in free[:HEAD_ROWS] if name != who]
        for item in filter(None, [*([name] for name in others), others]):
            items = numbered_cells(head, item)
            repeat = items.min() >= 0 and items.max() + 1 <= _FIRST_VOTES * len(head)
            if repeat and numbered_cells(head, [*item, who]).max() + 1 >= 0.9 * len(head):  # a person may vote twice
                votes = {"item": item if item[1:] else item[0], "annotator": who}
                readings: dict[str, dict[str, Any]] = {"each row is one vote": votes, "not": {"ignore": who}}
                raise ContentError(f"the columns {[*item, who]} repeat as items and annotators do.", readings)
    for name in (name for name in free if bare(name) in _SCORE_WORDS):
        if (numbers := Numbers(head[name])).is_numbers and not (np.abs(numbers.read(name, head.place, ".")) > 1).any():
            problem = f"{name!r} may hold the labels' scores. If an item has several rows, pass item= too."
            raise ContentError(problem, {"it does": {"scores": name}, "it is a feature": {"features": name}})
