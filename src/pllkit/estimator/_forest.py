"""Extremely randomised trees on soft labels, a few for each fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor

from pllkit.estimator._features import Features
from pllkit.estimator._folds import Folds

_TREES, _ROWS_PER_TREE = 100, 5000
_CELLS_PER_TREE = 12_000  # rows x classes / leaf size; a node stores a value for each class


@dataclass
class ForestModel:
    forests: list[ExtraTreesRegressor]

    def __call__(self, features: Features) -> Tensor:
        rows = features["rank"]
        probs: Any = np.mean([forest.predict(rows.numpy()) for forest in self.forests], 0)
        return torch.log(torch.as_tensor(probs).to(rows) + 0.01)


def fit_forests(features: Features, folds: Folds, targets: Tensor, seed: int) -> tuple[ForestModel, Tensor]:
    """Learn each fold's targets ``[F, N - n, K]``. Return the model, and the held-out log-probabilities."""
    rows = features["rank"]
    size = min(targets.shape[1], _ROWS_PER_TREE)
    rng, forests, held_out = np.random.default_rng(seed), [], []
    for train, held, table in zip(folds.train, folds.held, targets, strict=True):
        drawn = rng.permutation(len(train))[:size]
        forest = ExtraTreesRegressor(
            n_estimators=_TREES // folds.count,
            max_features=min(32, max(1, round(0.3 * rows.shape[1]))),
            min_samples_leaf=max(2, size * targets.shape[2] // _CELLS_PER_TREE),
            random_state=int(rng.integers(2**31)),
        )
        forests.append(forest.fit(rows[train[drawn]].numpy(), table[drawn].numpy()))
        held_out.append(ForestModel([forest])({"rank": rows[held]}))
    return ForestModel(forests), folds.join(torch.stack(held_out))
