"""REF: representation refinement."""

from pllkit._backend import HIDDEN, Array, Backend
from pllkit.functional._contrast import instance_contrast, mean_contrast, negatives, read_members
from pllkit.functional._inputs import check_setting
from pllkit.functional._sets import TINY


def _positive_weights(xp: Backend, members: Array, absent: Array, count: int, temperature: float) -> Array:
    """Return the weights ``[B, B + M]`` of the first ``count`` members, not yet normalised."""
    negative = negatives(xp, members, absent, count)
    directions = members / xp.clip_(xp.dot(members, members) * temperature, TINY) ** 0.5
    likeness = xp.matmul(directions[:count], directions.T)  # from 0 to 1 / temperature
    if not isinstance(temperature, (int, float)) or temperature < 0.02:  # exp would overflow
        likeness = xp.add_product_(likeness, negative, HIDDEN)
        return xp.exp(xp.clip(likeness - xp.max(likeness), -60)) * (1 - negative)
    return xp.drop_(xp.exp_(likeness), negative)


def ref_loss(
    features: Array,
    confidence: Array,
    pool_features: Array,
    pool_confidence: Array,
    *,
    temperature: float = 0.07,
    similarity_temperature: float = 0.4,
) -> Array:
    r"""Pull each anchor towards the vectors that share its likeliest class, the most alike in confidence most.

    .. math:: \ell_i = -\sum_{j \in P_i} u_{ij} \log \frac{e^{f_i \cdot f_j / \tau}}{\sum_{a \in A_i}
        e^{f_i \cdot f_a / \tau}}, \qquad u_{ij} = \mathrm{softmax}_{j \in P_i}\big(\cos(c_i, c_j) / \tau_s\big)

    :math:`A_i` holds the other anchors and the pool, and :math:`P_i` those of them whose confidence has the same
    argmax. An anchor with no positive has loss 0. A row whose confidence is all zeros (padding, an unfilled queue
    slot) takes no part.

    Args:
        features: The student's unit vectors, shape ``[..., D]``.
        confidence: Their rectified confidences :math:`c`, shape ``[..., K]``.
        pool_features: The teacher's unit vectors for this batch and earlier ones, shape ``[M, D]``.
        pool_confidence: Their confidences, shape ``[M, K]``.
        temperature: :math:`\tau`.
        similarity_temperature: :math:`\tau_s`.

    Returns:
        One loss per anchor, shape ``[...]``. Only ``features`` gets a gradient.

    References:
        Wu, Wang and Zhang, "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning", AAAI 2024.
        The authors' code also multiplies by ``temperature / 0.07``, which is 1 at the default.

    Example:
        >>> ref_loss(np.eye(2)[:1], np.eye(2)[:1], np.eye(2), np.eye(2), temperature=1.0).round(4)  # log(1 + 1/e)
        array([0.3133])
    """
    check_setting("temperature", temperature, ends="()")
    check_setting("similarity_temperature", similarity_temperature, ends="()")
    xp, anchors, pool, members, absent = read_members(features, confidence, pool_features, pool_confidence)
    weights = _positive_weights(xp, members, absent, len(anchors), similarity_temperature)
    return mean_contrast(xp, anchors, pool, absent[:, 0], weights, temperature).reshape(features.shape[:-1])


def ref_warmup_loss(
    features: Array, confidence: Array, pool_features: Array, pool_confidence: Array, *, temperature: float = 0.07
) -> Array:
    r"""REF's form for the first epoch: tell the teacher's vector :math:`k_i` of the example from the queue :math:`Q`.

    .. math:: \ell_i = -\log \frac{e^{f_i \cdot k_i / \tau}}{e^{f_i \cdot k_i / \tau}
        + \sum_{a \in Q} e^{f_i \cdot f_a / \tau}}

    The arguments and shapes are those of :func:`ref_loss`. The pool must begin with the teacher's vectors for this
    batch, in its order; the rest is the queue. The confidences only say which rows take part.

    References:
        Wu, Wang and Zhang, "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning", AAAI 2024.

    Example:
        >>> ref_warmup_loss(np.eye(2)[:1], np.eye(2)[:1], np.eye(2), np.eye(2), temperature=1.0).round(4)
        array([0.3133])
    """
    return instance_contrast(features, confidence, pool_features, pool_confidence, temperature)
