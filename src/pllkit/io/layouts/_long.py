"""Tables with one row a vote. They become one row an item, with the item's votes in one cell."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from pllkit.candidates import Ints
from pllkit.io._headers import (
    ABOUT_LABELLING,
    ANSWER_NAMES,
    CANDIDATE_NAMES,
    TRUTH_NAMES,
    bare,
    names_an_id,
    spelling_key,
)
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table
from pllkit.io.layouts._across import read_labels
from pllkit.io.layouts._cells import whole_cells
from pllkit.io.layouts._classes import class_ids
from pllkit.io.layouts._column import without_abstentions
from pllkit.io.layouts._items import find_item_and_annotator, number_cells, tidy_ids
from pllkit.io.layouts._objects import ballot, holds_ballots, to_json
from pllkit.io.layouts._results import find_results
from pllkit.io.layouts._roles import about_labels, find_candidates, only

_ITEMS_SAMPLED = 1000  # enough to show most columns that differ between votes, without a pass over all rows
_IF_NOT_VOTES = " If the rows are not votes, pass ignore= with the column of annotators."

# For each item, a row that has its value in some column; or else two rows of one item that disagree.
Shared = Ints | tuple[int, int]


def one_row_an_item(table: Table, request: Request) -> tuple[Table, Request]:
    """Gather the votes if the table has one row a vote. Return it with the request as it applies to the result."""
    request = _without_gathered_columns(table, request)
    item, annotator = find_item_and_annotator(table, request)
    items = np.arange(len(table.frame)) if item is None else _number_items(table, item)
    asked = request.item is not None or request.annotator is not None
    if items.max() + 1 == len(items) and (annotator is None or not asked):
        ids = {table.names[position] for position in (item, annotator) if position is not None}
        named = table.item if item is None else table.names[item]
        return replace(table, item=named, bookkeeping=table.bookkeeping | ids), request
    return _gather(table, items, item, annotator, request)


def _without_gathered_columns(table: Table, request: Request) -> Request:
    """Let the arguments for a table of votes serve for the sheet that was written from it, which lacks some columns."""
    several = request.candidates if len(request.candidates or ()) > 1 else None
    asked = [request.annotator, *(request.ignore or ()), *(several or ())]
    absent = [name for name in asked if name is not None and not table.has(name)]
    if not absent or not (find_results(table) or any(holds_ballots(table, i) for i in range(len(table.names)))):
        return request
    return replace(
        request,
        annotator=None if request.annotator in absent else request.annotator,
        ignore=[name for name in request.ignore or () if name not in absent],
        candidates=None if several and set(several) <= set(absent) else request.candidates,
    )


def _number_items(table: Table, item: int) -> Ints:
    items = number_cells(table.column(item))
    if items.min() < 0:
        raise ContentError(
            f"{table.place(int(items.argmin()))} is blank under {table.names[item]!r}, so it is not known what that"
            " vote is about. Fill it in, or pass item= with another column."
        )
    return items


def _gather(
    table: Table, items: Ints, item: int | None, annotator: int | None, request: Request
) -> tuple[Table, Request]:
    others = [position for position in range(len(table.names)) if position not in (item, annotator)]
    shared = {position: _shared_cells(table.column(position), items) for position in others}
    varying = [position for position in others if isinstance(shared[position], tuple)]
    if request.candidates is None:
        positions = _find_votes(table, others, varying, request)
    else:
        positions = list(dict.fromkeys(table.find("candidates", name) for name in request.candidates))
    if clash := [position for position in positions if position in (item, annotator)]:
        raise ContentError(f"candidates= names {table.named(clash)}, which is the column of items or of annotators.")
    _check_shared(table, shared, request)
    with about_labels(table, positions):
        cells = _vote_cells(table, positions, items, annotator, request)
    name = table.names[positions[0]] if len(positions) == 1 else "votes"
    _, first = np.unique(items, return_index=True)
    columns = [] if item is None else [table.column(item).iloc[first]]
    for position in others:
        if position == positions[0]:
            columns.append(pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells, pa.large_string())), name=name))
        elif position not in positions and position not in varying:
            columns.append(table.column(position).iloc[shared[position]])
    frame = pd.concat([column.reset_index(drop=True) for column in columns], axis=1)

    by = "" if annotator is None else f" by {table.names[annotator]!r}"
    on = "" if item is None else f" on {table.names[item]!r}"
    request.notes.append(
        f"Each row was read as a vote in {table.named(positions)}{by}{on}, which gave {len(frame):,} items."
        + ("" if request.item or request.annotator else _IF_NOT_VOTES)
    )
    _announce_dropped(table, {i: shared[i] for i in varying if i not in positions}, request)
    gathered = replace(
        table,
        frame=frame,
        place=lambda row: table.place(int(first[row])),
        ballots=frozenset({name}),
        widths=None,
        derived=0,
        rejected=None if table.rejected is None else np.bincount(items, ~table.rejected) == 0,
        item=None if item is None else table.names[item],
    )
    ignore = list(filter(gathered.has, request.ignore or ()))
    return gathered, replace(request, candidates=[name], ignore=ignore, annotator=None)


def _check_shared(table: Table, shared: dict[int, Shared], request: Request) -> None:
    """A column that was asked for cannot be left out, so it must be the same for all of an item's votes."""
    for argument in ("truth", "features", "text", "image", "checked"):
        names = getattr(request, argument) or []
        for name in filter(table.has, [names] if isinstance(names, str) else names):
            if isinstance(rows := shared.get(table.find(argument, name)), tuple):
                raise ContentError(
                    f"{argument}= names {name!r}, which differs between {table.place(rows[0])} and"
                    f" {table.place(rows[1])}, though both are votes on one item."
                )


