"""One small network for each fold, all trained at once as batched matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from pllkit.estimator._features import Features, Scale

Layers = list[tuple[Tensor, Tensor]]


def _through(layers: Layers, rows: Tensor) -> Tensor:
    for depth, (weight, bias) in enumerate(layers):
        rows = torch.baddbmm(bias.to(rows), rows.relu() if depth else rows, weight.to(rows))
    return rows


class FoldNetworks(torch.nn.Module):
    """``F`` perceptrons side by side: ``[F, B, D]`` in, and ``[F, B, width]`` out of each head.

    The heads share the hidden layers. The first gives the logits.
    """

    def __init__(self, folds: int, widths: Sequence[int], heads: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        shapes = [*pairwise(widths), (widths[-1], sum(heads))]
        weights = [torch.randn(folds, a, b, generator=generator, dtype=torch.float32) / a**0.5 for a, b in shapes]
        weights[-1] *= 0.1
        self.heads = list(heads)
        self.weights = torch.nn.ParameterList(weights)
        self.biases = torch.nn.ParameterList([torch.zeros(folds, 1, b, dtype=torch.float32) for _, b in shapes])

    def forward(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Return each head's output, with the folds end to end: ``[F * B, width]``."""
        outputs = _through(list(zip(self.weights, self.biases, strict=True)), rows).flatten(0, 1)
        return outputs.split_with_sizes(self.heads, -1)

    def frozen(self, scale: Scale) -> "NetworkModel":
        layers = [(weight.detach(), bias.detach()) for weight, bias in zip(self.weights, self.biases, strict=True)]
        weight, bias = (part[..., : self.heads[0]].clone() for part in layers[-1])
        return NetworkModel(scale, [*layers[:-1], (weight, bias)])


@dataclass
class NetworkModel:
    scale: Scale
    layers: Layers

    def by_fold(self, rows: Tensor) -> Tensor:
        """Log-probabilities ``[F, B, K]`` of the rows ``[F, B, D]``."""
        return _through(self.layers, rows).log_softmax(-1)

    def __call__(self, features: Features) -> Tensor:
        return self.by_fold(features[self.scale].expand(len(self.layers[0][0]), -1, -1)).mean(0)
