"""Which learners a job gets, and how they become one predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pllkit.estimator._networks import ScaledPredictor
from pllkit.estimator.learners._predictors import CentreModel, Ensemble, Model, NeighbourModel
from pllkit.estimator.learners._ridge import Basis, Ridge
from pllkit.estimator.learners._space import FeatureSpace
from pllkit.labels import Centres, Learner, Neighbours, Plan, Source, Table

_NARROW = 128  # columns; beyond that, single columns matter little, and Laplace's kernel is slow
_ANCHORS = (500, 900)  # more would take long, and follow the annotations' quirks
_ROWS_PER_ANCHOR, _ANCHORS_PER_COLUMN = 6, 8


def default_learners(space: FeatureSpace, plan: Plan, source: Source) -> dict[str, Learner]:
    """The centres, the neighbours, and the two ridge regressions that earn their time on such features."""
    forms = {"ridge": Basis("even" if space.scaler.is_embedding else "standard"), "kernel": Basis("even", 1.0)}
    anchors = _ANCHORS[0]
    if space.width <= _NARROW and not space.scaler.is_embedding:
        forms = {"kernel": Basis("standard", 0.5), "Laplace kernel": Basis("rank", 2.0, laplace=True)}
        anchors = int(np.clip(max(len(plan.folds) // _ROWS_PER_ANCHOR, _ANCHORS_PER_COLUMN * space.width), *_ANCHORS))
    elif source == "model":  # the learners change no label then, and the kernel would double the time
        del forms["kernel"]
    ridges = {name: Ridge(space, plan, form, anchors) for name, form in forms.items()}
    return {"centres": Centres(space, plan), "neighbours": Neighbours(space, plan), **ridges}


def predictor_of(
    space: FeatureSpace, learners: Mapping[str, Any], weights: dict[str, float], bias: Table
) -> ScaledPredictor:
    """Keep the learners that have a weight, as they were last solved, on the host."""
    models = {name: _on_host(_finish(space, learners[name])) for name in weights}
    return ScaledPredictor(space.scaler, Ensemble(models, weights, torch.tensor(bias)))


def _finish(space: FeatureSpace, learner: Centres | Neighbours | Ridge) -> Model:
    if isinstance(learner, Centres):
        return CentreModel(torch.tensor(learner.centres()))
    if isinstance(learner, Neighbours):
        targets = torch.tensor(learner.targets.mean(1))
        return NeighbourModel("even", space.of_sample["even"], targets, learner.count, learner.fade)
    return learner.finish()


def _on_host(model: Model) -> Model:
    for name, part in vars(model).items():
        setattr(model, name, part.cpu() if isinstance(part, Tensor) else _on_host(part) if callable(part) else part)
    return model
