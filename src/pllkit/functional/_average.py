"""Average partial-label losses."""

from typing import Literal

from pllkit._backend import Array
from pllkit._checks import check_choice
from pllkit.functional._inputs import check_setting, read_inside, read_logits
from pllkit.functional._sets import normalise_
from pllkit.functional._terms import cross_entropy

Base = Literal["mae", "mse", "gce", "ce"]
BASES = ("mae", "mse", "gce", "ce")


def average_loss(logits: Array, mask: Array, *, base: Base = "gce", exponent: float = 0.7) -> Array:
    r"""An ordinary loss :math:`l(j)`, averaged over the candidates.

    .. math:: \ell = \frac{1}{|S|} \sum_{j \in S} l(j)

    The bounded bases are robust to wrong sets, but learn slowly with many classes.

    Args:
        logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        base: ``"mae"``, :math:`2 (1 - p_j)`; ``"mse"``, :math:`1 - 2 p_j + \sum_k p_k^2`; ``"gce"``,
            :math:`(1 - p_j^q) / q`; or the unbounded ``"ce"``, :math:`-\log p_j`.
        exponent: :math:`q`, in (0, 1].

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Lv et al., "On the Robustness of Average Losses for Partial-Label Learning", TPAMI 2024.

    Example:
        >>> average_loss(np.zeros((1, 4)), np.array([[True, True, False, False]]), base="mae")
        array([1.5])
    """
    check_choice("base", base, BASES)
    check_setting("exponent", exponent, 0, 1, "(]")
    xp, logits = read_logits(logits)
    even = normalise_(xp, read_inside(xp, mask, logits))
    if base == "ce":
        return xp.run(cross_entropy, logits, even)
    if base == "gce":
        # The floor changes p^q by under 1e-26, and keeps exp off the slow path that it takes to underflow.
        powers = xp.exp(xp.at_least(xp.log_softmax(logits) * exponent, -60))
        return (xp.sum(even) - xp.sum(even * powers))[..., 0] / exponent
    probs, keep = xp.softmax(logits), xp.sum(even)
    if base == "mae":
        return 2 * (keep - xp.sum(even * probs))[..., 0]
    return (keep + xp.sum(probs * xp.add_product(-2 * even, probs, keep)))[..., 0]
