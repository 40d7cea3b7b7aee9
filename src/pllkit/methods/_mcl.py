"""MCL (Feng et al., ICML 2020): an unbiased estimate of a bounded loss, from the labels that are ruled out."""

from typing import Literal

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch


class Mcl(Method):
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        base: Literal["mae", "mse", "gce"],
        exponent: float = 0.7,
    ) -> None:
        super().__init__(network, candidates)
        self.base = base
        self.exponent = check_number("exponent", exponent, 0, 1, "(]")

    def loss(self, batch: Batch, progress: float) -> Tensor:
        logits = self.network(batch.view("weak"))
        losses: Tensor = F.mcl_loss(logits, batch.mask, base=self.base, exponent=self.exponent)
        return losses.mean()
