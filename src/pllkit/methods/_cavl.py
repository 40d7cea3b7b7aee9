"""CAVL (Zhang et al., ICLR 2022): learn the candidate with the largest class activation value."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.nn import CavlLoss


class Cavl(OneView):
    def __init__(self, network: torch.nn.Module, candidates: CandidateSet) -> None:
        super().__init__(network, candidates, CavlLoss(*candidates.shape))
