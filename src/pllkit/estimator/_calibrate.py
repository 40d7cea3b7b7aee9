"""What checked rows say of a fit: its accuracy, how sure it may be, and sets that hold the truth."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_number
from pllkit.estimator._labels import Labels
from pllkit.labels import FOLDS, LARGE_CELLS, Ids, Job, Settled, Table, deal, log, sharpen, softmax
from pllkit.metrics import accuracy_interval

_SHARPNESS = (0.02, 3.0)


@dataclass(frozen=True)
class Calibration:
    """What the checked rows say.

    Attributes:
        true_probs: The held-out probability of the answer of each row that conformal sets go by.
        sharpness: The factor on the predictor's log-probabilities.
        accuracy: Of the unchecked rows' labels, with its 95% ``interval``.
    """

    true_probs: NDArray[np.float64]
    sharpness: float = 1.0
    accuracy: float | None = None
    interval: tuple[float, float] | None = None


class Judged(NamedTuple):
    """Some checked rows, with their beliefs and predictions from fits that did not see their answers."""

    rows: Ids
    belief: Table
    held_out: Table


def without_own_answers(job: Job, labels: Labels, groups: Ids, seed: int) -> Judged:
    """Judge by the checked rows that were drawn at random, or by all checked rows if none was."""
    drawn = labels.drawn & (labels.answers >= 0)
    rows = np.flatnonzero(drawn if drawn.any() else labels.answers >= 0)
    belief, held_out = np.empty((2, len(rows), labels.shape[1]), np.float32)
    folds = deal(groups[rows], 1 if math.prod(labels.shape) > LARGE_CELLS else FOLDS, seed)
    for fold in np.unique(folds):
        hidden, others = rows[folds == fold], labels.answers.copy()
        others[hidden] = -1
        end = job.fit(others)
        belief[folds == fold], held_out[folds == fold] = end.belief[hidden], end.held_out[hidden]
    return Judged(rows, belief, held_out)


def calibrate(end: Settled, labels: Labels, judged: Judged) -> Calibration:
    """Scale the fit's tables in place: allow for errors that leave no trace, and then go by the random rows."""
    judges, belief, held_out = judged
    answers, sharpness, accuracy, interval = labels.answers[judges], 1.0, None, None
    for table in (end.belief, belief):
        table *= 1 - end.model.hidden
        table += end.model.hidden / table.shape[1]
    if labels.drawn[judges].any():
        if unchecked := int((labels.answers < 0).sum()):
            accuracy, low, high = accuracy_interval(belief.argmax(1) == answers, unchecked=unchecked)
            interval = low, high
        sharpness, of_beliefs = fit_sharpness(held_out, answers), fit_sharpness(belief, answers)
        for table in (end.belief, belief):
            sharpen(table, of_beliefs)
        for table in (end.held_out, held_out):
            sharpen(table, sharpness)
    return Calibration(held_out[np.arange(len(judges)), answers].astype(np.float64), sharpness, accuracy, interval)


def fit_sharpness(probs: Table, answers: Ids) -> float:
    """The factor on the log-probabilities that brings their mean confidence to the accuracy on these rows.

    A gap that chance could explain is mostly left alone, so that a few answers do not spoil sound probabilities.
    """
    import scipy.optimize  # slow to import, and most runs have no answers

    log_probs = log(probs)

    def confidence(sharpness: float) -> float:
        return float(softmax(sharpness * log_probs).max(1).mean())

    claimed, count = confidence(1.0), len(answers)
    accuracy = float((probs.argmax(1) == answers).mean())
    smoothed = (accuracy * count + 1) / (count + 2)
    gap, variance = accuracy - claimed, smoothed * (1 - smoothed) / count
    target = claimed + gap * gap**2 / (gap**2 + variance)
    found = scipy.optimize.minimize_scalar(
        lambda power: abs(confidence(math.exp(power)) - target), bounds=np.log(_SHARPNESS), method="bounded"
    )
    return math.exp(found.x) if found.fun < abs(claimed - target) - 1e-4 else 1.0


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
