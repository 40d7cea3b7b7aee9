"""Losses that keep a confidence for each example, from one view of it."""

import warnings
from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_choice, check_number
from pllkit.functional import LINKS, Link, cavl_target, lws_weights_within, read_outside
from pllkit.nn._base import Reduction, TableLoss, void_unless_finite

_ROWS_LOOKED_AT, _MANY_FULL = 200, 0.5


class ProdenLoss(TableLoss):
    r"""Cross-entropy against a stored confidence :math:`w` over each candidate set.

    .. math:: \ell_i = -\sum_{j \in S_i} w_{ij} \log \mathrm{softmax}(z_i)_j

    :math:`w` starts even. Give ``update`` the logits that gave the loss: it stores their
    :func:`~pllkit.functional.candidate_posterior`. Logits and mask are ``[..., K]``, the index ``[...]``.

    Args:
        num_examples: Rows in the training set.
        num_classes: Number of classes, ``K``.
        momentum: Share of the old confidence that ``update`` keeps. The paper keeps none.
        max_candidates: Store this many weights a row, at 6 bytes each, in place of ``K`` at 4. The results are the
            same while no set is larger; a larger set keeps its likeliest candidates.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        Lv et al., "Progressive Identification of True Labels for Partial-Label Learning", ICML 2020.

    Example:
        >>> loss_fn = ProdenLoss(num_examples=10, num_classes=3)
        >>> batch = torch.tensor([[2.0, 0.0, 0.0]]), torch.tensor([[True, True, False]]), torch.tensor([7])
        >>> loss_fn(*batch)
        tensor(1.2395)
        >>> loss_fn.update(*batch)
        >>> loss_fn(*batch)
        tensor(0.4780)
    """

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        momentum: float = 0.0,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(num_examples, num_classes, max_candidates=max_candidates, reduction=reduction, sync=sync)
        self.momentum = check_number("momentum", momentum, 0, 1)
        self._full_and_seen = [0, 0]  # among the first rows

    def posterior(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> Any:
        """Return :func:`~pllkit.functional.candidate_posterior`. ``index`` is ignored."""
        return F.candidate_posterior(logits, mask)

    def _look_for_full_sets(self, mask: Tensor) -> None:
        if (
            torch.compiler.is_compiling()
            or self._full_and_seen[1] >= _ROWS_LOOKED_AT
            or not torch_backend().on_host(mask)
        ):
            return
        full, seen = self._full_and_seen[0] + int(mask.all(-1).sum()), self._full_and_seen[1] + int(mask.any(-1).sum())
        self._full_and_seen = [full, seen]
        if seen >= _ROWS_LOOKED_AT and full > _MANY_FULL * seen:
            warnings.warn(
                f"{full / seen:.0%} of the sets so far hold every class. {type(self).__name__} trains such rows on the"
                " network's first guesses, which can cost much accuracy. Use CcLoss, or leave them out.",
                stacklevel=4,
            )

    def next_weights(self, logits: Tensor, mask: Tensor, index: Tensor) -> Any:
        self._look_for_full_sets(mask)
        posterior = F.candidate_posterior(logits, mask)
        return posterior.float().lerp(self.confidence(mask, index), self.momentum) if self.momentum else posterior


class RcLoss(ProdenLoss):
    r"""The risk-consistent loss: the formula, shapes and arguments of :class:`ProdenLoss`, with other timing.

    .. math:: w_i \leftarrow \mathrm{softmax}_{S_i}(z_i')

    Give ``update`` fresh logits :math:`z'`, from a second forward pass after the optimiser step.

    References:
        Feng et al., "Provably Consistent Partial-Label Learning", NeurIPS 2020. We drop the factor 1/2.

    Example:
        >>> model, loss_fn = torch.nn.Linear(4, 3), RcLoss(num_examples=10, num_classes=3)
        >>> x, mask, index = torch.ones(1, 4), torch.tensor([[True, True, False]]), torch.tensor([7])
        >>> loss_fn(model(x), mask, index).backward()
        >>> torch.optim.SGD(model.parameters(), lr=0.1).step()
        >>> loss_fn.update(model(x), mask, index)
        >>> loss_fn.confidence(mask, index) > 0
        tensor([[ True,  True, False]])
    """

    fresh_logits = True


class CavlLoss(TableLoss):
    r"""Cross-entropy on the candidate that had the largest class activation value at the last update.

    .. math:: \ell_i = -\log \mathrm{softmax}(z_i)_{y_i}, \qquad y_i \leftarrow \arg\max_{j \in S_i} z_j' |1 - z_j'|

    Until then the candidates weigh the same. Give ``update`` fresh logits :math:`z'`, from after the optimiser step.
    Shapes and arguments are as in :class:`ProdenLoss`. The state is 10 bytes a row.

    References:
        Zhang et al., "Exploiting Class Activation Value for Partial-Label Learning", ICLR 2022.

    Example:
        >>> loss_fn, mask, index = CavlLoss(10, 3), torch.tensor([[True, True, False]]), torch.tensor([7])
        >>> loss_fn.update(torch.tensor([[0.5, 1.0, 3.0]]), mask, index)
        >>> loss_fn.confidence(mask, index)
        tensor([[1., 0., 0.]])
    """

    fresh_logits = True

    def __init__(
        self, num_examples: int, num_classes: int, *, reduction: Reduction = "mean", sync: bool = True
    ) -> None:
        super().__init__(num_examples, num_classes, max_candidates=1, reduction=reduction, sync=sync)

    def next_weights(self, logits: Tensor, mask: Tensor, index: Tensor) -> Any:
        xp = torch_backend()
        return void_unless_finite(cavl_target(xp, logits, read_outside(xp, mask, logits)), logits)


class LwsLoss(TableLoss):
    r""":func:`~pllkit.functional.lws_loss`, with its weights stored for each example.

    .. math:: \ell_i = \sum_{j \in S_i} w_{ij} a_{ij} + \beta \sum_{j \notin S_i} w_{ij} b_{ij}

    Every class starts at ``1 / K``. Give ``update`` fresh logits, from after the optimiser step: it stores their
    :func:`~pllkit.functional.lws_weights`. Non-candidates have weights too, so the table is always dense.
    ``leverage`` and ``link`` are the function's. The default link is cross-entropy, since the sigmoid saturates and
    loses whole classes. Shapes and the other arguments are as in :class:`ProdenLoss`.

    References:
        Wen et al., "Leveraged Weighted Loss for Partial Label Learning", ICML 2021.

    Example:
        >>> LwsLoss(10, 2, leverage=2.0)(torch.zeros(1, 2), torch.tensor([[True, False]]), torch.tensor([7]))
        tensor(1.0397)
    """

    fresh_logits = True
    _always_dense = True
    _row_totals = (2.0,)  # 1 on the set, and 1 off it

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        leverage: float = 1.0,
        link: Link = "cross_entropy",
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        check_choice("link", link, LINKS)
        super().__init__(num_examples, num_classes, reduction=reduction, sync=sync)
        self.leverage = check_number("leverage", leverage)
        self.link = link

    def _weights(self, mask: Tensor, rows: Tensor) -> Any:
        return lws_weights_within(torch_backend(), self._table.read(rows).view(mask.shape), mask)

    def losses(self, logits: Tensor, mask: Tensor, weights: Tensor) -> Any:
        return F.lws_loss(logits, mask, weights, leverage=self.leverage, link=self.link)

    def next_weights(self, logits: Tensor, mask: Tensor, index: Tensor) -> Any:
        return F.lws_weights(logits, mask)
