"""Arithmetic on candidate sets, given as ``outside``: 1.0 off the set and 0.0 on it."""

from pllkit._backend import HIDDEN, LOWEST, Array, Backend

TINY = 1e-37  # a float32 just above the subnormal range; keeps 0 / 0 at 0


def nonempty(xp: Backend, outside: Array) -> Array:
    """Return 1.0 for each row that has a candidate and 0.0 for the others, shape ``[..., 1]``."""
    return 1 - xp.min(outside)


def is_one(setting: Array) -> bool:
    """Whether a setting is the plain number 1, so that multiplying by it can be skipped."""
    return isinstance(setting, (int, float)) and setting == 1


def scale_rows_(xp: Backend, values: Array, keep: Array) -> Array:
    """Multiply a temporary by ``keep``, which is 0 or 1 for each row."""
    return values if xp.surely_above(keep, 0) else xp.multiply_(values, keep)


def hide(xp: Backend, scores: Array, outside: Array) -> Array:
    """Put the scores off the set below every score on it, even one of ``-inf``."""
    return xp.add_product_(xp.clip(scores, LOWEST), outside, HIDDEN)


def restricted_softmax(xp: Backend, logits: Array, outside: Array) -> Array:
    """Softmax of constant logits over the set, and 0 elsewhere. An empty set gives all zeros."""
    return xp.drop_(xp.softmax(hide(xp, logits, outside)), outside)


def normalise_(xp: Backend, weights: Array) -> Array:
    """Scale the rows of a temporary to sum to 1. A row of zeros stays one."""
    return xp.divide_(weights, xp.clip_(xp.sum(weights), TINY))


def restrict_(xp: Backend, weights: Array, inside: Array) -> Array:
    """Renormalise a temporary on the set (1.0 on it). Where it gives the set nothing, spread evenly over that."""
    kept = xp.multiply_(weights, inside)
    total = xp.sum(kept)
    if xp.surely_above(total, TINY):
        return xp.divide_(kept, total)
    return normalise_(xp, xp.add_product_(kept, inside, total < TINY))


def best_candidate(xp: Backend, scores: Array, outside: Array) -> Array:
    """One-hot on the highest-scoring candidate. An empty set gives all zeros."""
    return xp.one_hot(xp.argmax(hide(xp, scores, outside)), scores, nonempty(xp, outside))


def minus_entropy(xp: Backend, probs: Array) -> Array:
    """``sum_j p_j log p_j``, shape ``[...]``: what turns a cross-entropy into a KL divergence."""
    return xp.dot(xp.log_(xp.clip(probs, TINY)), probs)[..., 0]
