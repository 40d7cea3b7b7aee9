"""The built-in networks, and what is kept of trained networks. Pickles look for the predictors' names here too."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from pllkit._machine import device_exists
from pllkit.estimator._inputs import Scaled
from pllkit.estimator._predictors import LogProbs, NetworkModel, Predictor, ScaledPredictor
from pllkit.methods import predict

HIDDEN: dict[str, tuple[int, ...]] = {"linear": (), "mlp": (128, 128)}
_LAST_GAIN = 0.1  # predictions start nearly even, so that no method locks in the picks of an untrained network


@contextmanager
def host_by_default() -> Iterator[None]:
    """Undo ``torch.set_default_device``, since the estimator says where each tensor goes that is not for the host."""
    with nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"):
        yield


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
        *hidden, last = self.layers
        for layer in hidden:
            rows = layer(rows).relu()
        logits: Tensor = last(rows)
        return logits


def mean_log_probs(networks: Sequence[torch.nn.Module], inputs: Tensor, device: torch.device | str) -> Tensor:
    """The log-probabilities of the networks' mean logits, on the host."""
    return torch.stack([predict(network, inputs, device).cpu() for network in networks]).mean(0).log_softmax(-1)


@dataclass
class ModulePredictor:
    """From raw rows to log-probabilities, by any networks. They stay on the host, so a pickle opens anywhere."""

    to_inputs: Callable[[Any], Any]
    networks: list[torch.nn.Module]
    device: str

    @host_by_default()
    def __call__(self, rows: Any, device: Any = None) -> LogProbs:
        if device is None:
            device = self.device
        if not device_exists(device):  # a stored model may name another machine's
            device = "cpu"
        device = torch.device(device)
        networks = self.networks
        if device.type != "cpu":
            networks = [copy.deepcopy(network).to(device) for network in networks]
        with torch.autocast(device.type, enabled=False):
            return mean_log_probs(networks, torch.from_numpy(self.to_inputs(rows)), device).double().numpy()


def predictor_of(networks: list[Any], to_inputs: Callable[[Any], Any], device: torch.device) -> Predictor:
    """Built-in networks are kept as arrays, so that they can be saved."""
    if not (isinstance(to_inputs, Scaled) and all(type(network) is Perceptron for network in networks)):
        return ModulePredictor(to_inputs, networks, str(device))
    layers = []
    for of_depth in zip(*(network.layers for network in networks), strict=True):
        weights = torch.stack([layer.weight.T for layer in of_depth])
        biases = torch.stack([layer.bias[None] for layer in of_depth])
        layers.append((weights.detach().numpy(), biases.detach().numpy()))
    return ScaledPredictor(to_inputs.scaler, NetworkModel(to_inputs.scale, layers))
