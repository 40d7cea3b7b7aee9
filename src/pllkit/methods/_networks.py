"""What methods make of the user's network: its features, a projection head, a second copy, a teacher."""

import copy

import torch
from torch import Tensor

from pllkit._checks import check_count
from pllkit.candidates import CandidateSet

_QUEUE_SHARE = 0.25  # a queue as long as the data would hold a stale copy of every example


def last_layer(network: torch.nn.Module, num_classes: int) -> torch.nn.Linear:
    """The linear layer that gives the logits."""
    for layer in reversed(list(network.modules())):
        if isinstance(layer, torch.nn.Linear) and layer.out_features == num_classes:
            return layer
    raise ValueError(
        f"this method takes its features from the network's last layer, which must be a torch.nn.Linear with"
        f" {num_classes} outputs; {type(network).__name__} has none."
    )


class WithFeatures(torch.nn.Module):
    """Returns a network's logits, and the features that enter its last linear layer."""

    def __init__(self, network: torch.nn.Module, num_classes: int) -> None:
        super().__init__()
        self.network = network
        self.num_classes = num_classes
        self.width = last_layer(network, num_classes).in_features

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        layer = last_layer(self.network, self.num_classes)
        with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            logits = self.network(inputs)
        return logits, seen[-1]


class Features(WithFeatures):
    """Returns those features alone."""

    def forward(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(inputs)[1]


class Projected(WithFeatures):
    """Returns a network's logits, and a unit vector from a projection head on its features."""

    def __init__(self, network: torch.nn.Module, num_classes: int, feature_dim: int) -> None:
        super().__init__(network, num_classes)
        width, feature_dim = self.width, check_count("feature_dim", feature_dim)
        self.head = torch.nn.Sequential(
            torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Linear(width, feature_dim)
        )

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        logits, features = super().forward(inputs)
        return logits, torch.nn.functional.normalize(self.head(features), dim=-1)


def _reset_layer(layer: torch.nn.Module) -> None:
    if hasattr(layer, "reset_parameters") and all(weight.requires_grad for weight in layer.parameters(False)):
        layer.reset_parameters()  # type: ignore[operator]


def reset(network: torch.nn.Module) -> torch.nn.Module:
    """Draw new weights in place, in each layer that knows how. Frozen layers keep theirs.

    A module comes after its parts, as when it was built, so one that sets or loads their weights has the last word.
    """
    return network.apply(_reset_layer)


def fresh_copy(network: torch.nn.Module) -> torch.nn.Module:
    """A second network of the same shape, with weights of its own."""
    return reset(copy.deepcopy(network))


def queue_length(given: int | None, published: int, candidates: CandidateSet) -> int:
    """The length that was asked for, or else the paper's, or less on data that is too small for it."""
    return max(1, min(published, int(_QUEUE_SHARE * len(candidates)))) if given is None else given
