"""Losses that treat each label outside the set as one example of what the class is not."""

import math
from collections.abc import Callable
from typing import Literal

from pllkit._backend import HIDDEN, LOWEST, Array, Backend
from pllkit._checks import check_choice
from pllkit.functional._inputs import read_constant, read_logits, read_outside
from pllkit.functional._sets import nonempty
from pllkit.functional._terms import two_sided

Kind = Literal["pc", "forward", "scl_nl", "scl_exp", "l_w", "op_w"]

_OP_W_FLOOR = 1e-6  # the authors' least weight of a pair
# OP-W's weights have a gradient as large as the largest 1 / u, which overflows. Scaling that down to this changes
# them only where the two top logits are within 0.02 of each other.
_OP_W_SHARPEST = 1000.0


def ruled_out(xp: Backend, mask: Array, like: Array) -> Array:
    """Return 1.0 for each label outside the set. A row with no candidate is padding, and rules out nothing."""
    outside = read_outside(xp, mask, like)
    return outside * nonempty(xp, outside)


def _others(logits: Array) -> int:
    """``K - 1``, as a divisor."""
    return max(int(logits.shape[-1]) - 1, 1)


def _pc(xp: Backend, logits: Array, pairs: Array) -> Array:
    logits = xp.clip(logits, LOWEST)
    wins = xp.sigmoid(logits[..., :, None] - logits[..., None, :]).sum(-1)
    return _others(logits) * (pairs * (wins - logits.shape[-1] / 2 + 1)).sum(-1)


def _scl_nl(xp: Backend, logits: Array, pairs: Array) -> Array:
    return xp.run(two_sided, logits, 0 * pairs, pairs)


def _forward(xp: Backend, logits: Array, pairs: Array) -> Array:
    return _scl_nl(xp, logits, pairs) + math.log(_others(logits)) * pairs.sum(-1)


def _scl_exp(xp: Backend, logits: Array, pairs: Array) -> Array:
    return (pairs * xp.exp(xp.softmax(logits))).sum(-1)


def _l_w(xp: Backend, logits: Array, pairs: Array) -> Array:
    probs = xp.softmax(logits)
    return -(pairs * (1 + (1 - probs) / _others(logits)) * xp.log_softmax(-probs)).sum(-1)


def _op_w(xp: Backend, logits: Array, pairs: Array) -> Array:
    absent = logits <= LOWEST  # at -inf a class would take all of u, and make every other pair's loss infinite
    surprise = xp.where(absent, 0.0, -xp.log_softmax(xp.where(absent, HIDDEN, -logits)))  # -log u
    # 1 / u_j is the largest 1 / u times exp(z_j - max z). Subtracting the largest leaves the softmax as it is.
    sharpness = xp.exp(xp.clip(xp.max(surprise), None, math.log(_OP_W_SHARPEST)))
    emphasis = xp.softmax(sharpness * (xp.exp(logits - xp.max(logits)) - 1))
    return (pairs * (xp.softmax(logits) * emphasis + _OP_W_FLOOR) * surprise).sum(-1)


_PAIR_LOSSES: dict[str, Callable[[Backend, Array, Array], Array]] = {
    "pc": _pc,
    "forward": _forward,
    "scl_nl": _scl_nl,
    "scl_exp": _scl_exp,
    "l_w": _l_w,
    "op_w": _op_w,
}


