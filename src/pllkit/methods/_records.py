"""RECORDS (Hong et al., ICLR 2023): on long-tailed classes, take the network's class bias out of the confidence."""

import copy
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._mixup import draw_mix
from pllkit.methods._networks import WithFeatures, last_layer
from pllkit.methods._run import Batch
from pllkit.nn import Head, RecordsLoss

_MIXUP_CONCENTRATION = 4.0  # the authors'


class Records(Method):
    """The base ``"corr"`` trains on a weak and a strong view, and ``"proden"`` on a weak one.

    The confidence stands still in the first epoch. After it, ``mixup`` adds CORR's loss on blends of the views.
    Predictions aim at a test set with even classes, unless ``balanced`` is false.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        base: Literal["proden", "corr"] = "corr",
        mixup: bool = False,
        balanced: bool = True,
        momentum: float = 0.9,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.mixup, self.balanced = mixup, balanced
        self.with_features = WithFeatures(network, candidates.num_classes)
        self.loss_fn = RecordsLoss(
            *candidates.shape,
            feature_dim=self.with_features.width,
            base=base,
            momentum=momentum,
            max_candidates=max_candidates,
        )

    def loss(self, batch: Batch, progress: float) -> Tensor:
        views = [batch.view("weak"), batch.view("strong")] if self.loss_fn.base == "corr" else [batch.view("weak")]
        logits, features = (part.unflatten(0, (len(views), -1)) for part in self.with_features(torch.cat(views)))
        self.last_outputs = logits.detach(), features.detach(), self._head_as_it_is()
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index)
        if self.mixup and progress > 0:
            mix = draw_mix(batch.mask, _MIXUP_CONCENTRATION)
            mixed = self.network(torch.cat([mix.blend(view) for view in views])).view_as(logits)
            target = mix.blend(self.loss_fn.confidence(batch.mask, batch.index))
            union = batch.mask | batch.mask[mix.partner]
            loss = loss + F.fredis_loss(mixed, union, target, complement_weight=1.0).mean()
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        logits, features, head = self.last_outputs
        self.loss_fn.update(logits, batch.mask, batch.index, features, head, warmup=progress == 0)

    def classifiers(self) -> list[torch.nn.Module]:
        """Return a copy of the network, with the class bias taken out of its last layer."""
        if not self.balanced:
            return [self.network]
        network = copy.deepcopy(self.network)
        layer = last_layer(network, self.candidates.num_classes)
        bias = layer.weight.new_zeros(layer.out_features) if layer.bias is None else layer.bias.detach()
        layer.bias = torch.nn.Parameter(self.loss_fn.balanced(bias, layer).to(bias))
        return [network]

    def _head_as_it_is(self) -> Head:
        """A copy of the last layer, which the optimiser's step leaves alone."""
        layer = last_layer(self.network, self.candidates.num_classes)
        weights = {name: weight.detach().to(torch.float32, copy=True) for name, weight in layer.named_parameters()}
        return partial(torch.func.functional_call, layer, weights)
