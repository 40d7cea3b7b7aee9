"""What a format hands to the layouts: a table or named arrays. Also small tools for columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pllkit._checks import first_few
from pllkit.io._data import Style
from pllkit.io._headers import HEAD_ROWS, spelling_key
from pllkit.io._limits import MAX_COLUMNS, MAX_DEPTH, MAX_VALUES, check_filled, check_limit, is_mostly_blank
from pllkit.io._request import ContentError

Place = Callable[[int], str]


def numbered(row: int) -> str:
    return f"row {row + 1}"


class Unreadable(NamedTuple):
    """Stands for an array that was left in the file, and says why."""

    reason: str


class Formula(str):
    """The text of a formula for which a workbook has no result."""


class Arrays(NamedTuple):
    """A file's arrays by name. MATLAB counts from 1."""

    by_name: dict[str, Any]
    matlab: bool = False


@dataclass
class Table:
    """A file's rows under its header. Columns go by position, since their names may repeat.

    Attributes:
        frame: The cells, unchanged.
        place: Says where a row is in the file, such as ``"line 4"``.
        bookkeeping: Names of columns that the format or a tool added, which are never features.
        ballots: Names of columns that are known to hold votes.
        answers: Names of the columns in which the tool that wrote the file keeps its labels.
        rejected: Marks the rows whose labels the tool says were turned down.
        item: The name of the column that says what each row's votes are about.
        checked: The name of a column in which the tool keeps checked labels.
        header_assumed: Whether the names are just the first row of a sheet, which might instead be data.
        widths: How many cells each row had, if some stopped short of the header.
        arrays: A frame with its columns as Arrow has them, which spares a wide table a Series for each.
        derived: How many of the last columns were made from others, and are not the file's own.
        more_headers: Whether rows below the header were skipped as headers too, as a survey's are.
    """

    frame: pd.DataFrame
    place: Place
    style: Style = field(default_factory=Style)
    bookkeeping: frozenset[str] = frozenset()
    ballots: frozenset[str] = frozenset()
    widths: NDArray[np.int64] | None = None
    answers: frozenset[str] = frozenset()
    rejected: NDArray[np.bool_] | None = None
    item: str | None = None
    checked: str | None = None
    header_assumed: bool = False
    derived: int = 0
    more_headers: bool = False
    arrays: tuple[pd.DataFrame, list[Any]] | None = None

    @cached_property
    def names(self) -> list[str]:
        return [str(name).strip() for name in self.frame.columns]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(spelling_key(name), []).append(position)
        return positions

    def column(self, position: int) -> pd.Series:
        return self.frame.iloc[:, position]

    def has(self, name: str) -> bool:
        return spelling_key(name) in self._positions

    @property
    def own(self) -> pd.DataFrame:
        """The file's own columns."""
        return self.frame.iloc[:, : -self.derived] if self.derived else self.frame

    def take(self, rows: Any) -> "Table":
        """Some rows, by their numbers or as a range. They keep their places in the file."""
        return replace(
            self,
            frame=self.frame.iloc[rows],
            place=lambda row: self.place(int(rows[row])),
            widths=None if self.widths is None else self.widths[rows],
            rejected=None if self.rejected is None else self.rejected[rows],
        )

    def head(self, size: int = HEAD_ROWS) -> "Table":
        return self if len(self.frame) <= size else self.take(range(size))

    def with_columns(self, columns: dict[str, Any]) -> "Table":
        added = pd.DataFrame(columns, range(len(self.frame)), dtype=object).set_axis(self.frame.index)
        frame = pd.concat([self.frame, added], axis=1) if columns else self.frame
        return replace(self, frame=frame, derived=self.derived + len(columns))

    def names_of(self, positions: Iterable[int]) -> list[str]:
        return [self.names[position] for position in positions]

    def named(self, positions: Iterable[int]) -> str:
        return first_few(self.names_of(positions), 12)

    def find(self, argument: str, name: str) -> int:
        """Return the column that ``argument`` names, whatever its case and outer spaces."""
        alike = self._positions.get(spelling_key(name), [])
        found = [position for position in alike if self.names[position] == name.strip()] or alike
        if not found:
            raise ContentError(
                f"there is no column {name!r}; pass {argument}= with one of {first_few(self.names, 30)}."
            )
        if len(found) > 1:
            raise ContentError(f"{len(found)} columns are called {name!r}; rename them so that {argument}= finds one.")
        return found[0]


def refuse_formulas(table: Table, position: int) -> None:
    """Refuse a column that is needed but was never calculated."""
    if not table.style.all_text and table.column(position).dtype == object:
        for row, cell in enumerate(table.column(position).array):
            if isinstance(cell, Formula):
                raise ContentError(
                    f"{table.place(row)} holds the formula {cell!r:.60} under {table.names[position]!r}, without its"
                    " result. Open the workbook in Excel or LibreOffice and save it, so that it is calculated."
                )


