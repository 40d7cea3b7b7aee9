"""The blend of ridge, kernel, centre and neighbour models, for data that is small enough to settle in each fold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from pllkit.estimator._blend import Blend, gains, impose, pool, posterior
from pllkit.estimator._features import Features, FeatureScaler
from pllkit.estimator._forest import fit_forest
from pllkit.estimator._networks import ScaledPredictor
from pllkit.estimator._problem import Fit, Problem
from pllkit.estimator._ridge import Basis, RidgeSmoother
from pllkit.estimator._smoothers import CentreSmoother, NeighbourSmoother

Model = Callable[[Features], Tensor]
Smoother = RidgeSmoother | NeighbourSmoother | CentreSmoother

MOST_CELLS = 2_000_000  # rows x classes; each fold keeps a table of that size for each model
_NARROW = 128  # columns; beyond that, single columns matter little, and Laplace's kernel is slow
_ROUNDS, _FEWEST_ROUNDS, _ROUND_CELLS = 9, 4, 2_000_000  # large tables get fewer rounds, down to four
_SETTLED = 0.01  # the mean change of a row's belief, at which about one label in 200 still moves
_FEWEST_ANCHORS, _MOST_ANCHORS = 500, 900  # more would take long, and follow the candidates' quirks
_ROWS_PER_ANCHOR, _ANCHORS_PER_COLUMN = 6, 8
# Small data misses a fifth of its rows more than it minds the time of ten folds.
_TEN_FOLD_ROWS, _TEN_FOLD_CELLS = 1800, 100_000
_FOREST_ROWS = 2500  # with fewer rows, or many columns, trees add nothing to the kernels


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


def _is_narrow(scaler: FeatureScaler) -> bool:
    return len(scaler.mean) <= _NARROW and not scaler.is_embedding


def ridge_bases(scaler: FeatureScaler) -> dict[str, Basis]:
    """The two ridge regressions that earn their time on such features."""
    if _is_narrow(scaler):
        return {"kernel": Basis("standard", 0.5), "Laplace kernel": Basis("rank", 2.0, laplace=True)}
    return {"ridge": Basis("even" if scaler.is_embedding else "standard"), "kernel": Basis("even", 1.0)}


def num_anchors(problem: Problem) -> int:
    """A narrow table's kernels need more for more rows or columns. On a wide one, the linear ridge does most work."""
    wanted = max(problem.shape[0] // _ROWS_PER_ANCHOR, _ANCHORS_PER_COLUMN * len(problem.scaler.mean))
    return max(_FEWEST_ANCHORS, min(wanted, _MOST_ANCHORS)) if _is_narrow(problem.scaler) else _FEWEST_ANCHORS


def has_settled(before: Tensor, after: Tensor) -> bool:
    """Whether a round has hardly changed the belief ``[n, K]``."""
    return bool((after - before).abs().sum(1).mean() < _SETTLED)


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
        smoothers[name] = RidgeSmoother(features, basis, folds.order[: num_anchors(problem)], folds, shares)

    targets, belief = shares[:, None].expand(-1, folds.count, -1), shares.cpu()
    for done in problem.track(range(max(_FEWEST_ROUNDS, min(_ROUNDS, _ROUND_CELLS // cells))), "fitting"):
        scores = {name: smoother(targets) for name, smoother in smoothers.items()}
        blend.fit({name: folds.held_part(table, blend.rows) for name, table in scores.items()}, quick=done != 1)
        logits, log_likelihood = blend.logits(scores), blend.log_likelihood()(rows).to(shares)
        before, belief = belief, posterior(folds.held_part(logits, rows), log_likelihood).cpu()
        impose(belief, problem.teaching)
        targets = impose(posterior(logits, evidence.say_in_targets * log_likelihood[:, None]), answers)
        del scores, logits
        if evidence.learns:
            evidence.learn(belief)
        if done > 1 and has_settled(before, belief):
            break

    models: dict[str, Model] = {name: smoother.model(targets.mean(1)) for name, smoother in smoothers.items()}
    held_out = {name: folds.held_part(smoother(targets), rows).cpu() for name, smoother in smoothers.items()}
    if _is_narrow(problem.scaler) and num_rows > _FOREST_ROWS:
        models["forest"], held_out["forest"] = fit_forest(features, folds, targets, problem.seed)
    blend.fit({name: table[blend.rows] for name, table in held_out.items()})
    log_probs, log_likelihood = blend.logits(held_out).log_softmax(1), blend.log_likelihood()(rows)
    predictor, weights = predictor_of(problem.scaler, models, blend.weights, blend.bias)
    belief = posterior(log_probs, log_likelihood)
    return Fit(predictor, weights, posterior(log_probs), belief, evidence, gains(log_probs, log_likelihood))
