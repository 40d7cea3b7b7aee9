"""ALIM (Xu et al., NeurIPS 2023), on the network's own probabilities: targets may leave their set."""

import torch

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.metrics import estimate_noise
from pllkit.nn import AlimLoss


class Alim(OneView):
    """Past the share ``start`` of the run, each epoch ends by letting ``missing_rate`` of the targets leave their set.

    Unless that rate is given, it is estimated each time. The other settings are the loss's.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        start: float = 0.5,
        missing_rate: float | None = None,
        noncandidate_weight: float = 0.0,
        momentum: float = 0.5,
        hard: bool = False,
    ) -> None:
        loss_fn = AlimLoss(*candidates.shape, noncandidate_weight=noncandidate_weight, momentum=momentum, hard=hard)
        super().__init__(network, candidates, loss_fn)
        self.start = check_number("start", start, 0, 1, "[]")
        self.missing_rate = None if missing_rate is None else check_number("missing_rate", missing_rate, 0, 1)

    def after_epoch(self, progress: float) -> None:
        if progress > self.start:
            rate = self.missing_rate
            if rate is None:
                rate = estimate_noise(self.run.predict(self.network).softmax(-1), self.candidates).missing_rate
            self.loss_fn.adapt(rate)
