"""Turns the named arrays of a ``.mat`` or ``.npz`` file into :class:`Data`."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from pllkit._checks import first_few
from pllkit.candidates import CandidateSet, Classes
from pllkit.io._arguments import Layout, Roles
from pllkit.io._data import Data
from pllkit.io._errors import MAX_COLUMNS, MAX_VALUES, ContentError, Notes, check_limit, parsing
from pllkit.io._features import check_finite
from pllkit.io._layouts import as_long, stacked
from pllkit.io._long import (
    Long,
    annotate,
    as_classes,
    candidate_set,
    class_ids,
    find_classes,
    one_label_each,
    with_leaves,
)
from pllkit.io._names import CANDIDATES, ONE_LABEL, TRUTH, bare
from pllkit.io._table import Table
from pllkit.io.formats._matrices import Arrays

_FEATURES = {"x", "data", "features", "embeddings"}
_TRUTH = TRUTH | ONE_LABEL | {"y", "labels", "targets", "logitlabels"}
_USUAL_KEYS = {
    "candidates": CANDIDATES[0] | {"partialtarget", "plabels", "ptarget", "yp", "mask", "votes", "votecounts"},
    "features": _FEATURES,
    "truth": _TRUTH,
    "checked": set(),
    "classes": {"classes", "classnames", "labelnames", "targetnames"},
    "test_features": {f"test{name}" for name in _FEATURES} | {f"{name}test" for name in _FEATURES},
    "test_truth": {f"test{name}" for name in _TRUTH} | {f"{name}test" for name in _TRUTH},
}


def from_arrays(
    content: Arrays, path: Path, layout: Layout, roles: Roles, class_axis: int | None, notes: Notes
) -> Data:
    if b"CandidateSet" in np.asarray(content.by_name.get("header", 0)).tobytes()[:100]:
        return Data(CandidateSet.load(path))
    if layout.item or layout.annotator or layout.where or layout.scores or roles.text or roles.image:
        raise ContentError("it holds arrays; item=, annotator=, where=, scores=, text= and image= are for a table.")
    asked = {
        "candidates": layout.candidates,
        "features": roles.features,
        "truth": roles.truth,
        "checked": roles.checked,
    }
    keys = _choose(content.by_name, asked, roles.ignore)
    if "candidates" not in keys:
        raise ContentError(
            f"cannot tell which key holds the candidates; pass candidates= with one of {_list(content)}."
        )
    notes.add(f"Keys read: {', '.join(f'{key!r} as {role}' for role, key in keys.items())}.")
    arrays = {role: _loaded(content, key) for role, key in keys.items()}
    if "classes" in arrays and not layout.classes:
        names = [int(name) if isinstance(name, float) else name for name in _cells(arrays["classes"])]
        layout = replace(
            layout, classes=as_classes([name.strip() if isinstance(name, str) else name for name in names])
        )

    key = keys["candidates"]
    labels = arrays["candidates"]
    if labels.ndim == 2 and (_class_axis(key, arrays, layout) if class_axis is None else class_axis) == 0:
        labels = labels.T
    num_rows = labels.shape[0]
    long, classes = _read_labels(key, labels, layout, content.matlab, notes)
    found: dict[str, Any] = {}
    if "features" in arrays:
        found["features"] = _features(keys["features"], arrays["features"], 0, num_rows)
    if "features" in arrays and "test_features" in arrays:
        test = arrays["test_features"] if arrays["features"].shape[0] == num_rows else arrays["test_features"].T
        found["test_features"] = _features(keys["test_features"], test, 1, found["features"].shape[1])
    sizes = {"truth": num_rows, "checked": num_rows, "test_truth": len(found.get("test_features", ()))}
    vectors = [
        arrays[role] for role in sizes if isinstance(arrays.get(role), np.ndarray) and not _is_mask(arrays[role])
    ]
    first = int(content.matlab and not any(vector.dtype.kind in "iuf" and 0 in vector for vector in vectors))
    for role in (role for role, size in sizes.items() if size and role in arrays):
        found[role] = _true_labels(keys[role], arrays[role], sizes[role], classes, first)
    candidates = candidate_set(long, (num_rows, classes), layout, _place(key), notes)
    return Data(candidates, annotate(long, num_rows, classes), **found)


def features_of(content: Arrays, width: int) -> Any:
    keys = _choose(content.by_name, {}, ())
    if (key := keys.get("features") or keys.get("test_features")) is None:
        raise ContentError(f"none of the keys {_list(content)} holds features; save them under the key 'x'.")
    return _features(key, _loaded(content, key), 1, width)


def _list(content: Arrays) -> str:
    return first_few([f"{key} {list(np.shape(array))}" for key, array in content.by_name.items()], 20)


def _place(key: str) -> Any:
    return lambda row: f"row {row + 1} of {key!r}"


def _choose(arrays: dict[str, Any], asked: dict[str, Any], ignore: tuple[str, ...]) -> dict[str, str]:
    """The key for each role: as asked, with or without its struct, or else by the usual names."""

    def named(argument: str, name: str) -> list[str]:
        if found := [key for key in arrays if f".{key}".lower().endswith(f".{name}".lower())]:
            return [name] if name in found else found
        raise ContentError(f"there is no key {name!r}; pass {argument}= with one of {first_few(list(arrays), 20)}.")

    asked = {role: [names] if isinstance(names, str) else names for role, names in asked.items() if names is not None}
    chosen = {role: [key for name in names for key in named(role, name)] for role, names in asked.items()}
    taken = {key for keys in (*chosen.values(), *(named("ignore", name) for name in ignore)) for key in keys}
    usual = {key: re.sub("^train|train$", "", bare(key.rpartition(".")[2])) for key in arrays if key not in taken}
    for role, names in _USUAL_KEYS.items():
        if role not in chosen or (role == "candidates" and not chosen[role]):
            chosen[role] = [key for key, name in usual.items() if name in names]
        if len(chosen[role]) > 1:
            raise ContentError(f"the keys {chosen[role]} could each be the {role}; pass ignore= with all but one.")
    return {role: keys[0] for role, keys in chosen.items() if keys}


def _loaded(content: Arrays, key: str) -> Any:
    array = content.by_name[key]
    if array is None or not array.ndim:
        raise ContentError(f"{key!r} holds pickled Python objects or no array; save it as numbers or text.")
    if scipy.sparse.issparse(array):
        check_limit(f"rows or columns in {key!r}", max(array.shape), MAX_VALUES // 8)
        with parsing(f"a valid sparse matrix in {key!r}"):
            getattr(array, "check_format", bool)(True)
        return scipy.sparse.csr_array(array)
    return array


def _dense(key: str, array: Any) -> Any:
    if array.dtype.kind not in "biuf":
        raise ContentError(f"{key!r} does not hold plain numbers; name another key, or pass ignore= with this one.")
    check_limit(f"values in {key!r}", int(np.prod(array.shape, dtype=object)), MAX_VALUES)
    return array.toarray() if scipy.sparse.issparse(array) else array


def _cells(array: Any) -> list[Any]:
    """One cell a row, from a cell array or an array of text."""
    cells = array.ravel() if 1 in array.shape else array
    cells = [
        _cells(cell) if isinstance(cell, np.ndarray) else cell for cell in (cells if cells.ndim > 1 else cells.tolist())
    ]
    return [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in cells]


def _is_mask(array: Any) -> bool:
    if array.dtype.kind not in "biuf" or array.ndim != 2 or min(array.shape) < 2:
        return False
    values = array.data if scipy.sparse.issparse(array) else array
    return any(np.isin(values, (no, 1)).all() for no in (0, -1))


def _class_axis(key: str, arrays: dict[str, Any], layout: Layout) -> int:
    """The rows lie along the axis that is as long as the features or the true labels, or else along the longer one."""
    shape = arrays["candidates"].shape
    truth = arrays.get("truth", np.zeros(0))
    by_class = _is_mask(arrays["candidates"]) and "votes" not in key.lower()
    for rows_fit in (
        [size in np.shape(arrays.get("features", ()))[:2] for size in shape],
        [size == truth.size and not _is_mask(truth) for size in shape],
        [by_class and size == len(layout.classes or ()) for size in shape[::-1]],
        [size == max(shape) for size in shape],
        [not by_class, False],
    ):
        if rows_fit[0] != rows_fit[1]:
            return int(rows_fit[0])
    raise ContentError(
        f"{key!r} is square.", {f"a {name} is a class": {"class_axis": n} for n, name in enumerate(("row", "column"))}
    )


def _read_labels(key: str, labels: Any, layout: Layout, matlab: bool, notes: Notes) -> tuple[Long, Classes]:
    """A matrix has a column for each class, or holds class ids, padded with -1. Cells list ids or names."""
    are_votes = "votes" in key.lower() or layout.keys == "annotators"
    is_numeric = labels.dtype.kind in "biuf"
    if not is_numeric and any(np.asarray(cell).dtype.kind not in "iuf" for cell in _cells(labels)):
        table = Table(pd.DataFrame({key: pd.Series(_cells(labels), dtype=object)}), _place(key), notes)
        long = as_long(table, replace(layout, candidates=(key,)))
        counts = Counter(long.entries["label"]) + with_leaves(long, layout)
        classes = layout.classes or find_classes(counts, False, notes)
        long.entries["id"] = class_ids(long.entries, classes, table.place)
        return long, classes
    if not is_numeric:
        labels = pd.DataFrame(np.ravel(cell) for cell in _cells(labels)).fillna(-1).to_numpy()
    elif layout.keys == "classes" or "count" in key.lower() or (_is_mask(labels) and not are_votes):
        check_limit("classes", labels.shape[1], MAX_COLUMNS)
        classes = layout.classes or tuple(range(labels.shape[1]))
        if len(classes) != labels.shape[1] or layout.ranked:
            raise ContentError(
                f"{key!r} has a column for each of {labels.shape[1]} classes; check classes= and ranked=."
            )
        rows, ids = (labels > 0).nonzero()
        if _is_mask(labels):
            return Long(pd.DataFrame({"id": ids}, rows)), classes
        return Long(pd.DataFrame({"id": ids, "value": _ids(key, labels)[rows, ids]}, rows), "votes"), classes

    ids = _ids(key, labels).reshape(labels.shape[0], -1)
    is_padded_with_0 = not are_votes and ids[:, 0].all() and (np.diff((ids == 0).astype(int)) >= 0).all()
    if matlab and (ids.all() or is_padded_with_0):
        ids = np.maximum(ids - 1, -1)
    entries = pd.DataFrame(
        {"id": ids[ids >= 0], "annotator": pd.Categorical(np.nonzero(ids >= 0)[1], range(ids.shape[1]))}
    )
    entries.index = np.nonzero(ids >= 0)[0]
    has_repeats = entries.reset_index().duplicated(["index", "id"]).any()
    if not layout.keys and has_repeats and (((ids == 0).mean() >= 0.5 and (ids > 0).any(1).all()) or not are_votes):
        readings = {"they count votes for each class": {"keys": "classes"}, "they name classes": {"keys": "annotators"}}
        raise ContentError(f"{key!r} holds other numbers than 0 and 1, such as {ids.max()}.", readings)
    classes = layout.classes or tuple(range(ids.max() + 1))
    if ids.max() >= len(classes):
        raise ContentError(f"{key!r} holds the class id {ids.max()}, but there are {len(classes)} classes.")
    return Long(entries, "ranks" if layout.ranked else "votes" if are_votes else None), classes


def _ids(key: str, array: Any) -> Any:
    """Class ids or counts, with -1 in place of NaN."""
    values = np.nan_to_num(_dense(key, array).astype(float), nan=-1)
    if (bad := (values < -1) | (values > MAX_COLUMNS) | (values % 1 > 0)).any():
        where = _place(key)(int(np.argwhere(bad)[0, 0]))
        raise ContentError(f"{where} holds {values[bad][0]}; expected 0/1, -1/+1 or class ids up to {MAX_COLUMNS:,}.")
    return values.astype(np.int64)


def _features(key: str, array: Any, axis: int, size: int) -> Any:
    """``[rows, features]``, turned so that ``axis`` has the given size."""
    values = _dense(key, array).reshape(array.shape[0], -1)
    if size not in values.shape:
        raise ContentError(f"{key!r} has shape {list(array.shape)}, but there are {size} {('rows', 'features')[axis]}.")
    values = values if values.shape[axis] == size else values.T
    check_finite(values, _place(key), range(1, values.shape[1] + 1))
    return np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)


def _true_labels(key: str, array: Any, size: int, classes: Classes, first_id: int) -> Any:
    if _is_mask(array) and sorted(array.shape) == sorted((size, len(classes))):
        is_flipped = array.shape[0] != size or (size == len(classes) and ((array > 0).sum(1) > 1).any())
        rows, labels = ((array.T if is_flipped else array) > 0).nonzero()
        return one_label_each(rows, labels, size, _place(key))
    if size not in array.shape or np.prod(array.shape) != size:
        problem = (
            f"{key!r} has shape {list(array.shape)}, expected {size} labels or a 0/1 matrix of {len(classes)} classes"
        )
        raise ContentError(f"{problem}. Pass truth= with the right key, or ignore= with this one.")
    if array.dtype.kind in "biuf":
        ids = _ids(key, array).ravel()
        are_names = set(map(str, ids[ids >= 0])) <= set(classes)  # the classes are called by these very numbers
        cells = [None if cell < 0 else cell - (0 if are_names else first_id) for cell in ids.tolist()]
    else:
        cells = _cells(array)
    labels = stacked(Table(pd.DataFrame({key: pd.Series(cells, dtype=object)}), _place(key), Notes()), [key])
    return one_label_each(labels.index, class_ids(labels, classes, _place(key)), size, _place(key))
