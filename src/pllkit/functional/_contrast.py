"""The contrastive core that REF, PiCO and ABLE share.

The members of an anchor's pool are the other anchors, then some constant vectors. Tables of anchors by
members have a column for every anchor, the anchor itself included.
"""

from pllkit._backend import HIDDEN, Array, Backend
from pllkit.functional._sets import TINY
from pllkit.functional._terms import cross_entropy


def unit(xp: Backend, vectors: Array) -> Array:
    """Scale vectors to length 1. A zero vector stays zero."""
    return vectors / xp.clip(xp.sum(vectors * vectors), TINY**0.5) ** 0.5


def own_column(xp: Backend, anchors: Array, width: int, offset: int = 0) -> Array:
    """A bool table ``[B, width]`` that is true in column ``i + offset`` of row ``i``."""
    return xp.mark(xp.arange(len(anchors), anchors)[:, None] + offset, width)


def contrast(xp: Backend, anchors: Array, pool: Array, absent: Array, weights: Array, temperature: float) -> Array:
    """Cross-entropy of each anchor's similarities to the members against ``weights``, ``[B, B + M]``.

    ``anchors`` is ``[B, D]`` and ``pool`` ``[M, D]``. ``absent``, ``[B + M]``, is true for members that do not
    count: padding and unfilled slots. They, and the anchor itself, must have no weight.
    """
    scaled = anchors / temperature
    among_anchors = xp.add_product(
        xp.matmul(scaled, anchors.T), xp.cast(own_column(xp, anchors, len(anchors)), anchors), HIDDEN
    )
    logits = xp.concat([among_anchors, xp.matmul(scaled, pool.T)], -1)
    return xp.run(cross_entropy, xp.add_product(logits, xp.cast(absent, logits), HIDDEN), weights)
