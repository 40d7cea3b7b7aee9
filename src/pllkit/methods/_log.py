"""LOG (Feng et al., ICML 2020): CC, with more weight on larger sets."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.nn import LogLoss


class Log(OneView):
    def __init__(self, network: torch.nn.Module, candidates: CandidateSet) -> None:
        super().__init__(network, candidates, LogLoss())
