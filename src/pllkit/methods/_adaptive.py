"""The likelihood of sets whose false candidates may not be random, with the way they were made learnt on the way."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.nn import AdaptiveLoss, Noise


class Adaptive(OneView):
    def __init__(self, network: torch.nn.Module, candidates: CandidateSet, *, noise: Noise = "auto") -> None:
        super().__init__(network, candidates, AdaptiveLoss(*candidates.shape, noise=noise))
