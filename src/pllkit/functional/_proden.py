"""PRODEN and RC."""

from pllkit._backend import Array, Backend, has_kernel
from pllkit.functional._inputs import read_constant, read_logits, read_mask
from pllkit.functional._sets import restricted_softmax
from pllkit.functional._terms import cross_entropy


def soft_cross_entropy(logits: Array, target: Array) -> Array:
    r"""Cross-entropy against a weight for each class: the loss of PRODEN and RC.

    .. math:: \ell(z, w) = -\sum_j w_j \log \mathrm{softmax}(z)_j

    Args:
        logits: Unnormalised scores, shape ``[..., K]``. A class with no weight may be ``-inf``.
        target: Weights :math:`w`, shape ``[..., K]``. They get no gradient.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Lv et al., "Progressive Identification of True Labels for Partial-Label Learning", ICML 2020.

    Example:
        >>> soft_cross_entropy(np.array([0.0, 0.0, -np.inf]), np.array([0.5, 0.5, 0.0])).round(4)
        np.float64(0.6931)
    """
    xp, logits = read_logits(logits)
    return xp.run(cross_entropy, logits, read_constant(xp, "target", target, logits))


@has_kernel("posterior")
def _posterior(xp: Backend, logits: Array, mask: Array) -> Array:
    return restricted_softmax(xp, logits, xp.cast(~mask, logits))


def candidate_posterior(logits: Array, mask: Array) -> Array:
    r"""The model's belief among the candidates: the new confidence of PRODEN and RC.

    .. math:: w_j = [j \in S] \, e^{z_j} \Big/ \sum_{k \in S} e^{z_k}

    Use it as the target of a later step. As the target of the same step it gives the gradient of CC.

    Args:
        logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.

    Returns:
        Probabilities without gradient, shape ``[..., K]``. A row with no candidate is all zeros.

    References:
        Lv et al., "Progressive Identification of True Labels for Partial-Label Learning", ICML 2020.

    Example:
        >>> candidate_posterior(np.array([1.0, 1.0, 500.0]), np.array([True, True, False]))
        array([0.5, 0.5, 0. ])
    """
    xp, logits = read_logits(logits)
    return xp.run_without_gradient(_posterior, xp.constant(logits), read_mask(xp, mask, logits))
