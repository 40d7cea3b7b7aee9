"""The default model: picks a way to fit, and says what the result cannot vouch for."""

import torch

from pllkit.estimator._annotators import AnnotatorEvidence
from pllkit.estimator._clusters import fit_clusters
from pllkit.estimator._evidence import SetEvidence
from pllkit.estimator._imitation import detect_imitation
from pllkit.estimator._problem import Fit, Problem
from pllkit.estimator._recipe import MOST_CELLS, fit_blend
from pllkit.estimator._strays import find_strays
from pllkit.estimator._streaming import fit_in_blocks
from pllkit.estimator._weighing import fit_annotations

_CHANCE_GAIN = 8.0  # nats that four weights fitted to noise stay below
_CHANCE_GAIN_PER_ROW = 0.05  # a handful of rows cannot reach that even if their features are perfect
_SHARED_ERRORS = 0.03  # a correlation; independent annotators stay below it
_OPEN_RANGE = 0.15  # between the fitted missing rate and how often the surest predictions miss the set
_CLUSTERS_SAY = 0.35  # the blend is sure of a model's every guess; this shows which are in doubt, and overrules few
_STRAY_DOUBT = 0.7  # the share of a stray row's belief that is spread over all classes

_IMITATED = (
    "The candidates can be predicted from the features, errors and all, as a model's guesses can. Errors that follow"
    " the features leave no trace, so the missing rate and the probabilities cannot be verified without rows that were"
    " drawn at random and checked."
)
_RULES = (
    "The votes come from rules, which make the same errors on similar rows. The missing rate and the probabilities"
    " cannot be verified without rows that were drawn at random and checked."
)
_ERR_TOGETHER = (
    "The annotators tend to err on the same rows, so their agreement proves less than it seems to. The probabilities"
    " are likely to be too high until rows drawn at random have been checked."
)
_WEAK_FEATURES = (
    "The features predict the labels too weakly to show how many rows lack their true label. The fit assumes {:.0%},"
    " but up to {:.0%} would look the same."
)
_NOTHING_TO_COMPARE = (
    "There are no features, and too few votes on each row to check one against another. The probabilities only restate"
    " the annotations, and the missing rate is assumed, not measured."
)
_NO_SIGNAL = (
    "The features tell nothing about the labels, so they were left out. The labels come from the annotations alone,"
    " and every new row gets the same prediction."
)


def fit_default(problem: Problem) -> Fit:
    fit = fit_annotations(problem) if problem.table is None else _fit_features(problem)
    if isinstance(fit.evidence, AnnotatorEvidence) and fit.evidence.mostly_rules:
        _doubt(problem, fit, _RULES)
    elif isinstance(fit.evidence, AnnotatorEvidence) and fit.evidence.correlation > _SHARED_ERRORS:
        _doubt(problem, fit, _ERR_TOGETHER)
    elif problem.table is None and not fit.verifiable:
        _doubt(problem, fit, _NOTHING_TO_COMPARE)
    return fit


def _doubt(problem: Problem, fit: Fit, reason: str) -> None:
    """Rows drawn at random calibrate the probabilities, and so answer the warning."""
    fit.verifiable = False
    if not problem.drawn.any():
        fit.warnings.append(reason)


def _fit_features(problem: Problem) -> Fit:
    if not problem.scaler.varies.any():
        return _without_features(problem)
    imitation = detect_imitation(problem)
    first, second = (fit_clusters, _fit_blend) if imitation.correctable else (_fit_blend, fit_clusters)
    fit = first(problem)
    if imitation.found and not imitation.correctable and not len(problem.others):
        fit.belief.lerp_(fit_clusters(problem).held_out, _CLUSTERS_SAY)
    if _errors(problem, fit).sum() > 2:  # with fewer, the other way could not prove better
        fit = _better(problem, fit, second(problem))
    if imitation.found:
        _doubt(problem, fit, _IMITATED)
    return fit


def _fit_blend(problem: Problem) -> Fit:
    """The blend, unless its features prove useless."""
    num_rows, num_classes = problem.shape
    small = len(problem.sample.rows) == num_rows and num_rows * num_classes <= MOST_CELLS
    fit = fit_blend(problem) if small else fit_in_blocks(problem)
    if fit.gains.sum() < min(_CHANCE_GAIN, _CHANCE_GAIN_PER_ROW * num_rows):
        del fit
        return _without_features(problem)
    if isinstance(fit.evidence, SetEvidence):
        least, most = fit.evidence.missing_rate(fit.belief, problem.sample.rows), fit.evidence.surest_misses
        if most - least > _OPEN_RANGE:
            _doubt(problem, fit, _WEAK_FEATURES.format(least, most))
    strays = find_strays(problem, fit.gains)
    if strays.any():
        fit.belief[strays] = fit.belief[strays].lerp(torch.tensor(1 / num_classes).to(fit.belief), _STRAY_DOUBT)
        fit.warnings.append(
            f"{int(strays.sum()):,} rows form a cluster of their own in which the candidates look random. They may"
            " belong to none of the listed classes, so their probabilities were lowered."
        )
    return fit


def _without_features(problem: Problem) -> Fit:
    fit = fit_annotations(problem)
    fit.warnings.append(_NO_SIGNAL)
    return fit


def _errors(problem: Problem, fit: Fit) -> torch.Tensor:
    """Which checked rows the fit would get wrong without their answers."""
    return fit.belief[problem.checked].argmax(1) != problem.answers[problem.checked]


def _better(problem: Problem, usual: Fit, other: Fit) -> Fit:
    """Let the checked rows overrule the usual choice, by a sign test at about one and a half deviations."""
    wrong, other_wrong = _errors(problem, usual), _errors(problem, other)
    wins, losses = int((wrong & ~other_wrong).sum()), int((other_wrong & ~wrong).sum())
    return other if wins - losses > 1.5 * (wins + losses) ** 0.5 else usual
