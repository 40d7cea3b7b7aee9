"""Blends a batch with a shuffle of itself (mixup; Zhang et al., ICLR 2018), or splits it into groups."""

from typing import NamedTuple

import torch
from torch import Tensor

from pllkit.methods._run import send


class Mix(NamedTuple):
    """Row ``i`` keeps ``share`` of itself, and takes the rest from row ``partner[i]``."""

    share: float
    partner: Tensor

    def blend(self, rows: Tensor) -> Tensor:
        return self.share * rows + (1 - self.share) * rows[self.partner]


def draw_mix(rows: Tensor, concentration: float, *, mostly_own: bool = True) -> Mix:
    """Draw one share from a symmetric Beta distribution, and one shuffle of ``rows``."""
    share = float(torch.distributions.Beta(concentration, concentration).sample())
    if mostly_own:
        share = max(share, 1 - share)
    return Mix(share, send(torch.randperm(len(rows)), rows.device))


def group_weights(group: Tensor, present: Tensor) -> Tensor:
    """Return weights that turn a mean over the rows ``present`` into one over the ``group``.

    Both are 1.0 or 0.0 for each row. The mean over an empty group is 0.
    """
    group = group * present
    return group * present.sum() / group.sum().clamp_min(1)
