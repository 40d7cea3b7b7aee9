"""Fits the default model or a named method, and lets the checked rows judge the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm

from pllkit.estimator._folds import find_copies, held_together
from pllkit.estimator._inputs import device_for_float64
from pllkit.estimator._labels import Labels
from pllkit.estimator._named import MethodFit, fit_method
from pllkit.estimator._options import Options
from pllkit.estimator._outcome import Outcome, conclude, job_without_learners, judge
from pllkit.estimator.learners import FeatureSpace, SharesPredictor, default_learners, predictor_of
from pllkit.labels import FOLDS, Block, Ids, Job, Learner, Plan, Settled, Table, deal, impose


class Fit(NamedTuple):
    """``predictor`` goes from validated raw rows, and a device to work on, to log-probabilities on the host."""

    outcome: Outcome
    predictor: Callable[[Any, torch.device], torch.Tensor]
    weights: dict[str, float]


@dataclass
class _Trained(Learner):
    """Networks that are trained already, as a learner: their held-out log-probabilities ``[N, K]``."""

    held_out: Table

    def scores(self, block: Block, targets: Table) -> Table:
        return self.held_out[block.rows, None]


def fit_and_judge(table: Any, labels: Labels, groups: Any, options: Options, seed: int, verbose: bool) -> Fit:
    if table is None and (options.method, options.model) != ("auto", "auto"):
        raise ValueError("X is None, but a network needs features. Only the default model works on annotations alone.")
    (num_rows, num_classes), answers = labels.shape, labels.answers
    copies = np.arange(num_rows) if table is None else find_copies(table, labels.targets.sets)
    together, job, network = held_together(copies, groups), job_without_learners(labels, verbose), None
    device = device_for_float64(options.device)
    with torch.inference_mode(False), torch.autocast(device.type, enabled=False):
        if options.method != "auto":
            mask = impose(labels.targets.mask[:, labels.seen], answers)
            network = _train(table, mask, labels, together, options, seed, verbose)
            job = replace(job, learners={network.name: _Trained(network.held_out.numpy())})
        elif table is not None and (space := FeatureSpace(table, together, num_classes, device, seed)).width:
            plan = Plan.for_learners(together, num_classes, space.width, len(space.sample) < num_rows, seed)
            job = replace(job, plan=plan, space=space, learners=default_learners(space, plan, labels.known.source))
        labels, judged = judge(job, labels, together, seed)
        end = job.fit(answers)  # the last fit, so that the learners keep what it taught them
        if network is None and options.model != "auto":
            settled = impose(end.belief.argmax(1)[:, None] == np.arange(num_classes), answers)
            network = _train(table, settled, labels, together, replace(options, method="cc"), seed, verbose)
        predictor, weights = _predictor(job, end) if network is None else (network.predictor, {network.name: 1.0})

    repeated = None if table is None else int(pd.Series(copies).duplicated().sum())
    held_out = None if network is None else network.held_out.exp().numpy()
    return Fit(conclude(job, labels, end, judged, repeated, held_out), predictor, weights)


def _train(
    table: Any, mask: NDArray[np.bool_], labels: Labels, groups: Ids, options: Options, seed: int, verbose: bool
) -> MethodFit:
    make = partial(labels.with_updater, options.method_params or {}) if options.method == "label_updater" else None
    folds = deal(groups, FOLDS, seed)
    pairs = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    with tqdm(total=len(options.settings()) * len(pairs), desc="training", leave=False, disable=not verbose) as bar:
        return fit_method(table, mask, options, seed, bar.update, pairs, make_method=make)


def _predictor(job: Job, end: Settled) -> tuple[Any, dict[str, float]]:
    weights = {name: weight for name, weight in end.weights.items() if weight}
    if isinstance(job.space, FeatureSpace) and weights:
        return predictor_of(job.space, job.learners, weights, end.bias), weights
    return SharesPredictor(torch.tensor(end.bias)), {}
