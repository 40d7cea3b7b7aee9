"""LWS, the leveraged weighted loss."""

from typing import Literal

from pllkit._backend import Array, Backend, has_kernel
from pllkit._checks import check_choice
from pllkit.functional._inputs import check_setting, read_constant, read_inside, read_logits, read_mask
from pllkit.functional._sets import TINY, hide, is_one, nonempty, restricted_softmax, scale_rows_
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
    inside = read_inside(xp, mask, logits)
    weights, keep = read_constant(xp, "weights", weights, logits), xp.max(inside)
    signs = xp.multiply_(0.5 - inside, 2) if link == "sigmoid" else None
    towards = xp.multiply_(inside, weights)
    against = scale_rows_(xp, weights - towards, keep)
    if signs is not None:
        return xp.sum(xp.sigmoid(logits * signs) * xp.add_product_(towards, against, leverage))[..., 0]
    if not is_one(leverage):
        against = xp.multiply_(against, leverage)
    return xp.run(two_sided, logits, towards, against)


@has_kernel("both_sides")
def _both_sides(xp: Backend, logits: Array, mask: Array) -> Array:
    outside = xp.cast(~mask, logits)
    against = xp.softmax(hide(xp, logits, 1 - outside))
    return xp.add_product_(restricted_softmax(xp, logits, outside), against, nonempty(xp, outside) * xp.max(outside))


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
    logits, mask = xp.constant(logits), read_mask(xp, mask, logits)
    return xp.run_without_gradient(_both_sides, logits, mask)


def lws_weights_within(xp: Backend, stored: Array, mask: Array) -> Array:
    """Renormalise a temporary of stored weights on each side of the current set. A row of zeros gives ``1 / K``."""
    stored = xp.clip_(stored, 1e-30)  # so that a side with no weight is spread evenly
    on = xp.multiply_(xp.cast(mask, stored), stored)
    off = xp.add_product_(stored, on, -1)
    on_total, off_total = xp.sum(on), xp.sum(off)
    if not xp.surely_above(on_total, 0.5):
        total = on_total + off_total
        unwritten = total < 0.5  # both sides of such a row share one divisor
        on_total = xp.clip_(xp.where(unwritten, total, on_total), TINY)
        off_total = xp.where(unwritten, total, off_total)
    return xp.add_product_(xp.divide_(on, on_total), off, 1 / xp.clip_(off_total, TINY))
