"""NN and GA (Ishida et al., ICML 2019): an unbiased risk from ruled-out labels, kept from going below zero."""

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch


class NonNegative(Method):
    """NN ignores a class whose risk is negative. With ``ascent``, GA, the step raises that risk instead."""

    def __init__(self, network: torch.nn.Module, candidates: CandidateSet, *, ascent: bool) -> None:
        super().__init__(network, candidates)
        self.ascent = ascent
        self.ruled_out_shares = _possible_shares(candidates)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        logits = self.network(batch.view("weak"))
        loss: Tensor = F.non_negative_loss(logits, batch.mask, self.ruled_out_shares, ascent=self.ascent)
        return loss


def _possible_shares(candidates: CandidateSet) -> Tensor:
    """Each class's share of the ruled-out labels, limited to what random ruling out can give.

    A share above ``1 / (K - 1)`` implies a class with fewer than no examples, as a rare class in real sets can. Its
    risk would be negative for good, and GA would predict nothing else.
    """
    counts, others = torch.as_tensor(~candidates.to_numpy()).sum(0), max(candidates.num_classes - 1, 1)
    class_shares = (1 - others * counts / counts.sum().clamp_min(1)).clamp_min(0)
    return (1 - class_shares / class_shares.sum()) / others
