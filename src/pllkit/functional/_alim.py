"""ALIM: a softened mask for sets that may lack the true label."""

from pllkit._backend import HIDDEN, LOWEST, Array, Backend
from pllkit.functional._inputs import check_setting, read_logits, read_outside
from pllkit.functional._sets import nonempty


def alim_target(logits: Array, mask: Array, *, noncandidate_weight: float, hard: bool = True) -> Array:
    r"""A target that may fall outside the set, where a non-candidate leads by enough.

    .. math:: t_j \propto \mathrm{softmax}(z)_j \, \big([j \in S] + \lambda \, [j \notin S]\big)

    Args:
        logits: Any base method's unnormalised scores or log-probabilities, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        noncandidate_weight: :math:`\lambda`, in [0, 1].
        hard: Return the one-hot of the largest :math:`t_j` (the paper's "onehot") in place of :math:`t` ("scale").

    Returns:
        Probabilities without gradient, shape ``[..., K]``. A row with no candidate is all zeros.

    References:
        Xu et al., "ALIM: Adjusting Label Importance Mechanism for Noisy Partial Label Learning", NeurIPS 2023.

    Example:
        >>> alim_target(np.log([0.2, 0.8]), np.array([True, False]), noncandidate_weight=0.5)
        array([0., 1.])
    """
    check_setting("noncandidate_weight", noncandidate_weight, 0, 1, "[]")
    xp, logits = read_logits(logits)
    logits, outside = xp.constant(logits), read_outside(xp, mask, logits)
    keep = nonempty(xp, outside)
    penalty = xp.clip_(xp.log(xp.constant(keep * noncandidate_weight)), HIDDEN)
    weighted = xp.add_product_(xp.clip_(logits - xp.max(logits), LOWEST), outside, penalty)
    return xp.one_hot(xp.argmax(weighted), weighted, keep) if hard else xp.multiply_(xp.softmax(weighted), keep)


def candidate_lead(xp: Backend, logits: Array, outside: Array) -> Array:
    """The top probability on the set over the top one off it, capped at 1, shape ``[..., 1]``."""
    return xp.exp(xp.clip(xp.max(xp.add_product(logits, outside, HIDDEN)) - xp.max(logits), -80, 0))
