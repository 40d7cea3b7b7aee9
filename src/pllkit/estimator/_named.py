"""Trains one method on each fold, and keeps the setting whose held-out predictions cover the candidates best."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pllkit._machine import check_device
from pllkit.candidates import CandidateSet
from pllkit.estimator._inputs import Images, Scaled, Standardised
from pllkit.estimator._methods import read_method
from pllkit.estimator._networks import HIDDEN, Perceptron, host_by_default, mean_log_probs, predictor_of
from pllkit.estimator._options import Options, Setting
from pllkit.estimator._predictors import Predictor
from pllkit.estimator._training import DivergedError, seeded, train
from pllkit.labels import FeatureScaler
from pllkit.methods import Method, Run, Strength, predict
from pllkit.metrics import covering_rate

Fold = tuple[Any, Any]
"""The numbers of the rows to train on, and of the rows to hold out."""
Rule = Callable[[Tensor], float]
"""Scores the log-probabilities of a fold's held-out rows; more is better."""

_CHECKPOINTS = 20  # in a run, evenly spaced


class MethodFit(NamedTuple):
    predictor: Predictor
    """From validated raw rows to log-probabilities, by the mean logits of the folds' networks."""
    name: str
    held_out: Tensor
    """Each row's log-probabilities from the fold that held it out, ``[N, K]``; NaN if none did."""


@dataclass(frozen=True)
class GaussianViews:
    """A weak view adds noise of this deviation, and a strong one adds it twice."""

    deviation: float

    def __call__(self, inputs: Tensor, strength: Strength) -> Tensor:
        deviation = self.deviation
        if not deviation:
            return inputs
        if strength == "strong":
            deviation *= math.sqrt(2)
        return inputs.add(torch.randn_like(inputs), alpha=deviation)


@host_by_default()
def fit_method(
    rows: Any,
    mask: NDArray[np.bool_],
    options: Options,
    seed: int,
    tick: Callable[[], Any],
    folds: Sequence[Fold],
    checkpoint_rule: Rule | None = None,
    make_method: Callable[[torch.nn.Module, Any], Method] | None = None,
) -> MethodFit:
    """Train each of ``options.settings()`` on each fold, calling ``tick`` after each network.

    Args:
        rows: A validated table, or an array of images.
        mask: Their candidates.
        options: What to train, and how.
        seed: Of everything. Torch's global generators are left as they were.
        tick: Shows progress.
        folds: They may differ in size.
        checkpoint_rule: Keep each fold's best checkpoint by this rule, and not its last. The held-out predictions
            are then a little optimistic.
        make_method: From a network and the numbers of its training rows. By default it gets their sets.
    """
    check_device(options.device)  # here, since a comparison may be planned on a machine without it
    of_sets = read_method(options.method, options.method_params or {})
    make = make_method or (lambda network, trains: of_sets(network, CandidateSet(mask[trains])))
    folds = [(np.asarray(trains), np.asarray(held)) for trains, held in folds]
    ever_held = np.concatenate([held for _, held in folds])
    device = torch.device(options.device or "cpu")
    scaler = FeatureScaler.fit(rows, seed) if options.network is None else None
    fits = []
    for setting in options.settings():
        to_inputs = _own_inputs(rows) if scaler is None else Scaled(scaler, setting.scale)
        inputs = torch.from_numpy(to_inputs(rows))
        networks = []
        held_out = torch.full(mask.shape, math.nan, dtype=torch.float32)
        for number, fold in enumerate(folds):
            with (
                seeded(seed + number, device),
                torch.inference_mode(False),
                torch.enable_grad(),
                torch.autocast(device.type, enabled=False),
            ):
                trained, held_out[fold[1]] = _fit_fold(
                    inputs, mask.shape[1], make, fold, options, setting, checkpoint_rule
                )
            networks += [network.cpu().eval() for network in trained]
            tick()
        fits.append(MethodFit(predictor_of(networks, to_inputs, device), str(setting), held_out))
    return max(fits, key=lambda fit: covering_rate(fit.held_out[ever_held], mask[ever_held]))


def _own_inputs(rows: Any) -> Callable[[Any], Any]:
    if rows.ndim == 2:
        return Standardised(rows)
    return Images(rows.shape[1:])


def _fit_fold(
    inputs: Tensor,
    num_classes: int,
    make: Callable[..., Method],
    fold: Fold,
    options: Options,
    setting: Setting,
    rule: Rule | None,
) -> tuple[list[torch.nn.Module], Tensor]:
    """Return the fold's trained networks, and their log-probabilities for the rows that it holds out."""
    trains, held = fold
    device = options.device or "cpu"
    unit = 1.0 if inputs.ndim == 2 else float(inputs.std())  # tables are scaled already
    views = options.views or GaussianViews(setting.input_noise * unit)
    run = Run(inputs[trains], views, *options.length(len(trains)), device)
    method = make(_new_network(options, setting, run, num_classes), trains)

    kept = None
    best = -math.inf
    for done in train(method, run, options.optimiser(setting)):
        if rule is not None and (run.epochs - done) % math.ceil(run.epochs / _CHECKPOINTS) == 0:
            score = rule(_checked_log_probs(method.classifiers(), inputs[held], device))
            if score >= best:  # of equals, the one that has trained longest
                kept = copy.deepcopy(method.classifiers())
                best = score
    networks = kept or method.classifiers()
    return networks, _checked_log_probs(networks, inputs[held], device)


def _checked_log_probs(networks: Sequence[torch.nn.Module], inputs: Tensor, device: torch.device | str) -> Tensor:
    log_probs = mean_log_probs(networks, inputs, device)
    if not log_probs.isfinite().all():
        raise DivergedError("training diverged; lower learning_rate, or check method_params.")
    return log_probs


def _new_network(options: Options, setting: Setting, run: Run, num_classes: int) -> torch.nn.Module:
    if options.network is None:
        return Perceptron([run.inputs.shape[1], *HIDDEN[setting.kind], num_classes])
    network = options.network(num_classes)
    if not isinstance(network, torch.nn.Module):
        raise TypeError(f"network({num_classes}) must return a torch module, got {type(network).__name__}.")
    sample = run.inputs[:2]
    logits = predict(network.to(run.device, torch.float32), sample, run.device)  # also gives lazy layers their size
    if logits.shape != (len(sample), num_classes):
        raise ValueError(
            f"network({num_classes}) must give one logit for each of the {num_classes} classes that are ever a"
            f" candidate, but for inputs of shape {list(sample.shape)} it gave {list(logits.shape)}."
        )
    return network
