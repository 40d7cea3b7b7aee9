"""From scaled features and candidates to a model: the default blend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pllkit import functional as F
from pllkit.estimator._blend import Blend, pool, posterior
from pllkit.estimator._distil import Method, Run, train
from pllkit.estimator._evidence import Evidence
from pllkit.estimator._features import Features, Scale
from pllkit.estimator._folds import Folds
from pllkit.estimator._forest import fit_forests
from pllkit.estimator._networks import Setting
from pllkit.estimator._smoothers import NeighbourSmoother, RidgeSmoother, neighbour_share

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
    """Learns the blend's belief about each row, in which its own prediction gets up to half the say."""

    def __init__(self, run: Run, logits: Tensor, log_likelihood: Tensor) -> None:
        super().__init__(run)
        self.blended, self.log_likelihood = logits.flatten(0, 1), log_likelihood[run.rows]

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        logits = self.logits(index)
        prediction = self.blended[index].lerp(logits.detach(), min(0.5, self.run.progress))
        return F.soft_cross_entropy(logits, posterior(prediction, self.log_likelihood[index])).mean()


def blend_ticks(settings: Sequence[Setting]) -> int:
    return len(_RIDGE_MODELS) + _ROUNDS + len(settings) + 1


def _settle_labels(problem: Problem, folds: Folds, blend: Blend) -> tuple[dict[str, tuple[Model, Tensor]], Tensor]:
    """Run expectation-maximisation with the smoothers, in each fold apart.

    Leaving one row out is not enough: its label shapes the other rows' and comes back through them, until pure noise
    seems to predict the candidates. So the weights are fitted on rows that a fold has never seen.

    Returns:
        Each model with its held-out scores, and each fold's blended logits for its training rows.
    """
    features, shares = problem.features, problem.evidence.shares
    smoothers: dict[str, RidgeSmoother | NeighbourSmoother] = {"neighbours": NeighbourSmoother(features, folds)}
    for name, (scale, sharpness) in _RIDGE_MODELS.items():
        smoothers[name] = RidgeSmoother(features, scale, sharpness, folds, shares)
        problem.tick()
    targets = shares[:, None].expand(-1, folds.count, -1)
    for done in range(_ROUNDS):
        scores = {name: smoother(targets) for name, smoother in smoothers.items()}
        held_out = {name: folds.held_part(table) for name, table in scores.items()}
        blend.fit(held_out, quick=done % 5 != 1)
        logits = sum((blend.weights[name] * table for name, table in scores.items()), blend.bias)
        targets = posterior(logits, blend.log_likelihood[:, None])
        problem.tick()
    members = {name: (smoother.model(targets.mean(1)), held_out[name]) for name, smoother in smoothers.items()}
    return dict(members), folds.training_part(logits)


def fit_blend(problem: Problem, settings: Sequence[Setting], networks_only: bool) -> Fit:
    """The smoothers settle the labels, networks and trees learn those, and held-out candidates weigh them all."""
    blend, num_rows = Blend(problem.evidence, problem.rng), len(problem.mask)
    folds = Folds(num_rows, 10 if 100 <= num_rows <= 2500 else 5, problem.seed())  # small data misses a fifth more
    members, logits = _settle_labels(problem, folds, blend)
    if networks_only:
        members = {}
    else:
        targets = posterior(logits, blend.log_likelihood[folds.train])
        members["forest"] = fit_forests(problem.features, folds, targets, problem.seed())
    for setting in settings:
        run = Run(problem.features, problem.mask, folds, setting, problem.epochs, problem.seed())
        members[str(setting)] = train(run, lambda run: Distil(run, logits, blend.log_likelihood))
        problem.tick()
    blend.fit({name: held_out for name, (_, held_out) in members.items()})
    problem.tick()

    weights = {name: weight for name, weight in blend.weights.items() if weight > 0} or {str(settings[0]): 0.0}
    ensemble = Ensemble({name: members[name][0] for name in weights}, weights, blend.bias)
    predicted = blend.log_probs

    # A training row has one more source than a new one: the final belief about its neighbours, in any fold.
    nearest = NeighbourSmoother(problem.features, folds, "range").nearest
    blend.weights = {"models": 1.0}
    blend.fit({"models": predicted, "neighbours": neighbour_share(blend.posterior, nearest)})
    return Fit(ensemble, predicted, blend.posterior)
