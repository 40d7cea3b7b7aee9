"""Extremely randomised trees on soft labels, a few for each fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor
from torch.nn.functional import embedding_bag

from pllkit.estimator._features import Features
from pllkit.estimator._folds import Folds

_TREES, _ROWS_PER_TREE = 150, 5000
_CELLS_PER_TREE = 20_000  # rows x classes / leaf size; a node stores a value for each class
_COLUMN_SHARE = 0.3  # that each split chooses from
_FLOOR = 0.01  # under a probability, since a few trees often give none


@dataclass
class ForestModel:
    """The nodes of all trees, end to end, so that they can be saved as arrays. A leaf is its own child.

    Attributes:
        roots: The first node of each tree.
        children: ``[nodes, 2]``; a row goes to the second if its value in ``columns`` is above ``thresholds``.
        values: ``[nodes, K]``.
        depth: Of the deepest tree.
    """

    roots: Tensor
    children: Tensor
    columns: Tensor
    thresholds: Tensor
    values: Tensor
    depth: int

    @classmethod
    def of(cls, forests: Sequence[Any]) -> "ForestModel":
        trees = [estimator.tree_ for forest in forests for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
        children = np.where(children < 0, np.arange(len(children))[:, None], children + roots.repeat(sizes)[:, None])
        return cls(
            torch.tensor(roots, dtype=torch.int64),
            torch.tensor(children, dtype=torch.int64),
            torch.tensor(np.concatenate([tree.feature for tree in trees]).clip(0), dtype=torch.int64),
            torch.tensor(np.concatenate([tree.threshold for tree in trees])),
            torch.tensor(np.concatenate([tree.value[..., 0] for tree in trees]), dtype=torch.float32),
            max(tree.max_depth for tree in trees),
        )

    def __call__(self, features: Features) -> Tensor:
        rows = features["rank"].float().cpu()  # as scikit-learn rounds them
        nodes = self.roots.expand(len(rows), -1)
        for _ in range(min(self.depth, len(self.children))):
            above = rows.gather(1, self.columns[nodes]) > self.thresholds[nodes]
            nodes = self.children[nodes, above.long()]
        return torch.log(embedding_bag(nodes.contiguous(), self.values, mode="mean").to(features["rank"]) + _FLOOR)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(vars(self.of(state["forests"])) if "forests" in state else state)  # version 1 has those


def fit_forest(features: Features, folds: Folds, targets: Tensor, seed: int) -> tuple[ForestModel, Tensor]:
    """Learn each fold's targets ``[N, F, K]``. Return the model, and the held-out scores ``[N, K]``."""
    rows, tables = features["rank"].cpu().numpy(), targets.cpu().numpy()
    rng, forests, scores = np.random.default_rng(seed), [], torch.empty_like(targets[:, 0], device="cpu")
    for fold, (trains, held) in enumerate(folds.pairs()):
        drawn = rng.permutation(trains)[:_ROWS_PER_TREE]
        forest = ExtraTreesRegressor(
            n_estimators=_TREES // folds.count,
            max_features=_COLUMN_SHARE,
            min_samples_leaf=max(2, len(drawn) * tables.shape[2] // _CELLS_PER_TREE),
            random_state=int(rng.integers(2**31)),
        )
        forests.append(forest.fit(rows[drawn], tables[drawn, fold]))
        scores[held] = ForestModel.of([forest])(features.take(held)).cpu()
    return ForestModel.of(forests), scores
