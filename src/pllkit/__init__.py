"""Losses, label updaters and corruption generators for learning from candidate label sets.

Importing this loads no framework: names that need torch, pandas or scikit-learn load on first use.
"""

import importlib
from typing import TYPE_CHECKING

from pllkit import corruption, functional, metrics, updaters
from pllkit.candidates import Annotations, CandidateSet
from pllkit.metrics import estimate_noise
from pllkit.updaters import FredisUpdater, IrnetUpdater, LabelUpdater, PopUpdater

__version__ = "0.4.0"

# The names that need the `tools` extra are left out, so that a star import works without it.
__all__ = [
    "AbleLoss",
    "AdaptiveLoss",
    "AlimLoss",
    "Annotations",
    "AverageLoss",
    "CandidateSet",
    "CavlLoss",
    "CcLoss",
    "DirkLoss",
    "EmaTeacher",
    "ExpLoss",
    "FredisLoss",
    "FredisUpdater",
    "IdgpLoss",
    "IndexedDataset",
    "IrnetUpdater",
    "LabelUpdater",
    "LogLoss",
    "LwsLoss",
    "NoiseAwareEnsembleLoss",
    "NoiseAwareLoss",
    "PicoLoss",
    "PlcrLoss",
    "PopUpdater",
    "ProdenLoss",
    "RcLoss",
    "RefLoss",
    "StatelessLoss",
    "TableLoss",
    "ValenLoss",
    "corruption",
    "estimate_noise",
    "functional",
    "methods",
    "metrics",
    "nn",
    "updaters",
]

if TYPE_CHECKING:
    from pllkit import encoders as encoders, evaluation as evaluation, io as io, methods, nn
    from pllkit.estimator import PartialLabelClassifier as PartialLabelClassifier
    from pllkit.nn import *  # noqa: F403
else:

    def __getattr__(name):
        if name in ("encoders", "estimator", "evaluation", "io", "methods", "nn"):
            return importlib.import_module(f"pllkit.{name}")
        if name == "PartialLabelClassifier":
            return getattr(importlib.import_module("pllkit.estimator"), name)
        if name in __all__:
            return getattr(importlib.import_module("pllkit.nn"), name)
        raise AttributeError(f"module 'pllkit' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
