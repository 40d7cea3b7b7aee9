"""The blend of ridge, kernel, centre and neighbour models, for data that is small enough to settle in each fold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from pllkit.estimator._blend import Blend, gains, impose, pool, posterior
from pllkit.estimator._features import Features, FeatureScaler
from pllkit.estimator._networks import ScaledPredictor
from pllkit.estimator._problem import Fit, Problem
from pllkit.estimator._smoothers import Basis, CentreSmoother, NeighbourSmoother, RidgeSmoother

Model = Callable[[Features], Tensor]
Smoother = RidgeSmoother | NeighbourSmoother | CentreSmoother

MOST_CELLS = 2_000_000  # rows x classes; each fold keeps a table of that size for each model
_NARROW = 128  # columns; beyond that, single columns matter little, and Laplace's kernel is slow
_ROUNDS, _FEWEST_ROUNDS, _ROUND_CELLS = 10, 5, 4_000_000  # large tables get fewer rounds, down to five
_FEWEST_ANCHORS, _MOST_ANCHORS, _ROWS_PER_ANCHOR, _KERNEL_CELLS = 500, 1200, 4, 12_000_000
_TEN_FOLD_ROWS, _TEN_FOLD_CELLS = 2500, 200_000  # small data misses a fifth of its rows more than it minds the time


@dataclass
class Ensemble:
    """What is kept for prediction."""

    models: dict[str, Model]
    weights: dict[str, float]
    bias: Tensor

    def __call__(self, features: Features) -> Tensor:
        scores = torch.stack([model(features) for model in self.models.values()])
        return pool(scores, scores.new_tensor(list(self.weights.values())), self.bias)


def predictor_of(
    scaler: FeatureScaler, models: Mapping[str, Model], weights: Mapping[str, float], bias: Tensor
) -> tuple[ScaledPredictor, dict[str, float]]:
    """Keep the models that have some weight, on the host. Return them as one, and their weights."""
    kept = {name: weight for name, weight in weights.items() if weight > 0} or {"centres": 0.0}
    return ScaledPredictor(scaler, Ensemble({name: _on_host(models[name]) for name in kept}, kept, bias.cpu())), kept


def _on_host(model: Model) -> Model:
    for name, value in vars(model).items():
        setattr(
            model, name, value.cpu() if isinstance(value, Tensor) else _on_host(value) if callable(value) else value
        )
    return model


def ridge_bases(scaler: FeatureScaler) -> dict[str, Basis]:
    """The two ridge regressions that earn their time on such features."""
    if scaler.is_embedding:
        return {"ridge": Basis("even"), "kernel": Basis("even", 1.0)}
    if len(scaler.mean) > _NARROW:
        return {"ridge": Basis("standard"), "kernel": Basis("even", 1.0)}
    return {"kernel": Basis("standard", 0.5), "Laplace kernel": Basis("rank", 2.0, laplace=True)}


def num_anchors(num_rows: int) -> int:
    return max(_FEWEST_ANCHORS, min(num_rows // _ROWS_PER_ANCHOR, _MOST_ANCHORS, _KERNEL_CELLS // num_rows))


def fit_blend(problem: Problem) -> Fit:
    """Run expectation-maximisation with the smoothers, in each fold apart.

    Leaving one row out is not enough: its label shapes the other rows' and comes back through them, until pure noise
    seems to predict the candidates. So the weights are fitted on rows that a fold has never seen.
    """
    (num_rows, num_classes), sample, evidence = problem.shape, problem.sample, problem.evidence.fresh()
    cells, rows, features = num_rows * num_classes, sample.rows, sample.features
    folds = problem.folds(10 if num_rows <= _TEN_FOLD_ROWS and cells <= _TEN_FOLD_CELLS else 5)
    blend, answers = Blend(evidence, problem.teaching, folds.order), problem.answers.to(problem.device)
    shares = impose(evidence.guess(rows).to(problem.device), answers)

    smoothers: dict[str, Smoother] = {
        "centres": CentreSmoother(features["even"], folds.trains),
        "neighbours": NeighbourSmoother(features["even"], sample.graph, folds),
    }
    for name, basis in problem.track(list(ridge_bases(problem.scaler).items()), "preparing"):
        smoothers[name] = RidgeSmoother(features, basis, folds.order[: num_anchors(num_rows)], folds, shares)

    targets = shares[:, None].expand(-1, folds.count, -1)
    rounds = max(_FEWEST_ROUNDS, min(_ROUNDS, _ROUND_CELLS // cells))
    for done in problem.track(range(rounds), "fitting"):
        scores = {name: smoother(targets) for name, smoother in smoothers.items()}
        held_out = {name: folds.held_part(table, blend.rows) for name, table in scores.items()}
        blend.fit(held_out, quick=done not in (1, rounds - 1))
        logits, log_likelihood = blend.logits(scores), blend.log_likelihood()(rows)
        del scores
        log_probs = folds.held_part(logits, rows).log_softmax(1).cpu()
        targets = impose(posterior(logits, log_likelihood.to(logits)[:, None]), answers)
        if evidence.learns and done < rounds - 1:
            evidence.learn(impose(posterior(log_probs, log_likelihood), problem.teaching))

    settled = targets.mean(1)
    models = {name: smoother.model(settled) for name, smoother in smoothers.items()}
    predictor, weights = predictor_of(problem.scaler, models, blend.weights, blend.bias)
    belief = posterior(log_probs, log_likelihood)
    return Fit(predictor, weights, posterior(log_probs), belief, evidence, gains(log_probs, log_likelihood))
