"""DIRK: distillation from a rectified teacher."""

from pllkit._backend import HIDDEN, LOWEST, Array, Backend
from pllkit.functional._inputs import check_setting, read_constant, read_logits, read_outside
from pllkit.functional._terms import cross_entropy


def _rectified(xp: Backend, logits: Array, outside: Array, candidate_mass: float | None) -> Array:
    logits = xp.clip(logits, LOWEST)
    on, off = xp.add_product(logits, outside, HIDDEN), xp.add_product(logits, 1 - outside, HIDDEN)
    on_probs, off_probs = xp.softmax(on), xp.softmax(off)
    on_top, off_top = xp.max(on), xp.max(off)
    # `rest` is the mass off the set, per unit of mass on it.
    if candidate_mass is None:
        # It equals min(t on the set) / max(n). Each side's log-sum-exp is its top logit - log(its top probability).
        on_peak, off_peak = xp.max(on_probs), xp.max(off_probs)
        peak_ratio = on_peak / off_peak
        set_probability = xp.sigmoid((on_top - off_top) - xp.log(peak_ratio))
        lowest = xp.min(xp.add_product(logits, outside, -HIDDEN))
        rest = set_probability * peak_ratio * xp.exp(xp.clip(lowest - on_top, None, 0))
    else:
        rest = (1 - candidate_mass) / candidate_mass
    rest = xp.cast(off_top > LOWEST, logits) * rest  # none for a full set, or if the teacher rules all others out
    return xp.add_product(on_probs, off_probs, rest) * (xp.cast(on_top >= LOWEST, logits) / (1 + rest))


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
    if candidate_mass is not None:
        check_setting("candidate_mass", candidate_mass, 0, 1, "(]")
    xp, logits = read_logits(teacher_logits, "teacher_logits")
    return _rectified(xp, xp.constant(logits), read_outside(xp, mask, logits), candidate_mass)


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
    return xp.run(cross_entropy, logits, rectify(teacher_logits, mask, candidate_mass=candidate_mass))
