"""The differentiable terms that the losses are made of. Each maps logits ``[..., K]`` to ``[...]``.

These are the definitions. Call them through ``xp.run``, which on torch swaps in the kernel of the same
name. Every argument after the logits is a constant.
"""

from pllkit._backend import HIDDEN, LOWEST, Array, Backend


def cross_entropy(xp: Backend, logits: Array, target: Array) -> Array:
    """``-sum_j target_j log p_j``. The target need not sum to 1."""
    return -xp.sum(target * xp.clip(xp.log_softmax(logits), LOWEST))[..., 0]


def marginal(xp: Backend, logits: Array, outside: Array, penalty: Array, keep: Array) -> Array:
    """``-keep * log sum_j p_j exp(penalty * outside_j)``, with one ``penalty`` and ``keep`` for each row."""
    weighted = xp.add_product(logits, outside, penalty)
    top, weighted_top = xp.constant(xp.max(logits)), xp.constant(xp.max(weighted))
    loss = (top - weighted_top) + (xp.logsumexp(logits - top) - xp.logsumexp(weighted - weighted_top))
    return (keep * loss)[..., 0]


def two_sided(xp: Backend, logits: Array, target: Array, against: Array) -> Array:
    """``-sum_j target_j log p_j - sum_j against_j log(1 - p_j)``. Both weights broadcast to the logits."""
    log_probs = xp.clip(xp.log_softmax(logits), LOWEST)
    # Only the top probability can round to 1. For it, 1 - p is the sum of the others.
    is_top = xp.one_hot(xp.argmax(log_probs), log_probs) > 0
    others = xp.where(is_top, HIDDEN, log_probs)
    log_complement = xp.where(is_top, xp.logsumexp(others), xp.log1p(-xp.exp(others)))
    return -xp.sum(target * log_probs + against * log_complement)[..., 0]
