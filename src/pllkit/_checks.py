"""Checks on what callers pass in, so that one mistake has one message everywhere."""

import math
import numbers
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import to_numpy


class IndexRangeError(ValueError, IndexError):
    """An index names a row that does not exist."""


def first_few(values: Any, limit: int = 5) -> str:
    """Show the start of a list of offenders: ``[3, 17, ...] (40 in all)``."""
    shown = values[:limit].tolist() if isinstance(values, np.ndarray) else list(values[:limit])
    return str(shown) if len(values) <= limit else f"{str(shown)[:-1]}, ...] ({len(values)} in all)"


def is_missing(value: Any) -> bool:
    """Whether it is ``None``, or NumPy's or pandas' mark for a missing value."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def row_blocks(num_rows: int, width: int, cells: int = 1 << 19) -> Iterator[slice]:
    """Cut a table into blocks of about ``cells`` entries, to keep temporaries small."""
    step = max(1, cells // max(width, 1))
    return (slice(start, min(start + step, num_rows)) for start in range(0, num_rows, step))


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}.")
    return int(value)


def check_number(name: str, value: Any, low: float = 0, high: float = math.inf, ends: str = "[)") -> float:
    """Return ``value`` if it lies between ``low`` and ``high``; ``ends`` says which of them count."""
    if not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}.")
    number = float(value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        raise ValueError(f"{name} must be in {ends[0]}{low}, {high}{ends[1]}, got {value}.")
    return number


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_shape(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Check a table of one row per example and one column per class."""
    if shape == expected:
        return
    hint = ""
    if shape == expected[::-1]:
        hint = f" It looks like [K, N]: classes go last, so pass {name}.T."
    elif shape == expected[:-1]:
        hint = " It looks like class ids: one value per class is needed, not one per example."
    raise ValueError(f"{name} has shape {list(shape)}, expected {list(expected)}.{hint}")


def in_class_order(name: str, table: Any, classes: Sequence[Any]) -> Any:
    """Put a DataFrame's columns in the order of the classes that they name. Any other table is returned as it is."""
    columns = list(getattr(table, "columns", ()))
    if not columns or len(columns) != len(classes):
        return table
    by_name = {str(column): column for column in columns}
    if by_name.keys() == set(map(str, classes)):
        return table[[by_name[str(label)] for label in classes]]
    has_names = [label for label in classes if isinstance(label, str) and label in by_name]
    if has_names:
        absent = [label for label in classes if label not in by_name]
        raise ValueError(
            f"{name} has columns named after some classes, but none for {first_few(absent)}; its columns are"
            f" {first_few(columns, 10)}. Name a column after each class."
        )
    return table


def check_index(index: Any, num_rows: int) -> NDArray[np.intp]:
    """Return row numbers as a NumPy array, refusing any outside ``0..num_rows - 1``."""
    rows = index if type(index) is np.ndarray else to_numpy(index)
    if rows.size == 0:
        return rows.astype(np.intp)
    if rows.dtype.kind not in "iu":
        raise TypeError(f"index must hold integer row numbers, got {rows.dtype}.")
    if rows.item(rows.argmin()) < 0 or rows.item(rows.argmax()) >= num_rows:
        bad = rows[(rows < 0) | (rows >= num_rows)]
        raise IndexRangeError(
            f"index is out of range: got {first_few(bad)}, expected row numbers from 0 to {num_rows - 1}"
            " (negative ones do not count from the end)."
        )
    return rows.astype(np.intp, copy=False)


def check_labels(name: str, labels: Any, num_classes: int) -> NDArray[np.intp]:
    """Return one class id per row as a NumPy array."""
    ids = to_numpy(labels)
    if ids.ndim != 1:
        raise ValueError(f"{name} must hold one class id per row, shape [N], got shape {list(ids.shape)}.")
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer class ids, got {ids.dtype}.")
    bad = np.flatnonzero((ids < 0) | (ids >= num_classes))
    if bad.size:
        raise ValueError(
            f"{name} must hold class ids from 0 to {num_classes - 1}, got {first_few(ids[bad])}"
            f" in rows {first_few(bad)}."
        )
    return ids.astype(np.intp, copy=False)


def check_probs(
    name: str, probs: NDArray[Any], rows: Any = None, *, finite: bool = True, padding: bool = False
) -> NDArray[np.bool_]:
    """Check that each row of a table ``[B, ..., K]`` holds distributions, and return which rows are usable.

    ``rows`` are the numbers to report. With ``finite=False``, rows with NaN or infinity may pass. With
    ``padding=True``, so may rows of zeros. Neither kind is usable.
    """
    if probs.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold probabilities, got {probs.dtype}.")
    rows = np.arange(len(probs)) if rows is None else rows
    with np.errstate(invalid="ignore", over="ignore"):
        totals = np.einsum("...k->...", probs, dtype=np.result_type(probs, np.float32))  # faster than sum
    inner = tuple(range(1, totals.ndim))
    usable = np.asarray(np.isfinite(totals).all(inner))
    if padding:
        usable = usable & (totals != 0).any(inner)
    bad = usable & (np.abs(totals - 1) > 0.02).any(inner)  # bfloat16 rounds a distribution by up to 1%
    if probs.size and not probs.min() >= 0:
        bad |= (probs < 0).any((*inner, -1))
    if bad.any():
        raise ValueError(
            f"{name} must hold probabilities, but rows {first_few(rows[bad])} are negative or do not sum to 1."
            " If these are logits, apply softmax first."
        )
    if finite and not usable.all():
        raise ValueError(f"{name} holds NaN or infinity in rows {first_few(rows[~usable])}.")
    return usable


def check_labelled_probs(probs: Any, labels: Any) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return a table of probabilities ``[N, K]`` and its rows' class ids ``[N]``."""
    table, count = to_numpy(probs), len(np.atleast_1d(to_numpy(labels)))
    if table.ndim != 2:
        raise ValueError(f"probs must have shape [N, K], got {list(table.shape)}.")
    if len(table) != count:
        check_shape("probs", table.shape, (count, len(table) if table.shape[1] == count else table.shape[1]))
    check_probs("probs", table)
    return table, check_labels("labels", labels, table.shape[1])
