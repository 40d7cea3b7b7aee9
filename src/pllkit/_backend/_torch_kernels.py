"""Hand-written forward and backward passes for the terms in ``functional/_terms.py``, which define them.

A kernel returns the loss ``[...]``, its backward pass, and the tensors which that takes after the upstream gradient
``[..., 1]``. They avoid what is slow on a CPU: ``where``, ``logsumexp``, ``exp`` of masked logits, and fresh memory.
On a CPU, reading a value is free, so a kernel may try plain probabilities and check that none underflowed, and some
arithmetic on one number a row runs in NumPy, which costs less per call. On a GPU no value is read.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pllkit._backend._base import HIDDEN, LOWEST, SAFE, Array

Result = tuple[Tensor, Callable[..., Tensor], tuple[Tensor, ...]]


def _small(x: Tensor) -> Array:
    return x.numpy() if x.is_cpu else x


def _tensor(x: Array) -> Tensor:
    return torch.from_numpy(x) if isinstance(x, np.ndarray) else x


def _losses(x: Array) -> Tensor:
    """Drop the last axis of a temporary ``[..., 1]``. Not as a view, which the caller could not change in place."""
    return torch.from_numpy(x[..., 0]) if isinstance(x, np.ndarray) else x[..., 0].detach()


def above(x: Array, low: float) -> bool:
    """Whether a NumPy array has entries, all above ``low``. NaN is not. Twice as fast as ``x.min()``."""
    return bool(x.size and x.item(x.argmin()) > low)


def _dot(x: Tensor, y: Tensor) -> Array:
    """The dot product of each row, ``[..., 1]``. Not a matrix product, which autocast would round."""
    return np.einsum("...k,...k->...", x.numpy(), y.numpy())[..., None] if x.is_cpu else (x * y).sum(-1, True)


def row_dot(x: Tensor, y: Tensor) -> Tensor:
    return _tensor(_dot(x, y))


def _weighted_logs(logs: Tensor, weights: Tensor) -> Array:
    """As ``_dot``, with ``0 * -inf = 0``. May floor ``logs`` in place."""
    if logs.is_cpu and above(total := _dot(logs, weights), -np.inf):
        return total
    return _dot(logs.clamp_min_(LOWEST), weights)


def argmax(x: Tensor) -> Tensor:
    if x.is_cpu and x.is_contiguous():  # NumPy's is vectorised, and up to ten times faster
        return torch.from_numpy(x.detach().numpy().argmax(-1, keepdims=True))
    return x.argmax(-1, True)


def _stored_back(upstream: Tensor, gradient: Tensor) -> Tensor:
    return gradient * upstream


def _cross_entropy(logits: Tensor, target: Tensor) -> Result:
    log_probs = logits.log_softmax(-1)
    return _losses(-_weighted_logs(log_probs, target)), _cross_entropy_back, (log_probs, target)


def _cross_entropy_back(upstream: Tensor, log_probs: Tensor, target: Tensor) -> Tensor:
    target = target if target.shape == log_probs.shape else target.expand_as(log_probs)
    gradient = torch._log_softmax_backward_data(target, log_probs, -1, log_probs.dtype)
    if torch._C._functorch.is_legacy_batchedtensor(upstream):  # is_grads_batched=True, which cannot work in place
        return gradient * upstream.neg()
    return gradient.mul_(upstream.neg())


def _marginal(logits: Tensor, mask: Tensor, weight: Tensor | None) -> Result:
    if logits.is_cpu:
        probs = logits.softmax(-1)
        kept = probs * mask.view(torch.uint8)
        total = (kept if weight is None else kept.lerp_(probs, weight)).sum(-1, True)
        if above(total.numpy(), SAFE):
            ratio = probs.sum(-1, True).div_(total)  # exactly 1 for a full set, where 1 / total would not be
            return ratio.squeeze(-1).log(), _stored_back, (probs.addcmul_(kept, ratio, value=-1),)
    # The loss is the posterior's divergence from the weighted probabilities, and the gradient needs that posterior too.
    logits = logits.clamp_min(LOWEST)
    log_probs = logits.log_softmax(-1)
    if weight is None:
        scores, log_joint, possible = torch.add(logits, ~mask, alpha=HIDDEN), log_probs, mask
    else:
        scores = log_joint = torch.addcmul(log_probs, ~mask, weight.log().clamp_min_(HIDDEN))
        possible = mask.any(-1, True)
    posterior = scores.softmax(-1).mul_(possible)
    loss = scores.log_softmax(-1).sub_(log_joint).mul_(posterior).sum(-1)
    return loss, _cross_entropy_back, (log_probs, posterior)


def _two_sided(logits: Tensor, target: Tensor, against: Tensor, careful: bool = False) -> Result:
    # One exponential, of all classes but the top one, gives every probability and the exact log(1 - p_top).
    lib: Any = np if logits.is_cpu else torch
    top_id = argmax(logits)
    others = logits - logits.gather(-1, top_id)
    linear, against_top = _weighted_logs(others, target), _small(against.expand_as(logits).gather(-1, top_id))
    others.scatter_(-1, top_id, HIDDEN)
    second = None
    if careful or lib is torch:  # measure from the runner-up, which may be far behind
        others.sub_(second := others.amax(-1, True))
    mass = _small(others.clamp_min_(-69).exp_().sum(-1, True))  # exp is slow to underflow
    if second is None and not above(mass + (against_top == 0), SAFE):
        return _two_sided(logits, target, against, careful=True)
    log_odds = lib.log(mass) if second is None else lib.log(mass) + _small(second)  # log((1 - p_top) / p_top)
    odds = mass if second is None else lib.exp(log_odds)
    minus_top = -1 / (1 + odds)
    scale = minus_top if second is None else minus_top * odds / mass  # takes `others` to minus their probabilities
    weight = _small(target.sum(-1, True)) + against_top
    # The top class's term pulls on the others by their share of `mass`. Unless scale may be 0, that joins a later pass.
    if second is None:
        extra_pull = against_top / (mass * scale)
    else:
        extra_pull, target = 0, torch.addcmul(target, others, _tensor(against_top / mass))
    minus_probs = others.mul_(_tensor(scale))
    complement = minus_probs + 1  # 1 for the top class
    pushes = against / complement
    loss = weight * lib.log1p(odds) - against_top * log_odds - linear - _dot(complement.log_(), against)

    pull = weight + _dot(pushes, minus_probs)
    descent = torch.addcmul(target, pushes.add_(_tensor(pull + extra_pull)), minus_probs, out=pushes)
    descent.scatter_add_(-1, top_id, _tensor(pull * minus_top))
    return _losses(loss), _descent_back, (descent,)


def _descent_back(upstream: Tensor, descent: Tensor) -> Tensor:
    return descent * upstream.neg()


def _first_two_sided(logits: Tensor, target: Tensor, against: Tensor) -> Result:
    loss, _, (descent,) = _two_sided(logits[0], target, against)
    log_probs = logits[1:].log_softmax(-1)
    loss = _small(loss) - _weighted_logs(log_probs, target).sum(0)[..., 0]
    rest = torch._log_softmax_backward_data(target.expand_as(log_probs), log_probs, -1, log_probs.dtype)
    return torch.as_tensor(loss), _descent_back, (torch.cat([descent[None], rest]),)


def _binary_cross_entropy(logits: Tensor, target: Tensor, against: Tensor) -> Result:
    # -log sigmoid(z) = max(-z, 0) - log sigmoid(|z|), and the second part is the same for -z.
    total, scratch = target + against, logits.abs()
    loss = -_dot(scratch.sigmoid_().log_(), total) - _dot(torch.clamp(logits, LOWEST, 0, out=scratch), target)
    loss = loss + _dot(torch.clamp_min(logits, 0, out=scratch), against)
    descent = torch.addcmul(target, torch.sigmoid(logits, out=scratch), total, value=-1, out=total)
    return _losses(loss), _descent_back, (descent,)


KERNELS: dict[str, Callable[..., Result]] = {
    "binary_cross_entropy": _binary_cross_entropy,
    "cross_entropy": _cross_entropy,
    "first_two_sided": _first_two_sided,
    "marginal": _marginal,
    "two_sided": _two_sided,
}
