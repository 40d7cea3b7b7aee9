"""Reads ``y`` in each of its forms, and vote counts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._backend import to_numpy
from pllkit._checks import check_shape, first_few, is_missing
from pllkit.candidates import Annotations, CandidateSet, SortedNames
from pllkit.labels import class_places


@dataclass(frozen=True)
class SetsWithClasses:
    sets: CandidateSet
    classes: NDArray[Any]
    named: bool
    """False for a bare mask, whose columns are known by position alone."""

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        return self.sets.to_numpy()

    def aligned(self, classes: NDArray[Any]) -> NDArray[np.bool_]:
        """The mask over the classes that a model was fitted on, in their order then. Others are dropped."""
        if not self.named and len(self.classes) == len(classes):
            return self.mask
        places = class_places(classes, or_ids=self.named)
        columns = np.array([places.get(label, -1) for label in self.classes.tolist()])
        if (columns < 0).all():
            raise ValueError(
                f"y has the classes {first_few(self.classes)}, but the model was fitted on {first_few(classes)}."
            )
        mask = np.zeros((len(self.mask), len(classes)), bool)
        mask[:, columns[columns >= 0]] = self.mask[:, columns >= 0]
        return mask


def read_targets(y: Any, num_rows: int | None) -> SetsWithClasses:
    """Read :class:`Annotations`, a :class:`CandidateSet`, a mask, lists of candidates, or one label a row."""
    if y is None:
        raise ValueError("PartialLabelClassifier requires y to be passed, but the target y is None.")
    targets = _read(y, num_rows)
    if num_rows not in (None, len(targets.sets)):
        raise ValueError(f"X has {num_rows} rows and y has {len(targets.sets)}: inconsistent numbers of samples.")
    return targets


def _read(y: Any, num_rows: int | None) -> SetsWithClasses:
    if isinstance(y, Annotations):
        return _of_set(y.candidates)
    if isinstance(y, CandidateSet):
        return _of_set(y)
    if scipy.sparse.issparse(y):
        return _of_mask(y, num_rows)
    if isinstance(y, (list, tuple)):
        if any(map(_is_collection, y)):
            return _of_rows(y, num_rows)
        return _of_labels(y)
    values = to_numpy(y)
    if values.ndim == 2 and values.shape[1] > 1:
        if values.dtype.kind in "US":
            return _of_rows(values.tolist(), num_rows)
        names = list(getattr(y, "columns", []))
        if names and all(isinstance(name, str) for name in names):
            return _of_mask(values, num_rows, names)
        return _of_mask(values, num_rows)
    if values.dtype == object and values.size == len(np.atleast_1d(values)) and any(map(_is_collection, values.flat)):
        return _of_rows(list(values.flat), num_rows)
    return _of_labels(values)


def _is_collection(value: Any) -> bool:
    return isinstance(value, (list, tuple, set, frozenset)) or getattr(value, "ndim", 0) > 0


def _of_set(candidates: CandidateSet) -> SetsWithClasses:
    named = candidates.classes != tuple(range(candidates.num_classes))
    return SetsWithClasses(candidates, np.array(candidates.classes), named)


def _of_mask(mask: Any, num_rows: int | None, classes: list[str] | None = None) -> SetsWithClasses:
    if num_rows is not None and mask.shape[0] != num_rows and mask.shape[1] == num_rows:
        check_shape("y", tuple(mask.shape), (num_rows, mask.shape[0]))
    return _of_set(CandidateSet(mask, classes))


def _as_list(row: Any) -> list[Any]:
    if not _is_collection(row):
        return [row]
    if hasattr(row, "tolist"):
        return list(row.tolist())
    return list(row)


def _of_rows(rows: Any, num_rows: int | None) -> SetsWithClasses:
    lists = [_as_list(row) for row in rows]
    is_table = len(set(map(len, lists))) == 1 and len(lists[0]) > 1 and not isinstance(rows[0], (set, frozenset))
    if is_table and all(value in (0, 1) for row in lists for value in row):
        return _of_mask(np.array(lists), num_rows)
    values = [value for row in lists for value in row]
    codes = None
    if values and all(isinstance(value, (int, np.integer)) for value in values):
        codes = sorted(set(values))
    return replace(_of_set(CandidateSet.from_lists(lists, classes=codes)), named=True)


def _of_labels(y: Any) -> SetsWithClasses:
    from sklearn.utils.multiclass import check_classification_targets  # slow to import, and votes do without
    from sklearn.utils.validation import check_array, column_or_1d

    labels = column_or_1d(y, warn=True)
    if labels.dtype == object or not isinstance(y, np.ndarray):
        given = labels if isinstance(y, np.ndarray) else y
        blank = [row for row, label in enumerate(given) if is_missing(label)]
        if blank:
            raise ValueError(f"y has no label in rows {first_few(blank)}; list every class there, or drop those rows.")
    labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(labels)
    classes, ids = np.unique(labels, return_inverse=True)
    names: Any = range(len(classes))
    if all(isinstance(name, str) for name in classes):
        names = SortedNames(classes.tolist())
    return SetsWithClasses(CandidateSet.from_labels(ids, classes=names), classes, True)
