"""SoLar: targets that follow the class shares, by optimal transport. Tables are ``[B, K]``."""

from pllkit._backend import LOWEST, Array, Backend
from pllkit.functional._selection import group_weights
from pllkit.functional._sets import TINY, hide, nonempty, restricted_softmax
from pllkit.functional._terms import cross_entropy


def transport_target(
    xp: Backend, logits: Array, outside: Array, earlier: Array, prior: Array, power: float, iterations: int
) -> Array:
    """Scale the candidates' probabilities, raised to ``power``, so that rows sum to 1 and columns follow ``prior``.

    ``earlier``, ``[M, K]``, holds the probabilities of earlier rows on their sets. They share in the columns' totals,
    unless they are all zeros. A class that is nobody's candidate is left out.
    """
    log_plan = power * xp.clip(xp.concat([xp.log_softmax(xp.constant(logits)), xp.log(earlier)], 0), LOWEST)
    barred = xp.concat([outside, xp.cast(earlier == 0, outside)], 0)
    log_prior = xp.log(xp.clip(prior, TINY))
    for _ in range(iterations):  # Sinkhorn's steps, on logarithms: the powers themselves underflow
        log_plan = xp.log_softmax(hide(xp, log_plan, barred).T).T + log_prior
        log_plan = xp.log_softmax(hide(xp, log_plan, barred))
    return restricted_softmax(xp, log_plan[: len(logits)], outside)


def select_by_class(xp: Backend, logits: Array, target: Array, prior: Array, share: float, threshold: float) -> Array:
    """Return whether each row's target is trusted, ``[B]``. A row whose target is all zeros is not.

    A class takes the rows with the smallest loss among those that it leads: ``share`` of as many as ``prior`` expects,
    rounded up, and at least one. A row that the model agrees with beyond ``threshold`` is trusted too.
    """
    logits, present = xp.constant(logits), target.sum(-1) > 0
    losses, labels, place = cross_entropy(xp, logits, target), xp.argmax(target)[:, 0], xp.arange(len(target), target)
    better = (losses < losses[:, None]) | ((losses == losses[:, None]) & (place < place[:, None]))
    rank = (better & present & (labels == labels[:, None])).sum(-1)
    quota = share * xp.cast(present, prior).sum() * prior[labels]
    agreed = (target * xp.softmax(logits)).sum(-1) > threshold
    return present & ((rank == 0) | (rank < quota) | agreed)


def solar_loss(
    xp: Backend,
    logits: Array,
    strong_logits: Array,
    outside: Array,
    confidence: Array,
    target: Array,
    selected: Array,
    weight: float,
) -> Array:
    """Return ``[B]`` losses whose mean is SoLar's, but for its mixup term.

    That is ``weight`` times both views' mean loss on the ``selected`` rows' targets, and the rest of the weight times
    the other rows' mean loss on their confidence.
    """
    present, selected = nonempty(xp, outside)[:, 0], xp.cast(selected, logits)
    on_target = xp.run(cross_entropy, logits, target) + xp.run(cross_entropy, strong_logits, target)
    on_confidence = xp.run(cross_entropy, logits, confidence)
    return (
        weight * group_weights(xp, selected, present) * on_target
        + (1 - weight) * group_weights(xp, 1 - selected, present) * on_confidence
    )
