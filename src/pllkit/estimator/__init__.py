"""The package's one ready-made training loop, for feature tables and embeddings."""

from typing import TYPE_CHECKING

from pllkit._extras import needs_extra, on_first_use

with needs_extra("PartialLabelClassifier"):
    from pllkit.estimator._inputs import TABLE as TABLE, input_checks as input_checks, on_the_host as on_the_host
    from pllkit.estimator._labels import read_labels as read_labels, seed_of as seed_of
    from pllkit.estimator._options import OWN as OWN, Options as Options
    from pllkit.estimator._outcome import Outcome as Outcome, fit_annotations as fit_annotations
    from pllkit.estimator._targets import SetsWithClasses as SetsWithClasses, read_targets as read_targets

if TYPE_CHECKING:
    from pllkit.estimator._classifier import PartialLabelClassifier
    from pllkit.estimator._named import fit_method as fit_method
    from pllkit.estimator._predictors import (
        NetworkModel as NetworkModel,
        ScaledPredictor as ScaledPredictor,
        SharesPredictor as SharesPredictor,
    )
    from pllkit.estimator._training import DivergedError as DivergedError
else:  # these are slow to import
    _MODULES = {"PartialLabelClassifier": "_classifier", "fit_method": "_named", "DivergedError": "_training"}
    _MODULES |= dict.fromkeys(["NetworkModel", "ScaledPredictor", "SharesPredictor"], "_predictors")
    __getattr__ = on_first_use(__name__, "PartialLabelClassifier", _MODULES)

__all__ = ["PartialLabelClassifier"]
