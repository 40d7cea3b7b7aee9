"""EXP (Feng et al., ICML 2020): a bounded loss on the probability of the set."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.nn import ExpLoss


class Exp(OneView):
    def __init__(self, network: torch.nn.Module, candidates: CandidateSet) -> None:
        super().__init__(network, candidates, ExpLoss())
