"""Fits the default model or a named method, and keeps what prediction needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm.auto import tqdm

from pllkit.estimator._folds import find_copies, held_together, join_groups
from pllkit.estimator._labels import Labels
from pllkit.estimator._near_copies import find_near_copies
from pllkit.estimator._options import Options
from pllkit.estimator._outcome import Outcome, fit_and_judge
from pllkit.estimator._predictors import Predictor, ScaledPredictor, SharesPredictor
from pllkit.labels import FOLDS, Block, Ensemble, Estimate, Ids, Job, Learner, Plan, Table, assign_folds, clamp_checked

if TYPE_CHECKING:
    from pllkit.estimator._named import MethodFit


@dataclass
class _Trained(Learner):
    """Networks that are trained already, as a learner: their held-out log-probabilities ``[N, K]``."""

    held_out: Table

    def scores(self, block: Block, targets: Table) -> Table:
        return self.held_out[block.rows, None]


def fit_table(table: Any, labels: Labels, groups: Any, options: Options, seed: int, verbose: bool) -> Outcome:
    if table is None:
        if (options.method, options.model) != ("auto", "auto"):
            raise ValueError("X is None, but a network needs features. Only the default model works on votes alone.")
        job = _with_progress(Job(labels.given, Plan.of(labels.shape)), verbose)
        outcome = fit_and_judge(job, labels, held_together(np.arange(labels.shape[0]), groups), seed)
        return replace(outcome, predictor=SharesPredictor(outcome.estimate.bias))

    copies = find_copies(table, labels.targets.sets)
    repeated = int(pd.Series(copies).duplicated().sum())
    together = held_together(copies, groups)
    if options.method == "auto":
        job = Job.with_features(labels.given, table, together, seed)
        near_copies = find_near_copies(job, labels.targets.sets)
        if near_copies is not None:
            together = held_together(join_groups(copies, near_copies), groups)
            job = Job.with_features(labels.given, table, together, seed)
        outcome = fit_and_judge(_with_progress(job, verbose), labels, together, seed, repeated)
        if options.model == "auto":
            return replace(outcome, predictor=_predictor(job, outcome.estimate))
        settled = outcome.estimate.belief.argmax(1)[:, None] == np.arange(labels.shape[1])
        network = _train(table, settled, labels, together, replace(options, method="cc"), seed, verbose)
    else:
        mask = clamp_checked(labels.targets.mask[:, labels.seen], labels.answers)
        network = _train(table, mask, labels, together, options, seed, verbose)
        job = Job(labels.given, Plan.of(labels.shape), learners={network.name: _Trained(network.held_out.numpy())})
        outcome = fit_and_judge(_with_progress(job, verbose), labels, together, seed, repeated)
    return outcome.predicting_with(network.predictor, network.name, network.held_out.exp().numpy())


def _with_progress(job: Job, verbose: bool) -> Job:
    def count(steps: int) -> Iterable[int]:
        bar: Iterable[int] = tqdm(range(steps), desc="fitting", leave=False, disable=not verbose)
        return bar

    return replace(job, count=count)


def _train(
    table: Any, mask: NDArray[np.bool_], labels: Labels, groups: Ids, options: Options, seed: int, verbose: bool
) -> "MethodFit":
    from pllkit.estimator._named import fit_method  # which needs torch, as the default model does not

    make = None
    if options.method == "label_updater":
        make = partial(labels.with_updater, options.method_params or {})
    folds = assign_folds(groups, FOLDS, seed)
    pairs = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    with tqdm(total=len(options.settings()) * len(pairs), desc="training", leave=False, disable=not verbose) as bar:
        return fit_method(table, mask, options, seed, bar.update, pairs, make_method=make)


def _predictor(job: Job, estimate: Estimate) -> Predictor:
    """Keep the learners that have a weight, as they were last solved."""
    weights = {name: weight for name, weight in estimate.weights.items() if weight}
    if job.space is None or not weights:
        return SharesPredictor(estimate.bias)
    models = {name: job.learners[name].predictor(estimate.targets) for name in weights}
    return ScaledPredictor(job.space.scaler, Ensemble(models, weights, estimate.bias))
