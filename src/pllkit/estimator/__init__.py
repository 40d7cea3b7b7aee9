"""The package's one ready-made training loop, for feature tables and embeddings."""

from pllkit._extras import needs_extra

with needs_extra("PartialLabelClassifier"):
    from pllkit.estimator._classifier import PartialLabelClassifier

__all__ = ["PartialLabelClassifier"]