def ruled_out_loss(logits: Array, mask: Array, *, kind: Kind = "scl_nl") -> Array:
    r"""A loss :math:`l(j)` for being told that the class is not :math:`j`, summed over the labels outside the set.

    .. math:: \ell = \sum_{j \notin S} l(j)

    The papers' batch loss is the mean over pairs of an example and a ruled-out label: divide the batch's sum by
    ``(~mask).sum()``. With :math:`u = \mathrm{softmax}(-z)`, the kinds are:

    - ``"pc"``: :math:`(K - 1) (\sum_k \sigma(z_j - z_k) - K / 2 + 1)`. It takes :math:`K^2` numbers an example.
    - ``"forward"``: :math:`-\log \frac{1 - p_j}{K - 1}`, for labels that are ruled out evenly.
    - ``"scl_nl"``: :math:`-\log(1 - p_j)`, which has the same gradient.
    - ``"scl_exp"``: :math:`e^{p_j}`.
    - ``"l_w"``: :math:`-(1 + \frac{1 - p_j}{K - 1}) \log \mathrm{softmax}(-p)_j`.
    - ``"op_w"``: :math:`-(p_j \, \mathrm{softmax}(1 / u)_j + 10^{-6}) \log u_j`. We scale :math:`1 / u` down to at
      most 1000, and leave out classes whose logit is ``-inf``.

    Args:
        logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``. A full set has loss 0.
        kind: Which :math:`l`. The weights of ``"l_w"`` and ``"op_w"`` carry gradient, as in the authors' code.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        PC: Ishida et al., NeurIPS 2017. Forward: Yu et al., ECCV 2018. SCL: Chou et al., ICML 2020. L-W: Gao and
        Zhang, ICML 2021. OP-W: Liu et al., AISTATS 2023. Their use on candidate sets: Wang et al., "Realistic
        Evaluation of Deep Partial-Label Learning Algorithms", ICLR 2025.

    Example:
        >>> ruled_out_loss(np.zeros((1, 2)), np.array([[True, False]])).round(4)  # log 2
        array([0.6931])
    """
    check_choice("kind", kind, _PAIR_LOSSES)
    xp, logits = read_logits(logits)
    return _PAIR_LOSSES[kind](xp, logits, ruled_out(xp, mask, logits))


def non_negative_loss(logits: Array, mask: Array, ruled_out_shares: Array, *, ascent: bool = False) -> Array:
    r"""An unbiased estimate :math:`R_k` of each class's risk from ruled-out labels, kept from going below zero.

    .. math:: \ell = \sum_k \max(R_k, 0), \qquad R_k = \sum_c \pi_c L_{ck} - (K - 1) \, \pi_k L_{kk}

    :math:`L_{ck}` is the mean of :math:`-\log p_k` over the :math:`n_c` examples of the batch that rule out :math:`c`.
    So there is no loss for one example, and splitting a batch changes the result.

    Args:
        logits: Unnormalised scores of a batch, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        ruled_out_shares: :math:`\pi`, shape ``[K]``: each class's share of the training set's ruled-out labels.
        ascent: While any risk is negative, only raise those: the loss is then :math:`-\sum_k \min(n_k R_k, 0)`.
            This is the method GA; without it, NN.

    Returns:
        The loss of the batch, a scalar.

    References:
        Ishida et al., "Complementary-Label Learning for Arbitrary Losses and Models", ICML 2019.

    Example:
        >>> non_negative_loss(np.zeros((2, 2)), np.eye(2, dtype=bool), np.array([0.5, 0.5])).round(4)  # log 2
        np.float64(0.6931)
    """
    xp, logits = read_logits(logits)
    num_classes = logits.shape[-1]
    shares = read_constant(xp, "ruled_out_shares", ruled_out_shares, logits, (num_classes,))
    pairs = ruled_out(xp, mask, logits).reshape(-1, num_classes)
    surprise = -xp.clip(xp.log_softmax(logits), LOWEST).reshape(-1, num_classes)
    counts = pairs.sum(0)
    pair_weights = pairs * shares / xp.clip(counts, 1)
    risks = (surprise * (xp.sum(pair_weights) - (num_classes - 1) * pair_weights)).sum(0)
    if not ascent:
        return xp.where(risks < 0, 0.0, risks).sum()
    deficit = xp.where(risks < 0, -counts * risks, 0.0).sum()
    return deficit + xp.cast(deficit == 0, risks) * risks.sum()
