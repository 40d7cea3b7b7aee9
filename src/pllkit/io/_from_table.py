"""Turns a table into :class:`Data`."""

from dataclasses import replace

from pllkit.io._across import Listed, read_across
from pllkit.io._cells import Picks, split_cells, whole_cells
from pllkit.io._classes import candidate_set, class_ids, find_classes, match_classes, one_label_each, tally
from pllkit.io._data import Data
from pllkit.io._features import read_features
from pllkit.io._headers import bare, spelling_key
from pllkit.io._numbers import MISSING
from pllkit.io._request import ContentError, Request
from pllkit.io._roles import find_candidates, find_plain_label, find_results, find_truth
from pllkit.io._table import Table


def from_table(table: Table, request: Request) -> Data:
    num_rows = len(table.frame)
    if not num_rows:
        raise ContentError("it has a header but no rows.")
    taken = {table.find("ignore", name) for name in request.ignore or ()}
    truth_at = None if request.truth is None else table.find("truth", request.truth)
    reserved = taken | {truth_at} | {table.find("features", name) for name in request.features or ()}
    free = [position for position in range(len(table.names)) if position not in reserved]
    if results := [position for position in find_results(table) if position in free]:
        request.notes.append(f"The columns {table.named(results)} are earlier results, and are only carried along.")
        taken.update(results)
        free = [position for position in free if position not in results]
    if request.candidates is None:
        positions = find_candidates(table, free)
        request.notes.append(f"Candidates were read from {table.named(positions)}.")
    else:
        positions = list(dict.fromkeys(table.find("candidates", name) for name in request.candidates))
    free = [position for position in free if position not in positions]
    listed = _read_candidates(table, positions, request)

    truth_at = find_truth(table, free) if truth_at is None else truth_at
    labels = None if truth_at is None else _read_labels(table, truth_at, listed.picks, request)
    if listed.in_order:
        classes = request.classes or tuple(listed.picks.spellings)
        if len(set(classes)) < len(classes):
            raise ContentError(f"the columns {table.named(positions)} name a class twice; rename or join them.")
    elif labels is None or _are_ids(labels, listed.picks):
        classes = find_classes(listed.picks, request)
    else:  # a true label that is never a candidate is a class all the same
        classes = find_classes(Picks.join([listed.picks, labels]), request)
    if truth_at is None and (truth_at := find_plain_label(table, free, classes)) is not None:
        labels = whole_cells(table.column(truth_at), table.place)

    picks = listed.picks
    ids = class_ids(picks, classes, table.place, request)
    candidates = candidate_set(picks.rows, ids, num_rows, classes, table.place, request)
    truth = None
    if labels is not None and truth_at is not None:
        truth = one_label_each(labels.rows, class_ids(labels, classes, table.place, request), num_rows, table.place)
        positions = [*positions, truth_at]
        if request.truth is None:
            request.notes.append(f"True labels were read from {table.named([truth_at])}; pass ignore= if they are not.")
    features = read_features(_without_tool_columns(table, request), taken.union(positions), request)
    return Data(
        candidates,
        features.values,
        features.names,
        truth,
        tally(picks.rows, ids, candidates.shape) if listed.are_votes else None,
        table=table.frame,
        _style=replace(table.style, decimal=features.decimal, label_columns=frozenset(positions)),
    )


def _read_candidates(table: Table, positions: list[int], request: Request) -> Listed:
    if len(positions) > 1:
        return read_across(table, positions, request)
    name = table.names[positions[0]]
    picks = split_cells(table.column(positions[0]), table.place, request)
    spellings = {spelling.strip() for spelling in picks.spellings}
    if spellings in ({"0", "1"}, {"True", "False"}, {"true", "false"}) and len(picks.rows) > 2 * len(table.frame):
        return _from_masks(table, picks, request)
    if name in spellings:
        request.warn(f"{name!r} is both the column's name and a class. Is the header repeated among the rows?")
    return Listed(picks, are_votes=name in table.ballots or bare(name) == "votes")


def _from_masks(table: Table, picks: Picks, request: Request) -> Listed:
    """Read cells such as ``[1, 0, 1]``, which mark the classes by position."""
    width, extra = divmod(len(picks.rows), len(table.frame))
    if (
        extra
        or (picks.rows.reshape(-1, width) != picks.rows[::width, None]).any()
        or bare(request.candidates) == "votes"
    ):
        return Listed(picks, are_votes=True)
    marked = match_classes(picks, ("1", "true"))[picks.codes] >= 0
    rows, places = marked.reshape(-1, width).nonzero()
    request.notes.append(f"Each cell was read as a mask over {width} classes.")
    request.classes = request.classes or tuple(range(width))
    if len(request.classes) != width:
        raise ContentError(f"each cell marks {width} classes, but classes= has {len(request.classes)} names.")
    return Listed(Picks(rows, places, list(map(str, request.classes))))


def _read_labels(table: Table, position: int, candidates: Picks, request: Request) -> Picks:
    """Read true labels. NA and its like are blanks here unless they are classes."""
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


def _without_tool_columns(table: Table, request: Request) -> Table:
    """Label Studio's flat exports (CSV and JSON-MIN) put their own numbers beside the data."""
    if "annotation_id" not in table.names:
        return table
    if "id" in table.names and table.column(table.names.index("id")).astype(str).duplicated().any():
        request.warn("A task has a row for each annotation here. Export as JSON to join them into one row of votes.")
    return replace(table, bookkeeping=table.bookkeeping | {"annotator", "lead_time"})
