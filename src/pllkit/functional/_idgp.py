"""IDGP: a classifier, and a second network that models which labels become candidates."""

from pllkit._backend import HIDDEN, LOWEST, Array
from pllkit.functional._inputs import check_setting, read_constant, read_logits, read_outside
from pllkit.functional._sets import hide, minus_entropy, nonempty
from pllkit.functional._terms import binary_cross_entropy, cross_entropy


def idgp_loss(
    logits: Array,
    auxiliary_logits: Array,
    mask: Array,
    confidence: Array,
    candidate_probs: Array,
    *,
    consistency_weight: float = 1.0,
    warmup: bool = False,
) -> Array:
    r"""The losses of IDGP's two networks, added up. Each network gets the gradient of its own.

    .. math:: \ell_z &= \mathrm{CE}(d, z) + \mathrm{CE}(v, z) + \rho \, \mathrm{KL}(d \,\|\, p) \\
        \ell_a &= \mathrm{BCE}(b) + \mathrm{BCE}(m) - \sum_j r_j \log(1 - g_j) + \rho \sum_j b_j \log(b_j / g_j)

    Here :math:`g = \sigma(a)`, :math:`r` is the :func:`candidate_posterior` of :math:`z`, and :math:`v` is that of
    :math:`-a` with the sign of the likeliest candidate under :math:`d` turned back.

    Args:
        logits: The classifier's scores :math:`z`, shape ``[..., K]``.
        auxiliary_logits: The second network's scores :math:`a`, shape ``[..., K]``.
        mask: :math:`m`, true for each candidate, shape ``[..., K]``.
        confidence: :math:`d`, shape ``[..., K]``, as in PRODEN.
        candidate_probs: :math:`b`, shape ``[..., K]``: :math:`m` at first, then :math:`g m`.
        consistency_weight: :math:`\rho`. The authors ramp it from 0 to 1 after warm-up.
        warmup: Keep only the first term of each loss.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Qiao, Xu and Geng, "Decompositional Generation Process for Instance-Dependent Partial Label Learning",
        ICLR 2023. This is the form of the authors' code.

    Example:
        >>> mask = np.array([[True, False]])
        >>> idgp_loss(np.zeros((1, 2)), np.zeros((1, 2)), mask, mask, mask, warmup=True).round(4)  # 3 log 2
        array([2.0794])
    """
    check_setting("consistency_weight", consistency_weight)
    xp, logits = read_logits(logits)
    read_constant(xp, "auxiliary_logits", auxiliary_logits, logits)
    auxiliary = xp.cast(xp.asarray(auxiliary_logits, logits), logits)
    outside = read_outside(xp, mask, logits)
    target = confidence = read_constant(xp, "confidence", confidence, logits)
    towards = chances = read_constant(xp, "candidate_probs", candidate_probs, logits)
    against, offset = 1 - chances, 0
    if not warmup:
        signs = xp.one_hot(xp.argmax(hide(xp, confidence, outside)), logits, 2.0) - 1
        signed = xp.clip(xp.multiply_(signs, xp.constant(auxiliary)), LOWEST, -LOWEST)
        generated = xp.softmax(xp.add_product_(signed, outside, HIDDEN))
        target = xp.add_product_(generated, confidence, 1 + consistency_weight)
        towards = xp.add_product_(1 - outside, chances, 1 + consistency_weight)
        posterior = xp.softmax(hide(xp, xp.constant(logits), outside))
        against = xp.add_product_(xp.add_product_(against, posterior, 1), outside, 1)
        offset = consistency_weight * (minus_entropy(xp, confidence) + minus_entropy(xp, chances))
    losses = xp.run(cross_entropy, logits, target) + xp.run(binary_cross_entropy, auxiliary, towards, against)
    return (losses + offset) * nonempty(xp, outside)[..., 0]
