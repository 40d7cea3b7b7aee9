"""CC."""

from pllkit._backend import Array
from pllkit.functional._inputs import read_logits, read_mask
from pllkit.functional._terms import marginal


def cc_loss(logits: Array, mask: Array) -> Array:
    r"""Negative log of the probability given to the candidate set.

    .. math:: \ell(z, S) = -\log \sum_{j \in S} \mathrm{softmax}(z)_j

    Args:
        logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Feng et al., "Provably Consistent Partial-Label Learning", NeurIPS 2020.
        We drop the additive constant, which has no gradient.

    Example:
        >>> cc_loss(np.zeros((1, 4)), np.array([[True, True, False, False]])).round(4)  # half the mass
        array([0.6931])
    """
    xp, logits = read_logits(logits)
    return xp.run(marginal, logits, read_mask(xp, mask, logits), None)
