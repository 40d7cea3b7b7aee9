"""Picks each row's candidates from a model's scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_probs, first_few, row_blocks
from pllkit.candidates._rows import Ints

_ROW_QUANTILE = 0.75  # CPL's most usual alpha
_MEAN_SIZE = 2  # CPL's beta of 0.8 for ten classes allows this many candidates a row, and so do its others, roughly


def cpl_mask(probs: NDArray[Any], row_quantile: float, column_quantile: float) -> NDArray[np.bool_]:
    """CPL's rule: each row's best labels, less those that are low in their column. A row can come out empty."""
    threshold = np.quantile(probs.max(1), row_quantile)
    mask: NDArray[np.bool_] = probs >= np.quantile(probs, column_quantile, axis=0)
    for block in row_blocks(*probs.shape):
        order = np.argsort(-probs[block], 1, kind="stable")
        falling = np.take_along_axis(probs[block], order, 1)
        mass_before = np.pad(falling[:, :-1].cumsum(1), ((0, 0), (1, 0)))
        mask[block] &= np.take_along_axis(mass_before <= threshold, order.argsort(1), 1)
    return mask


def pick_by_scores(scores: NDArray[Any], top: int | None) -> tuple[Ints, Ints]:
    """Return the row and the label of each candidate, row after row and best first."""
    if scores.dtype.kind not in "fiu":
        raise TypeError(f"scores must hold numbers, got {scores.dtype}.")
    if not len(scores):
        raise ValueError("scores has no rows.")
    scores = scores if scores.dtype.kind == "f" else scores.astype(np.float64)
    if (bad := ~np.isfinite(scores.max(1))).any():
        raise ValueError(f"scores holds NaN or infinity in rows {first_few(np.flatnonzero(bad))}.")
    mask = np.zeros(scores.shape, bool)
    if top is None:
        try:
            check_probs("scores", scores)
        except ValueError as error:
            raise ValueError(f"{error} Or pass top= to keep the best few, whatever the scale.") from None
        mask = cpl_mask(scores, _ROW_QUANTILE, max(0.0, 1 - _MEAN_SIZE / scores.shape[1]))
        empty = np.flatnonzero(~mask.any(1))
        mask[empty, scores[empty].argmax(1)] = True
    else:
        for block in row_blocks(*scores.shape):
            np.put_along_axis(mask[block], np.argsort(-scores[block], 1, kind="stable")[:, :top], True, 1)
        mask &= scores > -np.inf  # a class that the model rules out is no candidate
    rows, labels = np.nonzero(mask)
    order = np.lexsort((-scores[rows, labels], rows))
    return rows[order], labels[order]
