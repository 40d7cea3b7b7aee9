"""DIRK: distillation from a rectified teacher."""

from pllkit._backend import HIDDEN, LOWEST, Array, Backend, has_kernel
from pllkit.functional._inputs import check_setting, read_constant, read_logits, read_mask
from pllkit.functional._sets import hide, restricted_softmax
from pllkit.functional._terms import cross_entropy


@has_kernel("ranked")
def _ranked(xp: Backend, logits: Array, mask: Array) -> Array:
    """The rectified target, as one softmax.

    The logits off the set all move by one amount: their best lands ``-log P(S)`` below the worst on the set.
    """
    inside, outside = xp.cast(mask, logits), xp.cast(~mask, logits)
    on_set = xp.clip(xp.dot(xp.softmax(logits), inside), None, 1)
    logits = xp.clip(logits, LOWEST)
    best_off = xp.clip_(xp.max(xp.add_product(logits, inside, HIDDEN)), LOWEST / 2)  # classes at -inf stay out
    worst_on = xp.min(xp.add_product(logits, outside, -HIDDEN))
    landing = xp.clip_(worst_on + xp.log(on_set), HIDDEN)
    moved = xp.add_product_(xp.add_product_(logits, outside, -best_off), outside, landing)
    return xp.multiply_(xp.softmax(moved), xp.cast(worst_on < -LOWEST, logits))


def _with_mass(xp: Backend, logits: Array, inside: Array, candidate_mass: float) -> Array:
    off = hide(xp, logits, inside)
    rest = xp.cast(xp.max(off) > LOWEST, logits) * xp.max(inside) * (1 - candidate_mass)
    return restricted_softmax(xp, logits, 1 - inside) * (1 - rest) + xp.softmax(off) * rest


def _rectified(xp: Backend, logits: Array, mask: Array, candidate_mass: float | None) -> Array:
    mask = read_mask(xp, mask, logits)
    if candidate_mass is None:
        return xp.run_without_gradient(_ranked, logits, mask)
    check_setting("candidate_mass", candidate_mass, 0, 1, "(]")
    return _with_mass(xp, logits, xp.cast(mask, logits), candidate_mass)


def rectify(teacher_logits: Array, mask: Array, *, candidate_mass: float | None = None) -> Array:
    r"""Reweight a teacher's probabilities so that every candidate ranks above every non-candidate.

    With :math:`t` the teacher's softmax, and :math:`c` and :math:`n` its renormalisations on and off the set:

    .. math:: \tilde t = \gamma c + (1 - \gamma) n, \qquad \gamma = \frac{\max n}{\max n + \min_{j \in S} t_j}

    Args:
        teacher_logits: Unnormalised scores, shape ``[..., K]``.
        mask: True for each candidate, shape ``[..., K]``.
        candidate_mass: Fixes :math:`\gamma`, in (0, 1], and gives up the promise on ranks.

    Returns:
        Probabilities without gradient, shape ``[..., K]``. A full set keeps :math:`t`; an empty one is all zeros.

    References:
        Wu, Wang and Zhang, "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning", AAAI 2024.

    Example:
        >>> rectify(np.log([0.1, 0.3, 0.6]), np.array([True, True, False])).round(3)
        array([0.227, 0.682, 0.091])
    """
    xp, logits = read_logits(teacher_logits, "teacher_logits")
    return xp.constant(_rectified(xp, xp.constant(logits), mask, candidate_mass))


def dirk_loss(logits: Array, teacher_logits: Array, mask: Array, *, candidate_mass: float | None = None) -> Array:
    r"""Cross-entropy against the teacher's rectified probabilities :math:`\tilde t` (see :func:`rectify`).

    .. math:: \ell = -\sum_j \tilde t_j \log \mathrm{softmax}(z)_j

    Args:
        logits: The student's unnormalised scores, shape ``[..., K]``.
        teacher_logits: The teacher's, shape ``[..., K]``. They get no gradient.
        mask: True for each candidate, shape ``[..., K]``.
        candidate_mass: As in :func:`rectify`.

    Returns:
        One loss per example, shape ``[...]``.

    References:
        Wu, Wang and Zhang, "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning", AAAI 2024.

    Example:
        >>> dirk_loss(np.zeros((1, 3)), np.log([[0.1, 0.3, 0.6]]), np.array([[True, True, False]])).round(4)
        array([1.0986])
    """
    xp, logits = read_logits(logits)
    teacher_logits = read_constant(xp, "teacher_logits", teacher_logits, logits)
    return xp.run(cross_entropy, logits, _rectified(xp, teacher_logits, mask, candidate_mass))
