"""PLCR and the FREDIS objective: consistency across augmented views."""

from pllkit._backend import Array, Backend
from pllkit.functional._inputs import check_setting, read_constant, read_views
from pllkit.functional._sets import is_one, minus_entropy, nonempty, restricted_softmax
from pllkit.functional._terms import first_two_sided, two_sided


def _read_weights(
    xp: Backend, outside: Array, confidence: Array, consistency_weight: Array, complement_weight: Array
) -> tuple[Array, Array, Array]:
    """Return the weights of ``two_sided``, and the offset that makes it a KL divergence. Uses up ``outside``."""
    keep, confidence = nonempty(xp, outside), read_constant(xp, "confidence", confidence, outside)
    if not xp.surely_above(keep, 0):
        confidence, outside = confidence * keep, xp.multiply_(outside, keep)
    offset = minus_entropy(xp, confidence)
    if not is_one(consistency_weight):
        confidence, offset = confidence * consistency_weight, offset * consistency_weight
    return confidence, outside if is_one(complement_weight) else outside * complement_weight, offset


def plcr_loss(view_logits: Array, mask: Array, confidence: Array, *, consistency_weight: float = 1.0) -> Array:
    r"""Push the first view away from the non-candidates, and pull every view towards the confidence.

    .. math:: \ell = -\sum_{j \notin S} \log(1 - p_{0j}) + \lambda \sum_v \mathrm{KL}(w \,\|\, p_v)

    Args:
        view_logits: Unnormalised scores, shape ``[V, ..., K]``, with the weakly augmented view first.
        mask: True for each candidate, shape ``[..., K]``.
        confidence: :math:`w`, shape ``[..., K]``: even over the set at first, then :func:`view_consensus`.
        consistency_weight: :math:`\lambda`. The authors ramp it from 0 to 1 over the first half of the run.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Wu, Wang and Zhang, "Revisiting Consistency Regularization for Deep Partial Label Learning", ICML 2022.
        As in the authors' code, the sum includes the first view.

    Example:
        >>> plcr_loss(np.zeros((3, 1, 2)), np.array([[True, False]]), np.array([[1.0, 0.0]])).round(4)  # 4 log 2
        array([2.7726])
    """
    check_setting("consistency_weight", consistency_weight)
    xp, logits, outside = read_views(view_logits, mask)
    target, against, offset = _read_weights(xp, outside, confidence, consistency_weight, 1.0)
    return xp.add_product(xp.run(first_two_sided, logits, target, against), offset, len(logits))


def fredis_loss(
    view_logits: Array,
    mask: Array,
    confidence: Array,
    *,
    consistency_weight: float = 1.0,
    complement_weight: float = 0.1,
    temperature: float = 1.0,
) -> Array:
    r"""The training objective of FREDIS, with :math:`p_v = \mathrm{softmax}(z_v / T)`.

    .. math:: \ell = \sum_v \Big[ \lambda \, \mathrm{KL}(w \,\|\, p_v) - \alpha \sum_{j \notin S} \log(1 - p_{vj}) \Big]

    Args:
        view_logits: Unnormalised scores, shape ``[V, ..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        confidence: :math:`w`, shape ``[..., K]``: even over the set at first, then :func:`view_consensus`.
        consistency_weight: :math:`\lambda`. The authors mostly use 10, which scales the learning rate alike.
        complement_weight: :math:`\alpha`. The authors tune it from 0.001 to 10.
        temperature: :math:`T`. The authors tune it from 0.8 to 10.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Qiao et al., "FREDIS: A Fusion Framework of Refinement and Disambiguation for Unreliable Partial Label
        Learning", ICML 2023.

    Example:
        >>> fredis_loss(np.zeros((3, 1, 2)), np.array([[True, False]]), np.array([[1.0, 0.0]])).round(4)  # 3.3 log 2
        array([2.2874])
    """
    check_setting("consistency_weight", consistency_weight)
    check_setting("complement_weight", complement_weight)
    check_setting("temperature", temperature, ends="()")
    xp, logits, outside = read_views(view_logits, mask)
    if not is_one(temperature):
        logits = (logits - xp.constant(xp.max(logits))) / temperature  # shifted, so that large logits keep their digits
    target, against, offset = _read_weights(xp, outside, confidence, consistency_weight, complement_weight)
    return xp.add_product(xp.run(two_sided, logits, target, against).sum(0), offset, len(logits))


def view_consensus(view_logits: Array, mask: Array, *, temperature: float = 1.0) -> Array:
    r"""The geometric mean of the views' probabilities, normalised on the candidate set.

    .. math:: w_j \propto [j \in S] \prod_v \mathrm{softmax}(z_v / T)_j^{1/V}

    Args:
        view_logits: Unnormalised scores, shape ``[V, ..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        temperature: :math:`T`.

    Returns:
        Probabilities without gradient, shape ``[..., K]``. A row with no candidate is all zeros.

    References:
        Wu, Wang and Zhang, "Revisiting Consistency Regularization for Deep Partial Label Learning", ICML 2022.

    Example:
        >>> view_consensus(np.array([[2.0, 0.0, 9.0], [0.0, 2.0, 9.0]]), np.array([True, True, False]))
        array([0.5, 0.5, 0. ])
    """
    check_setting("temperature", temperature, ends="()")
    xp, logits, outside = read_views(view_logits, mask)
    mean = xp.divide_(xp.constant(logits).sum(0), len(logits) * temperature)
    return restricted_softmax(xp, xp.constant(mean), outside)
