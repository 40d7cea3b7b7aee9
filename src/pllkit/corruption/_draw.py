"""Draws candidate sets one small block of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_count, row_blocks
from pllkit.candidates import CandidateSet, Ints, Rows

Seed = int | np.random.Generator
Mask = NDArray[np.bool_]

_STREAM = int.from_bytes(b"pll", "big")


def generator(seed: Seed) -> np.random.Generator:
    """An int starts a stream of pllkit's own. With NumPy's, labels drawn from the same seed would decide the noise."""
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(np.random.SeedSequence(check_count("seed", seed, 0), spawn_key=(_STREAM,)))


def by_blocks(num_rows: int, num_classes: int, draw: Callable[[slice], Mask]) -> CandidateSet:
    return CandidateSet._from_rows(Rows.from_masks(map(draw, row_blocks(num_rows, num_classes)), num_classes))


def mark(mask: Mask, labels: Ints, value: Any = True) -> Mask:
    """Set each row's entry at its label, in place."""
    mask[np.arange(len(mask)), labels] = value
    return mask


def coin_flips(rng: np.random.Generator, shape: tuple[int, int], rate: float) -> Mask:
    """Independent flips. At a small rate, only the successes are drawn."""
    if rate > 0.04:
        return rng.random(shape) < rate
    mask = np.zeros(shape, bool)
    mask.reshape(-1)[rng.choice(mask.size, rng.binomial(mask.size, rate), replace=False, shuffle=False)] = True
    return mask


def wrong_labels(rng: np.random.Generator, labels: Ints, num_classes: int) -> Ints:
    """One uniformly drawn other class for each label."""
    return (labels + rng.integers(1, num_classes, len(labels))) % num_classes
