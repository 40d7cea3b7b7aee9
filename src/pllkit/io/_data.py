"""The results of reading a file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit.candidates import Annotations, CandidateSet
from pllkit.io._cells import cells_of, spell
from pllkit.io._names import ITEMS, bare, names_an_id


@dataclass(frozen=True)
class Style:
    """How a table was spelt, so that it can be written back in kind.

    Attributes:
        all_text: Whether the file had no types, so that its numbers are text too.
        text_columns: The places of the columns whose cells stay text even where they look like numbers.
    """

    delimiter: str = ","
    decimal: str = "."
    byte_order_mark: bool = False
    all_text: bool = False
    text_columns: frozenset[int] = frozenset()
    sheet: str = "Sheet1"
    image_column: int | None = None
    image_folder: Path = Path()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rows:
    """All that :class:`Data` has but for the labels."""

    features: NDArray[np.floating[Any]] | None = None
    feature_names: tuple[str, ...] | None = None
    texts: list[str] | None = None
    images: list[Path] | None = None
    table: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    path: Path | None = None
    _style: Style = field(default_factory=Style)
    _place: Callable[[int], str] | None = None

    def place(self, row: int) -> str:
        """Say where a row, counted from 0, is in the file: ``"line 7"``. After pickling it gives ``"row 6"``."""
        return f"row {row + 1}" if self._place is None else self._place(row)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_place": None}


@dataclass(frozen=True, eq=False, repr=False)
class Data(Rows):
    """What :func:`read` found in a file. Whatever the file lacks is ``None``.

    Attributes:
        candidates: The candidate sets of the ``N`` rows, with the names of the ``K`` classes.
        annotations: The votes with their annotators, the ranks or the scores, where the file has more than sets.
        features: Floats ``[N, D]``, with NaN for a missing value.
        feature_names: The column of each feature, where the file is a table.
        texts: The text of each row, from ``text=``. A blank one is ``""``.
        images: The path of each row's image, from ``image=``. Whether the files exist has not been checked.
        truth: Class ids ``[N]``, with -1 where a row's true label is blank.
        test_features: Floats ``[M, D]`` of the test part.
        test_truth: Class ids ``[M]`` of the test part.
        checked: Class ids ``[N]`` that a person has confirmed, with -1 where nobody has.
        unsure: By row, the answers that are no class: those such as ``?``, where the person could not tell, and
            ``other``, where the row is of none of the classes.
        review: Each row's mark, or ``""``, from the column that ``pllkit resolve`` wrote.
        result_columns: The columns of an earlier ``pllkit resolve``, for ``replace=`` of :func:`write`.
        table: The file's own rows and columns, where it is a table. Cells of a CSV file stay text. A table of
            one row a vote has become one row an item, with each item's votes in one cell.
        notes: What the reader decided or changed, one sentence each.
        path: The file that was read.

    Example:
        >>> import pandas as pd
        >>> from pllkit.io import read
        >>> data = read(pd.DataFrame({"id": ["007", "008"], "weight": [1.5, 2.0], "labels": ["cat;dog", "fox"]}))
        >>> data
        Data(2 rows, 3 classes, with features)
        >>> data.feature_names, data.table["id"].tolist()
        (('weight',), ['007', '008'])
    """

    candidates: CandidateSet
    annotations: Annotations | None = None
    truth: NDArray[np.int64] | None = None
    test_features: NDArray[np.floating[Any]] | None = None
    test_truth: NDArray[np.int64] | None = None
    checked: NDArray[np.int64] | None = None
    unsure: dict[int, str] | None = None
    review: NDArray[Any] | None = None
    result_columns: tuple[str, ...] = ()
    _own_places: tuple[int, ...] = ()  # of the table's columns that are not labels, results, the text or the image

    def own_cells(self, rows: Any = slice(None)) -> dict[str, list[str]]:
        """The cells of some rows as text, in each column that holds neither labels, results, the text nor the image."""
        return {str(column.name): list(map(spell, cells_of(column.iloc[rows]))) for column in self._own_columns()}

    @cached_property
    def ids(self) -> list[str] | None:
        """The file's own name for each row, from a first column or one called like an id in which no cell repeats."""
        for number, column in enumerate(self._own_columns()):
            name = str(column.name).strip()
            is_first = number == 0 and self._own_places[0] == 0 and name not in (self.feature_names or ())
            if is_first or names_an_id(name) or bare(name) in ITEMS:
                cells = list(map(spell, cells_of(column)))
                if len(set(cells) - {""}) == len(cells):
                    return cells
        return None

    def _own_columns(self) -> list[pd.Series]:
        return [] if self.table is None else [self.table.iloc[:, place] for place in self._own_places]

    def __repr__(self) -> str:
        optional = ("annotations", "features", "truth", "test_features", "test_truth", "texts", "images", "checked")
        parts = ", ".join(name for name in optional if getattr(self, name) is not None)
        rows, classes = self.candidates.shape
        return f"Data({rows} rows, {classes} classes{f', with {parts}' if parts else ''})"
