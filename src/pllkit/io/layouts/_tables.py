"""Turns a table into :class:`Data`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit.candidates import Annotations, CandidateSet, Classes
from pllkit.io._data import Data
from pllkit.io._headers import names_a_rule, names_a_voter, spelling_key, stem
from pllkit.io._numbers import MISSING
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table, cells_of, first_filled, refuse_formulas
from pllkit.io.layouts._across import read_labels
from pllkit.io.layouts._cells import split_cells, whole_cells
from pllkit.io.layouts._classes import (
    annotate,
    candidate_set,
    class_ids,
    find_classes,
    match_classes,
    one_label_each,
    tally,
)
from pllkit.io.layouts._column import has_repeats
from pllkit.io.layouts._content import read_images, read_texts
from pllkit.io.layouts._features import about_labelling, read_features
from pllkit.io.layouts._items import doubt_single_labels, name_annotators
from pllkit.io.layouts._long import one_row_an_item
from pllkit.io.layouts._paths import with_paths
from pllkit.io.layouts._picks import Listed, Picks, spell
from pllkit.io.layouts._results import SETTINGS, find_results, read_checked, read_review, read_unsure, warn_of_edits
from pllkit.io.layouts._roles import about_labels, check_header, find_candidates, find_plain_label, find_truth
from pllkit.io.layouts._scores import with_scores
from pllkit.io.layouts._tools import as_exported

_READ_RESULTS = ("review", "checked", SETTINGS)
_FEW_CLASSES = 20  # so many may be real however few the rows
_NUMBERING = re.compile(r"(?i)\d+(st|nd|rd|th)?|first|second|third|fourth|fifth")


class _Columns:
    """Hands out a table's columns, so that each has one role."""

    def __init__(self, table: Table, request: Request) -> None:
        self.table = table
        self.taken = {table.find("ignore", name) for name in request.ignore or ()}
        self.features = {table.find("features", name) for name in request.features or ()}

    @property
    def free(self) -> list[int]:
        return [i for i in range(len(self.table.names)) if i not in self.taken and i not in self.features]

    def asked(self, argument: str, name: str | None) -> list[int]:
        return self.take([] if name is None else [self.table.find(argument, name)])

    def take(self, positions: list[int]) -> list[int]:
        self.taken.update(positions)
        return positions


