"""Finds the columns that say what a vote is about, and who cast it."""

import re
import unicodedata
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pllkit.candidates import Ints
from pllkit.io._headers import HEAD_ROWS, bare, spelling_key
from pllkit.io._numbers import MISSING
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table, cells_of, first_filled, is_blank, to_arrow
from pllkit.io.layouts._cells import split_cells, whole_cells
from pllkit.io.layouts._objects import holds_objects
from pllkit.io.layouts._picks import Listed, spell

# Each may end in "id". Items are in order of trust.
_ANNOTATORS = {"worker", "annotator", "rater", "coder", "judge", "labeler", "labeller", "voter", "contributor"}
_ITEMS = (
    {"item", "task", "question", "unit", "hit", "taskhash"},
    {"", "object", "example", "instance", "subject", "sample", "doc", "document", "comment"},
    {"image", "photo", "file", "filename", "url", "text", "sentence"},
)
_PEOPLE = re.compile(rf"(?i)(?<![a-z])({'|'.join(_ANNOTATORS)}|user|participant)[\W_]?(id|name)?$")
_FIRST_VOTES = 2 / 3  # in a table of votes, at least this share of rows is an annotator's first on the item
_NUMBER = re.compile(r"-?\d[\d.,]*")
_FEW_COLUMNS = 12  # a bare table of votes has no more


def find_item_and_annotator(table: Table, request: Request) -> tuple[int | None, int | None]:
    spoken_for = {*(request.ignore or ()), *(request.features or ()), *(request.candidates or ()), request.truth or ""}
    taken = set(map(spelling_key, spoken_for))
    stems = {
        position: bare(name).removesuffix("id")
        for position, name in enumerate(table.names)
        if bare(name) and spelling_key(name) not in taken
    }
    if request.annotator is None:
        annotator = next((position for position, stem in stems.items() if stem in _ANNOTATORS), None)
    else:
        annotator = table.find("annotator", request.annotator)
    if annotator is not None and _lists_annotators(table, annotator):
        annotator = None
    if (asked := request.item or table.item) is not None:
        return table.find("item", asked), annotator
    if annotator is None:
        return None, None
    item = _usual_item(table, {i: stem for i, stem in stems.items() if i != annotator}, annotator)
    if item is None and request.annotator is not None:
        raise ContentError(
            "cannot tell which column says what each vote is about; pass item= with one of"
            f" {table.named(range(len(table.names)))}."
        )
    if item is None:
        request.warn(
            f"The column {table.names[annotator]!r} seems to name annotators. If each row is one vote, pass item= with"
            " the column that says what it is about."
        )
    return item, annotator


def _usual_item(table: Table, stems: dict[int, str], annotator: int) -> int | None:
    """A column with a usual name whose values repeat with other annotators, or else one whose values never repeat."""
    voters = number_cells(table.column(annotator))
    distinct = None
    for names in _ITEMS:
        for position in (position for position, stem in stems.items() if stem in names):
            items = number_cells(table.column(position))
            if items.min() < 0 and names is not _ITEMS[0]:
                continue
            if items.max() + 1 == len(items):
                distinct = position if distinct is None else distinct
            elif len(pd.unique(items * (voters.max() + 2) + voters)) >= _FIRST_VOTES * len(items):
                return position
        if distinct is not None and stems[distinct]:  # a plain id may number the votes, so the search goes on
            break
    return distinct


def _lists_annotators(table: Table, position: int) -> bool:
    """Whether each cell names all the annotators of its row, which is then an item already."""
    cell = first_filled(table.column(position))
    plural = bare(table.names[position]).removesuffix("s").removesuffix("id") in _ANNOTATORS
    plural = plural and bare(table.names[position]).endswith("s")
    return (
        isinstance(cell, (list, tuple, np.ndarray))
        or holds_objects(table.column(position))
        or (isinstance(cell, str) and (cell.startswith("[") or (plural and bool(set(cell) & set(",;|")))))
    )


def name_annotators(listed: Listed, table: Table, request: Request) -> tuple[Listed, int | None]:
    """Take the annotators from a column that lists them in the order of the row's votes. Return that column too."""
    if request.annotator is not None:
        position = table.find("annotator", request.annotator)
    else:
        plurals = {f"{name}{ending}" for name in _ANNOTATORS for ending in ("s", "ids")}
        position = next((position for position, name in enumerate(table.names) if bare(name) in plurals), -1)
    if position < 0 or listed.annotators is not None or listed.in_order or not _lists_annotators(table, position):
        return listed, None
    picks, voters = listed.picks.by_row(), split_cells(table.column(position), table.place, Request()).by_row()
    sizes = [np.bincount(part.rows, minlength=len(table.frame)) for part in (picks, voters)]
    if (unequal := sizes[0] != sizes[1]).any():
        row = int(unequal.argmax())
        problem = f"{table.place(row)} has {sizes[0][row]} votes but {sizes[1][row]} annotators"
        if request.annotator is not None:
            raise ContentError(f"{problem}; give one annotator for each vote.")
        request.notes.append(f"The column {table.names[position]!r} was not used, since {problem}.")
        return listed, position
    sources, names = pd.factorize(tidy_ids(voters.spellings)[voters.codes])
    return listed._replace(picks=picks._replace(sources=sources), kind="votes", annotators=names.tolist()), position


def tidy_ids(spellings: list[str]) -> NDArray[np.object_]:
    """Ids without outer spaces and odd forms of letters. Their case stays, since it tells generated ids apart."""
    return np.array([unicodedata.normalize("NFKC", spelling).strip() for spelling in spellings], object)


def number_cells(column: pd.Series) -> Ints:
    """Number the distinct cells in order of first appearance, with -1 for a blank. Among numbers, NA is a blank."""
    array = to_arrow(column)
    if array is None or pa.types.is_nested(array.type):
        column = pd.Series([None if is_blank(cell) else spell(cell) for cell in cells_of(column)], dtype=object)
    cells = whole_cells(column, str)
    if all(_NUMBER.fullmatch(name.strip()) or spelling_key(name) in MISSING for name in cells.spellings):
        cells = cells.without(MISSING)
    merged, _ = pd.factorize(tidy_ids(cells.spellings))
    codes = np.full(len(column), -1, np.int64)
    codes[cells.rows] = merged[cells.codes]
    return codes


def doubt_single_labels(table: Table, free: list[int], request: Request) -> None:
    """Where every row has one label, two columns of repeating names whose pairs do not repeat look like votes."""
    people = [i for i in free if _PEOPLE.search(table.names[i])]
    if len(free) > (HEAD_ROWS if people else _FEW_COLUMNS) or table.item is not None or request.features is not None:
        return
    sample = table.head(100 * HEAD_ROWS)
    codes = {position: number_cells(sample.column(position)) for position in free}
    codes = {i: found for i, found in codes.items() if found.min() >= 0 and 2 * (found.max() + 1) <= len(found)}
    for who, item in permutations(sorted(codes, key=lambda position: position not in people), 2):
        pairs = len(pd.unique(codes[who] * len(sample.frame) + codes[item]))
        if pairs >= len(sample.frame) * (0.9 if who in people else 1):  # a person may vote twice
            problem = f"the columns {table.named([item, who])} repeat as items and annotators do."
            if who in people:
                votes = {"item": table.names[item], "annotator": table.names[who]}
                raise ContentError(problem, {"each row is one vote": votes, "not": {"ignore": table.names[who]}})
            request.warn(f"Every row has one label, and {problem} If each row is one vote, pass item= and annotator=.")
            return
