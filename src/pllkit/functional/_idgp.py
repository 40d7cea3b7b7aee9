"""IDGP: a classifier, and a second network that models which labels become candidates."""

from pllkit._backend import LOWEST, Array
from pllkit.functional._inputs import check_setting, read_constant, read_logits, read_outside
from pllkit.functional._sets import best_candidate, minus_entropy, nonempty, restricted_softmax
from pllkit.functional._terms import cross_entropy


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
    auxiliary = xp.clip(xp.cast(xp.asarray(auxiliary_logits, logits), logits), LOWEST)
    outside = read_outside(xp, mask, logits)
    keep = nonempty(xp, outside)
    target = confidence = read_constant(xp, "confidence", confidence, logits) * keep
    towards = chances = read_constant(xp, "candidate_probs", candidate_probs, logits) * keep
    against, offset = keep - chances, 0
    if not warmup:
        signs = 2 * best_candidate(xp, confidence, outside) - 1
        generated = restricted_softmax(xp, xp.constant(auxiliary) * signs, outside)
        target = xp.add_product(generated, confidence, 1 + consistency_weight)
        towards = xp.add_product(1 - outside, chances, 1 + consistency_weight)
        against = xp.add_product(against + restricted_softmax(xp, xp.constant(logits), outside), outside, keep)
        offset = consistency_weight * (minus_entropy(xp, confidence, confidence) + minus_entropy(xp, chances, chances))
    binary = xp.sum(towards * xp.log_sigmoid(auxiliary) + against * xp.log_sigmoid(-auxiliary))[..., 0]
    return xp.run(cross_entropy, logits, target) - binary + offset