def from_table(table: Table, request: Request, folder: Path) -> Data:
    """``folder`` is where the relative paths of images start."""
    if not len(table.frame):
        raise ContentError("it has a header but no rows.")
    check_header(table)
    table, request = one_row_an_item(*with_paths(as_exported(table, request), request))
    num_rows = len(table.frame)
    columns = _Columns(table, request)
    image_at = columns.asked("image", request.image)
    content = columns.asked("text", request.text) + image_at
    truth_at = columns.asked("truth", request.truth)
    checked_at = columns.asked("checked", request.checked)
    positions = [at for name in request.candidates or () for at in columns.asked("candidates", name)]
    earlier = [i for i in find_results(table) if i not in {*content, *truth_at, *positions, *columns.features}]
    results = columns.take([i for i in earlier if i not in columns.taken or i in checked_at])
    if carried := [position for position in results if stem(table.names[position]) not in _READ_RESULTS]:
        request.notes.append(f"The columns {table.named(carried)} are earlier results, and nothing in them is read.")
    if not positions:
        positions = columns.take(find_candidates(table, columns.free, request))
        request.notes.append(f"Candidates were read from {table.named(positions)}.")
    positions = list(dict.fromkeys(positions))
    if clash := set(checked_at) & {*positions, *truth_at}:
        raise ContentError(f"checked= names {table.named(list(clash))}, which holds the candidates or the truth.")
    with about_labels(table, positions):
        listed, annotators_at = name_annotators(read_labels(table, positions, request), table, request)
        listed = _as_scores_or_ranks(columns, positions, listed, request)
        truth_at = truth_at or columns.take(find_truth(table, columns.free))
        labels = _read_true_labels(table, truth_at[0], listed.picks, request) if truth_at else None
        classes = _find_classes(table, listed, labels, request)
        ids = class_ids(listed.picks, classes, table.place, request)
        excused = listed.may_abstain or (False if table.rejected is None else table.rejected)
        candidates = candidate_set(listed.picks.rows, ids, num_rows, classes, table.place, request, excused)
    is_guess = listed.kind == "scores" and listed.in_order  # a label beside scores is the best of them
    if not (truth_at or is_guess) and (truth_at := columns.take(find_plain_label(table, columns.free, classes))):
        labels = whole_cells(table.column(truth_at[0]), table.place)
    truth = None if labels is None else _read_truth(table, truth_at[0], labels, classes, request)
    if listed.kind is None and len(ids) == num_rows and not results:
        doubt_single_labels(table, columns.free, request)

    checked, checked_at = _read_checked(columns, checked_at, results, listed, classes, request)
    warn_of_edits(table, results, candidates, checked, request)
    results = sorted({*results, *(i for i in checked_at if stem(table.names[i]) == "checked")})
    review_at = [position for position in results if stem(table.names[position]) == "review"]
    item_at = _find_item(table, listed, positions)
    items = None if item_at is None else [spell(cell).strip() for cell in cells_of(table.column(item_at))]
    annotations = annotate(listed, ids, num_rows, classes, request, items if listed.annotators is not None else None)
    bookkeeping = {table.names[position] for position in (item_at, annotators_at) if position is not None}
    votes, table = tally(annotations), replace(table, bookkeeping=table.bookkeeping | bookkeeping)
    if request.features is None and (
        annotations or content or table.derived or table.more_headers or request.free_text
    ):
        columns.take(about_labelling(table, columns.free, classes, _best(annotations, candidates, votes), request))
    features = read_features(table, columns.taken, request)
    return Data(
        candidates,
        features.values,
        features.names,
        truth,
        votes,
        table=table.own,
        annotations=annotations,
        texts=read_texts(table, request.text),
        images=read_images(table, request.image, folder),
        checked=checked,
        review=read_review(table, review_at[-1]) if review_at else None,
        result_columns=tuple(table.names[position] for position in results),
        _place=table.place,
        unsure=read_unsure(table, checked_at, checked),
        _style=replace(
            table.style,
            decimal=features.decimal,
            label_columns=frozenset([*positions, *truth_at, *checked_at, *content]),
            image_column=next((position for position in image_at if position < table.own.shape[1]), None),
            image_folder=folder,
        ),
    )


def _as_scores_or_ranks(columns: _Columns, positions: list[int], listed: Listed, request: Request) -> Listed:
    """A row never repeats a label among its scores or ranks, as it does among votes."""
    table, names = columns.table, columns.table.names_of(positions)
    if request.ranked and len(positions) == 1 and listed.annotators is not None:
        raise ContentError("it holds the votes of annotators, which have no order; leave out ranked=.")
    across = len(names) > 1 and listed.annotators is not None and not has_repeats(listed.picks)
    if table.answers or not (across or (listed.kind is None and not listed.in_order)):
        return listed
    listed, scores_at = with_scores(table, listed, positions, columns.free, request)
    numbered = len({_NUMBERING.sub("", name) for name in names}) == 1
    named = names_a_voter(names[0]) or names_a_rule(names[0])
    if not columns.take(scores_at) and across and numbered and not named and request.ranked is None:
        readings = {"they are guesses, best first": {"ranked": True}, "each is an annotator": {"ranked": False}}
        raise ContentError(f"the columns {table.named(positions)} never agree, so they may be ranked.", readings)
    return listed


def _best(annotations: Annotations | None, candidates: CandidateSet, votes: Any) -> Any:
    """Each row's majority or first label."""
    if votes is not None or annotations is None:
        return (candidates.to_numpy() if votes is None else votes).argmax(1)
    best = np.zeros(len(annotations), np.int64)
    best[annotations._entries.rows[::-1]] = annotations._entries.labels[::-1]
    return best


