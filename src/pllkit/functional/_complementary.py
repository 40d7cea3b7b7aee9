"""EXP and LOG: learning from the labels that an example is known not to have."""

from pllkit._backend import Array, Backend
from pllkit.functional._inputs import read_logits, read_mask
from pllkit.functional._terms import marginal


def _set_loss_and_factor(logits: Array, mask: Array) -> tuple[Backend, Array, Array]:
    """Return ``-log P(S)``, and ``(K - 1) / (K - |S|)`` or else 0 for an empty or a full set."""
    xp, logits = read_logits(logits)
    mask = read_mask(xp, mask, logits)
    num_classes, num_outside = logits.shape[-1], xp.cast(~mask, logits).sum(-1)
    factor = xp.clip(num_outside % num_classes, None, 1) * (num_classes - 1) / xp.clip(num_outside, 1)
    return xp, xp.run(marginal, logits, mask, None), factor


def exp_loss(logits: Array, mask: Array) -> Array:
    r"""The EXP loss, which weighs most the examples whose set has little probability.

    .. math:: \ell = \frac{K - 1}{K - |S|} \exp\Big(-\sum_{j \in S} p_j\Big)

    Args:
        logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``. A full set says nothing, and has loss 0.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Feng et al., "Learning with Multiple Complementary Labels", ICML 2020. The factor is that of the authors' code.

    Example:
        >>> exp_loss(np.zeros((1, 2)), np.array([[True, False]])).round(4)
        array([0.6065])
    """
    xp, set_loss, factor = _set_loss_and_factor(logits, mask)
    return factor * xp.exp(-xp.exp(-set_loss))


def log_loss(logits: Array, mask: Array) -> Array:
    r"""The LOG loss: :func:`cc_loss` with the factor, arguments and shapes of :func:`exp_loss`.

    .. math:: \ell = -\frac{K - 1}{K - |S|} \log \sum_{j \in S} p_j

    References:
        Feng et al., "Learning with Multiple Complementary Labels", ICML 2020.

    Example:
        >>> log_loss(np.zeros((1, 3)), np.array([[True, True, False]])).round(4)
        array([0.8109])
    """
    _, set_loss, factor = _set_loss_and_factor(logits, mask)
    return factor * set_loss
