"""ALIM (Xu et al., NeurIPS 2023), on the network's own probabilities: targets may leave their set."""

from typing import Any

import torch

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.methods._settings import takes_settings_of
from pllkit.metrics import estimate_noise
from pllkit.nn import AlimLoss


class Alim(OneView):
    """Past the share ``start`` of the run, each epoch ends by letting ``missing_rate`` of the targets leave their set.

    Unless that rate is given, it is estimated each time. The other settings are the loss's.
    """

    @takes_settings_of(AlimLoss)
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        start: float = 0.5,
        missing_rate: float | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, candidates, AlimLoss(*candidates.shape, **settings))
        self.start = check_number("start", start, 0, 1, "[]")
        self.missing_rate = None if missing_rate is None else check_number("missing_rate", missing_rate, 0, 1)

    def after_epoch(self, progress: float) -> None:
        if progress > self.start:
            rate = self.missing_rate
            if rate is None:
                rate = estimate_noise(self.run.predict(self.network).softmax(-1), self.candidates).missing_rate
            self.loss_fn.adapt(rate)
