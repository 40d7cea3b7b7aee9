"""Labels from the clusters of the rows, for candidates that were made from the rows themselves.

A model's guesses are a function of the features. Held-out candidates then reward whatever imitates that model, errors
included, so they can weigh nothing. What helps is structure that it did not use: rows of one class lie together. Each
row is drawn to the centres of the classes and to its neighbours, with fixed weights.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from pllkit.estimator._blend import impose, posterior
from pllkit.estimator._neighbours import NEIGHBOURS
from pllkit.estimator._problem import Fit, Problem
from pllkit.estimator._recipe import Model, predictor_of
from pllkit.estimator._smoothers import CentreSmoother, Kernel, NeighbourModel, log_share

# These were chosen by the true labels of the sets in docs/labels_results.md. Half or twice each costs about a point.
_ROUNDS = 10
_NEIGHBOUR_WEIGHT = 2.0
_CANDIDATE_WEIGHT = 0.5  # the rows around have much the same candidates, so these count twice already
_MISSING_RATE = 0.3
_NEIGHBOUR_SHARE = 1 / 3  # of the rows of a mean class; more neighbours than that would reach into other classes
_CONFIDENCE = 0.35  # the rounds repeat the same evidence; with this share of the logits, confidence is near accuracy
_ANSWER_ROWS = 4.0  # a checked row counts as this many others
_REACH = 3.0  # gamma of the kernel through which an answer corrects the candidates around it
_ANSWER_RIDGE = 0.1
_MOST_ANSWERS = 2000  # in that kernel, whose cost grows as their cube
_FOLDS = 10


@dataclass
class Clusters:
    """The state after the last round, for the rows of the sample."""

    logits: Tensor
    """From the features alone, without the row's own part in the centres."""
    log_prior: Tensor
    """From the candidates."""
    models: dict[str, Model]


def _log_prior(guess: Tensor) -> Tensor:
    return _CANDIDATE_WEIGHT * torch.log((1 - _MISSING_RATE) * guess + _MISSING_RATE / guess.shape[1])


def _corrected(guess: Tensor, rows: Tensor, answers: Tensor) -> Tensor:
    """Where the candidates of a checked row were wrong, those of similar rows are likely to be wrong alike."""
    checked = (answers >= 0).nonzero()[:, 0]
    checked = checked[:: 1 + len(checked) // _MOST_ANSWERS]
    near = Kernel(rows[checked], _REACH)(rows)
    errors = one_hot(answers[checked], guess.shape[1]) - guess[checked]
    among = near[checked] + _ANSWER_RIDGE * torch.eye(len(checked)).to(near)
    return normalize((guess + near @ torch.linalg.solve(among, errors)).clamp(min=0), p=1)


def find_clusters(problem: Problem, answers: Tensor | None = None) -> Clusters:
    """Settle the sample's labels, given answers for its rows or none."""
    sample, rows = problem.sample, problem.sample.features["even"]
    guess = problem.evidence.guess(sample.rows).to(rows)
    answers = torch.full_like(sample.rows, -1) if answers is None else answers
    answers = answers.to(rows.device)
    if (answers >= 0).any():
        guess = _corrected(guess, rows, answers)
    worth = torch.where(answers >= 0, _ANSWER_ROWS, 1.0).to(rows)[:, None]
    count = max(3, min(NEIGHBOURS, int(_NEIGHBOUR_SHARE * len(rows) / guess.shape[1])))
    fade = max(0.6, 1 - 2 / count)
    centres, around = CentreSmoother(rows, worth), sample.graph.mutual(count, fade, worth[:, 0])

    log_prior, belief = _log_prior(guess), impose(guess, answers)
    for _ in range(_ROUNDS):
        logits = centres(belief[:, None])[:, 0] + _NEIGHBOUR_WEIGHT * log_share(around(belief))
        belief = impose(posterior(logits, log_prior), answers)
    models: dict[str, Model] = {
        "centres": centres.model(belief * worth),
        "neighbours": NeighbourModel("even", rows, belief, count, fade),
    }
    return Clusters(logits, log_prior, models)


def fit_clusters(problem: Problem) -> Fit:
    sample = problem.sample
    answers = problem.answers[sample.rows]
    found = find_clusters(problem, answers)
    folds = problem.folds(_FOLDS).of_row[sample.rows]
    for fold in problem.track(sorted(set(folds[answers >= 0].tolist())), "holding out answers"):
        hidden = (folds == fold) & (answers >= 0)
        blind = find_clusters(problem, torch.where(hidden, -1, answers))
        found.logits[hidden], found.log_prior[hidden] = blind.logits[hidden], blind.log_prior[hidden]

    weights = {"centres": _CONFIDENCE, "neighbours": _CONFIDENCE * _NEIGHBOUR_WEIGHT}
    no_bias = torch.zeros(problem.shape[1], dtype=torch.float32)
    predictor, weights = predictor_of(problem.scaler, found.models, weights, no_bias)
    belief, held_out = (torch.empty(problem.shape, dtype=torch.float32) for _ in range(2))

    def keep(rows: Tensor, logits: Tensor, log_prior: Tensor) -> None:
        belief[rows], held_out[rows] = posterior(logits, _CONFIDENCE * log_prior).cpu(), posterior(logits).cpu()

    keep(sample.rows, _CONFIDENCE * found.logits, found.log_prior)
    for rows in problem.track(problem.blocks(problem.others), "labelling"):
        logits = predictor.model(problem.features(rows))
        keep(rows, logits, _log_prior(problem.evidence.guess(rows).to(logits)))
    return Fit(predictor, weights, held_out, belief, problem.evidence, verifiable=False)
