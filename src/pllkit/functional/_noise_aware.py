"""The noise-aware loss: the likelihood of a candidate set that may lack the true label."""

from pllkit._backend import Array, Backend
from pllkit.functional._inputs import check_setting, read_logits, read_mask
from pllkit.functional._terms import marginal, weigh


def check_rates(missing_rate: float, flip_rate: float | None, max_weight: float) -> None:
    check_setting("missing_rate", missing_rate, 0, 1)
    check_setting("max_weight", max_weight, ends="(]")
    if flip_rate is not None:
        check_setting("flip_rate", flip_rate, 0, 1)


def _likelihood(
    logits: Array, mask: Array, missing_rate: float, flip_rate: float | None, max_weight: float
) -> tuple[Backend, Array, Array, Array]:
    """Return the backend, the logits, the mask, and each row's weight for the other classes."""
    check_rates(missing_rate, flip_rate, max_weight)
    xp, logits = read_logits(logits)
    mask = read_mask(xp, mask, logits)
    size, num_classes = xp.sum(xp.cast(mask, logits)), logits.shape[-1]
    odds = missing_rate / (1 - missing_rate)
    if flip_rate is None:
        weight = size * odds / xp.clip_(num_classes - size, 1)
    else:
        weight = size * (odds / (max(num_classes - 1, 1) * (1 - flip_rate)))
    return xp, logits, mask, xp.clip(weight, None, max_weight)


def noise_aware_loss(
    logits: Array, mask: Array, *, missing_rate: float, flip_rate: float | None = None, max_weight: float = 0.8
) -> Array:
    r"""Negative log-likelihood of a candidate set that may lack the true label.

    .. math:: \ell = -\log \Big( \sum_{j \in S} p_j + e \sum_{j \notin S} p_j \Big)

    With :math:`r` the missing rate, :math:`e = r |S| / ((K - |S|)(1 - r))`, which is exact when a missing label
    was swapped for a random one. Given a flip rate :math:`q`, :math:`e = r |S| / ((K - 1)(1 - r)(1 - q))`, which is
    exact for :func:`~pllkit.corruption.unreliable`. At :math:`r = 0` this is :func:`cc_loss`.

    Args:
        logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        missing_rate: The share of sets that lack the true label, in [0, 1). A learnt one gets no gradient at 0.
        flip_rate: The chance of each wrong label being a candidate, if known.
        max_weight: A cap on :math:`e`. For large sets it passes 1, and a candidate would count against itself.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        pllkit's own. The softened mask has the shape of ALIM's (Xu et al., NeurIPS 2023).

    Example:
        >>> logits, mask = np.array([[0.0, 0.0, 50.0]]), np.array([[True, False, False]])
        >>> noise_aware_loss(logits, mask, missing_rate=0.2).round(4)  # -log(1/8), where CC gives 50
        array([2.0794])
    """
    xp, *arguments = _likelihood(logits, mask, missing_rate, flip_rate, max_weight)
    return xp.run(marginal, *arguments)


def noise_aware_posterior(
    logits: Array, mask: Array, *, missing_rate: float, flip_rate: float | None = None, max_weight: float = 0.8
) -> Array:
    r"""The belief about the true label, given both the model and the set.

    .. math:: q_j \propto p_j \, \big([j \in S] + e \, [j \notin S]\big)

    The arguments and :math:`e` are those of :func:`noise_aware_loss`, whose gradient is :math:`p - q`. Compute it
    against the sets as first given, since the rates describe those.

    Returns:
        Probabilities without gradient, shape ``[..., K]``. A row with no candidate is all zeros.

    References:
        pllkit's own.

    Example:
        >>> noise_aware_posterior(np.zeros(3), np.array([True, False, False]), missing_rate=0.2)
        array([0.8, 0.1, 0.1])
    """
    xp, logits, mask, weight = _likelihood(logits, mask, missing_rate, flip_rate, max_weight)
    _, weighted = weigh(xp, xp.constant(logits), mask, xp.constant(weight))
    return xp.multiply_(xp.softmax(weighted), xp.max(xp.cast(mask, logits)))
