"""Saved models and pickled estimators: their modules' names, their fields, and a learner that is no longer fitted.

It builds today's classes, and so is the one module whose imports point up.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pllkit.estimator import NetworkModel, ScaledPredictor, SharesPredictor
from pllkit.labels import LARGEST, CentreModel, Ensemble, FeatureScaler, Kernel, KernelModel, NeighbourModel, ScaledRows

_FLOOR = 0.01  # under a forest's probability
_ARGUMENTS_SINCE: dict[int, dict[str, Any]] = {
    2: dict.fromkeys(["network", "views", "learning_rate", "weight_decay", "batch_size", "device"]),
    3: {"source": None, "class_shares": None, "otherwise": None, "ordered": False},
    4: {"accept_suggestions": False},
}
_UNRECORDED = {"source_": None, "n_iter_": None, "converged_": None}


@dataclass
class ForestModel:
    """The nodes of all trees, end to end, so that they can be saved as arrays. A leaf is its own child.

    Attributes:
        roots: The first node of each tree.
        children: ``[nodes, 2]``; a row goes to the second if its value in ``columns`` is above ``thresholds``.
        values: ``[nodes, K]``.
        depth: Of the deepest tree.
    """

    saved_as: ClassVar[str] = "forest"
    roots: NDArray[Any]
    children: NDArray[Any]
    columns: NDArray[Any]
    thresholds: NDArray[Any]
    values: NDArray[Any]
    depth: int

    @classmethod
    def of(cls, forests: Sequence[Any]) -> "ForestModel":
        trees = [estimator.tree_ for forest in forests for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
        children = np.where(children < 0, np.arange(len(children))[:, None], children + roots.repeat(sizes)[:, None])
        return cls(
            roots,
            children,
            np.concatenate([tree.feature for tree in trees]).clip(0),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([tree.value[..., 0] for tree in trees]).astype(np.float32),
            max(tree.max_depth for tree in trees),
        )

    def __call__(self, features: ScaledRows) -> Any:
        rows = features["rank"].astype(np.float32)  # as scikit-learn rounds them
        nodes = np.tile(self.roots, (len(rows), 1))
        for _ in range(min(self.depth, len(self.children))):
            above = np.take_along_axis(rows, self.columns[nodes], 1) > self.thresholds[nodes]
            nodes = self.children[nodes, above.astype(int)]
        total = sum(self.values[leaves].astype(np.float64) for leaves in nodes.T)
        return np.log(total / len(self.roots) + _FLOOR)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(vars(self.of(state["forests"])) if "forests" in state else state)  # version 1 has those


class _NeighbourModel(NeighbourModel):
    def __setstate__(self, state: dict[str, Any]) -> None:
        if "search" in state:  # version 1 kept scikit-learn's index
            index = state.pop("search")
            state |= {"reference": np.asarray(index._fit_X), "count": index.n_neighbors, "fade": 0.8}
        self.__dict__.update(state)
        self.__class__ = NeighbourModel  # type: ignore[assignment]


def _scaler_of_version_1(old: Any) -> FeatureScaler:
    """That version kept scikit-learn's transformers."""
    mean, deviation = old.standard.mean_, old.standard.scale_
    return FeatureScaler(
        projection=old.reducer and (old.reducer[1].components_ / old.reducer[0].scale_).T,
        fill=old.imputer.statistics_,
        low=np.full_like(mean, -LARGEST),
        high=np.full_like(mean, LARGEST),
        mean=mean,
        range=old.range,
        deviation=deviation,
        quantiles=old.rank.quantiles_,
        rank_mean=old.rank_mean,
        rank_scale=old.rank_scale,
        even_span=deviation,
        is_embedding=False,
    )


def upgrade_pickled(state: dict[str, Any], version: int) -> dict[str, Any]:
    """Bring the state of a pickled estimator to the current version."""
    for since, arguments in _ARGUMENTS_SINCE.items():
        state = (arguments if version < since else {}) | state
    if "_ensemble" in state:
        state["_predictor"] = ScaledPredictor(_scaler_of_version_1(state.pop("_scaler")), state.pop("_ensemble"))
        state["_columns"] = np.flatnonzero(state.pop("_seen"))
        state |= dict.fromkeys(["annotators_", "estimated_accuracy_", "accuracy_interval_"])
        state |= {"_sharpness": 1.0, "warnings_": [], "_true_probs": np.zeros(0)}
    if version < 4:
        state = _without_unread_arguments(state)
    if version < 4 and "_predictor" in state:
        _to_arrays(state["_predictor"])
        state = _UNRECORDED | state | {"_true_classes": None, "_given_classes": state["classes_"]}
    return state


def upgrade_saved(contents: dict[str, Any], version: int) -> dict[str, Any]:
    """Bring the contents of a saved model to the current version."""
    if version < 2:
        contents |= {"record": _UNRECORDED, "class_shares": [False, None]}
    if version < 3:
        contents["params"] = _without_unread_arguments(contents["params"])
        contents |= {"true_classes": None, "given_classes": contents["classes"]}
    return contents


def _without_unread_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """The default model ignored those that only a network reads."""
    arguments.pop("sort_classes", None)
    if arguments.get("method") == arguments.get("model") == "auto":
        arguments |= {"epochs": None, "input_noise": None}
    return arguments


def _to_arrays(part: Any) -> None:
    """The parts of a predictor held tensors."""
    if isinstance(part, ScaledPredictor):
        _to_arrays(part.model)
    if isinstance(part, Ensemble):
        for model in part.models.values():
            _to_arrays(model)
    if isinstance(part, KernelModel):
        _to_arrays(part.kernel)
    if isinstance(part, NetworkModel):
        part.layers = [(np.asarray(weight), np.asarray(bias)) for weight, bias in part.layers]
    for name, value in getattr(part, "__dict__", {}).items():
        if hasattr(value, "numpy"):
            setattr(part, name, value.numpy())


def _stand_in(name: str, *classes: type) -> None:
    """A pickle names the module of each of its classes, so those that have moved must still be found."""
    module = sys.modules[f"pllkit.estimator.{name}"] = ModuleType(f"pllkit.estimator.{name}")
    vars(module).update({kind.__name__.lstrip("_"): kind for kind in classes})


_stand_in("_smoothers", Kernel, KernelModel, CentreModel, _NeighbourModel)
_stand_in("_recipe", Ensemble)
_stand_in("_weighing", SharesPredictor)
_stand_in("_forest", ForestModel)
_stand_in("_legacy", ForestModel)
_stand_in("_features", FeatureScaler)
_stand_in("learners")
_stand_in("learners._predictors", Kernel, KernelModel, CentreModel, NeighbourModel, Ensemble, SharesPredictor)
