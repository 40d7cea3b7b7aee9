"""Writes class prototypes."""

import torch
from torch import Tensor

from pllkit._backend import torch_backend
from pllkit.functional import moved_prototypes
from pllkit.nn._stores import Summary


def move_prototypes(prototypes: Summary, vectors: Tensor, labels: Tensor, momentum: float) -> None:
    """Move each prototype towards its ``vectors`` ``[B, D]``. ``labels`` ``[B, K]`` is one-hot or zero."""
    moved = moved_prototypes(torch_backend(), prototypes.values, vectors, labels, momentum)
    prototypes.values.copy_(torch.where(labels.sum(0)[:, None] > 0, moved, prototypes.values))
