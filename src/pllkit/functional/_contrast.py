"""The contrastive core that REF, PiCO and ABLE share.

The members of an anchor's pool are the other anchors, then some constant vectors. Tables of anchors by
members have a column for every anchor, the anchor itself included.
"""

from pllkit._backend import HIDDEN, Array, Backend
from pllkit.functional._inputs import check_setting, read_constant, read_logits
from pllkit.functional._sets import TINY
from pllkit.functional._terms import cross_entropy

BASE_TEMPERATURE = 0.07  # PiCO and ABLE scale their loss by temperature / this


def read_members(
    features: Array, confidence: Array, pool_features: Array, pool_confidence: Array
) -> tuple[Backend, Array, Array, Array, Array]:
    """Return the backend, the anchors ``[B, D]``, the pool ``[M, D]`` and the confidence of both ``[B + M, K]``.

    Last comes ``[B + M, 1]``, true for the absent members: those whose confidence is all zeros.
    """
    xp, features = read_logits(features, "features")
    confidence, pool = xp.asarray(confidence, features), xp.asarray(pool_features, features)
    width, num_classes = features.shape[-1], confidence.shape[-1]
    if confidence.shape == features.shape[:-1]:
        raise ValueError("confidence looks like class ids; it must hold one probability per class, shape [..., K].")
    confidence = read_constant(xp, "confidence", confidence, features, (*features.shape[:-1], num_classes))
    pool = read_constant(xp, "pool_features", pool, features, (len(pool), width))
    pool_confidence = read_constant(xp, "pool_confidence", pool_confidence, features, (len(pool), num_classes))
    members = xp.concat([confidence.reshape(-1, num_classes), pool_confidence], 0)
    return xp, features.reshape(-1, width), pool, members, xp.sum(members) == 0


def unit(xp: Backend, vectors: Array) -> Array:
    """Scale vectors to length 1. A zero vector stays zero."""
    return vectors / xp.clip(xp.sum(vectors * vectors), TINY**0.5) ** 0.5


def negatives(xp: Backend, members: Array, absent: Array, count: int) -> Array:
    """Return ``[B, B + M]``: 0.0 for each other member with the anchor's likeliest class, and 1.0 for the rest."""
    labels = xp.cast(xp.argmax(members), members)
    return xp.fill_diagonal_(xp.differ(xp.where(absent, -2, labels)[:count], xp.where(absent, -1, labels).T), 1.0)


def contrast(xp: Backend, anchors: Array, pool: Array, absent: Array, weights: Array, temperature: float) -> Array:
    """Cross-entropy of each anchor's similarities to the members against ``weights``, ``[B, B + M]``.

    ``anchors`` is ``[B, D]`` and ``pool`` ``[M, D]``. ``absent``, ``[B + M]``, is true for members that do not
    count: padding and unfilled slots. They, and the anchor itself, must have no weight.
    """
    scaled = anchors / temperature
    logits = xp.fill_diagonal_(xp.matmul(scaled, anchors.T), HIDDEN)
    if len(pool):
        logits = xp.concat([logits, xp.matmul(scaled, pool.T)], -1)
    if not xp.surely_above(~absent, 0):
        logits = xp.add_product_(logits, xp.cast(absent, logits), HIDDEN)
    return xp.run(cross_entropy, logits, weights)


def mean_contrast(xp: Backend, anchors: Array, pool: Array, absent: Array, weights: Array, temperature: float) -> Array:
    """As :func:`contrast`, with each anchor's weights normalised. They must add up to 0, or to at least 1."""
    return contrast(xp, anchors, pool, absent, weights, temperature) / xp.clip(xp.sum(weights)[:, 0], 0.5)


def instance_contrast(
    features: Array, confidence: Array, pool_features: Array, pool_confidence: Array, temperature: float
) -> Array:
    """MoCo's loss: tell each anchor's own key from the queue. The pool is the batch's keys, and then the queue."""
    check_setting("temperature", temperature, ends="()")
    xp, anchors, pool, members, absent = read_members(features, confidence, pool_features, pool_confidence)
    count = len(anchors)
    if len(pool) < count:
        raise ValueError(f"pool_features has {len(pool)} rows; it must begin with one for each of the {count} anchors.")
    absent = xp.cast(absent, members)
    scaled = anchors / temperature
    queued = xp.add_product(xp.matmul(scaled, pool[count:].T), absent[2 * count :].T, HIDDEN)
    logits = xp.concat([xp.sum(scaled * pool[:count]), queued], -1)
    own_key = xp.cast(xp.arange(logits.shape[-1], logits) == 0, logits)
    target = own_key * ((1 - absent[:count]) * (1 - absent[count : 2 * count]))
    return xp.run(cross_entropy, logits, target).reshape(features.shape[:-1])
