"""LWS, the leveraged weighted loss."""

from typing import Literal

from pllkit._backend import Array
from pllkit._checks import check_choice
from pllkit.functional._inputs import check_setting, read_constant, read_logits, read_outside
from pllkit.functional._sets import nonempty, restricted_softmax
from pllkit.functional._terms import two_sided

Link = Literal["sigmoid", "cross_entropy"]
LINKS = ("sigmoid", "cross_entropy")


def lws_loss(logits: Array, mask: Array, weights: Array, *, leverage: float = 1.0, link: Link = "sigmoid") -> Array:
    r"""A weighted loss for the candidates, plus a leveraged one against the non-candidates.

    .. math:: \ell = \sum_{j \in S} w_j a_j + \beta \sum_{j \notin S} w_j b_j

    Args:
        logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        weights: :math:`w`, shape ``[..., K]``: ``1 / K`` at first, then :func:`lws_weights`.
        leverage: :math:`\beta`, the weight of the non-candidates.
        link: ``"sigmoid"`` takes :math:`a_j = \sigma(-z_j)` and :math:`b_j = \sigma(z_j)`; it saturates, and is
            sensitive to the learning rate. ``"cross_entropy"`` takes :math:`a_j = -\log p_j` and
            :math:`b_j = -\log(1 - p_j)`.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Wen et al., "Leveraged Weighted Loss for Partial Label Learning", ICML 2021.

    Example:
        >>> lws_loss(np.zeros((1, 2)), np.array([[True, False]]), np.ones((1, 2)), leverage=2.0)
        array([1.5])
    """
    check_choice("link", link, LINKS)
    check_setting("leverage", leverage)
    xp, logits = read_logits(logits)
    outside = read_outside(xp, mask, logits)
    weights = read_constant(xp, "weights", weights, logits)
    against = weights * outside
    towards = weights - against
    against = against * (leverage * nonempty(xp, outside))
    if link == "sigmoid":
        return xp.sum((towards + against) * xp.sigmoid(logits * (2 * outside - 1)))[..., 0]
    return xp.run(two_sided, logits, towards, against)


def lws_weights(logits: Array, mask: Array) -> Array:
    r"""The next weights of LWS: one softmax over the candidates and one over the rest.

    .. math:: w_j = e^{z_j} \Big/ \sum_{k:\,[k \in S] = [j \in S]} e^{z_k}

    Args:
        logits: Unnormalised scores, shape ``[..., K]``. The authors take them after the optimiser step.
        mask: True for each candidate, shape ``[..., K]``.

    Returns:
        Weights without gradient, shape ``[..., K]``. A row sums to 2, to 1 for a full set, to 0 for an empty one.

    References:
        Wen et al., "Leveraged Weighted Loss for Partial Label Learning", ICML 2021.

    Example:
        >>> lws_weights(np.zeros(3), np.array([True, True, False]))
        array([0.5, 0.5, 1. ])
    """
    xp, logits = read_logits(logits)
    logits, outside = xp.constant(logits), read_outside(xp, mask, logits)
    against = restricted_softmax(xp, logits, 1 - outside)
    return xp.add_product(restricted_softmax(xp, logits, outside), against, nonempty(xp, outside))
