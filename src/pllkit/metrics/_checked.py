"""What rows that were drawn at random and checked say about the others."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, to_numpy
from pllkit._checks import check_count, check_labelled_probs, check_labels, check_number, check_probs, check_shape

_MOST_RELIANCE = 1.5  # above 1, since probabilities that allow for unseen errors are flatter than the truth


class Interval(NamedTuple):
    """An estimate with the two ends of its interval: numbers, or one for each class.

    Example:
        >>> estimate, low, high = Interval(0.8, 0.7, 0.9)
    """

    estimate: Any
    low: Any
    high: Any


def _deviations(level: float) -> float:
    return NormalDist().inv_cdf((1 + check_number("level", level, 0, 1, "()")) / 2)


def accuracy_interval(right: Array, *, unchecked: int | None = None, level: float = 0.95) -> Interval:
    """Wilson's interval for the share of right labels.

    Args:
        right: Whether the label was right, for each row that was drawn at random and checked, ``[n]``.
        unchecked: The number of other rows, if the interval is to hold their share. They are a sample too.
        level: How often the interval should hold it.

    References:
        Wilson, "Probable Inference, the Law of Succession, and Statistical Inference", JASA 1927.

    Example:
        >>> [round(value, 3) for value in accuracy_interval(np.arange(100) < 80)]
        [0.8, 0.711, 0.867]
    """
    marks = to_numpy(right)
    if marks.ndim != 1 or not len(marks) or marks.dtype != bool:
        raise ValueError(f"right must hold True or False for one row or more, got {marks.dtype} {list(marks.shape)}.")
    others = math.inf if unchecked is None else check_count("unchecked", unchecked)
    return wilson_interval(float(marks.mean()), len(marks), others, level)


def wilson_interval(share: float, checked: float, unchecked: float = math.inf, level: float = 0.95) -> Interval:
    z = _deviations(level)
    size = 1 / (1 / checked + 1 / unchecked)
    middle = (share + z**2 / (2 * size)) / (1 + z**2 / size)
    reach = z * math.sqrt(share * (1 - share) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    return Interval(share, max(0.0, min(share, middle - reach)), min(1.0, max(share, middle + reach)))


def class_share_intervals(probs: Array, checked_probs: Array, answers: Array, *, level: float = 0.95) -> Interval:
    r"""Each class's share of the unchecked rows, with an interval that holds however wrong the probabilities are.

    .. math:: \hat\pi = \lambda \, \overline{p}_\text{unchecked} + \overline{(y - \lambda p)}_\text{checked}

    The checked rows measure the bias of the probabilities. :math:`\lambda` is the slope of their one-hot answers
    :math:`y` on :math:`p`, so useless probabilities are ignored, and good ones narrow the interval.

    Args:
        probs: Of the unchecked rows, ``[N, K]``.
        checked_probs: Of rows that were drawn at random, ``[n, K]``, made without their answers.
        answers: Those rows' true class ids, ``[n]``.
        level: How often each interval should hold its share.

    References:
        Angelopoulos et al., "Prediction-Powered Inference", Science 2023, with the slope of their PPI++. As Agresti
        and Coull do, we add two made-up errors to the variance, since a few rows may show none for a rare class.

    Example:
        >>> guesses = np.eye(2)[np.arange(1100) % 2]  # half and half, but one in five of class 1 is really 0
        >>> answers = np.where(np.arange(100) % 10 == 1, 0, np.arange(100) % 2)
        >>> np.round(class_share_intervals(guesses[100:], guesses[:100], answers), 2)[:, 0]
        array([0.6 , 0.54, 0.66])
    """
    sample, truth = check_labelled_probs(checked_probs, answers)
    others, z = to_numpy(probs), _deviations(level)
    check_shape("probs", others.shape, (len(others), sample.shape[1]))
    if not (len(others) and len(sample)):
        raise ValueError(f"probs and checked_probs each need a row, but have {len(others)} and {len(sample)}.")
    check_probs("probs", others)
    is_class, centred = truth[:, None] == np.arange(sample.shape[1]), sample - sample.mean(0, np.float64)
    slope = np.clip((is_class * centred).sum() / max(np.square(centred).sum(), 1e-12), 0, _MOST_RELIANCE)
    errors = is_class - slope * sample
    estimate = slope * others.mean(0, np.float64) + errors.mean(0)
    reach = z * np.sqrt((errors.var(0) + z**2 / 2 / len(sample)) * (1 / len(sample) + 1 / len(others)))
    return Interval(estimate.clip(0, 1), (estimate - reach).clip(0, 1), (estimate + reach).clip(0, 1))


def precision_recall(labels: Array, answers: Array, num_classes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each class, the share of its labels that are right, and the share of its rows that have its label.

    Either is NaN for a class that has no such row.

    Args:
        labels: Class ids, ``[n]``.
        answers: The true class ids, ``[n]``.
        num_classes: ``K``.

    Example:
        >>> precision_recall([0, 0, 1], [0, 1, 1], 3)
        (array([0.5, 1. , nan]), array([1. , 0.5, nan]))
    """
    given, truth = to_numpy(labels), to_numpy(answers)
    check_shape("answers", truth.shape, (len(given),))
    for name, ids in (("labels", given), ("answers", truth)):
        check_labels(name, ids, check_count("num_classes", num_classes))
    given, truth = given.astype(np.intp), truth.astype(np.intp)
    right, labelled, true = (np.bincount(ids, minlength=num_classes) for ids in (given[given == truth], given, truth))
    return right / np.where(labelled, labelled, np.nan), right / np.where(true, true, np.nan)
