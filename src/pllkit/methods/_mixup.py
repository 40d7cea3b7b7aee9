"""Mixup (Zhang et al., ICLR 2018): train on blends of a batch with a shuffle of itself."""

import torch
from torch import Tensor

from pllkit.functional import Mix
from pllkit.methods._run import send


def draw_mix(rows: Tensor, concentration: float, *, mostly_own: bool = True) -> Mix:
    """Draw one share from a symmetric Beta distribution, and one shuffle of ``rows``."""
    share = float(torch.distributions.Beta(concentration, concentration).sample())
    return Mix(max(share, 1 - share) if mostly_own else share, send(torch.randperm(len(rows)), rows.device))
