"""The package's one ready-made training loop, for feature tables and embeddings."""

from typing import TYPE_CHECKING

from pllkit._extras import needs_extra, on_first_use

with needs_extra("PartialLabelClassifier"):
    from pllkit.estimator._inputs import TABLE, input_checks, on_the_host
    from pllkit.estimator._model import Model
    from pllkit.estimator._options import OWN, Options
    from pllkit.estimator._outcome import Outcome
    from pllkit.estimator._predictors import NetworkModel, ScaledPredictor, SharesPredictor
    from pllkit.estimator._targets import SetsWithClasses, read_targets

if TYPE_CHECKING:
    from pllkit.estimator._classifier import PartialLabelClassifier
    from pllkit.estimator._named import fit_method
    from pllkit.estimator._training import DivergedError
else:  # these are slow to import
    _MODULES = {"PartialLabelClassifier": "_classifier", "fit_method": "_named", "DivergedError": "_training"}
    __getattr__ = on_first_use(__name__, "PartialLabelClassifier", _MODULES)

__all__ = ["PartialLabelClassifier"]
