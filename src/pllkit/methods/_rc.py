"""RC (Feng et al., NeurIPS 2020): learn a stored confidence, and update it from fresh logits."""

import torch

from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.nn import RcLoss


class Rc(OneView):
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        momentum: float = 0.0,
        max_candidates: int | None = None,
    ) -> None:
        loss_fn = RcLoss(*candidates.shape, momentum=momentum, max_candidates=max_candidates)
        super().__init__(network, candidates, loss_fn)
