"""How well annotators agree."""

from typing import Any

import numpy as np
import scipy.sparse

from pllkit._backend import Array
from pllkit.candidates import Annotations


def krippendorff_alpha(votes: Array, *, ordered: bool = False) -> float:
    r"""Agreement beyond chance: 1 if the votes on each row are equal, and 0 if they might have been shuffled.

    .. math:: \alpha = 1 - \frac{\text{disagreement within rows}}{\text{disagreement among all votes}}

    Rows with one vote do not count. It is NaN if that leaves none, or only votes for one class.

    Args:
        votes: :class:`~pllkit.Annotations` of votes, or the number of votes for each class, ``[N, K]``.
        ordered: The classes are a scale, in their order, so two votes differ by how many votes lie between them.

    References:
        Krippendorff, "Computing Krippendorff's Alpha-Reliability", 2011.

    Example:
        >>> round(krippendorff_alpha([[3, 0], [0, 3], [2, 1]]), 3)
        0.6
    """
    annotations = votes if isinstance(votes, Annotations) else Annotations.from_counts(votes)
    if annotations.kind != "votes":
        raise ValueError(f"votes holds {annotations.kind}, which are one source's and have no agreement.")
    counts = annotations.counts()
    counts = counts[counts.sum(1) > 1]
    totals = counts.sum(0)
    ranks = totals.cumsum() - totals / 2

    def disagreement(table: Any) -> float:
        sizes = table.sum(1)
        pairs = sizes * (table @ ranks**2) - (table @ ranks) ** 2 if ordered else sizes**2 - table.power(2).sum(1)
        return float((pairs / (sizes - 1)).sum())

    if np.count_nonzero(totals) < 2:
        return float("nan")
    return 1 - disagreement(counts) / disagreement(scipy.sparse.csr_array(totals[None]))
