"""CroSel: which rows a network is sure of, and the targets of its consistency term."""

from pllkit._backend import Array, Backend
from pllkit.functional._proden import candidate_posterior


def stable_rows(xp: Backend, top_labels: Array, top_probs: Array, mask: Array, threshold: float) -> Array:
    """Return which rows had one candidate on top in all passes ``[T, N]``, and above ``threshold`` on average."""
    steady = (top_labels == top_labels[0]).all(0)
    return steady & xp.pick(mask, top_labels[0][:, None])[:, 0] & (top_probs.mean(0) > threshold)


def crossed_targets(xp: Backend, weak_logits: Array, strong_logits: Array, mask: Array) -> Array:
    """Return ``[2B, K]``: the targets of the weak views, then of the strong ones. Each is the other view's belief."""
    return xp.concat([candidate_posterior(strong_logits, mask), candidate_posterior(weak_logits, mask)], 0)
