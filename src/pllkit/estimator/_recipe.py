"""From scaled features and candidates to a model: the default blend, or one method's best network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pllkit import functional as F
from pllkit.estimator._blend import Blend, pool
from pllkit.estimator._evidence import Evidence
from pllkit.estimator._features import Features, Scale
from pllkit.estimator._forest import Forest
from pllkit.estimator._smoothers import NeighbourSmoother, RidgeSmoother
from pllkit.estimator._training import Method, Run, Setting, train
from pllkit.metrics import covering_rate

Model = Callable[[Features], Tensor]

_RIDGE_MODELS: dict[str, tuple[Scale, float | None]] = {
    "ridge": ("standard", None),
    "wide kernel": ("standard", 0.5),
    "medium kernel": ("rank", 1.0),
    "narrow kernel": ("rank", 4.0),
}
_ROUNDS = 15


@dataclass
class Ensemble:
    """What is kept for prediction."""

    models: dict[str, Model]
    weights: dict[str, float]
    bias: Tensor

    def __call__(self, features: Features) -> Tensor:
        scores = torch.stack([model(features) for model in self.models.values()])
        return pool(scores, scores.new_tensor(list(self.weights.values())), self.bias)


@dataclass
class Fit:
    ensemble: Ensemble
    held_out: Tensor
    """Log-probabilities of each training row, from models that did not train on it."""
    posterior: Tensor


@dataclass
class Problem:
    features: Features
    mask: Tensor
    evidence: Evidence
    epochs: int | None
    rng: np.random.Generator
    tick: Callable[[], Any]
    """Called after each model, or round of models."""

    def seed(self) -> int:
        return int(self.rng.integers(2**31))


class Distil(Method):
    """Learns the blend's belief about each row."""

    def __init__(self, run: Run, blend: Blend) -> None:
        super().__init__(run)
        self.targets = blend.posterior[run.rows]

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        return F.soft_cross_entropy(self.logits(index), self.targets[index]).mean()


def blend_ticks(settings: Sequence[Setting]) -> int:
    return len(_RIDGE_MODELS) + _ROUNDS + len(settings) + 1


def fit_blend(problem: Problem, settings: Sequence[Setting], networks_only: bool) -> Fit:
    """Expectation-maximisation in which no row's own label takes part in predicting it.

    The smoothers are cheap to refit, so they settle the labels. Networks and trees then learn those once.
    """
    features, blend = problem.features, Blend(problem.evidence, problem.rng)
    order = torch.as_tensor(problem.rng.permutation(len(problem.mask)))
    smoothers: dict[str, RidgeSmoother | NeighbourSmoother] = {"neighbours": NeighbourSmoother(features, order)}
    for name, (scale, sharpness) in _RIDGE_MODELS.items():
        smoothers[name] = RidgeSmoother(features, scale, sharpness, order, blend.posterior)
        problem.tick()

    def smooth(targets: Tensor) -> dict[str, Tensor]:
        return {name: smoother.held_out(targets) for name, smoother in smoothers.items()}

    for _ in range(_ROUNDS):
        blend.fit(smooth(blend.posterior), max_steps=6)
        problem.tick()

    models: dict[str, Model] = {}
    held_out: dict[str, Tensor] = {}
    for setting in settings:
        run = Run(features, problem.mask, setting, problem.epochs, problem.seed())
        models[str(setting)], held_out[str(setting)] = train(run, lambda run: Distil(run, blend))
        problem.tick()
    if not networks_only:
        models["forest"] = forest = Forest(problem.seed())
        held_out["forest"] = forest.fit(features, blend.posterior)
        blend.fit(held_out | smooth(blend.posterior))
        models |= {name: smoother.model(blend.posterior) for name, smoother in smoothers.items()}
        held_out |= smooth(blend.posterior)
    blend.fit(held_out)
    problem.tick()

    weights = {name: weight for name, weight in blend.weights.items() if weight > 0} or {str(settings[0]): 0.0}
    ensemble = Ensemble({name: models[name] for name in weights}, weights, blend.bias)
    return Fit(ensemble, blend.log_probs, blend.posterior)


def fit_method(problem: Problem, settings: Sequence[Setting], make_method: Callable[[Run], Method]) -> Fit:
    """Train each setting on the same folds, and keep the one with the best held-out covering rate."""
    seed, trained = problem.seed(), {}
    for setting in settings:
        trained[str(setting)] = train(Run(problem.features, problem.mask, setting, problem.epochs, seed), make_method)
        problem.tick()
    name = max(trained, key=lambda name: covering_rate(trained[name][1], problem.mask))
    model, held_out = trained[name]
    blend = Blend(problem.evidence, problem.rng)  # calibrates the posterior; the predictions stay the method's own
    blend.fit({name: held_out})
    return Fit(Ensemble({name: model}, {name: 1.0}, torch.zeros_like(blend.bias)), held_out, blend.posterior)
