"""Arithmetic on candidate sets, given as ``outside``: 1.0 off the set and 0.0 on it."""

from pllkit._backend import HIDDEN, LOWEST, Array, Backend

TINY = 1e-37  # a float32 just above the subnormal range; keeps 0 / 0 at 0


def nonempty(xp: Backend, outside: Array) -> Array:
    """Return 1.0 for each row that has a candidate and 0.0 for the others, shape ``[..., 1]``."""
    return 1 - xp.min(outside)


def hide(xp: Backend, scores: Array, outside: Array) -> Array:
    """Put the scores off the set below every score on it, even one of ``-inf``."""
    return xp.add_product(xp.clip(scores, LOWEST), outside, HIDDEN)


def restricted_softmax(xp: Backend, logits: Array, outside: Array) -> Array:
    """Softmax over the set and 0 elsewhere. An empty set gives all zeros."""
    probs = xp.softmax(hide(xp, logits, outside))
    return xp.add_product(probs, probs * outside, -1)


def normalise(xp: Backend, weights: Array) -> Array:
    """Scale rows to sum to 1. A row of zeros stays one."""
    return weights / xp.clip(xp.sum(weights), TINY)


def restrict(xp: Backend, weights: Array, inside: Array) -> Array:
    """Renormalise weights on the set (1.0 on it). Where they give it nothing, spread evenly over it."""
    kept = weights * inside
    return normalise(xp, xp.add_product(kept, inside, xp.cast(xp.sum(kept) < TINY, kept)))


def best_candidate(xp: Backend, scores: Array, outside: Array) -> Array:
    """One-hot on the highest-scoring candidate. An empty set gives all zeros."""
    return xp.one_hot(xp.argmax(hide(xp, scores, outside)), scores) * nonempty(xp, outside)


def minus_entropy(xp: Backend, probs: Array, weights: Array) -> Array:
    """``sum_j weights_j log probs_j``, with ``0 log 0 = 0``: what turns a cross-entropy into a KL divergence."""
    return xp.sum(weights * xp.log(xp.clip(probs, TINY)))[..., 0]
