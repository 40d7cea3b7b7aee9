"""The differentiable terms that the losses are made of. Each maps logits ``[..., K]`` to ``[...]``.

These are the definitions. Call them through ``xp.run``, which on torch swaps in the kernel that each
names, if no argument after the logits needs a gradient.
"""

from pllkit._backend import HIDDEN, LOWEST, Array, Backend, has_kernel


@has_kernel("cross_entropy")
def cross_entropy(xp: Backend, logits: Array, target: Array) -> Array:
    """``-sum_j target_j log p_j``. The target need not sum to 1."""
    return -xp.sum(target * xp.clip(xp.log_softmax(logits), LOWEST))[..., 0]


def weigh(xp: Backend, logits: Array, mask: Array, weight: Array | None) -> tuple[Array, Array]:
    """Return the logits up to a shift, and those with ``log(weight)`` added off the set. ``None`` is a weight of 0."""
    if weight is None:
        return logits, xp.add_product(logits, xp.cast(~mask, logits), HIDDEN)
    shifted = logits - xp.max(xp.constant(logits))  # or large logits would round the weight away
    is_zero = weight == 0  # kept out of the logarithm, whose gradient there is NaN
    log_weight = xp.where(is_zero, HIDDEN, xp.log(xp.where(is_zero, 1.0, weight)))
    return shifted, xp.add_product(shifted, xp.cast(~mask, logits), log_weight)


@has_kernel("marginal")
def marginal(xp: Backend, logits: Array, mask: Array, weight: Array | None) -> Array:
    """``-log(P(S) + weight * P(not S))``, with a ``weight`` for each row. An empty set, at weight 0, gives 0."""
    logits, weighted = weigh(xp, logits, mask, weight)
    top, weighted_top = xp.constant(xp.max(logits)), xp.constant(xp.max(weighted))
    loss = (top - weighted_top) + (xp.logsumexp(logits - top) - xp.logsumexp(weighted - weighted_top))
    return (xp.max(xp.cast(mask, logits)) * loss)[..., 0]


@has_kernel("two_sided")
def two_sided(xp: Backend, logits: Array, target: Array, against: Array) -> Array:
    """``-sum_j target_j log p_j - sum_j against_j log(1 - p_j)``. Both weights broadcast to the logits."""
    log_probs = xp.clip(xp.log_softmax(logits), LOWEST)
    # Only the top probability can round to 1. For it, 1 - p is the sum of the others.
    is_top = xp.one_hot(xp.argmax(log_probs), log_probs) > 0
    others = xp.where(is_top, HIDDEN, log_probs)
    log_complement = xp.where(is_top, xp.logsumexp(others), xp.log1p(-xp.exp(others)))
    return -xp.sum(target * log_probs + against * log_complement)[..., 0]


@has_kernel("first_two_sided")
def first_two_sided(xp: Backend, logits: Array, target: Array, against: Array) -> Array:
    """For views ``[V, ..., K]``: :func:`two_sided` of the first, plus :func:`cross_entropy` of each other one."""
    return two_sided(xp, logits[0], target, against) + cross_entropy(xp, logits[1:], target).sum(0)


@has_kernel("binary_cross_entropy")
def binary_cross_entropy(xp: Backend, logits: Array, target: Array, against: Array) -> Array:
    """``-sum_j target_j log sigmoid(z_j) - sum_j against_j log sigmoid(-z_j)``."""
    logits = xp.clip(logits, LOWEST)
    return -xp.sum(target * xp.log_sigmoid(logits) + against * xp.log_sigmoid(-logits))[..., 0]
