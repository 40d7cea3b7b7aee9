"""The likelihood of sets that may lack the true label, with the missing rate learnt on the way."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.nn import NoiseAwareLoss


class NoiseAware(OneView):
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        missing_rate: float | None = None,
        flip_rate: float | None = None,
        max_weight: float = 0.8,
    ) -> None:
        loss_fn = NoiseAwareLoss(missing_rate=missing_rate, flip_rate=flip_rate, max_weight=max_weight)
        super().__init__(network, candidates, loss_fn)
