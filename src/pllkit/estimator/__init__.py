"""The package's one ready-made training loop, for feature tables and embeddings."""

from typing import TYPE_CHECKING

from pllkit._extras import needs_extra, on_first_use

with needs_extra("PartialLabelClassifier"):
    from pllkit.estimator._labels import missing_probability as missing_probability
    from pllkit.estimator._labels import over_all_classes as over_all_classes
    from pllkit.estimator._labels import read_labels as read_labels
    from pllkit.estimator._labels import seed_of as seed_of
    from pllkit.estimator._outcome import Outcome as Outcome
    from pllkit.estimator._outcome import fit_annotations as fit_annotations

if TYPE_CHECKING:
    from pllkit.estimator._classifier import PartialLabelClassifier
else:
    __getattr__ = on_first_use(__name__, "PartialLabelClassifier", {"PartialLabelClassifier": "_classifier"})

__all__ = ["PartialLabelClassifier"]
