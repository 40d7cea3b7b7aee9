"""MCL: an unbiased risk from several ruled-out labels at once."""

from typing import Literal

from pllkit._backend import Array
from pllkit._checks import check_choice
from pllkit.functional._average import average_loss
from pllkit.functional._inputs import read_logits, read_mask


def mcl_loss(logits: Array, mask: Array, *, base: Literal["mae", "mse", "gce"] = "gce", exponent: float = 0.7) -> Array:
    r"""An unbiased estimate of the true label's loss :math:`l`, if labels are ruled out at random. It can be negative.

    .. math:: \ell = \sum_{j \in S} l(j) - \frac{|S| - 1}{K - |S|} \sum_{j \notin S} l(j)

    The arguments and shapes are those of :func:`average_loss`, with a bounded ``base``. A full set has loss 0.

    References:
        Feng et al., "Learning with Multiple Complementary Labels", ICML 2020. The PLENCH benchmark divides by the
        second sum; we multiply, as the authors do.

    Example:
        >>> mcl_loss(np.log([[0.5, 0.25, 0.25]]), np.array([[True, True, False]]), base="mae").round(4)
        array([1.])
    """
    check_choice("base", base, ("mae", "mse", "gce"))
    xp, logits = read_logits(logits)
    mask = read_mask(xp, mask, logits)
    size = xp.cast(mask, logits).sum(-1)
    mean_inside, mean_outside = (average_loss(logits, side, base=base, exponent=exponent) for side in (mask, ~mask))
    informative = xp.cast((size > 0) & (size < logits.shape[-1]), logits)
    return informative * (mean_inside + (size - 1) * (mean_inside - mean_outside))
