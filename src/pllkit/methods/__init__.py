"""Each method's whole training step, with its schedule and its defaults.

The estimator, :func:`~pllkit.evaluation.compare` and the example scripts all take their methods from here.
"""

from pllkit.methods._base import Method
from pllkit.methods._list import get, names
from pllkit.methods._one_view import OneView, WithLoss
from pllkit.methods._run import Batch, Run, Strength, Views, predict

__all__ = ["Batch", "Method", "OneView", "Run", "get", "names"]
