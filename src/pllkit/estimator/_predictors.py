"""What a fitted model keeps for new rows, unless its network is the user's own. These are arrays, and need no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from pllkit.labels import FeatureScaler, Scale, ScaledRows

LogProbs = NDArray[np.float64]


class Predictor(Protocol):
    def __call__(self, rows: Any, device: Any = None) -> LogProbs:
        """From validated raw rows to ``[n, K]``. Only a network of the user's own goes to the ``device``."""


@dataclass
class NetworkModel:
    """The weights ``[F, D, width]`` and biases ``[F, 1, width]`` of ``F`` perceptrons, which it averages."""

    scale: Scale
    layers: list[tuple[NDArray[np.float32], NDArray[np.float32]]]

    def __call__(self, rows: ScaledRows) -> LogProbs:
        hidden = rows[self.scale]
        for depth, (weight, bias) in enumerate(self.layers):
            if depth > 0:
                hidden = hidden.clip(0)
            hidden = hidden @ weight + bias
        return np.asarray(log_softmax(hidden, -1).mean(0))


@dataclass
class ScaledPredictor:
    """Predicts by a model that reads scaled features."""

    scaler: FeatureScaler
    model: Callable[[ScaledRows], Any]

    def __call__(self, rows: Any, device: Any = None) -> LogProbs:
        return np.asarray(log_softmax(self.model(self.scaler(rows, np.float64)), -1))


@dataclass
class SharesPredictor:
    """Predicts the shares of the classes for any row."""

    log_shares: NDArray[np.float32]

    def __call__(self, rows: Any, device: Any = None) -> LogProbs:
        return np.tile(self.log_shares.astype(np.float64), (rows.shape[0], 1))
