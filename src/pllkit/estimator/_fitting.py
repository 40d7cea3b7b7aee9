"""Fits the default model or a named method, and lets the checked rows judge the result."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm

from pllkit.estimator._annotators import AnnotatorEvidence
from pllkit.estimator._blend import impose
from pllkit.estimator._calibration import accuracy_interval, fit_sharpness, sharpen
from pllkit.estimator._default import fit_default
from pllkit.estimator._folds import find_copies, join_groups, read_groups
from pllkit.estimator._inputs import device_for_float64
from pllkit.estimator._labels import Labels
from pllkit.estimator._named import MethodFit, fit_method
from pllkit.estimator._options import Options
from pllkit.estimator._problem import Fit, Problem
from pllkit.estimator._weighing import settle

_METHOD_FOLDS = 5
_MANY_COPIES = 0.1  # of the rows


@dataclass
class Outcome:
    """A fit whose belief holds the answers.

    Attributes:
        sharpness: The factor on the predictor's log-probabilities.
        true_probs: The held-out probability of the answer of each row that conformal sets go by.
    """

    fit: Fit
    sharpness: float = 1.0
    true_probs: NDArray[Any] = field(default_factory=lambda: np.zeros(0))
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    annotators: pd.DataFrame | None = None


def fit_and_judge(table: Any, labels: Labels, groups: Any, options: Options, seed: int, verbose: bool) -> Outcome:
    num_rows = len(labels.answers)
    copies = np.arange(num_rows) if table is None else find_copies(table, labels.targets.sets)
    together = copies if groups is None else join_groups(copies, read_groups(groups, num_rows))
    if len(np.unique(together)) < 2:  # then nothing could be held out
        together = np.arange(num_rows) if groups is None else read_groups(groups, num_rows)
    answers, device = torch.as_tensor(labels.answers), device_for_float64(options.device)
    drawn = torch.tensor(labels.drawn) & (answers >= 0)
    problem = Problem(table, labels.evidence, answers, drawn, together, device, seed, verbose)
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        fit = _fit(problem, labels, options)

    if (repeated := num_rows - len(np.unique(copies))) > _MANY_COPIES * num_rows:
        fit.warnings.append(
            f"{repeated:,} of the {num_rows:,} rows repeat the features and candidates of an earlier row. Copies were"
            " held out together, so that they do not confirm each other."
        )
    if drawn.any() and (skipped := int(labels.drawn.sum() - drawn.sum())):
        fit.warnings.append(
            f"{skipped:,} of the {labels.drawn.sum():,} rows that were drawn at random have not been checked. If they"
            " were skipped for being hard, the estimated accuracy is too high."
        )
    outcome = _judge(problem, fit)
    if isinstance(fit.evidence, AnnotatorEvidence):
        votes, accuracy = fit.evidence.accuracies(fit.belief)
        columns = {"annotator": labels.annotators, "votes": votes.long().numpy(), "accuracy": accuracy.double().numpy()}
        outcome.annotators = pd.DataFrame(columns)
    return outcome


def _fit(problem: Problem, labels: Labels, options: Options) -> Fit:
    if problem.table is None and (options.method, options.model) != ("auto", "auto"):
        raise ValueError("X is None, but a network needs features. Only the default model works on annotations alone.")
    if options.method != "auto":
        mask = impose(torch.tensor(labels.targets.mask[:, labels.seen]), problem.answers)
        predictor, name, held_out = _train(problem, mask.numpy(), options)
        blend, belief = settle(problem, {name: held_out}, problem.teaching)  # the predictions stay the method's own
        return Fit(predictor, {name: 1.0}, held_out.exp(), belief, blend.evidence)
    fit = fit_default(problem)
    if options.model == "auto":
        return fit
    settled = torch.where(problem.answers < 0, fit.belief.argmax(1), problem.answers).numpy()
    predictor, name, _ = _train(problem, settled[:, None] == np.arange(problem.shape[1]), replace(options, method="cc"))
    return replace(fit, predictor=predictor, weights={name: 1.0})


def _train(problem: Problem, mask: NDArray[np.bool_], options: Options) -> MethodFit:
    folds = problem.folds(_METHOD_FOLDS).pairs()
    with tqdm(
        total=len(options.settings()) * len(folds), desc="fitting", leave=False, disable=not problem.verbose
    ) as bar:
        return fit_method(problem.table, mask, options, problem.seed, bar.update, folds)


def _judge(problem: Problem, fit: Fit) -> Outcome:
    """Until the answers are imposed, the belief about a checked row owes nothing to its own answer."""
    outcome, drawn, answers = Outcome(fit), problem.drawn, problem.answers
    unchecked = len(answers) - len(problem.checked)
    if drawn.any():
        right, count = int((fit.belief[drawn].argmax(1) == answers[drawn]).sum()), int(drawn.sum())
        if unchecked:
            outcome.accuracy, outcome.interval = right / count, accuracy_interval(right, count, unchecked)
        outcome.sharpness = fit_sharpness(fit.held_out[drawn], answers[drawn])
        sharpen(fit.held_out, outcome.sharpness)
        sharpen(fit.belief, fit_sharpness(fit.belief[drawn], answers[drawn]))
    judges = drawn.nonzero()[:, 0] if drawn.any() else problem.checked
    outcome.true_probs = fit.held_out[judges, answers[judges]].double().numpy()
    impose(fit.belief, answers)
    return outcome
