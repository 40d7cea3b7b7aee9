"""RECORDS (Hong et al., ICLR 2023): on long-tailed classes, take the network's class bias out of the confidence."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_choice, check_count, check_number, check_shape
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._mixing import draw_mix
from pllkit.methods._networks import WithFeatures, last_layer
from pllkit.methods._run import Batch
from pllkit.nn import Reduction, Summary, ViewLoss

_MIXUP_CONCENTRATION = 4.0  # the authors'
Head = Callable[[Tensor], Tensor]


class RecordsLoss(ViewLoss):
    r"""For long-tailed classes: the confidence comes from logits that are rid of the model's own class bias.

    .. math:: w_i \leftarrow \mathrm{softmax}_{S_i}\big(\mathrm{mean}_v \, z_{iv} - \log \mathrm{softmax}(h(F))\big)

    :math:`h` is the network's last linear layer, and :math:`F` a moving mean of the features that enter it. Logits are
    ``[V, ..., K]``, or ``[..., K]`` for a single view. Call ``update`` before the optimiser's step, and predict with
    :meth:`balanced`.

    Args:
        feature_dim: Width of the features, ``D``.
        base: The loss of each view on the raw logits: ``"proden"``, or ``"corr"``, which is
            :math:`\mathrm{KL}(w \,\|\, p) - \sum_{j \notin S} \log(1 - p_j)`. The views' losses are added up.
        momentum: Share of :math:`F` that each batch leaves.
    """

    part_of_method = "records"

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        feature_dim: int,
        base: Literal["proden", "corr"] = "corr",
        momentum: float = 0.9,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        check_choice("base", base, ("proden", "corr"))
        super().__init__(num_examples, num_classes, max_candidates=max_candidates, reduction=reduction, sync=sync)
        self.base = base
        self.momentum = check_number("momentum", momentum, 0, 1)
        self._feature_mean = Summary(check_count("feature_dim", feature_dim), signed=True)

    def losses(self, logits: Tensor, mask: Tensor, weights: Tensor) -> Any:
        if self.base == "corr":
            return F.fredis_loss(logits, mask, weights, complement_weight=1.0)
        return F.soft_cross_entropy(logits, weights.expand_as(logits)).sum(0)

    def balanced(self, logits: Tensor, head: Head) -> Tensor:
        """Return ``logits`` ``[..., K]`` without the class bias, for a test set with even classes."""
        weight = getattr(head, "weight", self._feature_mean.values)
        with torch.no_grad():
            mean_logits = head(self._feature_mean.read().to(weight.dtype)[None])[0]
        xp = torch_backend()
        adjusted: Tensor = xp.working(logits) - xp.working(mean_logits).log_softmax(-1)
        return adjusted

    def update(  # type: ignore[override]
        self, logits: Tensor, mask: Tensor, index: Tensor, features: Tensor, head: Head, *, warmup: bool = False
    ) -> None:
        """Move the mean to the ``features`` that ``head`` made these logits from, then write the confidence.

        With ``warmup=True`` only the mean moves. Does nothing in ``eval()`` mode, and skips rows that are not finite.
        """
        if not self.training:
            return
        views, mask, rows = self._read_batch(logits, mask, index)
        width = self._feature_mean.values.shape[0]
        features = features.detach()[None] if features.ndim < views.ndim else features.detach()
        check_shape("features", tuple(features.shape), (*views.shape[:-1], width))
        means = features.float().mean(0)
        self._move_mean(means.reshape(-1, width), (mask.any(-1) & means.isfinite().all(-1)).reshape(-1))
        weights = F.view_consensus(self.balanced(views.detach(), head), mask)
        self._write(rows, 0 * weights if warmup else weights)  # rows of zeros are not stored

    def _move_mean(self, features: Tensor, usable: Tensor) -> None:
        features, usable = self._gather(features, usable)
        mean = self._feature_mean.values
        count = usable.sum()
        batch_mean = torch.where(usable[:, None], features, 0.0).sum(0) / count.clamp_min(1)
        mean.copy_(torch.where(count > 0, batch_mean.lerp(mean, self.momentum), mean))

    def _write_nothing(self) -> None:
        nothing = self._feature_mean.values[None][:0]
        self._move_mean(nothing, nothing[:, 0].bool())
        super()._write_nothing()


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
        self.mixup = mixup
        self.balanced = balanced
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
