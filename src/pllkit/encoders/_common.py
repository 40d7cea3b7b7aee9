"""What every kind of encoder shares."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from pllkit._checks import is_missing

Vectors = NDArray[np.float32]
Place = Callable[[int], str]


def numbered(row: int) -> str:
    return f"row {row}"


def as_list(name: str, items: Any) -> list[Any]:
    """Refuse what would be iterated over to no purpose: one string, a mapping or a table."""
    if isinstance(items, (str, bytes, Mapping)) or not isinstance(items, Iterable) or getattr(items, "ndim", 1) != 1:
        raise TypeError(f"{name} must be a list or a column with one entry a row, got {type(items).__name__}.")
    return list(items)


def as_texts(name: str, items: Any, place: Place) -> list[str]:
    """A missing value is a blank text. Half a surrogate pair, which no tokenizer takes, becomes a question mark."""
    texts = []
    for row, item in enumerate(as_list(name, items)):
        if not (isinstance(item, str) or is_missing(item)):
            raise TypeError(f"{name} must hold texts, but {place(row)} holds {item!r:.60}.")
        texts.append(item.strip().encode(errors="replace").decode() if isinstance(item, str) else "")
    return texts


def unit_rows(vectors: NDArray[Any]) -> Vectors:
    """Scale each row to length 1. A row of zeros has no direction, and gets the first axis."""
    scaled = vectors.astype(np.float64)
    scaled[~scaled.any(1), 0] = 1
    return np.asarray(scaled / np.linalg.norm(scaled, axis=1, keepdims=True), np.float32)


def progress_bar(description: str, total: int, kind: str, shown: bool) -> Any:
    return tqdm(desc=description, total=total, unit=f" {kind}s", disable=not shown, leave=False, smoothing=0.05)
