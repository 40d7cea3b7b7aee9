"""What a loop shows a method: the run as a whole, and one batch of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from pllkit._checks import check_choice
from pllkit.candidates import CandidateSet

Strength = Literal["weak", "strong"]
Views = Callable[[Tensor, Strength], Tensor]

_ROWS_PER_PASS = 256  # when predicting; few enough for a large image network


@dataclass(frozen=True)
class Batch:
    """Some training examples.

    Example:
        >>> batch = Batch(torch.tensor([7]), torch.tensor([[True, False]]), torch.ones(1, 2), lambda x, strength: 2 * x)
        >>> batch.view("weak")
        tensor([[2., 2.]])
    """

    index: Tensor
    """Each example's row in the training set, ``[B]``, on the host."""
    mask: Tensor
    """Its current candidates, ``[B, K]``."""
    inputs: Tensor
    """The examples as they are, ``[B, ...]``."""
    views: Views
    """Makes a random view of any inputs, as ``views(inputs, "weak")`` or ``views(inputs, "strong")``."""

    def view(self, strength: Strength) -> Tensor:
        """Return a new ``"weak"`` or ``"strong"`` random view of the examples."""
        check_choice("strength", strength, ("weak", "strong"))
        return self.views(self.inputs, strength)


@dataclass(frozen=True)
class Run:
    """The training inputs, and the length of the run.

    Example:
        >>> from pllkit import CandidateSet
        >>> run = Run(torch.eye(2), lambda x, strength: x, epochs=10, batch_size=1)
        >>> run.batch(torch.tensor([1]), CandidateSet.from_lists([[0], [0, 1]])).mask
        tensor([[True, True]])
    """

    inputs: Tensor
    """All training examples, ``[N, ...]``, on any device."""
    views: Views
    """As in :class:`Batch`."""
    epochs: int
    """Passes over the examples."""
    batch_size: int
    """Examples in a step."""
    device: torch.device | str = "cpu"
    """Where the batches go."""

    @property
    def steps(self) -> float:
        """About how many optimiser steps the run has."""
        return self.epochs * len(self.inputs) / self.batch_size

    def batch(self, index: Tensor, candidates: CandidateSet) -> Batch:
        """Return the examples ``index``, with their rows of ``candidates``."""
        return Batch(index, send(candidates[index], self.device), send(self.inputs[index], self.device), self.views)

    def predict(self, network: torch.nn.Module) -> Tensor:
        """Return the network's output for every example as it is, in evaluation mode and without gradient."""
        return predict(network, self.inputs, self.device)


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Copy from the host without waiting for the device, but not on MPS, which might read freed memory."""
    return tensor.to(device, non_blocking=tensor.is_cpu and torch.device(device).type != "mps")


def predict(network: torch.nn.Module, inputs: Tensor, device: torch.device | str) -> Tensor:
    """Run a network in evaluation mode, and leave it in the mode that it had."""
    was_training = network.training
    network.eval()
    with torch.no_grad():
        outputs = torch.cat([network(send(part, device)) for part in torch.split(inputs, _ROWS_PER_PASS)])
    network.train(was_training)
    return outputs
