"""Leads a table to :class:`Data`: settles the columns' roles, reads the labels, and then the rest."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pllkit._checks import first_few
from pllkit.candidates import Classes, Ints
from pllkit.io._arguments import WHOLE, Layout, Roles
from pllkit.io._cells import plain, spelt
from pllkit.io._data import Data
from pllkit.io._errors import ContentError
from pllkit.io._features import asked_features, read_content, unasked_features, with_wildcards
from pllkit.io._gather import gathered, gathered_name
from pllkit.io._layouts import as_long, stacked
from pllkit.io._lists import split_cells
from pllkit.io._long import (
    Long,
    annotate,
    candidate_set,
    class_ids,
    find_classes,
    match_classes,
    one_label_each,
    spellings,
    with_leaves,
    without,
)  # fmt: skip
from pllkit.io._names import MISSING, ONE_LABEL, TRUTH, are_whole_numbers, bare, stem, value_key
from pllkit.io._objects import holds_ballots
from pllkit.io._presets import only_one, with_flat_rows, with_preset, without_taxonomy
from pllkit.io._roles import find_candidates, find_scores, numbered_cells, refuse_hidden_votes, with_votes_found
from pllkit.io._sheet import SETTINGS, WRITTEN, find_results, read_checked, read_review, warn_of_edits
from pllkit.io._table import HEAD_ROWS, Table

_FEW_CLASSES = 20  # so many may be real however few the rows


def from_table(table: Table, layout: Layout, roles: Roles, decimal: str | None, folder: Path) -> Data:
    """``folder`` is where the relative paths of images start."""
    if not len(table):
        raise ContentError("it has a header but no rows.")
    table, layout, roles = with_flat_rows(table, layout, roles)
    results = find_results(table)
    if results:
        layout, roles = _for_a_sheet(table, layout, roles)
    layout, roles = _settled(table, *with_preset(table, layout, roles), results)
    results = {key: name for key, name in results.items() if name not in (*layout.columns, *roles.columns)}
    if roles.checked and stem(roles.checked) == "checked":  # the answers go on being written there
        results.setdefault("checked", roles.checked)
    table, long, classes, names = _read_items(table, layout, roles)
    layout = replace(layout, candidates=names)
    free = _free(table, layout, roles, results)
    if len(long.entries) == len(table) and not (results or layout.item or layout.scores):
        refuse_hidden_votes(table, free, layout.annotator)

    candidates = candidate_set(long, (len(table), classes), layout, table.place, table.notes)
    items = spelt(table[layout.item[0]]).tolist() if len(layout.item) == 1 else None
    annotations = annotate(long, len(table), classes, items)
    if roles.truth is None and long.kind != "scores":  # a label beside scores is the best of them
        roles = replace(roles, truth=_plain_label(table, free, classes))
    for name in (name for name in free if results and "checked" not in results and stem(name) == "checked"):
        if (match_classes(spelt(table[name]).cat.categories, classes, or_ids=False) >= 0).any():  # it has no review
            results["checked"] = name
    answers = list(dict.fromkeys(filter(None, [roles.checked, results.get("checked")])))
    checked, unsure = read_checked(table, answers, classes, or_ids=are_whole_numbers(spellings(long.entries)))
    warn_of_edits(table, results, candidates, checked)
    if carried := [name for key, name in results.items() if key not in ("review", "checked", SETTINGS, WRITTEN)]:
        table.notes.add(f"The columns {first_few(carried, 8)} are earlier results, and nothing in them is read.")
    if "checked" in results and checked.max() >= 0:
        table.notes.add(f"Checked labels were read from {answers}: {(checked >= 0).sum():,}.")

    is_plain = annotations is None and not (roles.text or roles.image or layout.free_text)
    features = _features(table, roles, _free(table, layout, roles, results), is_plain)
    labels = [*layout.candidates, *answers, roles.truth or ""]
    not_own = {*results.values(), roles.text, roles.image, *map(table.start_of, [*labels, *layout.score_columns])}
    return Data(
        candidates,
        annotations,
        truth=_read_truth(table, roles.truth, layout, classes),
        checked=checked if roles.checked or checked.max() >= 0 else None,
        unsure=unsure,
        review=read_review(table, results["review"]) if "review" in results else None,
        result_columns=tuple(name for name in table.columns if name in results.values()),
        _own_places=tuple(place for place, name in enumerate(table.columns) if name not in not_own),
        **read_content(table, roles, features, labels, decimal, folder),
    )


def _free(table: Table, layout: Layout, roles: Roles, results: dict[str, str]) -> list[str]:
    """The columns that have no role yet."""
    taken = [*layout.columns, *layout.item, *(one.column for one in layout.where), *roles.columns, *roles.ignore]
    starts = {*map(table.start_of, taken), *results.values()}
    return [name for name in table.columns if name not in starts]


def _for_a_sheet(table: Table, layout: Layout, roles: Roles) -> tuple[Layout, Roles]:
    """Let the arguments for a table of votes serve for the sheet that was written from it, which lacks some columns."""
    lacks_columns = not all(map(table.has, layout.columns))
    if not (table.has(gathered_name(layout)) and (lacks_columns or layout.item)):
        return layout, roles
    if lacking := [one.column for one in layout.where if not table.has(one.column)]:
        table.notes.add(f"The sheet has no columns {lacking}, and holds the votes that passed.")
    if lacks_columns:
        layout = replace(layout, candidates=(gathered_name(layout),), annotator=None, keys=None)
        layout = replace(layout, scores=bool(layout.scores))
    where = tuple(one for one in layout.where if table.has(one.column))
    return replace(layout, where=where), replace(roles, ignore=tuple(filter(table.has, roles.ignore)))


def _settled(table: Table, layout: Layout, roles: Roles, results: dict[str, str]) -> tuple[Layout, Roles]:
    """Give each name as the table has it, and find the columns that were not named."""

    def found(argument: str, names: Any) -> Any:
        if isinstance(names, tuple):
            return tuple(dict.fromkeys(table.find(argument, name) for name in with_wildcards(table, names)))
        return table.find(argument, names) if isinstance(names, str) else names

    roles = Roles(**{argument: found(argument, names) for argument, names in vars(roles).items()})
    names = {name: found(name, getattr(layout, name)) for name in ("candidates", "item", "annotator", "scores")}
    where = tuple(one._replace(column=found("where", one.column)) for one in layout.where)
    layout = replace(layout, where=where, as_asked=layout.candidates, **names)
    if clash := {*layout.candidates} & {*layout.item, layout.annotator, roles.checked, *(roles.features or ())}:
        raise ContentError(f"{clash.pop()!r} holds the candidates, and cannot have another role too.")
    if roles.truth is None:
        truth = only_one([name for name in _free(table, layout, roles, results) if bare(name) in TRUTH], "truth")
        roles = replace(roles, truth=next(iter(truth), None))
    if not results:
        layout = with_votes_found(table, layout, _free(table, layout, roles, results))
    free = _free(table, layout, roles, results)
    if not layout.candidates:
        ballots = tuple(name for name in free if results and holds_ballots(table[name]))
        layout = replace(layout, candidates=ballots if len(ballots) == 1 else find_candidates(table, layout, free))
        table.notes.add(f"Candidates were read from {first_few(layout.candidates, 12)}.")
    if results and not layout.keys and holds_ballots(table[layout.candidates[0]]):
        layout = replace(layout, keys="annotators")
    is_open = not (layout.scores or layout.ranked or layout.annotator or layout.keys)
    if is_open and (scores := find_scores(table, layout, free)):
        layout = replace(layout, scores=scores)
        table.notes.add(f"The labels' scores were read from {list(scores)}; pass ignore= if they are not.")
    if layout.candidates[0] not in table.columns:  # a program wrote these, with numbers of its own
        layout = replace(layout, separator=layout.separator or WHOLE)
        roles = replace(roles, features=roles.features or ())
    return replace(layout, classes=layout.classes or table.classes.get(layout.candidates[0])), roles


def _passing(table: Table, layout: Layout) -> tuple[Table, Table, Ints]:
    """The rows that have a vote which passes ``where``, those votes, and the row of each."""
    start = table.start_of(layout.candidates[0])
    inside = [one.column for one in layout.where if table.start_of(one.column) == start]
    votes, rows = table.elements([*layout.columns, *inside])
    passes = np.ones(len(votes), bool)
    for name, values, negated in layout.where:
        elements, owners = (votes, rows) if name in inside else table.elements([name])
        cells = spelt(elements[name]).cat
        flags = np.array([(value_key(cell) in values) != negated for cell in [*cells.categories, ""]])[cells.codes]
        passes &= flags if name in inside else np.isin(rows, owners[flags])
        if not passes.any():
            raise ContentError(f"where= leaves no row; {name!r} holds {first_few(sorted(cells.categories), 12)}.")
        if not flags.all():
            table.notes.add(f"Votes or rows left out for their {name!r}: {(~flags).sum():,} of {len(flags):,}.")
    if passes.all():
        return table, votes, rows
    kept, rows = np.unique(rows[passes], return_inverse=True)
    return table.take(kept), votes.take(np.flatnonzero(passes)), rows


def _read_items(table: Table, layout: Layout, roles: Roles) -> tuple[Table, Long, Classes, tuple[str, ...]]:
    """Return one row an item, its labels with their class ``id``, the classes, and the columns that hold the labels."""
    table, votes, rows = _passing(table, layout)
    name = layout.candidates[0]
    votes = replace(votes, frame=votes.frame.reset_index(drop=True).assign(**{name: without_taxonomy(votes[name])}))
    items = numbered_cells(table, layout.item) if layout.item else np.arange(len(table))
    if items.min() < 0:
        problem = f"{table.place(int(items.argmin()))} is blank under {list(layout.item)}"
        raise ContentError(f"{problem}, so it is not known what that vote is about. Fill it in, or pass another item=.")
    items = pd.factorize(items)[0]
    is_long = items.max() + 1 < len(table)
    long = as_long(votes, replace(layout, on_empty="full") if is_long else layout, are_votes=is_long)
    leaves = with_leaves(long, layout)
    classes = layout.classes or long.classes or _found_classes(table, long, leaves, roles.truth, votes[name])
    entries = long.entries.assign(id=class_ids(long.entries, classes, votes.place))
    long.entries = entries.set_axis(items[rows[entries.index]]).sort_index(kind="stable")
    if layout.annotator:  # in order of first appearance, as they will be in a sheet that is written from this
        voters = long.entries["annotator"]
        long.entries["annotator"] = voters.cat.set_categories(voters.unique().tolist())
    if not is_long:
        return table, long, classes, layout.candidates
    return gathered(table, items, long, layout, roles), long, classes, (gathered_name(layout),)


def _found_classes(table: Table, long: Long, leaves: Counter[str], truth: str | None, cells: pd.Series) -> Classes:
    """A true label need never be a candidate."""
    counts = +Counter(long.entries["label"].value_counts().to_dict()) + leaves
    if truth is not None:
        labels = spellings(_true_labels(table, truth, Layout(), set(map(value_key, counts))))
        if are_whole_numbers(map(value_key, counts)) or not are_whole_numbers(map(value_key, labels)):  # or else ids
            counts.update(labels)
    are_typed = not any(isinstance(value, str) for value in cells.head(HEAD_ROWS).map(plain).explode())
    classes = find_classes(counts, are_typed, table.notes)
    if len(classes) > max(_FEW_CLASSES, len(table) / 2) + len(leaves):
        raise ContentError(
            f"its {len(table):,} rows have {len(classes):,} classes, such as {classes[0]!r:.40}, which look like texts"
            " or ids. Pass candidates= with another column, or classes=, and free_text=True for written-out answers."
        )
    return classes


def _true_labels(table: Table, name: str, layout: Layout, known: set[str]) -> pd.DataFrame:
    """NA and its like are blanks here unless they are classes."""
    separator = WHOLE if any(set(key) & set(";|") for key in known) else ";"
    entries = split_cells(stacked(table, [name]), table, Layout(separator=separator, classes=layout.classes or ("",)))
    return without(entries, (MISSING | {"-1"}) - known)


def _plain_label(table: Table, free: list[str], classes: Classes) -> str | None:
    """A column called "label" or the like holds the truth if all its cells are classes. As a feature it would leak."""
    for name in (name for name in free if bare(name) in ONE_LABEL | {"y"}):
        cells = spelt(table[name]).cat.categories
        if len(cells) and match_classes(cells, classes, or_ids=False).min() >= 0:
            return name
    return None


def _read_truth(table: Table, name: str | None, layout: Layout, classes: Classes) -> Any:
    if name is None:
        return None
    labels = _true_labels(table, name, layout, set(map(value_key, classes)))
    truth = one_label_each(labels.index, class_ids(labels, classes, table.place), len(table), table.place)
    hint = " To keep them and learn from them, pass checked= with it." if 0 < len(labels) < len(table) else ""
    table.notes.add(f"{name!r} has {len(labels):,} true labels, which are used only for scoring.{hint}")
    return truth


def _features(table: Table, roles: Roles, free: list[str], is_plain: bool) -> Any:
    """Beside votes, ranks, scores, texts or images, most numbers are ids, times or confidences, and must be named."""
    if roles.features:
        return asked_features(table, roles.features)
    is_plain = is_plain and roles.features is None
    features = unasked_features(table if is_plain else table.take(range(min(len(table), HEAD_ROWS))), free)
    numeric = {name if name in table.columns else name.rpartition("[")[0] for name in features}
    if not is_plain and numeric:
        left_out = first_few([name for name in free if name in numeric], 12)
        table.notes.add(f"The columns of numbers {left_out} were left out. To learn from them, pass features=.")
    elif carried := [name for name in free if name not in numeric and is_plain]:
        table.notes.add(f"The columns {first_few(carried, 12)} are carried along and are not features.")
    return features if is_plain else {}
