"""The mean of an ordinary loss over the candidates (Lv et al., TPAMI 2024)."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.functional import Base
from pllkit.methods._one_view import OneView
from pllkit.nn import AverageLoss


class Average(OneView):
    def __init__(
        self, network: torch.nn.Module, candidates: CandidateSet, *, base: Base, exponent: float = 0.7
    ) -> None:
        super().__init__(network, candidates, AverageLoss(base=base, exponent=exponent))
