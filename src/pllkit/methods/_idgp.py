"""IDGP (Qiao, Xu and Geng, ICLR 2023): a second network learns which labels become candidates."""

import torch
from torch import Tensor

from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._networks import fresh_copy
from pllkit.methods._run import Batch
from pllkit.nn import IdgpLoss


class Idgp(Method):
    """Both networks see the examples as they are, a weak view and a strong one.

    They train apart for the share ``warmup`` of the run. The weight of their agreement then rises from 0 to 1 over
    ``ramp`` times the run's length. The defaults are the authors' 10 and 100 epochs, in a run of 40.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        warmup: float = 0.25,
        ramp: float = 2.5,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.warmup = check_number("warmup", warmup, 0, 1, "[]")
        self.ramp = check_number("ramp", ramp, ends="()")
        self.auxiliary = fresh_copy(network)
        self.loss_fn = IdgpLoss(*candidates.shape, max_candidates=max_candidates)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        views = torch.cat([batch.inputs, batch.view("weak"), batch.view("strong")])
        logits, chances = (network(views).unflatten(0, (3, -1)) for network in (self.network, self.auxiliary))
        self.last_outputs = logits[0].detach(), chances[0].detach()
        weight, warmup = min(1, max(0, (progress - self.warmup) / self.ramp)), progress < self.warmup
        mask, index = batch.mask.expand(3, -1, -1), batch.index.expand(3, -1)
        mean: Tensor = self.loss_fn(logits, mask, index, chances, consistency_weight=weight, warmup=warmup)
        return 3 * mean  # the sum over the views

    def after_step(self, batch: Batch, progress: float) -> None:
        logits, chances = self.last_outputs
        self.loss_fn.update(logits, batch.mask, batch.index, chances)
