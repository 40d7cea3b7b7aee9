"""Losses that keep a confidence for each example, from several views of it."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_number
from pllkit.functional import read_logits, read_mask, refuse_annotations
from pllkit.nn._base import Reduction, TableLoss


class ViewLoss(TableLoss):
    temperature = 1.0

    def _read_batch(self, logits: Tensor, mask: Tensor, index: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        _, views = read_logits(torch.stack(logits) if isinstance(logits, (list, tuple)) else logits)
        refuse_annotations(mask)
        mask = torch_backend().asarray(mask, views)
        if views.ndim <= max(mask.ndim, 2) and views.shape[1:] != mask.shape:
            views = views[None]
        first = views.detach()[0]
        return views, read_mask(torch_backend(), mask, first), self._table.rows_for(index, first)

    def next_weights(self, logits: Tensor, mask: Tensor, index: Tensor) -> Any:
        return F.view_consensus(logits, mask, temperature=self.temperature)


class PlcrLoss(ViewLoss):
    r""":func:`~pllkit.functional.plcr_loss`, with its confidence :math:`w` stored for each example.

    .. math:: \ell = -\sum_{j \notin S} \log(1 - p_{0j}) + \lambda \sum_v \mathrm{KL}(w \,\|\, p_v)

    Logits are ``[V, ..., K]``, the weak view first, or ``[..., K]`` for a single view. Give ``update`` the same
    ones: it stores their :func:`~pllkit.functional.view_consensus`. To ramp :math:`\lambda` as the authors do, set
    ``loss_fn.consistency_weight`` each epoch. The other arguments are as in :class:`ProdenLoss`.

    References:
        Wu, Wang and Zhang, "Revisiting Consistency Regularization for Deep Partial Label Learning", ICML 2022.

    Example:
        >>> PlcrLoss(10, 2)(torch.zeros(3, 1, 2), torch.tensor([[True, False]]), torch.tensor([7]))
        tensor(2.7726)
    """

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        consistency_weight: float = 1.0,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(num_examples, num_classes, max_candidates=max_candidates, reduction=reduction, sync=sync)
        self.consistency_weight = check_number("consistency_weight", consistency_weight)

    def losses(self, logits: Tensor, mask: Tensor, weights: Tensor) -> Any:
        return F.plcr_loss(logits, mask, weights, consistency_weight=self.consistency_weight)


class FredisLoss(ViewLoss):
    r""":func:`~pllkit.functional.fredis_loss`, with its confidence :math:`w` stored for each example.

    .. math:: \ell = \sum_v \Big[ \lambda \, \mathrm{KL}(w \,\|\, p_v) - \alpha \sum_{j \notin S} \log(1 - p_{vj}) \Big]

    Logits are ``[V, ..., K]``, or ``[..., K]`` for a single view. Give ``update`` the same ones: it stores their
    :func:`~pllkit.functional.view_consensus`. The weights and the temperature are the function's; the other
    arguments are as in :class:`ProdenLoss`. The whole method is this loss and a :class:`~pllkit.FredisUpdater`.

    References:
        Qiao et al., "FREDIS: A Fusion Framework of Refinement and Disambiguation for Unreliable Partial Label
        Learning", ICML 2023.

    Example:
        >>> FredisLoss(10, 2)(torch.zeros(3, 1, 2), torch.tensor([[True, False]]), torch.tensor([7]))
        tensor(4.1589)
    """

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        consistency_weight: float = 1.0,
        complement_weight: float = 1.0,
        temperature: float = 1.0,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(num_examples, num_classes, max_candidates=max_candidates, reduction=reduction, sync=sync)
        self.consistency_weight = check_number("consistency_weight", consistency_weight)
        self.complement_weight = check_number("complement_weight", complement_weight)
        self.temperature = check_number("temperature", temperature, ends="()")

    def losses(self, logits: Tensor, mask: Tensor, weights: Tensor) -> Any:
        return F.fredis_loss(
            logits,
            mask,
            weights,
            consistency_weight=self.consistency_weight,
            complement_weight=self.complement_weight,
            temperature=self.temperature,
        )
