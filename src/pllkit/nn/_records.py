"""RECORDS, with its confidence and its mean of the features."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_choice, check_count, check_number, check_shape
from pllkit.functional import moved_mean, rebalanced
from pllkit.nn._base import Reduction
from pllkit.nn._stores import Summary
from pllkit.nn._views import _ViewLoss

Head = Callable[[Tensor], Tensor]


class RecordsLoss(_ViewLoss):
    r"""For long-tailed classes: the confidence comes from logits that are rid of the model's own class bias.

    .. math:: w_i \leftarrow \mathrm{softmax}_{S_i}\big(\mathrm{mean}_v \, z_{iv} - \log \mathrm{softmax}(h(F))\big)

    :math:`h` is the network's last linear layer, and :math:`F` a moving mean of the features that enter it. Logits are
    ``[V, ..., K]``, or ``[..., K]`` for a single view. Call ``update`` before the optimiser's step, and predict with
    :meth:`balanced`.

    Args:
        num_examples: Rows in the training set.
        num_classes: Number of classes, ``K``.
        feature_dim: Width of the features, ``D``.
        base: The loss of each view on the raw logits: ``"proden"``, or ``"corr"``, which is
            :math:`\mathrm{KL}(w \,\|\, p) - \sum_{j \notin S} \log(1 - p_j)`. The views' losses are added up.
        momentum: Share of :math:`F` that each batch leaves.
        max_candidates: As in :class:`ProdenLoss`.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        Hong et al., "Long-Tailed Partial Label Learning via Dynamic Rebalancing", ICLR 2023.

    Example:
        >>> loss_fn, head = RecordsLoss(10, 2, feature_dim=2, momentum=0.0), torch.nn.Identity()
        >>> features, mask, index = torch.tensor([[3.0, 0.0]]), torch.tensor([[True, True]]), torch.tensor([7])
        >>> loss_fn.update(head(features), mask, index, features, head)
        >>> loss_fn.confidence(mask, index)  # this row leans to class 0 no more than the mean does
        tensor([[0.5000, 0.5000]])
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
        adjusted: Tensor = rebalanced(xp, xp.working(logits), xp.working(mean_logits))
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
        mean.copy_(moved_mean(torch_backend(), mean, features, usable, self.momentum))

    def _write_nothing(self) -> None:
        nothing = self._feature_mean.values[None][:0]
        self._move_mean(nothing, nothing[:, 0].bool())
        super()._write_nothing()
