"""PiCO+: PiCO for sets that may lack the true label. ``reliable`` is 1.0 or 0.0 for each row."""

from pllkit._backend import HIDDEN, Array, Backend
from pllkit.functional._contrast import BASE_TEMPERATURE, mean_contrast, negatives, read_members
from pllkit.functional._pico import pico_contrast_loss
from pllkit.functional._selection import group_weights
from pllkit.functional._sets import best_candidate, nonempty
from pllkit.functional._terms import cross_entropy

# The authors' weights.
_RELIABLE_WEIGHT = 2.0  # of the cross-entropy on reliable rows
_DOUBTFUL_WEIGHT = 0.1  # of every term that leans on the other rows' guesses
_LATE_CONTRAST_WEIGHT = 0.5  # of reliable rows' contrast, once neighbours count


def pseudo_labels(xp: Backend, logits: Array, outside: Array, reliable: Array) -> Array:
    """One-hot ``[B, K]`` on the best candidate of a reliable row, and on the best of all labels otherwise."""
    return best_candidate(xp, xp.constant(logits), outside * reliable[:, None]) * nonempty(xp, outside)


def guided_target(xp: Backend, confidence: Array, prototype_logits: Array, reliable: Array) -> Array:
    """The confidence ``[B, K]`` of a reliable row, and the prototypes' guess among all labels for any other."""
    guess = xp.softmax(prototype_logits / BASE_TEMPERATURE) * xp.sum(confidence)
    return xp.where(reliable[:, None] > 0, confidence, guess)


def classification_loss(xp: Backend, logits: Array, target: Array, reliable: Array) -> Array:
    """Return ``[B]`` losses whose mean is a weighted sum of the reliable rows' mean and the others'."""
    present = xp.cast(target.sum(-1) > 0, logits)
    weights = _RELIABLE_WEIGHT * group_weights(xp, reliable, present)
    weights = weights + _DOUBTFUL_WEIGHT * group_weights(xp, 1 - reliable, present)
    return weights * xp.run(cross_entropy, logits, target)


def contrast_loss(
    queries: Array,
    labels: Array,
    pool: Array,
    pool_labels: Array,
    pool_reliable: Array,
    *,
    neighbours: int,
    temperature: float,
) -> Array:
    """Return ``[B]``: PiCO's term at a small weight, plus one whose positives can be trusted.

    Those are a row's own key and, for a reliable row, the reliable members with its label. With ``neighbours``, another
    row also takes that many nearest members, counting itself. The pool is the batch's keys, then the queue.
    """
    xp, anchors, pool, members, absent = read_members(queries, labels, pool, pool_labels)
    count, absent_weight = len(anchors), xp.cast(absent, members)
    reliable = pool_reliable[:count, None]
    both_reliable = reliable * xp.concat([reliable[:, 0], pool_reliable], 0)
    row, column = xp.arange(count, anchors)[:, None], xp.arange(len(members), anchors)
    positive = (column == row + count) | (both_reliable * (1 - negatives(xp, members, absent, count)) > 0)
    weight = 1.0
    if neighbours:
        vectors = xp.concat([xp.constant(anchors), pool], 0)
        closeness = xp.add_product(xp.matmul(vectors[:count], vectors.T), absent_weight.T, HIDDEN)
        nearest = xp.mark(xp.lib.argsort(-closeness)[:, :neighbours], len(members))
        positive = positive | (nearest & (reliable == 0) & (column != row))
        weight = (_LATE_CONTRAST_WEIGHT * reliable + _DOUBTFUL_WEIGHT * (1 - reliable))[:, 0]
    positives = xp.cast(positive & ~absent[:count] & ~absent.T, members)
    trusted = mean_contrast(xp, anchors, pool, absent[:, 0], positives, temperature) * temperature / BASE_TEMPERATURE
    plain = pico_contrast_loss(queries, labels, pool, pool_labels, temperature=temperature)
    return _DOUBTFUL_WEIGHT * plain + weight * trusted