def _announce_dropped(table: Table, clashes: dict[int, Shared], request: Request) -> None:
    """Warn where nobody asked for votes, and the columns might have been features."""
    ignored = {table.find("ignore", name) for name in request.ignore or ()}
    if not (dropped := [position for position in clashes if position not in ignored]):
        return
    note = (
        f"The columns {table.named(dropped)} differ between an item's votes, and were left out. The first differs on"
        f" {' and '.join(map(table.place, clashes[dropped[0]]))}."
    )
    names = (table.names[position] for position in dropped)
    expected = all(name in table.bookkeeping or names_an_id(name) or ABOUT_LABELLING.search(name) for name in names)
    if expected or request.item or request.annotator:
        request.notes.append(note)
    else:
        request.warn(note + _IF_NOT_VOTES)


def _shared_cells(column: pd.Series, items: Ints) -> Shared:
    """Find whether all of an item's votes have the same cell. A blank agrees with any."""
    early = np.flatnonzero(items < _ITEMS_SAMPLED)
    if len(early) < len(items) and isinstance(rows := _shared_cells(column.iloc[early], items[early]), tuple):
        return int(early[rows[0]]), int(early[rows[1]])
    codes = number_cells(column)
    filled = np.flatnonzero(codes >= 0)
    _, chosen = np.unique(items, return_index=True)
    present, first = np.unique(items[filled], return_index=True)
    chosen[present] = filled[first]
    differing = filled[codes[filled] != codes[chosen[items[filled]]]]
    return (int(chosen[items[differing[0]]]), int(differing[0])) if len(differing) else chosen


def _find_votes(table: Table, others: list[int], varying: list[int], request: Request) -> list[int]:
    """The column with a usual name, and among several the one on which annotators differ."""
    spoken_for = [request.truth, request.text, request.image, request.checked, *(request.ignore or ())]
    taken = {spelling_key(name) for name in [*spoken_for, *(request.features or ())] if name is not None}
    free = [i for i in others if spelling_key(table.names[i]) not in taken and bare(table.names[i]) not in TRUTH_NAMES]
    usual = ANSWER_NAMES.union(*CANDIDATE_NAMES)
    named = [i for i in free if table.names[i] in table.answers] or [i for i in free if bare(table.names[i]) in usual]
    unnamed = [i for i in free if table.names[i] not in table.bookkeeping and not names_an_id(table.names[i])]
    differing = [position for position in unnamed if position in varying]
    if found := [position for position in named if position in varying] or named:
        return [only(table, found, "candidates")]
    return differing if len(differing) == 1 else find_candidates(table, free, request)


def _vote_cells(table: Table, positions: list[int], items: Ints, annotator: int | None, request: Request) -> list[str]:
    """Spell each item's votes: by annotator, or else as a list."""
    listed = read_labels(table, positions, asked := replace(request, on_empty="full"))  # a blank vote is no vote
    request.classes = request.classes or (asked.classes if table.style.class_labels else None)
    picks = listed.picks if listed.in_order else without_abstentions(listed.picks, request)
    if not request.classes and request.abstain is None and "-1" in set(listed.picks.spellings) - set(picks.spellings):
        request.warn("A vote of -1 was read as no vote. If -1 is a class, pass classes= with it.")
    if listed.kind == "scores":
        raise ContentError(f"{table.named(positions)} holds scores, which cannot be gathered as votes.")
    if request.classes:  # while the line of each vote is still known
        class_ids(picks, request.classes, table.place, request)
    if picks.values is not None:
        picks = picks.keep(np.repeat(np.arange(len(picks.rows)), picks.values.astype(np.int64)))
    picks = picks.by_row()
    picks = picks.keep(np.argsort(items[picks.rows], kind="stable"))
    labels = np.array([spelling.strip() for spelling in picks.spellings], object)[picks.codes].tolist()
    spans = list(pairwise(np.searchsorted(items[picks.rows], np.arange(items.max() + 2)).tolist()))
    if annotator is not None:
        cells = whole_cells(table.column(annotator), table.place)
        names = np.full(len(items), "", object)
        names[cells.rows] = tidy_ids(cells.spellings)[cells.codes]
        voters = names[picks.rows].tolist()
        if "" in voters:
            request.notes.append(f"Votes with a blank {table.names[annotator]!r} count as those of one annotator.")
    elif listed.annotators is not None and picks.sources is not None:
        voters = np.array(list(map(str, listed.annotators)), object)[picks.sources].tolist()
    else:
        return [to_json(labels[a:b]) for a, b in spans]
    return [ballot(zip(voters[a:b], labels[a:b], strict=True)) for a, b in spans]
