"""PiCO: contrastive learning on pseudo-labels, and class prototypes."""

from pllkit._backend import Array, Backend
from pllkit.functional._contrast import (
    BASE_TEMPERATURE,
    instance_contrast,
    mean_contrast,
    negatives,
    read_members,
    unit,
)
from pllkit.functional._inputs import check_setting


def pico_contrast_loss(
    features: Array, confidence: Array, pool_features: Array, pool_confidence: Array, *, temperature: float = 0.07
) -> Array:
    r"""PiCO's contrastive term: pull each anchor towards all vectors with its pseudo-label, evenly.

    .. math:: \ell_i = -\frac{\tau}{0.07} \frac{1}{|P_i|} \sum_{j \in P_i} \log
        \frac{e^{f_i \cdot f_j / \tau}}{\sum_{a \in A_i} e^{f_i \cdot f_a / \tau}}

    The arguments and shapes are those of :func:`ref_loss`. A row's pseudo-label is the argmax of its confidence.

    References:
        Wang et al., "PiCO: Contrastive Label Disambiguation for Partial Label Learning", ICLR 2022. The factor in
        front is that of the authors' code.

    Example:
        >>> pico_contrast_loss(np.eye(2)[:1], np.eye(2)[:1], np.eye(2), np.eye(2), temperature=0.7).round(3)
        array([2.148])
    """
    check_setting("temperature", temperature, ends="()")
    xp, anchors, pool, members, absent = read_members(features, confidence, pool_features, pool_confidence)
    positives = 1 - negatives(xp, members, absent, len(anchors))
    losses = mean_contrast(xp, anchors, pool, absent[:, 0], positives, temperature)
    return losses.reshape(features.shape[:-1]) * (temperature / BASE_TEMPERATURE)


def pico_warmup_loss(
    features: Array, confidence: Array, pool_features: Array, pool_confidence: Array, *, temperature: float = 0.07
) -> Array:
    r"""PiCO's contrastive term in warm-up: tell the example's own key :math:`k_i` from the queue :math:`Q`.

    .. math:: \ell_i = -\log \frac{e^{f_i \cdot k_i / \tau}}{e^{f_i \cdot k_i / \tau}
        + \sum_{a \in Q} e^{f_i \cdot f_a / \tau}}

    The arguments and shapes are those of :func:`ref_warmup_loss`: the pool is this batch's keys, then the queue.

    References:
        Wang et al., "PiCO: Contrastive Label Disambiguation for Partial Label Learning", ICLR 2022.

    Example:
        >>> pico_warmup_loss(np.eye(2)[:1], np.eye(2)[:1], np.eye(2), np.eye(2), temperature=1.0).round(4)
        array([0.3133])
    """
    return instance_contrast(features, confidence, pool_features, pool_confidence, temperature)


def moved_prototypes(xp: Backend, prototypes: Array, features: Array, labels: Array, momentum: float) -> Array:
    """Move each prototype ``[K, D]`` towards its examples ``[B, D]`` in batch order, then to unit length.

    ``labels`` ``[B, K]`` is one-hot. The running average is unrolled: an example fades once for each later one.
    """
    counts = labels.sum(0)
    weights = labels * (1 - momentum) * momentum ** (counts - labels.cumsum(0))
    return unit(xp, prototypes * (momentum**counts)[:, None] + xp.matmul(weights.T, features))
