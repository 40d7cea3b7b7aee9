"""What checked rows say of a fit: its accuracy, how sure it may be, and sets that hold the truth."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_number
from pllkit.estimator._labels import Labels
from pllkit.labels import (
    FOLDS,
    LARGE_CELLS,
    Estimate,
    Ids,
    Job,
    Sets,
    Table,
    assign_folds,
    log,
    sample_of,
    sharpen,
    softmax,
)
from pllkit.metrics import Interval, accuracy_interval

_SHARPNESS = (0.02, 3.0)  # from nearly even probabilities, to the most that a few lucky answers may buy
# The usual shares of rows whose annotations are wrong in a way that leaves no trace. Only checked rows can show them.
_UNTRACED_OF_VOTES = 0.1
_UNTRACED_OF_SINGLE = 0.2
_USUAL_GAP = 0.15  # between the mean probability and the accuracy, before any answer
_RISK = 0.1  # that the checked rows happen to be so easy that a model's sets hold less than they promise


class Judged(NamedTuple):
    """Some checked rows, with their beliefs and predictions from fits that did not see their answers."""

    rows: Ids
    belief: Table
    held_out: Table


def without_own_answers(job: Job, labels: Labels, accepted: bool, groups: Ids, seed: int) -> Judged:
    """Judge by the checked rows that were drawn at random, or by all checked rows if none was."""
    drawn = labels.drawn & labels.answered
    rows = np.flatnonzero(drawn if drawn.any() else labels.answered)
    belief, held_out = np.empty((2, len(rows), labels.shape[1]), np.float32)
    num_folds = 1 if math.prod(labels.shape) > LARGE_CELLS else FOLDS
    folds = assign_folds(groups[rows], num_folds, seed)
    for fold in np.unique(folds):
        hidden = rows[folds == fold]
        others = labels.answers.copy()
        others[hidden] = -1
        estimate = job.fit(others, accepted)
        belief[folds == fold] = estimate.belief[hidden]
        held_out[folds == fold] = estimate.held_out[hidden]
    return Judged(rows, belief, held_out)


def calibrate_beliefs(job: Job, estimate: Estimate, labels: Labels, judged: Judged) -> Interval | None:
    """Scale the beliefs in place: allow for errors that leave no trace, and then go by the random rows.

    Return the accuracy of the unchecked rows' labels, if those rows measure it.
    """
    untraced = _UNTRACED_OF_SINGLE if labels.given.is_single else _UNTRACED_OF_VOTES
    if isinstance(estimate.model, Sets) and (job.errs_at_random or not labels.given.is_single):
        untraced = 0.0  # that is what a slip is
    for table in (estimate.belief, judged.belief):
        table *= 1 - untraced
        table += untraced / table.shape[1]
    if not labels.drawn[judged.rows].any():
        return None
    answers = labels.answers[judged.rows]
    sharpness = _sharpness_by_answers(judged.belief, answers)
    sharpen(estimate.belief, sharpness)
    sharpen(judged.belief, sharpness)
    if labels.answered.all():
        return None
    return accuracy_interval(judged.belief.argmax(1) == answers, unchecked=int((~labels.answered).sum()))


def calibrate_predictions(estimate: Estimate, labels: Labels, judged: Judged) -> float:
    """Scale the held-out predictions in place, by the random rows or else by the beliefs. Return their sharpness."""
    answers = labels.answers[judged.rows]
    if labels.drawn[judged.rows].any():
        sharpness = _sharpness_by_answers(judged.held_out, answers)
    else:
        sharpness = _sharpness_by_beliefs(estimate)
    sharpen(estimate.held_out, sharpness)
    sharpen(judged.held_out, sharpness)
    return sharpness


def _sharpness_by_answers(probs: Table, answers: Ids) -> float:
    """A gap that chance could explain is mostly left alone, so that a few answers do not spoil sound probabilities."""
    claimed = float(probs.max(1).mean())
    accuracy = float((probs.argmax(1) == answers).mean())
    smoothed = (accuracy * len(answers) + 1) / (len(answers) + 2)
    variance = smoothed * (1 - smoothed) / len(answers)
    gap = accuracy - claimed
    return _sharpness_for(probs, claimed + gap * _USUAL_GAP**2 / (_USUAL_GAP**2 + variance))


def _sharpness_by_beliefs(estimate: Estimate) -> float:
    """A prediction has learnt the labels with their errors, so it may be no surer than they are of what it says."""
    rows = sample_of(np.arange(len(estimate.belief)), estimate.belief.shape[1])
    probs = estimate.held_out[rows]
    expected_accuracy = float(estimate.belief[rows, probs.argmax(1)].mean())
    if expected_accuracy >= probs.max(1).mean():
        return 1.0
    return _sharpness_for(probs, expected_accuracy)


def _sharpness_for(probs: Table, confidence: float) -> float:
    """The factor on the log-probabilities that brings the mean of the top probability to ``confidence``."""
    import scipy.optimize  # slow to import

    log_probs = log(probs)

    def miss(log_sharpness: float) -> float:
        return abs(float(softmax(math.exp(log_sharpness) * log_probs).max(1).mean()) - confidence)

    found = scipy.optimize.minimize_scalar(miss, bounds=np.log(_SHARPNESS), method="bounded")
    if found.fun < miss(0) - 1e-4:
        return math.exp(found.x)
    return 1.0


def fewest_checked(coverage: float) -> int:
    """The number of checked rows that it takes to promise this coverage."""
    check_number("coverage", coverage, 0, 1, ends="()")
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def conformal_threshold(true_probs: NDArray[Any], coverage: float) -> float:
    """The probability that new rows' true classes reach in the share ``coverage``, judging by checked rows' own.

    It is 0 if there are too few of those.
    """
    from scipy.stats import binom

    if len(true_probs) < fewest_checked(coverage):
        return 0.0
    spared = max(int(binom.ppf(_RISK, len(true_probs), 1 - coverage)), 1)
    return float(np.sort(true_probs)[spared - 1])
