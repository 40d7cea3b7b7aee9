"""PaPi: align each view's similarities to the class prototypes with the confidence."""

from pllkit._backend import Array, Backend
from pllkit.functional._selection import Mix
from pllkit.functional._sets import minus_entropy
from pllkit.functional._terms import cross_entropy


def alignment_loss(
    xp: Backend, mixed_features: Array, prototypes: Array, confidence: Array, mix: Mix, temperature: float
) -> Array:
    """Return ``[B]``: the KL divergences from both blended rows' confidence to the prototypes' scores, over all views.

    ``mixed_features`` is ``[V, B, D]``, of the inputs that ``mix`` blended. A row with no confidence has loss 0.
    """
    scores = xp.matmul(mixed_features, prototypes.T) / temperature
    divergences = cross_entropy(xp, scores, mix.blend(confidence)) + mix.blend(minus_entropy(xp, confidence))
    return divergences.sum(0) * xp.cast(confidence.sum(-1) > 0, scores)
