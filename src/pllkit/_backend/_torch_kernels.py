"""Hand-written forward and backward passes for the terms in ``functional/_terms.py``, which define them.

A forward pass returns the loss ``[...]`` and the tensors that its backward pass takes after the upstream
gradient ``[..., 1]``. They avoid what is slow on a CPU: ``where``, ``logsumexp``, and ``exp`` of masked logits.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from pllkit._backend._base import HIDDEN, LOWEST

Forward = tuple[Tensor, tuple[Tensor, ...]]


def add_product(x: Tensor, y: Tensor, factor: Tensor | float) -> Tensor:
    return torch.addcmul(x, y, factor) if isinstance(factor, Tensor) else torch.add(x, y, alpha=factor)


def _cross_entropy(logits: Tensor, target: Tensor) -> Forward:
    log_probs = logits.log_softmax(-1).clamp_min_(LOWEST)
    return (log_probs * target).sum(-1).neg_(), (log_probs, target)


def _cross_entropy_back(upstream: Tensor, log_probs: Tensor, target: Tensor) -> Tensor:
    return torch._log_softmax_backward_data(target * upstream.neg(), log_probs, -1, log_probs.dtype)


def _marginal(logits: Tensor, outside: Tensor, penalty: Tensor | float, keep: Tensor) -> Forward:
    # logsumexp(z) = max(z) - log(max(softmax(z))), and the gradient needs both softmaxes anyway.
    weighted = add_product(logits, outside, penalty)
    probs, posterior = logits.softmax(-1), weighted.softmax(-1)
    loss = posterior.amax(-1).div_(probs.amax(-1)).log_().add_(logits.amax(-1).sub_(weighted.amax(-1)))
    return loss.mul_(keep.squeeze(-1)), (probs.sub_(posterior), keep)


def _scaled_back(upstream: Tensor, gradient: Tensor, scale: Tensor) -> Tensor:
    return gradient * (upstream * scale)


def _two_sided(logits: Tensor, target: Tensor, against: Tensor) -> Forward:
    # One softmax, over all classes but the top one, gives every probability and the exact log(1 - p_top).
    top, top_id = logits.max(-1, True)
    shifted = (logits - top).clamp_min_(LOWEST)
    terms = shifted * target
    others = shifted.scatter_(-1, top_id, HIDDEN).softmax(-1)
    log_odds = shifted.amax(-1, True).sub_(others.amax(-1, True).log_())  # log((1 - p_top) / p_top)
    log_top = log_odds.exp().log1p_().neg_()
    log_rest = log_odds.add_(log_top)
    rest = log_rest.exp()
    minus_probs = torch.mul(others, rest.neg(), out=shifted)  # 0 for the top class
    complement = minus_probs + 1
    odds = minus_probs.div_(complement).mul_(against)
    terms.addcmul_(complement.log_(), against)
    total, against_top = target.sum(-1, True), against.expand_as(logits).gather(-1, top_id)
    loss = terms.sum(-1, True).addcmul_(total, log_top).addcmul_(against_top, log_rest)

    pull = odds.sum(-1, True).add_(total).add_(against_top)
    gradient = others.mul_(rest.mul_(pull).sub_(against_top)).sub_(odds).sub_(target)
    return loss.neg_().squeeze(-1), (gradient.scatter_add_(-1, top_id, log_top.exp_().mul_(pull)),)


def _stored_back(upstream: Tensor, gradient: Tensor) -> Tensor:
    return gradient * upstream


KERNELS: dict[str, tuple[Callable[..., Forward], Callable[..., Tensor]]] = {
    "cross_entropy": (_cross_entropy, _cross_entropy_back),
    "marginal": (_marginal, _scaled_back),
    "two_sided": (_two_sided, _stored_back),
}