def frame_of(records: Sequence[dict[str, Any]], names: Sequence[str] | None = None) -> pd.DataFrame:
    """One row a record, with a column for every key. The values stay as they are."""
    if names is None:
        names = list(dict.fromkeys(name for record in records for name in record))
        check_limit("columns", len(names), MAX_COLUMNS)
        check_limit("cells", len(names) * len(records), MAX_VALUES)
        check_filled(len(records), len(names), sum(map(len, records)))
    cells = np.fromiter((record.get(name) for name in names for record in records), object, len(names) * len(records))
    return pd.DataFrame(cells.reshape(len(names), len(records)).T, columns=names, dtype=object, copy=False)


def class_names(feature: Any) -> list[str]:
    """The names of Hugging Face's ``ClassLabel``, or of a list of them."""
    feature = feature[0] if isinstance(feature, list) and feature else feature
    if not isinstance(feature, dict):
        return []
    return (
        list(map(str, feature["names"]))
        if feature.get("_type") == "ClassLabel"
        else class_names(feature.get("feature"))
    )


def to_arrow(column: pd.Series) -> Any:
    """Return a column as one Arrow array, or ``None`` if its cells are of mixed types. Text stays in its chunks."""
    cells = column.array
    if column.dtype == object and _has_many_keys(cells):
        return None
    try:
        is_arrow = isinstance(cells, pd.arrays.ArrowExtensionArray)
        array = (
            cells.__arrow_array__()
            if is_arrow
            else pa.array(column.to_numpy() if column.dtype == object else column, from_pandas=True)
        )
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if array.type == getattr(pa, "string_view", pa.large_string)():
        array = array.cast(pa.large_string())
    return array if is_text(array) else in_one_piece(array)


def _has_many_keys(cells: Any) -> bool:
    """Whether objects differ so much that Arrow, which gives each key a column, would hold mostly blanks."""
    keys: set[Any] = set()
    objects = entries = 0
    level: list[tuple[tuple[Any, ...], Any]] = [
        ((), cell) for cell in np.asarray(cells).tolist() if _may_hold_objects(cell)
    ]
    for _ in range(MAX_DEPTH):
        found = [(path, cell) for path, cell in level if isinstance(cell, dict)]
        objects, entries = max(objects, len(found)), entries + sum(len(cell) for _, cell in found)
        inner = [((*path, key), value) for path, cell in found for key, value in cell.items()]
        keys.update(path for path, _ in inner)
        inner += [(path, item) for path, cell in level if not isinstance(cell, dict) for item in cell]
        if not (level := [(path, cell) for path, cell in inner if _may_hold_objects(cell)]):
            break
    return is_mostly_blank(max(objects, len(cells)), len(keys), entries)


def _may_hold_objects(cell: Any) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, list) and bool(cell) and isinstance(cell[0], (dict, list)))


def in_one_piece(array: Any) -> Any:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def chunks(array: Any) -> list[Any]:
    return list(array.chunks) if isinstance(array, pa.ChunkedArray) else [array]


def marks_in(text: Any, marks: str) -> list[str]:
    """Those of some ASCII marks that may occur in the text. One look at the raw bytes saves a pass over the cells."""
    found: set[str] = set()
    for chunk in chunks(text):
        raw = (chunk.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        found.update(mark for mark in marks if mark.encode() in raw)
    return [mark for mark in marks if mark in found]


def is_text(array: Any) -> bool:
    return array is not None and (pa.types.is_string(array.type) or pa.types.is_large_string(array.type))


def is_list(array: Any) -> bool:
    return isinstance(array, (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray))


def is_blank(value: Any) -> bool:
    return (
        value is None
        or value is pd.NA
        or value is pd.NaT
        or (isinstance(value, (float, np.floating)) and value != value)
    )


def cells_of(column: pd.Series) -> list[Any]:
    """A column's cells as Python's values. pandas' ``tolist`` is ten times slower on those that Arrow holds."""
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        return list(column.array.__arrow_array__().to_pylist())
    return list(column.tolist())


def first_filled(column: pd.Series) -> Any:
    """The first cell that holds anything, or ``None``. It shows cheaply what kind of column this is."""
    cells = column.array
    for start, stop in ((0, 1), (1, 100), (100, None)):
        for cell in cells_of(column.iloc[start:stop]) if start or not len(cells) else [cells[0]]:
            if not is_blank(cell) and not (isinstance(cell, str) and not cell.strip()):
                return cell
    return None


def spread(array: Any, size: int = 1000) -> Any:
    """A sample from the whole length of an array. Slices, since ``take`` would first join all its chunks."""
    if len(array) <= size:
        return in_one_piece(array)
    pieces = [array.slice(start, 10) for start in np.linspace(0, len(array) - 10, size // 10).astype(int).tolist()]
    return pa.concat_arrays([chunk for piece in pieces for chunk in chunks(piece)])
