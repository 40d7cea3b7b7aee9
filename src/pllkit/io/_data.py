"""The result of reading a file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit.candidates import CandidateSet


@dataclass(frozen=True)
class Style:
    """How a table was spelt, so that it can be written back in kind."""

    delimiter: str = ","
    decimal: str = "."
    byte_order_mark: bool = False
    label_columns: frozenset[int] = frozenset()
    all_text: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """What :func:`read` found in a file. Whatever the file lacks is ``None``.

    Attributes:
        candidates: The candidate sets of the ``N`` rows, with the names of the ``K`` classes.
        features: Floats ``[N, D]``, with NaN for a missing value.
        feature_names: The column of each feature, where the file is a table.
        truth: Class ids ``[N]``, with -1 where a row's true label is blank.
        votes: Counts ``[N, K]``, where the file has votes.
        test_features: Floats ``[M, D]`` of the test part.
        test_truth: Class ids ``[M]`` of the test part.
        table: The file's own rows and columns, where it is a table. Cells of a CSV file stay text.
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
    features: NDArray[np.floating[Any]] | None = None
    feature_names: tuple[str, ...] | None = None
    truth: NDArray[np.int64] | None = None
    votes: NDArray[np.int64] | None = None
    test_features: NDArray[np.floating[Any]] | None = None
    test_truth: NDArray[np.int64] | None = None
    table: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    path: Path | None = None
    _style: Style = field(default_factory=Style)

    def __repr__(self) -> str:
        optional = ("features", "truth", "votes", "test_features", "test_truth")
        parts = ", ".join(name for name in optional if getattr(self, name) is not None)
        rows, classes = self.candidates.shape
        return f"Data({rows} rows, {classes} classes{f', with {parts}' if parts else ''})"
