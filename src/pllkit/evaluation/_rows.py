"""What there is to say about single rows, for the report and the review page."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit.candidates import Annotations, CandidateSet
from pllkit.evaluation._resolve import Resolution

_LEAST_DOUBT = 0.05  # a row with less is not worth anybody's time


def as_given(labels: Annotations | CandidateSet, row: int) -> str:
    """A row's labels in words: votes with their counts, and ranks in order.

    Example:
        >>> as_given(Annotations.from_counts([[1, 3]], classes=["cat", "dog"]), 0)
        'dog (3), cat (1)'
        >>> as_given(Annotations.from_ranked([["dog", "cat"]]), 0)
        '1. dog, 2. cat'
    """
    if isinstance(labels, CandidateSet):
        (names,) = labels.take([row]).to_lists()
        return "any class" if len(names) == labels.num_classes else "; ".join(map(str, names))
    entries = labels.take([row])._entries
    names = [labels.classes[label] for label in entries.labels]
    if labels.kind == "votes":
        counts: Counter[Any] = Counter()
        for name, count in zip(names, entries.values.tolist(), strict=True):
            counts[name] += count
        return ", ".join(f"{name} ({count:g})" for name, count in counts.most_common())
    parts = []
    for rank, place in enumerate(np.argsort(entries.sources, kind="stable"), start=1):
        score = f" ({entries.values[place]:.2g})" if labels.kind == "scores" else ""
        parts.append(f"{rank}. {names[place]}{score}")
    return ", ".join(parts)


def _likely_wrong(result: Resolution) -> NDArray[np.float64]:
    """The chance that each row's label is wrong. ``doubt`` is about the given label, so it counts where that stayed."""
    doubt = np.full(len(result.label_probs), np.nan) if result.doubt is None else result.doubt.copy()
    if result.changes is not None:
        doubt[result.changes.rows] = np.nan
    return np.where(result.answered, 0.0, np.fmax(1 - result.label_probs.max(1), doubt))


def most_doubtful(result: Resolution, count: int) -> NDArray[np.intp]:
    return _highest(_likely_wrong(result), count)


def needing_a_vote(result: Resolution, count: int) -> NDArray[np.intp]:
    """The rows whose two likeliest labels are closest, so that one more vote could decide them."""
    runner_up = np.partition(result.label_probs, -2, axis=1)[:, -2]
    return _highest(np.where(result.answered, 0.0, runner_up / result.label_probs.max(1)), count)


def _highest(doubt: NDArray[Any], count: int) -> NDArray[np.intp]:
    rows = np.argsort(-doubt, kind="stable")[:count]
    return rows[doubt[rows] >= _LEAST_DOUBT]
