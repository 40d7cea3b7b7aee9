"""Tells labels that are wrong at random from predictions that are merely weak.

Both make a prediction miss the labels. But a weak prediction misses less often the surer it is, at just the rate that
its probabilities say, while a label that slipped is missed however sure the prediction is.
"""

import numpy as np

from pllkit.labels._tables import Ids, Table, softmax

SLIPS = np.linspace(0.001, 0.9, 60, dtype=np.float32)
_POWERS = 2 ** np.arange(-2, 4.1, 0.5, dtype=np.float32)  # a prediction may be too sure, or too unsure
_INTERVAL_NATS = 2.0  # the likelihood falls by this much at the ends of a 95% interval
# Of the prediction's misses. On true labels, hard rows pass for slips in up to a quarter of them.
_CLEAR_SHARE = 1 / 3
_NEARLY = 0.9  # a prediction must do nearly as well as the commonest label


def slip_profile(logits: Table, ratios: Table) -> Table:
    """The log-likelihood of some rows' sets for each of ``SLIPS``, with the ``logits`` at their best temperature.

    Args:
        ratios: ``[n, K]``: how much likelier each row's set is if it came from that class, than if it slipped.
    """
    best = np.full(len(SLIPS), -np.inf, np.float32)
    for power in _POWERS:
        explained = np.einsum("nk,nk->n", softmax(power * logits), ratios)[:, None]
        best = np.maximum(best, np.log((1 - SLIPS) * explained + SLIPS).sum(0))
    return best


def _profile_of_labels(logits: Table, labels: Ids) -> Table:
    num_classes = logits.shape[1]
    return slip_profile(logits, np.float32(num_classes) * (labels[:, None] == np.arange(num_classes)))


def _lower_end(profile: Table, nats: float) -> float:
    return float(SLIPS[np.argmax(profile >= profile.max() - nats)] - SLIPS[0])


def least_slip(logits: Table, labels: Ids, nats: float = _INTERVAL_NATS) -> float:
    """The lower end of an interval for the share of these single labels that were drawn at random."""
    return _lower_end(_profile_of_labels(logits, labels), nats)


def err_at_random(logits: Table, labels: Ids, nats: float = _INTERVAL_NATS) -> bool:
    """Whether a held-out prediction clearly predicts the labels, and random errors account for where it misses."""
    if not len(labels):
        return False
    num_classes = logits.shape[1]
    hit_rate = (logits.argmax(1) == labels).mean()
    if hit_rate < _NEARLY * np.bincount(labels).max() / len(labels):
        return False
    profile = _profile_of_labels(logits, labels)
    wrong_if_slipped = 1 - 1 / num_classes
    least_wrong = wrong_if_slipped * _lower_end(profile, nats)
    likeliest_wrong = wrong_if_slipped * SLIPS[profile.argmax()]
    # Labels that are hardly right more often than by chance may just lean on the features, as a sentiment on a topic.
    most_wrong = 1 - 2 / max(num_classes, 3)
    return bool(least_wrong > _CLEAR_SHARE * (1 - hit_rate) and likeliest_wrong < most_wrong)
