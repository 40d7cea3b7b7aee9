"""The learners of the features that the default model weighs, and what is kept of them for prediction."""

from pllkit.estimator.learners._committee import default_learners, predictor_of
from pllkit.estimator.learners._predictors import (
    CentreModel,
    Ensemble,
    Kernel,
    KernelModel,
    NeighbourModel,
    SharesPredictor,
)
from pllkit.estimator.learners._space import FeatureSpace

__all__ = [
    "CentreModel",
    "Ensemble",
    "FeatureSpace",
    "Kernel",
    "KernelModel",
    "NeighbourModel",
    "SharesPredictor",
    "default_learners",
    "predictor_of",
]
