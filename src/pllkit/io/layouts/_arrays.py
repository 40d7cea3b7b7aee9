"""Turns the named arrays of a ``.mat`` or ``.npz`` file into :class:`Data`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from pllkit.candidates import Annotations, CandidateSet, Classes, Ints
from pllkit.io._data import Data
from pllkit.io._limits import MAX_CLASSES, MAX_VALUES, check_limit
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Arrays, Place
from pllkit.io.layouts import _keys
from pllkit.io.layouts._cells import split_cells
from pllkit.io.layouts._classes import (
    annotate,
    as_classes,
    candidate_set,
    class_ids,
    find_classes,
    one_label_each,
    tally,
)
from pllkit.io.layouts._features import check_finite
from pllkit.io.layouts._keys import Keys, is_mask, is_matrix, is_numeric, is_one_hot, marks_along, part_and_name
from pllkit.io.layouts._picks import Listed, Picks


def from_arrays(content: Arrays, request: Request) -> Data:
    arrays, matlab = content
    refuse_columns(request)
    if not arrays:
        raise ContentError("it holds no arrays.")
    keys = Keys(arrays)
    for name in request.ignore or ():
        del keys.free[keys.asked("ignore", name)]
    chosen = _choose(keys, request)
    request.notes.append(f"Keys read: {', '.join(f'{key!r} as {role}' for role, (key, _) in chosen.items())}.")
    if "classes" in chosen:
        request = replace(request, classes=_class_names(*chosen["classes"]))
    key, labels = chosen["candidates"]
    features, truth = (chosen.get(role, (None, None))[1] for role in ("features", "truth"))
    if is_numeric(labels) and labels.ndim == 2 and _classes_come_first(key, labels, features, truth, request):
        labels = labels.T
    largest = max((_largest_id(chosen[role][1]) for role in ("truth", "test_truth") if role in chosen), default=0)
    candidates, annotations = _read_candidates(key, labels, largest, request, matlab)
    num_rows = len(candidates)
    found: dict[str, Any] = {}
    if features is not None:
        found["features"] = _read_features(*chosen["features"], axis=0, size=num_rows)
        if "test_features" in chosen:
            key, test = chosen["test_features"]
            flipped = features.shape[0] != num_rows and test.ndim == 2
            found["test_features"] = _read_features(key, test.T if flipped else test, 1, found["features"].shape[1])
    labelled = chosen["checked"][1] if truth is None and "checked" in chosen else truth
    first_id = _first_id(labelled, chosen.get("test_truth", (None, None))[1], candidates, matlab)
    if truth is not None:
        found["truth"] = _read_truth(*chosen["truth"], num_rows, candidates.classes, first_id, request)
    if "checked" in chosen:
        found["checked"] = _read_truth(*chosen["checked"], num_rows, candidates.classes, first_id, request)
    if "test_features" in found and "test_truth" in chosen:
        size = len(found["test_features"])
        found["test_truth"] = _read_truth(*chosen["test_truth"], size, candidates.classes, first_id, request)
    return Data(candidates, votes=tally(annotations), annotations=annotations, **found)


def refuse_columns(request: Request) -> None:
    for argument in ("item", "annotator", "text", "image", "where", "abstain", "free_text"):
        if getattr(request, argument):
            raise ContentError(f"it holds arrays, and {argument}= is for the column of a table.")


def features_of(content: Arrays, width: int | None) -> NDArray[np.floating[Any]]:
    """The features of a file that need not have labels, ``[N, width]``."""
    keys = Keys(content.by_name)
    key = keys.usual("ignore", _keys.FEATURES) or keys.usual("ignore", _keys.FEATURES, "test")
    key = key or keys.fitting("ignore", lambda array: is_numeric(array) and array.ndim > 1 and not is_mask(array))
    if key is None:
        raise ContentError(f"none of the keys {keys.listing} holds features; save them under the key 'x'.")
    array = keys.take(key)
    return _read_features(key, array, 0, array.shape[0]) if width is None else _read_features(key, array, 1, width)


def _choose(keys: Keys, request: Request) -> dict[str, tuple[str, Any]]:
    """Give each role its key and array: as asked, then by the usual names, then by content."""
    chosen: dict[str, tuple[str, Any]] = {}

    def give(role: str, key: str | None) -> None:
        if key is not None:
            chosen[role] = key, keys.take(key)

    truth = None if request.truth is None else [request.truth]
    for role, names in (("candidates", request.candidates), ("features", request.features), ("truth", truth)):
        if names is not None and len(names) > 1:
            raise ContentError(f"{role}= must name one key in a file of arrays, got {names}.")
        if names:
            give(role, keys.asked(role, names[0]))
    if request.checked is not None:
        give("checked", keys.asked("checked", request.checked))
    if request.features is None:
        give("features", keys.usual("features", _keys.FEATURES))
    if "candidates" not in chosen:
        give(
            "candidates",
            keys.usual("candidates", _keys.CANDIDATES)
            or keys.usual("candidates", _keys.VOTES | _keys.COUNTS)
            or keys.fitting("candidates", lambda array: is_mask(array) and not is_one_hot(array))
            or keys.usual("candidates", {"labels"}),
        )
    if "candidates" not in chosen:
        raise ContentError(f"cannot tell which key holds the candidates; pass candidates= with one of {keys.listing}.")
    shape = getattr(chosen["candidates"][1], "shape", ())
    if "truth" not in chosen:
        give(
            "truth",
            keys.usual("truth", _keys.TRUTH)
            or keys.fitting("truth", lambda array: is_one_hot(array) and sorted(array.shape) == sorted(shape)),
        )
    if "features" not in chosen and request.features is None:
        give(
            "features",
            keys.fitting("features", lambda array: is_matrix(array) and max(shape, default=0) in array.shape),
        )
    give("test_features", keys.usual("ignore", _keys.FEATURES, "test"))
    give("test_truth", keys.usual("ignore", _keys.TRUTH, "test"))
    if request.classes is None:
        give("classes", keys.usual("ignore", _keys.CLASSES))
    return chosen


def _place(key: str) -> Place:
    return lambda row: f"row {row + 1} of {key!r}"


def _cells(key: str, array: Any) -> pd.Series:
    """One cell a row, from a cell array or an array of text."""
    if not isinstance(array, np.ndarray) or array.ndim not in (1, 2):
        raise ContentError(f"{key!r} has shape {list(np.shape(array))}; expected a vector or a matrix.")
    array = array.ravel() if 1 in array.shape else array

    def unwrap(cell: Any) -> Any:
        if isinstance(cell, np.ndarray):
            items = [unwrap(item) for item in cell.ravel().tolist()]
            return items[0] if len(items) == 1 else items
        return cell.decode(errors="replace") if isinstance(cell, bytes) else cell

    return pd.Series([unwrap(cell) for cell in (array if array.ndim == 2 else array.tolist())], dtype=object)


def _class_names(key: str, array: Any) -> Classes:
    values = [int(name) if isinstance(name, float) and name.is_integer() else name for name in _cells(key, array)]
    names = as_classes([name.strip() if isinstance(name, str) else name for name in values])
    if not names or len(set(names)) < len(names):
        raise ContentError(f"{key!r} does not hold distinct class names; pass classes=.")
    return names


def _classes_come_first(key: str, labels: Any, features: Any, truth: Any, request: Request) -> bool:
    """Whether the candidates are stored ``[K, N]``. Each piece of evidence counts only if it tells the two apart."""
    if request.class_axis is not None:
        return request.class_axis == 0
    mask = is_mask(labels) and part_and_name(key)[1] not in _keys.VOTES
    sizes = (features.shape if features.ndim == 2 else features.shape[:1]) if is_numeric(features) else ()
    tests: list[Any] = [
        lambda rows: labels.shape[rows] in sizes,
        lambda rows: isinstance(truth, np.ndarray) and not is_matrix(truth) and truth.size == labels.shape[rows],
        lambda rows: mask and request.classes is not None and labels.shape[1 - rows] == len(request.classes),
        lambda rows: is_mask(truth) and truth.shape == labels.shape and (marks_along(truth, 1 - rows) == 1).all(),
        lambda rows: mask and labels.shape[0] == labels.shape[1] and marks_along(labels, 1 - rows).all(),
        lambda rows: labels.shape[rows] > labels.shape[1 - rows],
        lambda rows: not mask and rows == 0,
    ]
    for rows_are_along in tests:
        if bool(rows_are_along(0)) != bool(rows_are_along(1)):
            return bool(rows_are_along(1))
    raise ContentError(
        f"{key!r} is square, so its classes could be rows or columns; pass class_axis=0 or class_axis=1."
    )


def _dense(key: str, array: Any) -> NDArray[Any]:
    if not is_numeric(array):
        raise ContentError(f"{key!r} does not hold plain numbers; name another key, or pass ignore= with this one.")
    check_limit(f"values in {key!r}", int(np.prod(array.shape, dtype=object)), MAX_VALUES)
    return np.asarray(array.toarray() if scipy.sparse.issparse(array) else array)


def _whole_numbers(key: str, array: Any) -> NDArray[np.int64]:
    """Return ids or counts, with -1 in place of NaN."""
    values = _dense(key, array)
    values = np.where(np.isnan(values), -1, values) if values.dtype.kind == "f" else values
    bad = (values < -1) | (values > MAX_CLASSES) | (values != values.round() if values.dtype.kind == "f" else False)
    if bad.any():
        raise ContentError(
            f"{_place(key)(int(np.argwhere(bad)[0, 0]))} holds {values[bad][0]}; expected 0/1, -1/+1 or class ids up to"
            f" {MAX_CLASSES:,}. Pass candidates= or truth= if this is the wrong key."
        )
    return values.astype(np.int64)


def _largest_id(truth: Any) -> int:
    if not (isinstance(truth, np.ndarray) and is_numeric(truth)) or is_matrix(truth):
        return 0
    return int(truth.max(initial=0, where=truth <= MAX_CLASSES))


def _read_candidates(
    key: str, labels: Any, largest_truth: int, request: Request, matlab: bool
) -> tuple[CandidateSet, Annotations | None]:
    name, place = part_and_name(key)[1], _place(key)
    ids: Ints
    counts, sources, annotators, are_votes, by_class = None, None, None, name in _keys.VOTES, False
    if not is_numeric(labels):
        cells = _cells(key, labels)
        picks, num_rows = split_cells(cells, place, request), len(cells)
        if picks.integers and all(spelling.isdigit() for spelling in picks.spellings):
            rows, ids = picks.rows, _whole_numbers(key, np.array(picks.spellings, float))[picks.codes]
            ids, classes = _count_from_zero(key, rows, ids, largest_truth, request, matlab)
        else:
            classes = find_classes(picks, request)
            rows, ids = picks.rows, class_ids(picks, classes, place, request)
    elif labels.ndim not in (1, 2):
        raise ContentError(f"{key!r} has shape {list(labels.shape)}; pass candidates= with the key of a matrix.")
    elif (is_mask(labels) and not are_votes) or _counts_votes(name, labels):
        num_rows, width = labels.shape
        check_limit("classes", width, MAX_CLASSES)
        check_limit("rows", num_rows, MAX_VALUES)
        classes = request.classes or tuple(range(width))
        if len(classes) != width:
            raise ContentError(f"{key!r} has {width} classes, but there are {len(classes)} names; pass classes=.")
        (rows, ids), by_class = (labels > 0).nonzero(), True
        if _counts_votes(name, labels):
            counts, are_votes = _whole_numbers(key, labels)[rows, ids].astype(np.float64), True
            request.notes.append(f"{key!r} was read as the number of votes for each class.")
    else:
        table, are_votes = _id_table(key, labels, are_votes, matlab)
        (rows, sources), num_rows, annotators = np.nonzero(table >= 0), len(table), range(table.shape[1])
        ids, classes = _count_from_zero(key, rows, table[table >= 0], largest_truth, request, matlab)
    if not num_rows:
        raise ContentError(f"{key!r} has no rows.")
    candidates = candidate_set(rows, ids, num_rows, classes, place, request)
    entries = Picks(rows, ids, [], sources=sources, values=counts)
    listed = Listed(entries, "votes" if are_votes else None, by_class, annotators)
    return candidates, annotate(listed, ids, num_rows, classes, request)


def _counts_votes(name: str, labels: Any) -> bool:
    """Whether a matrix counts votes by class. Votes by annotator are not mostly 0 without some row being all 0."""
    if not is_matrix(labels) or name not in _keys.VOTES:
        return is_matrix(labels) and name in _keys.COUNTS
    voted = marks_along(labels, 1)
    return bool(labels.min() == 0 and voted.all() and 2 * voted.mean() <= labels.shape[1])


def _id_table(key: str, labels: Any, are_votes: bool, matlab: bool) -> tuple[NDArray[np.int64], bool]:
    """Return class ids padded with -1, and whether they are votes, as a repeat within a row shows."""
    table = _whole_numbers(key, labels)
    table = table[:, None] if table.ndim == 1 else table
    zero = table == 0
    if matlab and table.min(initial=0) == 0 and not zero[:, :1].any() and (zero[:, 1:] >= zero[:, :-1]).all():
        table = np.where(zero, -1, table)  # ids from 1, padded with 0
    ordered = np.sort(table)
    repeats = bool(((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any())
    if repeats and not are_votes and 5 * (table > 1).sum() < (table >= 0).sum():  # a mask with a fault
        row, column = np.unravel_index(np.where(table < 0, 2, table).argmax(), table.shape)
        raise ContentError(
            f"{_place(key)(int(row))} holds {_dense(key, labels)[row, column]}; expected only 0/1 or only -1/+1."
            " Pass candidates= if this is the wrong key. Votes belong under the key 'votes'."
        )
    return table, are_votes or repeats


def _count_from_zero(
    key: str, rows: Ints, ids: Ints, largest_truth: int, request: Request, matlab: bool
) -> tuple[Ints, Classes]:
    first = int(matlab and ids.min(initial=1) > 0)
    classes = request.classes or tuple(range(max(int(ids.max(initial=first)), largest_truth) + 1 - first))
    if (beyond := ids - first >= len(classes)).any():
        raise ContentError(
            f"{_place(key)(int(rows[beyond][0]))} holds the class id {ids[beyond][0]}, but there are only"
            f" {len(classes)} classes; pass classes=."
        )
    return ids - first, classes


def _read_features(key: str, array: Any, axis: int, size: int) -> NDArray[np.floating[Any]]:
    """Return ``[rows, features]``, turned so that ``axis`` has the given size."""
    values = _dense(key, array)
    values = values.reshape(len(values), -1) if values.ndim and values.size else values.reshape(-1, 1)
    if size not in values.shape:
        raise ContentError(
            f"{key!r} has shape {list(array.shape)}, but there are {size} {'features' if axis else 'rows'};"
            f" pass {'ignore= with it' if axis else 'features= with the right key'}."
        )
    values = values if values.shape[axis] == size else values.T
    check_finite(values, _place(key))
    return np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)


def _first_id(truth: Any, test_truth: Any, candidates: CandidateSet, matlab: bool) -> int:
    """Whether vectors of true labels count from 0 or 1: as their range shows, or else as the candidates agree."""
    vectors = [_whole_numbers("truth", part).ravel() for part in (truth, test_truth) if _largest_id(part)]
    ids = np.concatenate([np.zeros(0, np.int64), *vectors])
    if not len(ids) or (ids == 0).any() or ids.max() >= candidates.num_classes:
        return int(len(ids) > 0 and not (ids == 0).any())
    if _largest_id(truth) and len(vectors[0]) == len(candidates):
        from_zero, from_one = (candidates.contains((vectors[0] - first).clip(0)).sum() for first in (0, 1))
        if from_zero != from_one:
            return int(from_one > from_zero)
    return int(matlab)


def _read_truth(
    key: str, array: Any, size: int, classes: Classes, first_id: int, request: Request
) -> NDArray[np.int64]:
    place = _place(key)
    shape = tuple(getattr(array, "shape", ()))
    if is_mask(array) and shape in ((size, len(classes)), (len(classes), size)):
        flipped = shape[0] != size or (size == len(classes) and (marks_along(array, 1) > 1).any())
        rows, ids = ((array.T if flipped else array) > 0).nonzero()
        return one_label_each(rows, ids, size, place)
    if size not in shape or np.prod(shape) != size:
        raise ContentError(
            f"{key!r} has shape {list(shape)}, expected {size} labels or a 0/1 matrix over {len(classes)} classes."
            " Pass truth= with the right key, or ignore= with this one."
        )
    if is_numeric(array):
        values = _whole_numbers(key, array).ravel()
        rows = np.flatnonzero(values >= 0)
        distinct, codes = np.unique(values[rows], return_inverse=True)
        named = set(map(str, distinct)) <= set(classes)  # the classes are called by these very numbers
        picks = Picks(rows, codes, [str(value - (0 if named else first_id)) for value in distinct])
    else:
        picks = split_cells(_cells(key, array), place, replace(request, classes=classes))
    return one_label_each(picks.rows, class_ids(picks, classes, place, request), size, place)
