"""Fits the default model or a named method, and lets the checked rows judge the result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm.auto import tqdm

from pllkit.estimator._calibrate import Calibration, calibrate
from pllkit.estimator._default import Fit, fit_labels
from pllkit.estimator._diagnose import Diagnosis, diagnose
from pllkit.estimator._folds import deal, find_copies, join_groups, read_groups
from pllkit.estimator._inputs import device_for_float64
from pllkit.estimator._job import FOLDS, Job
from pllkit.estimator._labels import Labels
from pllkit.estimator._named import MethodFit, fit_method
from pllkit.estimator._options import Options
from pllkit.estimator.learners import SharesPredictor, default_learners, predictor_of
from pllkit.labels import Block, Ids, Learner, People, Rules, Table, impose, log, softmax


class Predictor(Protocol):
    def __call__(self, rows: Any, device: torch.device | None = None, /) -> Tensor:
        """From validated raw rows to log-probabilities on the host. ``device`` is where the work may be done."""


@dataclass
class Outcome:
    """A fit whose tables are calibrated, and whose belief holds the answers."""

    fit: Fit
    predictor: Predictor
    weights: dict[str, float]
    calibration: Calibration
    diagnosis: Diagnosis
    annotators: pd.DataFrame | None


@dataclass
class _Trained(Learner):
    """Networks that are trained already, as a learner: their held-out log-probabilities ``[N, K]``."""

    held_out: Table

    def scores(self, block: Block, targets: Table) -> Table:
        return self.held_out[block.rows, None]


def fit_and_judge(table: Any, labels: Labels, groups: Any, options: Options, seed: int, verbose: bool) -> Outcome:
    if table is None and (options.method, options.model) != ("auto", "auto"):
        raise ValueError("X is None, but a network needs features. Only the default model works on annotations alone.")
    num_rows, answers = len(labels.answers), labels.answers
    copies = np.arange(num_rows) if table is None else find_copies(table, labels.targets.sets)
    together = copies if groups is None else join_groups(copies, read_groups(groups, num_rows))
    if (together == together[0]).all():  # then nothing could be held out
        together = np.arange(num_rows) if groups is None else read_groups(groups, num_rows)
    device, named = device_for_float64(options.device), options.method != "auto"

    with torch.inference_mode(False), torch.autocast(device.type, enabled=False):
        job = Job.of(None if named else table, labels, together, device, seed, verbose)
        network = _train(job, table, impose(labels.targets.mask[:, labels.seen], answers), options) if named else None
        learners: Mapping[str, Learner] = {}
        if network is not None:
            learners = {network.name: _Trained(network.held_out.numpy())}
        elif job.space is not None:
            learners = default_learners(job.space, job.plan, labels.known.source)
        judges, blind_belief, blind_held_out = _without_own_answers(job, learners)
        fit = fit_labels(job, learners, answers)
        if not named and options.model != "auto":
            settled = impose(fit.end.belief.argmax(1)[:, None] == np.arange(labels.shape[1]), answers)
            network = _train(job, table, settled, replace(options, method="cc"))
        predictor, weights = _predictor(job, fit, learners, network)

    diagnosis = diagnose(job, fit, has_features=table is not None, repeated=int(pd.Series(copies).duplicated().sum()))
    if network is not None:
        fit.end.held_out = network.held_out.exp().numpy()
        blind_held_out = fit.end.held_out[judges]
    annotators = _annotators(fit, answers)
    calibration = calibrate(fit.end, labels, judges, blind_belief, blind_held_out, fit.model.hidden)
    impose(fit.end.belief, answers)
    return Outcome(fit, predictor, weights, calibration, diagnosis, annotators)


def _without_own_answers(job: Job, learners: Mapping[str, Learner]) -> tuple[Ids, Table, Table]:
    """The rows that judge the fit, with their beliefs and predictions from fits that did not see their answers.

    Those are the checked rows that were drawn at random, or all checked rows if none was.
    """
    answers = job.labels.answers
    drawn = job.labels.drawn & (answers >= 0)
    judges = np.flatnonzero(drawn if drawn.any() else answers >= 0)
    belief, held_out = (np.empty((len(judges), job.labels.shape[1]), np.float32) for _ in range(2))
    folds = deal(job.groups[judges], 1 if job.is_large else FOLDS, job.seed)
    for fold in np.unique(folds):
        hidden, others = judges[folds == fold], answers.copy()
        others[hidden] = -1
        end = fit_labels(job, learners, others).end
        belief[folds == fold], held_out[folds == fold] = end.belief[hidden], end.held_out[hidden]
    return judges, belief, held_out


def _train(job: Job, table: Any, mask: NDArray[np.bool_], options: Options) -> MethodFit:
    folds = deal(job.groups, FOLDS, job.seed)
    pairs = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    with tqdm(total=len(options.settings()) * len(pairs), desc="fitting", leave=False, disable=not job.verbose) as bar:
        return fit_method(table, mask, options, job.seed, bar.update, pairs)


def _predictor(
    job: Job, fit: Fit, learners: Mapping[str, Learner], network: MethodFit | None
) -> tuple[Predictor, dict[str, float]]:
    if network is not None:
        return network.predictor, {network.name: 1.0}
    weights = {name: weight for name, weight in fit.end.weights.items() if weight}
    if job.space is None or not weights:
        return SharesPredictor(torch.tensor(fit.end.bias)), {}
    return predictor_of(job.space, learners, weights, fit.end.bias), weights


def _annotators(fit: Fit, answers: Ids) -> pd.DataFrame | None:
    if not isinstance(model := fit.model, People | Rules):
        return None

    def believe(rows: Ids) -> Any:
        """Without the share that stays with the votes, which would flatter the worst annotators."""
        return impose(softmax(log(fit.end.held_out[rows]) + model.log_likelihood(rows)), answers[rows])

    votes, accuracy = model.votes.accuracies(believe)
    return pd.DataFrame({"annotator": model.votes.names, "votes": votes.round().astype(int), "accuracy": accuracy})