def _find_classes(table: Table, listed: Listed, labels: Picks | None, request: Request) -> Classes:
    if listed.in_order:
        classes = request.classes or tuple(listed.picks.spellings)
        if len(set(classes)) < len(classes):
            raise ContentError("the columns name a class twice; rename or join them.")
        return classes
    with_truth = labels is not None and not _are_ids(labels, listed.picks)  # a true label need never be a candidate
    classes = find_classes(Picks.join([listed.picks, labels]) if labels and with_truth else listed.picks, request)
    if request.classes is None and len(classes) > max(_FEW_CLASSES, len(table.frame) / 2):
        raise ContentError(
            f"its {len(table.frame):,} rows have {len(classes):,} classes, such as {classes[0]!r:.40}, which look like"
            " texts or ids. Pass classes= with the real ones, and free_text=True if the answers are written out."
        )
    return classes


def _read_true_labels(table: Table, position: int, candidates: Picks, request: Request) -> Picks:
    """NA and its like are blanks here unless they are classes."""
    refuse_formulas(table, position)
    classes = set(map(spelling_key, request.classes or candidates.spellings))
    labels = whole_cells(table.column(position), table.place).without((MISSING | {"-1"}) - classes)
    if any(spelling_key(name) not in classes and set(name) & set(";|[") for name in labels.spellings):
        return split_cells(table.column(position), table.place, request)
    return labels


def _are_ids(labels: Picks, candidates: Picks) -> bool:
    """Whether the true labels are numbers while the candidates are words."""
    return all(name.strip().isdigit() for name in labels.spellings) and not any(
        name.strip()[:1].isdigit() for name in candidates.spellings
    )


def _read_truth(table: Table, position: int, labels: Picks, classes: Classes, request: Request) -> NDArray[np.int64]:
    ids = class_ids(labels, classes, table.place, request)
    truth = one_label_each(labels.rows, ids, len(table.frame), table.place)
    if request.truth is None:
        request.notes.append(f"True labels were read from {table.named([position])}; pass ignore= if they are not.")
    if 0 < (known := int((truth >= 0).sum())) < len(truth):
        request.notes.append(
            f"The column {table.names[position]!r} has a label in {known:,} of {len(truth):,} rows, and is used only"
            " for scoring. To keep those labels and learn from them, pass checked= with it."
        )
    return truth


def _read_checked(
    columns: _Columns, asked: list[int], results: list[int], listed: Listed, classes: Classes, request: Request
) -> tuple[NDArray[np.int64] | None, list[int]]:
    """Read the column asked for and our own, so that no answer is lost. Return the labels and their columns."""
    table = columns.table
    ids = all(name.strip().isdigit() for name in listed.picks.spellings)
    own = [position for position in results if stem(table.names[position]) == "checked"]
    own += [position for position in columns.free if table.names[position] == table.checked]
    for position in columns.free if results and not own else ():  # its review was cleared, or there was none
        if stem(table.names[position]) == "checked":
            cells = whole_cells(table.column(position), table.place)
            named = match_classes(cells, classes, ids=False) >= 0
            own += [position] * bool(named.any() and (len(cells.rows) < len(table.frame) or not ids))
    own = columns.take([position for position in own if position not in asked])
    if not asked and not own:
        return None, []
    checked = read_checked(table, [*asked, *own], classes, ids=ids)
    if not asked and checked.max() < 0:
        return None, own
    if own:
        request.notes.append(f"Checked labels were read from {table.named([*asked, *own])}: {(checked >= 0).sum():,}.")
    return checked, [*asked, *own]


def _find_item(table: Table, listed: Listed, positions: list[int]) -> int | None:
    """A sheet that was written from a table of votes has its items first, under any name."""
    if table.item is not None:
        return table.find("item", table.item)
    first = first_filled(table.column(positions[0]))
    is_gathered = isinstance(first, str) and (first[0] == "{" or (first[0] == "[" and bool(find_results(table))))
    if listed.kind != "votes" or 0 in positions or listed.may_abstain or not is_gathered:
        return None
    cells = [spell(cell).strip() for cell in cells_of(table.column(0))]
    is_measured = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in cells)
    return 0 if len(set(cells)) == len(cells) and not is_measured else None
