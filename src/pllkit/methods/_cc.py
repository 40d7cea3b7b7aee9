"""CC (Feng et al., NeurIPS 2020): raise the probability of the set."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.nn import CcLoss


class Cc(OneView):
    def __init__(self, network: torch.nn.Module, candidates: CandidateSet) -> None:
        super().__init__(network, candidates, CcLoss())
