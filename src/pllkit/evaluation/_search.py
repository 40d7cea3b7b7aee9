"""The random search of a comparison."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import zip_longest

import numpy as np

from pllkit._checks import check_count, check_number
from pllkit.estimator import OWN, Options


@dataclass(frozen=True)
class Search:
    """A random search over the optimiser's settings, for :func:`compare`. The ranges are PLENCH's for tables.

    Each setting trains one network. Validation rows, taken from the training rows, pick its checkpoint and then the
    setting. Every method gets the same draws, and a longer search begins with those of a shorter one.

    References:
        Wang et al., "Realistic Evaluation of Deep Partial-Label Learning Algorithms", ICLR 2025.

    Example:
        >>> Search(5, batch_size=(64, 128, 256)).settings
        5
    """

    settings: int = 20
    """How many to draw on each split."""
    _: KW_ONLY
    learning_rate: tuple[float, float] = (10**-4.5, 10**-2.5)
    """The lowest and the highest. The logarithm is drawn evenly between theirs."""
    weight_decay: tuple[float, float] = (1e-6, 1e-3)
    """Likewise."""
    batch_size: Sequence[int] = (32, 64, 128)
    """The sizes to draw from."""
    steps: int = 10_000
    """The length of a run, rounded up to whole epochs, unless ``compare`` is given ``epochs``."""
    validation_size: float = 0.1
    """The share of the training rows that is set aside."""

    def __post_init__(self) -> None:
        check_count("settings", self.settings)
        check_count("steps", self.steps)
        check_number("validation_size", self.validation_size, 0, 1, "()")
        for name in ("learning_rate", "weight_decay"):
            ends = getattr(self, name)
            if np.shape(ends) != (2,) or not 0 < ends[0] <= ends[1] < math.inf:
                raise ValueError(f"{name} must be a pair of positive numbers, the lowest first, got {ends!r}.")
        if np.ndim(self.batch_size) != 1 or not len(self.batch_size):
            raise ValueError(f"batch_size must list one or more sizes, got {self.batch_size!r}.")
        for size in self.batch_size:
            check_count("batch_size", size)


def validation_count(search: Search, num_rows: int) -> int:
    return min(num_rows - 1, max(1, round(search.validation_size * num_rows)))


def draw(search: Search, options: Options, num_rows: int, seed: int, number: int) -> Options:
    """The setting of that number, for ``num_rows`` to train on. What the user has fixed stays."""
    rng = np.random.default_rng([seed, number])
    rate, decay = (float(np.exp(rng.uniform(*np.log(ends)))) for ends in (search.learning_rate, search.weight_decay))
    batch_size = options.batch_size or int(rng.choice(search.batch_size))
    drawn = replace(
        options,
        learning_rate=options.learning_rate or rate,
        weight_decay=decay if options.weight_decay is None else options.weight_decay,
        batch_size=batch_size,
        epochs=options.epochs or math.ceil(search.steps / math.ceil(num_rows / batch_size)),
    )
    # The built-in networks take turns, with the kinds alternating.
    by_kind = [[one for one in options.settings() if one.kind == kind] for kind in ("linear", "mlp", OWN)]
    turns = [setting for level in zip_longest(*by_kind) for setting in level if setting is not None]
    return drawn.only(turns[number % len(turns)])


def describe(options: Options) -> str:
    return (
        f"{options.settings()[0]}, rate {options.learning_rate:.2g}, decay {options.weight_decay:.2g},"
        f" batches of {options.batch_size}"
    )
