"""VALEN: variational label enhancement."""

import math

from pllkit._backend import Array
from pllkit.functional._inputs import read_constant, read_logits, read_outside
from pllkit.functional._sets import nonempty
from pllkit.functional._terms import cross_entropy


def valen_loss(logits: Array, encoder_logits: Array, mask: Array, enhanced: Array, confidence: Array) -> Array:
    r"""VALEN's terms on the logits of its classifier and its encoder.

    .. math:: \ell = \mathrm{CE}(d, z) + \mathrm{CE}(o, a) + \mathrm{KL}\big(\mathrm{Dir}(\alpha) \,\|\,
        \mathrm{Dir}(1)\big), \qquad \alpha = \mathrm{clip}(e^{a / 4}, 0.01, 30)

    Args:
        logits: The classifier's scores :math:`z`, shape ``[..., K]``.
        encoder_logits: The encoder's scores :math:`a`, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        enhanced: :math:`d`, shape ``[..., K]``: the encoder's last sampled label distribution, on the set.
        confidence: :math:`o`, shape ``[..., K]``: the classifier's, as in PRODEN.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Xu et al., "Instance-Dependent Partial Label Learning", NeurIPS 2021. This is the form of the authors' code.

    Example:
        >>> mask = np.array([[True, False]])
        >>> valen_loss(np.zeros((1, 2)), np.zeros((1, 2)), mask, mask, mask).round(4)  # 2 log 2, and no divergence
        array([1.3863])
    """
    xp, logits = read_logits(logits)
    read_constant(xp, "encoder_logits", encoder_logits, logits)
    encoded = xp.cast(xp.asarray(encoder_logits, logits), logits)
    keep = nonempty(xp, read_outside(xp, mask, logits))
    alpha = xp.exp(xp.clip(encoded / 4, math.log(0.01), math.log(30)))
    total, num_classes = xp.sum(alpha), logits.shape[-1]
    divergence = (
        xp.sum((alpha - 1) * xp.special("digamma", alpha) - xp.special("gammaln", alpha))
        + (xp.special("gammaln", total) - math.lgamma(num_classes))
        - (total - num_classes) * xp.special("digamma", total)
    )
    classifier = xp.run(cross_entropy, logits, read_constant(xp, "enhanced", enhanced, logits))
    encoder = xp.run(cross_entropy, encoded, read_constant(xp, "confidence", confidence, logits))
    return (classifier + encoder + divergence[..., 0]) * keep[..., 0]


def valen_sample_loss(sample: Array, mask: Array, neighbours: Array) -> Array:
    r"""VALEN's terms on a batch of sampled label distributions: they should explain the sets and the neighbours.

    .. math:: \ell_i = 0.01 \, \mathrm{mean}_j \, \mathrm{BCE}(\sigma(t_{ij}), m_{ij})
        + \mathrm{mean}_k \big(\mathrm{softmax}_k \, \sigma(t_i \cdot t_k) - A_{ik}\big)^2

    The remaining term, 0.01 times the mean squared error of a decoder from :math:`t` to the input, is the caller's.

    Args:
        sample: :math:`t`, shape ``[B, K]``.
        mask: :math:`m`, true for each candidate, shape ``[B, K]``.
        neighbours: :math:`A`, shape ``[B, B]``: this batch's part of the row-normalised neighbour graph.

    Returns:
        One loss per example, shape ``[B]``.

    References:
        Xu et al., "Instance-Dependent Partial Label Learning", NeurIPS 2021.

    Example:
        >>> valen_sample_loss(np.zeros((1, 2)), np.array([[True, False]]), np.ones((1, 1))).round(4)
        array([0.0069])
    """
    xp, sample = read_logits(sample, "sample")
    if sample.ndim != 2:
        raise ValueError(f"sample must have shape [B, K], got {list(sample.shape)}.")
    outside, (count, num_classes) = read_outside(xp, mask, sample), sample.shape
    binary = -xp.sum(xp.log_sigmoid(sample * (1 - 2 * outside))) / num_classes
    linked = xp.softmax(xp.sigmoid(xp.matmul(sample, sample.T)))
    error = linked - read_constant(xp, "neighbours", neighbours, linked)
    return ((0.01 * binary + xp.sum(error * error) / count) * nonempty(xp, outside))[:, 0]
