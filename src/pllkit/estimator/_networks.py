"""The built-in networks, and what is kept of any network for prediction."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pllkit._machine import device_exists
from pllkit.labels import FeatureScaler, Scale, ScaledRows
from pllkit.methods import predict

Layers = list[tuple[Tensor, Tensor]]

HIDDEN: dict[str, tuple[int, ...]] = {"linear": (), "mlp": (128, 128)}
WEIGHT_DECAY = {"linear": 0.0, "mlp": 0.2}  # AdamW's; the input noise is penalty enough for a linear network
_LAST_GAIN = 0.1  # predictions start nearly even, so that no method locks in the picks of an untrained network


@dataclass(frozen=True)
class Setting:
    """A network and its regularisation."""

    kind: str
    scale: Scale
    input_noise: float

    def __str__(self) -> str:
        network = self.kind + " on ranks" * (self.scale == "rank")
        return f"{network}, noise {self.input_noise:g}" if self.input_noise else network


class _Layer(torch.nn.Linear):
    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        self.gain = gain
        super().__init__(inputs, outputs, dtype=torch.float32)

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight, std=self.gain / self.in_features**0.5)
        torch.nn.init.zeros_(self.bias)


class Perceptron(torch.nn.Module):
    """Linear layers of these widths, with ReLUs between them."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        *hidden, last = pairwise(widths)
        self.layers = torch.nn.ModuleList([*(_Layer(*shape, gain=1.0) for shape in hidden), _Layer(*last, _LAST_GAIN)])

    def forward(self, rows: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            rows = layer(rows.relu() if depth else rows)
        return rows


def through(layers: Layers, rows: Tensor) -> Tensor:
    """Run ``F`` perceptrons side by side on the rows ``[F, B, D]``."""
    for depth, (weight, bias) in enumerate(layers):
        rows = torch.baddbmm(bias.to(rows), rows.relu() if depth else rows, weight.to(rows))
    return rows


@dataclass
class NetworkModel:
    """The weights ``[F, D, width]`` and biases ``[F, 1, width]`` of ``F`` perceptrons."""

    scale: Scale
    layers: Layers

    @classmethod
    def of(cls, scale: Scale, networks: Sequence[Any]) -> "NetworkModel":
        """Stack trained perceptrons."""
        layers = [
            (torch.stack([one.weight.T for one in level]), torch.stack([one.bias[None] for one in level]))
            for level in zip(*(network.layers for network in networks), strict=True)
        ]
        return cls(scale, [(weight.detach().cpu(), bias.detach().cpu()) for weight, bias in layers])

    def by_fold(self, rows: Tensor) -> Tensor:
        """Log-probabilities ``[F, B, K]`` of the rows ``[F, B, D]``."""
        return through(self.layers, rows).log_softmax(-1)

    def __call__(self, rows: ScaledRows) -> Tensor:
        return self.by_fold(torch.from_numpy(rows[self.scale]).expand(len(self.layers[0][0]), -1, -1)).mean(0)


@dataclass
class ScaledPredictor:
    """From raw rows to log-probabilities, by a model that reads scaled features. It works on the host."""

    scaler: FeatureScaler
    model: Callable[[ScaledRows], Any]

    def __call__(self, rows: Any, device: torch.device | None = None) -> Tensor:
        return torch.as_tensor(self.model(self.scaler(rows, np.float64))).log_softmax(-1)


@dataclass
class SharesPredictor:
    """Predicts the shares of the classes for any row."""

    log_shares: Tensor

    def __call__(self, rows: Any, device: torch.device | None = None) -> Tensor:
        return self.log_shares.double().expand(rows.shape[0], -1)


def mean_log_probs(networks: Sequence[torch.nn.Module], inputs: Tensor, device: torch.device | str) -> Tensor:
    """The log-probabilities of the networks' mean logits, on the host."""
    return torch.stack([predict(network, inputs, device).cpu() for network in networks]).mean(0).log_softmax(-1)


@dataclass
class ModulePredictor:
    """From raw rows to log-probabilities, by any networks. They stay on the host, so a pickle opens anywhere."""

    to_inputs: Callable[[Any], Tensor]
    networks: list[torch.nn.Module]
    device: str

    def __call__(self, rows: Any, on: torch.device | None = None) -> Tensor:
        device = str(on or (self.device if device_exists(self.device) else "cpu"))
        networks = self.networks if device == "cpu" else [copy.deepcopy(one).to(device) for one in self.networks]
        with torch.autocast(torch.device(device).type, enabled=False):
            return mean_log_probs(networks, self.to_inputs(rows), device).double()
