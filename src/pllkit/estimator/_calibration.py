"""What checked rows say of a fit: its accuracy, how sure it may be, and sets that hold the truth."""

import math
from typing import Any

import numpy as np
import scipy.optimize
import scipy.stats
import torch
from numpy.typing import NDArray
from torch import Tensor

from pllkit._checks import check_number
from pllkit.estimator._blend import posterior
from pllkit.estimator._evidence import blocks_of

_SHARPNESS = (0.02, 3.0)


def accuracy_interval(right: int, drawn: int, unchecked: int) -> tuple[float, float]:
    """Wilson's 95% interval for the accuracy on the ``unchecked`` rows, which is itself the mean of a sample."""
    share, size, z = right / drawn, 1 / (1 / drawn + 1 / unchecked), float(scipy.stats.norm.ppf(0.975))
    middle = (share + z**2 / (2 * size)) / (1 + z**2 / size)
    reach = z * math.sqrt(share * (1 - share) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    return max(0.0, min(share, middle - reach)), min(1.0, max(share, middle + reach))


def fit_sharpness(probs: Tensor, answers: Tensor) -> float:
    """The factor on the log-probabilities that brings their mean confidence to the accuracy on these rows.

    A gap that chance could explain is mostly left alone, so that a few answers do not spoil sound probabilities.
    """
    log_probs = probs.clamp(min=1e-30).log()

    def confidence(sharpness: float) -> float:
        return float(posterior(sharpness * log_probs).amax(1).mean())

    claimed, count = confidence(1.0), len(answers)
    accuracy = float((probs.argmax(1) == answers).float().mean())
    smoothed = (accuracy * count + 1) / (count + 2)
    gap, variance = accuracy - claimed, smoothed * (1 - smoothed) / count
    target = claimed + gap * gap**2 / (gap**2 + variance)
    found = scipy.optimize.minimize_scalar(
        lambda log: abs(confidence(math.exp(log)) - target), bounds=np.log(_SHARPNESS), method="bounded"
    )
    return math.exp(found.x) if found.fun < abs(claimed - target) - 1e-4 else 1.0


def sharpen(probs: Tensor, sharpness: float) -> None:
    """Raise the probabilities to a power, and let each row sum to 1 again, in place."""
    for rows in blocks_of(*probs.shape):
        probs[rows] = posterior(sharpness * torch.log(probs[rows]))


def conformal_threshold(true_probs: NDArray[Any], coverage: float) -> float:
    """The probability that a new row's true class reaches with chance ``coverage``, judging by checked rows' own."""
    check_number("coverage", coverage, 0, 1, ends="()")
    spared = math.floor((len(true_probs) + 1) * (1 - coverage) + 1e-9)
    if not spared:
        raise ValueError(
            f"a coverage of {coverage} needs at least {math.ceil(coverage / (1 - coverage) - 1e-9)} checked rows to"
            f" judge by, and the model has {len(true_probs)}. Fit it again with more in checked=."
        )
    return float(np.sort(true_probs)[spared - 1])
