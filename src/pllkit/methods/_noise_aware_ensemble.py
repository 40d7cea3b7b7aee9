"""pllkit's recipe: the noise-aware loss, with part of its target from earlier epochs."""

from typing import Any

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.methods._run import Batch, Run, Strength
from pllkit.methods._settings import takes_settings_of
from pllkit.nn import NoiseAwareEnsembleLoss

_STRONG_SHARE = 0.7  # strong views hold memorising off; the weak ones keep the network used to whole examples


class NoiseAwareEnsemble(OneView):
    """The earlier predictions join no sooner than the share ``start`` of the run. The rest is the loss's."""

    @takes_settings_of(NoiseAwareEnsembleLoss)
    def __init__(
        self, network: torch.nn.Module, candidates: CandidateSet, *, start: float = 0.2, **settings: Any
    ) -> None:
        super().__init__(network, candidates, NoiseAwareEnsembleLoss(*candidates.shape, **settings))
        self.start = check_number("start", start, 0, 1, "[]")
        self.ensemble_weight = self.loss_fn.ensemble_weight

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        self.loss_fn.epochs = run.epochs

    def view(self, batch: Batch) -> Tensor:
        count = round(_STRONG_SHARE * len(batch.index))
        parts: dict[Strength, Tensor] = {"strong": batch.inputs[:count], "weak": batch.inputs[count:]}
        return torch.cat([batch.views(inputs, strength) for strength, inputs in parts.items() if len(inputs)])

    def loss(self, batch: Batch, progress: float) -> Tensor:
        self.loss_fn.ensemble_weight = self.ensemble_weight if progress >= self.start else 0.0
        return super().loss(batch, progress)
