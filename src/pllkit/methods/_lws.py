"""LWS (Wen et al., ICML 2021)."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.functional import Link
from pllkit.methods._one_view import OneView
from pllkit.nn import LwsLoss


class Lws(OneView):
    def __init__(
        self, network: torch.nn.Module, candidates: CandidateSet, *, leverage: float = 1.0, link: Link = "cross_entropy"
    ) -> None:
        loss_fn = LwsLoss(*candidates.shape, leverage=leverage, link=link)
        super().__init__(network, candidates, loss_fn)
