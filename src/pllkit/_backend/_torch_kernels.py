"""Hand-written forward and backward passes for the terms in ``functional/_terms.py``, which define them.

A kernel returns the loss ``[...]``, its backward pass, and the tensors which that takes after the upstream gradient
``[..., 1]``. They avoid what is slow on a CPU: ``where``, ``logsumexp``, ``exp`` of masked logits, and fresh memory.
On a CPU, reading a value is free, so a kernel may try plain probabilities and check that none underflowed; and its
arithmetic on one number a row runs in NumPy, which costs a third as much per call. On a GPU no value is read.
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


def _dot(x: Tensor, y: Tensor) -> Array:
    """The dot product of each row, ``[..., 1]``. Not a matrix product, which autocast would round."""
    return np.einsum("...k,...k->...", x.numpy(), y.numpy())[..., None] if x.is_cpu else (x * y).sum(-1, True)


def row_dot(x: Tensor, y: Tensor) -> Tensor:
    return _tensor(_dot(x, y))


def _weighted_logs(logs: Tensor, weights: Tensor) -> Array:
    """As ``_dot``, with ``0 * -inf = 0``. May floor ``logs`` in place."""
    if logs.is_cpu and not np.isnan(total := _dot(logs, weights)).any():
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
    return _tensor((-_weighted_logs(log_probs, target))[..., 0]), _cross_entropy_back, (log_probs, target)


def _cross_entropy_back(upstream: Tensor, log_probs: Tensor, target: Tensor) -> Tensor:
    target = target if target.shape == log_probs.shape else target.expand_as(log_probs)
    gradient = torch._log_softmax_backward_data(target, log_probs, -1, log_probs.dtype)
    if torch._C._functorch.is_legacy_batchedtensor(upstream):  # is_grads_batched=True, which cannot work in place
        return gradient * upstream.neg()
    return gradient.mul_(upstream.neg())


def _marginal(logits: Tensor, inside: Tensor, weight: Tensor | None) -> Result:
    probs = logits.softmax(-1)
    if logits.is_cpu and logits.numel():
        # Summed in the same order as `kept`, so that a full set gives exactly 0.
        total = np.einsum("...k,k->...", values := probs.numpy(), np.ones(values.shape[-1], values.dtype))[..., None]
        kept, weights = _dot(probs, inside), 0 if weight is None else weight.numpy()
        kept = kept if weight is None else kept + weights * (total - kept)
        if kept.min() > SAFE:
            ratio = total / kept
            off = 1 - weights * ratio
            gradient = torch.lerp(_tensor(off), _tensor(1 - ratio), inside).mul_(probs)
            return _tensor(np.log(ratio)[..., 0]), _stored_back, (gradient,)
    # logsumexp(z) = max(z) - log(max(softmax(z))), and the gradient needs both softmaxes anyway.
    top, keep = logits.amax(-1, True), inside.amax(-1, True)
    if weight is None:
        weighted = torch.add(logits, inside - 1, alpha=-HIDDEN)
    else:
        weighted, top = (logits - top).addcmul_(1 - inside, weight.log().clamp_min_(HIDDEN)), top.zero_()
    posterior = weighted.softmax(-1)
    loss = posterior.amax(-1, True).div_(probs.amax(-1, True)).log_().add_(top.sub_(weighted.amax(-1, True)))
    return loss.mul_(keep).squeeze(-1), _stored_back, (probs.sub_(posterior).mul_(keep),)


def _two_sided(logits: Tensor, target: Tensor, against: Tensor) -> Result:
    # One softmax, over all classes but the top one, gives every probability and the exact log(1 - p_top).
    lib: Any = np if logits.is_cpu else torch
    top_id = argmax(logits)
    shifted = logits - logits.gather(-1, top_id)
    linear = _weighted_logs(shifted, target)
    others = shifted.scatter_(-1, top_id, HIDDEN).softmax(-1)
    log_odds = _small(shifted.amax(-1, True)) - lib.log(_small(others.amax(-1, True)))  # log((1 - p_top) / p_top)
    odds = lib.exp(log_odds)
    minus_rest = _tensor(-odds / (1 + odds))
    complement = torch.mul(others, minus_rest, out=shifted).add_(1)  # 1 - p, but 1 for the top class
    pushes = against / complement
    against_top = _small(against.expand_as(logits).gather(-1, top_id))
    weight = _small(target.sum(-1, True)) + against_top
    loss = weight * lib.log1p(odds) - against_top * log_odds - linear - _dot(complement.log_(), against)

    pull = weight + _small(minus_rest) * _dot(pushes, others)
    pushes.mul_(minus_rest).add_(_tensor(_small(minus_rest) * pull + against_top))
    descent = torch.addcmul(target, pushes, others, out=pushes).scatter_add_(-1, top_id, _tensor(-pull / (1 + odds)))
    return _tensor(loss[..., 0]), _descent_back, (descent,)


def _descent_back(upstream: Tensor, descent: Tensor) -> Tensor:
    return descent * upstream.neg()


def _binary_cross_entropy(logits: Tensor, target: Tensor, against: Tensor) -> Result:
    # -log sigmoid(z) = max(-z, 0) - log sigmoid(|z|), and the second part is the same for -z.
    total, scratch = target + against, logits.abs()
    loss = -_dot(scratch.sigmoid_().log_(), total) - _dot(torch.clamp(logits, LOWEST, 0, out=scratch), target)
    loss = loss + _dot(torch.clamp_min(logits, 0, out=scratch), against)
    descent = torch.addcmul(target, torch.sigmoid(logits, out=scratch), total, value=-1, out=total)
    return _tensor(loss[..., 0]), _descent_back, (descent,)


KERNELS: dict[str, Callable[..., Result]] = {
    "binary_cross_entropy": _binary_cross_entropy,
    "cross_entropy": _cross_entropy,
    "marginal": _marginal,
    "two_sided": _two_sided,
}


def _ranked(logits: Tensor, inside: Tensor) -> Tensor | None:
    probs = logits.softmax(-1)
    scratch = torch.addcmul(probs, probs, inside, value=-1)
    on, off, best_off = _dot(probs, inside), scratch.sum(-1, True).numpy(), scratch.amax(-1, True).numpy()
    inverse_worst = torch.div(inside, probs, out=scratch).amax(-1, True).numpy()  # NaN if any probability is 0
    if not (on.min() > SAFE and inverse_worst.max() < 1 / SAFE and (best_off + (off == 0)).min() > SAFE):
        return None
    lowered = 1 / (inverse_worst * (best_off + (off == 0)))
    total = 1 + lowered * off
    return torch.lerp(_tensor(lowered / total), _tensor(1 / (on * total)), inside, out=scratch).mul_(probs)


def _posterior(logits: Tensor, mask: Tensor) -> Tensor | None:
    kept = logits.softmax(-1).mul_(mask.view(torch.uint8))
    total = kept.sum(-1, True)
    return kept.div_(total) if total.numpy().min() > SAFE else None


def _both_sides(logits: Tensor, mask: Tensor) -> Tensor | None:
    off = logits.softmax(-1)
    on = off * mask.view(torch.uint8)
    on_total, off_total = on.sum(-1, True), off.sub_(on).sum(-1, True)
    if not np.minimum(on_total.numpy(), off_total.numpy()).min() > SAFE:
        return None
    return on.div_(on_total).addcdiv_(off, off_total)


# Quicker routes, on the host, to constants that `functional` defines. None means that the route was not safe.
SHORTCUTS: dict[str, Callable[..., Tensor | None]] = {
    "_both_sides": _both_sides,
    "_posterior": _posterior,
    "_ranked": _ranked,
}
