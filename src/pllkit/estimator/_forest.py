"""Extremely randomised trees on soft labels, judged out of bag."""

import torch
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor

from pllkit.estimator._features import Features

_ROWS_PER_TREE = 10_000
_CELLS_PER_TREE = 30_000  # rows x classes / leaf size; a node stores a value for each class


def _log(probs: object) -> Tensor:
    return (torch.as_tensor(probs) + 0.01).log()


class Forest:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, features: Features, targets: Tensor) -> Tensor:
        """Grow the trees, and return each row's log-probabilities from those that did not see it."""
        rows = features["rank"]
        drawn = min(len(rows), _ROWS_PER_TREE)
        self.trees = ExtraTreesRegressor(
            n_estimators=100,
            max_features=min(32, max(1, round(0.3 * rows.shape[1]))),
            min_samples_leaf=max(2, drawn * targets.shape[1] // _CELLS_PER_TREE),
            bootstrap=True,
            max_samples=drawn,
            oob_score=True,
            random_state=self.seed,
        ).fit(rows.numpy(), targets.numpy())
        held_out = _log(self.trees.oob_prediction_).float()
        del self.trees.oob_prediction_
        return held_out

    def __call__(self, features: Features) -> Tensor:
        return _log(self.trees.predict(features["rank"].numpy())).to(features["rank"])
