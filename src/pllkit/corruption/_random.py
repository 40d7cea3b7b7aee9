"""Generators whose false candidates do not depend on the class or the example."""

from typing import Literal

import numpy as np

from pllkit._backend import Array
from pllkit._checks import check_choice, check_count, check_labels, check_number
from pllkit.candidates import CandidateSet, Ints
from pllkit.corruption._draw import Mask, Seed, by_blocks, coin_flips, generator, mark, wrong_labels


def _read(labels: Array, num_classes: int) -> Ints:
    return check_labels("labels", labels, check_count("num_classes", num_classes, 2))


def uniform(labels: Array, num_classes: int, *, seed: Seed) -> CandidateSet:
    r"""Draw each set evenly from all that hold the true label and are not full.

    .. math:: P(S \mid y) = 1 / (2^{K-1} - 1)

    References:
        Feng et al., "Provably Consistent Partial-Label Learning", NeurIPS 2020. We follow the definition. The code
        that circulates draws smaller sets: 5.0 candidates against 5.49 for ten classes.

    Example:
        >>> uniform([0, 1], 2, seed=0).to_lists()  # with two classes, only the singleton is not full
        [[0], [1]]
    """
    truth, rng = _read(labels, num_classes), generator(seed)

    def draw(block: slice) -> Mask:
        mask = np.ones((len(truth[block]), num_classes), bool)
        while (full := np.flatnonzero(mask.all(1))).size:
            mask[full] = mark(coin_flips(rng, (len(full), num_classes), 0.5), truth[block][full])
        return mask

    return by_blocks(len(truth), num_classes, draw)


def _flipped(rng: np.random.Generator, truth: Ints, num_classes: int, rate: float, singletons: bool) -> Mask:
    mask = mark(coin_flips(rng, (len(truth), num_classes), rate), truth, False)
    if not singletons:
        alone = np.flatnonzero(~mask.any(1))
        mask[alone, wrong_labels(rng, truth[alone], num_classes)] = True
    return mark(mask, truth)


def flip(labels: Array, num_classes: int, *, flip_rate: float, singletons: bool = True, seed: Seed) -> CandidateSet:
    r"""Keep the true label, and add each wrong one with probability :math:`q`.

    .. math:: E|S| = 1 + q (K - 1)

    Args:
        labels: Class ids, shape ``[N]``.
        num_classes: :math:`K`.
        flip_rate: :math:`q`.
        singletons: If false, a set left with one label gets one uniformly drawn wrong label too, as in PRODEN
            and PLCR. That adds :math:`(1 - q)^{K-1}` to the mean size.
        seed: An int or a generator.

    References:
        Lv et al., "Progressive Identification of True Labels for Partial-Label Learning", ICML 2020.

    Example:
        >>> flip([0, 1, 2], 5, flip_rate=0.0, singletons=False, seed=0).sizes
        array([2, 2, 2])
    """
    truth, rng = _read(labels, num_classes), generator(seed)
    rate = check_number("flip_rate", flip_rate, 0, 1, "[]")
    return by_blocks(len(truth), num_classes, lambda block: _flipped(rng, truth[block], num_classes, rate, singletons))


def _at_least_one_flip(rng: np.random.Generator, truth: Ints, num_classes: int, rate: float) -> Mask:
    """Flips of the wrong labels, given that one succeeds. Redrawing would take for ever at a tiny rate."""
    chances = (1 - rate) ** np.arange(num_classes - 1)
    first = rng.choice(num_classes - 1, len(truth), p=chances / chances.sum())
    first += first >= truth
    later = coin_flips(rng, (len(truth), num_classes), rate) & (np.arange(num_classes) > first[:, None])
    return mark(mark(later, first), truth, False)


def _swap(rng: np.random.Generator, mask: Mask, truth: Ints, missing: Mask) -> Mask:
    rows = np.flatnonzero(missing & ~mask.all(1))
    free = (~mask[rows]).cumsum(1, dtype=np.int32)
    mask[rows, (free > rng.integers(free[:, -1])[:, None]).argmax(1)] = True
    mask[rows, truth[rows]] = False
    return mask


def unreliable(
    labels: Array,
    num_classes: int,
    *,
    missing_rate: float,
    flip_rate: float,
    scheme: Literal["noisy_label", "swap"] = "noisy_label",
    singletons: bool = True,
    seed: Seed,
) -> CandidateSet:
    r"""Draw sets that lack the true label with probability :math:`r`.

    Under ``"noisy_label"`` the given label is a uniformly drawn wrong one with probability :math:`r`, and each wrong
    label joins it with probability :math:`q`:

    .. math:: E|S| = 1 + q (K - 1 - r)

    Under ``"swap"`` the set comes from :func:`flip`, and with probability :math:`r` its true label is exchanged for
    a uniformly drawn non-candidate. A full set is left alone. The two schemes are not interchangeable.

    Args:
        labels: Class ids, shape ``[N]``.
        num_classes: :math:`K`.
        missing_rate: :math:`r`.
        flip_rate: :math:`q`.
        scheme: ``"noisy_label"`` (FREDIS) or ``"swap"`` (IRNet, ALIM).
        singletons: If false, ``"noisy_label"`` flips until at least one wrong label has joined, as the authors' code
            does; that label may be the given one. ``"swap"`` passes it on to :func:`flip`.
        seed: An int or a generator.

    References:
        Qiao et al., "FREDIS: A Fusion Framework of Refinement and Disambiguation for Unreliable Partial Label
        Learning", ICML 2023. Lian et al., "IRNet: Iterative Refinement Network for Noisy Partial Label Learning", 2022.

    Example:
        >>> labels = np.arange(100_000) % 10
        >>> unreliable(labels, 10, missing_rate=0.3, flip_rate=0.2, seed=0).contains(labels).mean().round(2)
        np.float64(0.7)
    """
    truth, rng = _read(labels, num_classes), generator(seed)
    rate = check_number("flip_rate", flip_rate, 0, 1, "[]")
    check_number("missing_rate", missing_rate, 0, 1, "[]")
    check_choice("scheme", scheme, ("noisy_label", "swap"))

    def draw(block: slice) -> Mask:
        true = truth[block]
        missing = rng.random(len(true)) < missing_rate
        if scheme == "swap":
            return _swap(rng, _flipped(rng, true, num_classes, rate, singletons), true, missing)
        if singletons:
            wrong = mark(coin_flips(rng, (len(true), num_classes), rate), true, False)
        else:
            wrong = _at_least_one_flip(rng, true, num_classes, rate)
        return mark(wrong, np.where(missing, wrong_labels(rng, true, num_classes), true))

    return by_blocks(len(truth), num_classes, draw)
