"""Scores for predictions and for candidate sets."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, backend_of, to_numpy
from pllkit._checks import (
    check_count,
    check_labelled_probs,
    check_number,
    check_probs,
    check_shape,
    first_few,
    in_class_order,
    row_blocks,
)
from pllkit.candidates import CandidateSet, parse_mask
from pllkit.functional import NUM_BINS, SUREST_SHARE, candidate_posterior, evidence, missing_rate_of, tally


def _blocks(name: str, scores: Array, candidates: Array) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
    """Yield scores and masks of the rows that have a candidate, a block at a time."""
    table = to_numpy(in_class_order(name, scores, getattr(candidates, "classes", ())))
    if table.ndim > 2:  # tokens or pixels, each with a set
        if not isinstance(candidates, CandidateSet):
            check_shape("candidates", to_numpy(candidates).shape, table.shape)
            candidates = to_numpy(candidates).reshape(-1, table.shape[-1])
        table = table.reshape(-1, table.shape[-1])
    rows = candidates._rows if isinstance(candidates, CandidateSet) else parse_mask(candidates, None)[0]
    check_shape(name, table.shape, (rows.num_rows, rows.width))
    labelled = np.flatnonzero(rows.sizes)
    if not labelled.size:
        raise ValueError("candidates has no row with a candidate, so there is nothing to score.")
    for block in row_blocks(len(labelled), rows.width):
        part = table[labelled[block]].astype(np.float64)
        bad = ~np.isfinite(part.max(1))
        if bad.any():
            raise ValueError(f"{name} holds NaN or infinity in rows {first_few(labelled[block][bad])}.")
        yield part, rows.dense(labelled[block])


def _at_prediction(scores: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    return np.take_along_axis(values, scores.argmax(1, keepdims=True), 1)


def covering_rate(scores: Array, candidates: Array) -> float:
    r"""The share of rows whose predicted label is a candidate. It needs no true labels.

    .. math:: \frac1N \sum_i [\arg\max_j z_{ij} \in S_i]

    Where the sets hold the true label it bounds accuracy from above; a full set always scores 1. On a model's guesses
    it rewards copying that model, and can rank the better of two models lower.

    Args:
        scores: Logits or probabilities, shape ``[..., K]``.
        candidates: The sets of those rows.

    References:
        Wang et al., "Realistic Evaluation of Deep Partial-Label Learning Algorithms", ICLR 2025.

    Example:
        >>> covering_rate([[2.0, 1.0], [2.0, 1.0]], [[1, 0], [0, 1]])
        0.5
    """
    blocks = _blocks("scores", scores, candidates)
    return float(np.concatenate([_at_prediction(part, mask) for part, mask in blocks]).mean())


def approximated_accuracy(logits: Array, candidates: Array) -> float:
    r"""The model's own belief, given the set, that its prediction is right. It needs no true labels.

    .. math:: \frac1N \sum_i \mathrm{softmax}_{S_i}(z_i)_{\hat y_i}, \qquad \hat y_i = \arg\max_j z_{ij}

    It assumes calibrated probabilities, and so rewards overconfidence.

    Args:
        logits: Unnormalised scores or log-probabilities, shape ``[N, K]``.
        candidates: The sets of those rows.

    References:
        Wang et al., "Realistic Evaluation of Deep Partial-Label Learning Algorithms", ICLR 2025.

    Example:
        >>> round(approximated_accuracy(np.log([[0.6, 0.2, 0.2]]), [[1, 1, 0]]), 4)
        0.75
    """
    blocks = _blocks("logits", logits, candidates)
    return float(
        np.concatenate([_at_prediction(part, candidate_posterior(part, mask)) for part, mask in blocks]).mean()
    )


def calibration_bins(probs: Array, labels: Array, num_bins: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """For each bin of confidence: its rows, their summed confidence, and how many of them are right."""
    table, truth = check_labelled_probs(probs, labels)
    if not len(table):
        raise ValueError("probs has no rows, so there is nothing to score.")
    right = table.argmax(1) == truth
    confidence = table.max(1).astype(np.float64)
    bins = np.clip(np.ceil(confidence * check_count("num_bins", num_bins)).astype(int) - 1, 0, num_bins - 1)
    rows, sure, correct = (np.bincount(bins, weights, num_bins) for weights in (None, confidence, right))
    return rows, sure, correct


def expected_calibration_error(probs: Array, labels: Array, *, num_bins: int = 15) -> float:
    r"""The gap between confidence and accuracy, averaged over bins of equal width in confidence.

    .. math:: \sum_b \frac{N_b}{N} \, \big|\mathrm{accuracy}_b - \mathrm{confidence}_b\big|

    Args:
        probs: Probabilities, shape ``[N, K]``.
        labels: True class ids, shape ``[N]``.
        num_bins: Number of bins. Each includes its upper edge.

    References:
        Guo et al., "On Calibration of Modern Neural Networks", ICML 2017.

    Example:
        >>> expected_calibration_error([[0.75, 0.25], [0.75, 0.25]], [0, 1])
        0.25
    """
    rows, sure, correct = calibration_bins(probs, labels, num_bins)
    return float(np.abs(sure - correct).sum() / rows.sum())


class Ambiguity(NamedTuple):
    """The result of :func:`ambiguity`.

    Example:
        >>> Ambiguity(missing=2, false=5).total
        7
    """

    missing: int
    """Rows whose set lacks the true label."""
    false: int
    """Candidates that are not the true label, over all rows."""

    @property
    def total(self) -> int:
        """The sum of the two."""
        return self.missing + self.false

    def __str__(self) -> str:
        return f"{self.missing} true labels missing, {self.false} false candidates"


def ambiguity(candidates: Array, labels: Array) -> Ambiguity:
    r"""Count what is wrong with the sets, given the true labels.

    .. math:: \text{missing} = \sum_i [y_i \notin S_i], \qquad \text{false} = \sum_i |S_i \setminus \{y_i\}|

    Args:
        candidates: The sets, each with at least one candidate.
        labels: The true class of each row, by name or id, shape ``[N]``.

    References:
        Qiao et al., "FREDIS: A Fusion Framework of Refinement and Disambiguation for Unreliable Partial Label
        Learning", ICML 2023.

    Example:
        >>> print(ambiguity([[1, 1, 0], [0, 1, 1]], [0, 0]))
        1 true labels missing, 3 false candidates
    """
    sets = CandidateSet(candidates)
    present = int(sets.contains(labels).sum())
    return Ambiguity(len(sets) - present, int(sets.sizes.sum()) - present)


class NoiseEstimate(NamedTuple):
    """The result of :func:`estimate_noise`.

    Example:
        >>> missing_rate, flip_rate = NoiseEstimate(0.3, 0.1)
    """

    missing_rate: float
    """The share of sets that lack the true label."""
    flip_rate: float
    """The chance of each wrong label being a candidate."""


def estimate_noise(probs: Array, candidates: Array, *, surest_share: float = SUREST_SHARE) -> NoiseEstimate:
    r"""Estimate the rates of :func:`~pllkit.corruption.unreliable` without true labels.

    The missing rate :math:`r` is the share of predictions outside their set, among the 30% of rows where the model is
    surest. It is at most those rows' mean confidence, and at most 0.9. Full sets do not count. Then

    .. math:: q = (\text{mean } |S| - 1) / (K - 1 - r)

    The estimate sinks once a network has memorised its rows: use an early or averaged model on large data, and
    out-of-fold probabilities on small data. It is too high if the model is often wrong even where it is surest.

    Args:
        probs: The model's probabilities, not a posterior given the sets, shape ``[N, K]``.
        candidates: The sets as first given.
        surest_share: In place of those 30%. More rows give a steadier estimate, but more of the model's own errors.

    References:
        pllkit's own.

    Example:
        >>> from pllkit.corruption import unreliable
        >>> labels = np.arange(100_000) % 10
        >>> sets = unreliable(labels, 10, missing_rate=0.3, flip_rate=0.2, seed=0)
        >>> [round(rate, 2) for rate in estimate_noise(np.eye(10)[labels], sets)]
        [0.3, 0.2]
    """
    table = to_numpy(in_class_order("probs", probs, getattr(candidates, "classes", ())))
    xp, totals, sizes = backend_of(table), 0.0, []
    for part, mask in _blocks("probs", table, candidates):
        for rows in row_blocks(len(part), NUM_BINS):
            totals = totals + tally(xp, evidence(xp, part[rows], mask[rows]))
        sizes.append(mask.sum(1))
    check_probs("probs", table, finite=False)
    missing_rate = float(missing_rate_of(xp, totals, check_number("surest_share", surest_share, 0, 1, "(]")))
    flip_rate = (np.concatenate(sizes).mean() - 1) / max(table.shape[1] - 1 - missing_rate, 1e-9)
    return NoiseEstimate(missing_rate, min(float(flip_rate), 1.0))
