"""RECORDS: confidence from logits that are rid of the model's own class bias."""

from pllkit._backend import Array, Backend


def moved_mean(xp: Backend, mean: Array, features: Array, usable: Array, momentum: float) -> Array:
    """Move ``mean`` ``[D]`` towards that of the rows of ``features`` ``[B, D]`` that are ``usable`` ``[B]``, if any."""
    count = xp.cast(usable, mean).sum()
    batch_mean = xp.where(usable[:, None], features, 0.0).sum(0) / xp.clip(count, 1)
    return xp.where(count > 0, momentum * mean + (1 - momentum) * batch_mean, mean)


def rebalanced(xp: Backend, logits: Array, mean_logits: Array) -> Array:
    """Subtract the log of the class shares that the model predicts for the mean features, from their logits ``[K]``."""
    return logits - xp.log_softmax(xp.constant(mean_logits))
