"""CAVL."""

from pllkit._backend import HIDDEN, LOWEST, Array, Backend
from pllkit.functional._inputs import read_logits, read_outside
from pllkit.functional._terms import cross_entropy


def cavl_target(xp: Backend, logits: Array, outside: Array) -> Array:
    """One-hot on the candidate with the largest class activation value."""
    logits = xp.constant(logits)
    values = xp.clip_(xp.multiply_(xp.abs_(1 - logits), logits), LOWEST)
    picks = xp.argmax(xp.add_product_(values, outside, HIDDEN))
    return xp.one_hot(picks, logits, 1 - xp.pick(outside, picks))


def cavl_loss(logits: Array, mask: Array) -> Array:
    r"""Cross-entropy on the candidate with the largest class activation value.

    .. math:: \ell(z, S) = -\log \mathrm{softmax}(z)_y, \qquad y = \arg\max_{j \in S} z_j |1 - z_j|

    This stateless form can lock on to the picks of an untrained network; :class:`~pllkit.nn.CavlLoss` starts
    from even weights.

    Args:
        logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Zhang et al., "Exploiting Class Activation Value for Partial-Label Learning", ICLR 2022. The score is
        that of the authors' code. Unlike that code, we never pick a non-candidate.

    Example:
        >>> cavl_loss(np.array([[-1.0, -2.0, 0.0]]), np.array([[True, True, False]])).round(4)
        array([1.4076])
    """
    xp, logits = read_logits(logits)
    return xp.run(cross_entropy, logits, cavl_target(xp, logits, read_outside(xp, mask, logits)))
