"""The forest that models pickled in format version 1 may hold. No fit makes one any more."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pllkit.estimator._features import Features


@dataclass
class ForestModel:
    forests: list[Any]

    def __call__(self, features: Features) -> Tensor:
        rows = features["rank"]
        probs: Any = np.mean([forest.predict(rows.cpu().numpy()) for forest in self.forests], 0)
        return torch.log(torch.as_tensor(probs).to(rows) + 0.01)
