"""pllkit's recipe: the noise-aware loss, with part of its target from earlier epochs."""

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._one_view import OneView
from pllkit.methods._run import Batch, Run, Strength
from pllkit.nn import NoiseAwareEnsembleLoss

_STRONG_SHARE = 0.7  # strong views hold memorising off; the weak ones keep the network used to whole examples


class NoiseAwareEnsemble(OneView):
    """The earlier predictions join no sooner than the share ``start`` of the run. The rest is the loss's."""

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        start: float = 0.2,
        ensemble_weight: float | None = None,
        temperature: float = 0.8,
        momentum: float = 0.5,
        missing_rate: float | None = None,
        flip_rate: float | None = None,
        max_weight: float = 0.8,
    ) -> None:
        loss_fn = NoiseAwareEnsembleLoss(
            *candidates.shape,
            ensemble_weight=ensemble_weight,
            temperature=temperature,
            momentum=momentum,
            missing_rate=missing_rate,
            flip_rate=flip_rate,
            max_weight=max_weight,
        )
        super().__init__(network, candidates, loss_fn)
        self.start = check_number("start", start, 0, 1, "[]")
        self.ensemble_weight = ensemble_weight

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
