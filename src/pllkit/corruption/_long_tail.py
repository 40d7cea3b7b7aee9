"""Thins a data set out to a long tail."""

from typing import Literal

import numpy as np

from pllkit._backend import Array
from pllkit._checks import check_choice, check_count, check_labels, check_number, first_few
from pllkit.candidates import Ints
from pllkit.corruption._draw import Seed, generator


def long_tailed(
    labels: Array,
    num_classes: int,
    *,
    ratio: float,
    profile: Literal["exp", "step"] = "exp",
    largest: int | None = None,
    seed: Seed,
) -> Ints:
    r"""Draw the rows to keep, so that the first class has ``ratio`` times as many as the last.

    .. math:: n_c = \lfloor n \, g^{-c / (K - 1)} \rfloor

    Draw candidate sets for the kept rows with :func:`flip`, and leave the test set balanced.

    Args:
        labels: Class ids, shape ``[N]``.
        num_classes: :math:`K`.
        ratio: :math:`g`, at least 1.
        profile: ``"exp"`` is the formula. ``"step"`` keeps :math:`n` rows of each class in the first half, which has
            the middle class if :math:`K` is odd, and :math:`\lfloor n / g \rfloor` of each other one.
        largest: :math:`n`. By default, the number of rows in the rarest class of ``labels``.
        seed: An int or a generator.

    Returns:
        Row numbers, in rising order.

    References:
        Wang et al., "SoLar: Sinkhorn Label Refinery for Imbalanced Partial-Label Learning", NeurIPS 2022.

    Example:
        >>> labels = np.arange(300) % 3
        >>> np.bincount(labels[long_tailed(labels, 3, ratio=25, seed=0)])
        array([100,  20,   4])
    """
    truth, rng = check_labels("labels", labels, check_count("num_classes", num_classes, 2)), generator(seed)
    ratio = check_number("ratio", ratio, 1)
    check_choice("profile", profile, ("exp", "step"))
    available, classes = np.bincount(truth, minlength=num_classes), np.arange(num_classes)
    if not available.all():
        raise ValueError(f"labels has no rows of the classes {first_few(classes[available == 0])}.")
    largest = int(available.min()) if largest is None else check_count("largest", largest)
    depth = classes / (num_classes - 1) if profile == "exp" else classes >= num_classes / 2
    counts = np.floor(largest / ratio**depth + 1e-9).astype(np.intp)  # or rounding could cost a whole number one row
    if not counts.all():
        raise ValueError(f"ratio={ratio:g} leaves the last class no row, since the first keeps only {largest}.")
    if (counts > available).any():
        raise ValueError(
            f"largest={largest} asks for more rows than labels has of the classes"
            f" {first_few(classes[counts > available])}."
        )
    by_class = np.split(np.argsort(truth, kind="stable"), available.cumsum()[:-1])
    kept = [rng.choice(rows, count, replace=False) for rows, count in zip(by_class, counts, strict=True)]
    return np.sort(np.concatenate(kept))
