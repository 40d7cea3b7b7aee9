"""Scores for predictions and for candidate sets, intervals from checked rows, and agreement among annotators.

``candidates`` is a :class:`~pllkit.CandidateSet` or a mask ``[..., K]``. Arrays of any library are taken, and Python
numbers returned. A mask's rows with no candidate are left out.
"""

from pllkit.metrics._agreement import krippendorff_alpha
from pllkit.metrics._checked import (
    Interval,
    accuracy_interval,
    class_share_intervals,
    precision_recall,
    wilson_interval,
)
from pllkit.metrics._scores import (
    Ambiguity,
    NoiseEstimate,
    ambiguity,
    approximated_accuracy,
    calibration_bins,
    covering_rate,
    estimate_noise,
    expected_calibration_error,
)

__all__ = [
    "Ambiguity",
    "Interval",
    "NoiseEstimate",
    "accuracy_interval",
    "ambiguity",
    "approximated_accuracy",
    "class_share_intervals",
    "covering_rate",
    "estimate_noise",
    "expected_calibration_error",
    "krippendorff_alpha",
    "precision_recall",
]
