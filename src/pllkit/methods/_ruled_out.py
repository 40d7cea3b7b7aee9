"""PC, Forward, SCL-NL, SCL-EXP, L-W and OP-W, as PLENCH (Wang et al., ICLR 2025) runs them on candidate sets."""

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit.candidates import CandidateSet
from pllkit.functional import Kind
from pllkit.methods._base import Method
from pllkit.methods._run import Batch


class RuledOut(Method):
    """Each pair of an example and a label outside its set counts once, so smaller sets weigh more."""

    def __init__(self, network: torch.nn.Module, candidates: CandidateSet, *, kind: Kind) -> None:
        super().__init__(network, candidates)
        self.kind = kind

    def loss(self, batch: Batch, progress: float) -> Tensor:
        losses: Tensor = F.ruled_out_loss(self.network(batch.view("weak")), batch.mask, kind=self.kind)
        return losses.sum() / (~batch.mask).sum().clamp_min(1)
