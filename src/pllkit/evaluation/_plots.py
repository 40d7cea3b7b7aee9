"""The papers' diagnostic plots. None of them touches ``pyplot``, so they work without a display."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pllkit import metrics
from pllkit._backend import to_numpy
from pllkit.candidates import CandidateSet


def _canvas(ax: Axes | None) -> tuple[Figure, Axes]:
    if ax is None:
        ax = Figure(figsize=(5, 3.8), layout="constrained").subplots()
    figure = ax.figure.figure  # the root, if the axes are in a subfigure
    return figure, ax


def plot_ambiguity(rounds: Iterable[CandidateSet], labels: Any, *, ax: Axes | None = None) -> Figure:
    """Plot the missing true labels and the false candidates after each round of an updater.

    Args:
        rounds: The sets as first given, then ``updater.candidates`` after each step.
        labels: The true class of each row, by name or id.
        ax: Axes to draw on. By default a new figure is made.

    Example:
        >>> rounds = [CandidateSet.from_lists([[0, 1], [0]]), CandidateSet.from_lists([[0], [1]])]
        >>> figure = plot_ambiguity(rounds, [0, 1])
        >>> [(line.get_label(), line.get_ydata().tolist()) for line in figure.axes[0].lines]
        [('false candidates', [2, 0]), ('missing true labels', [1, 0])]
    """
    if isinstance(rounds, CandidateSet):
        raise TypeError("rounds must be a list with one CandidateSet for each round, got a single one.")
    rounds = list(rounds)
    if not rounds or any(hasattr(sets, "added") for sets in rounds):
        raise ValueError("rounds must hold one or more candidate sets: keep updater.candidates after each step.")
    counts = np.array([metrics.ambiguity(sets, labels) for sets in rounds])
    figure, ax = _canvas(ax)
    ax.plot(counts[:, 1], marker="o", markersize=4, label="false candidates")
    ax.plot(counts[:, 0], marker="s", markersize=4, label="missing true labels")
    ax.set(xlabel="round", ylabel="count", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return figure


def plot_reliability(probs: Any, labels: Any, *, num_bins: int = 15, ax: Axes | None = None) -> Figure:
    """Plot accuracy against confidence, with the :func:`~pllkit.metrics.expected_calibration_error`.

    A bar below the diagonal shows overconfidence. A dot marks each bin's mean confidence, with an area that follows
    its share of the rows.

    Args:
        probs: Probabilities, shape ``[N, K]``.
        labels: True class ids, shape ``[N]``.
        num_bins: Number of bins of equal width.
        ax: Axes to draw on. By default a new figure is made.

    Example:
        >>> plot_reliability([[0.75, 0.25], [0.75, 0.25]], [0, 1]).axes[0].get_title()
        'calibration error 25.0%'
    """
    rows, sure, correct = metrics.calibration_bins(probs, labels, num_bins)
    error = metrics.expected_calibration_error(probs, labels, num_bins=num_bins)
    used = np.flatnonzero(rows)
    accuracy = correct[used] / rows[used]
    figure, ax = _canvas(ax)
    ax.bar(used / num_bins, accuracy, 1 / num_bins, align="edge", color="lightsteelblue", edgecolor="white")
    ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    ax.scatter(sure[used] / rows[used], accuracy, 8 + 300 * rows[used] / rows.sum(), zorder=3, clip_on=False)
    ax.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    ax.set_title(f"calibration error {error:.1%}", pad=10)
    return figure


def plot_thresholds(
    refine_thresholds: Iterable[float], remove_thresholds: Iterable[float], accuracy: Any, *, ax: Axes | None = None
) -> Figure:
    """Plot accuracy against the two starting thresholds of :class:`~pllkit.updaters.FredisUpdater`, as a heat map.

    Args:
        refine_thresholds: The ``R`` values tried.
        remove_thresholds: The ``C`` values tried.
        accuracy: The result of each pair, from 0 to 1, shape ``[R, C]``. NaN leaves a cell blank.
        ax: Axes to draw on. By default a new figure is made.

    Example:
        >>> figure = plot_thresholds([0.001, 0.01], [0.5, 0.9], [[0.90, 0.88], [0.91, 0.89]])
        >>> [text.get_text() for text in figure.axes[0].texts]
        ['90.0', '88.0', '91.0', '89.0']
    """
    refine, remove = ([f"{value:g}" for value in values] for values in (refine_thresholds, remove_thresholds))
    table = to_numpy(accuracy).astype(float)
    if table.shape != (len(refine), len(remove)):
        raise ValueError(
            f"accuracy has shape {list(table.shape)}, expected {[len(refine), len(remove)]}: a row for each refine"
            " threshold and a column for each remove threshold."
        )
    if np.isnan(table).all() or (table < 0).any() or (table > 1).any():
        raise ValueError("accuracy must hold shares from 0 to 1; divide percentages by 100.")
    figure, ax = _canvas(ax)
    image = ax.imshow(100 * table, origin="lower", aspect="auto", cmap="Blues")
    figure.colorbar(image, ax=ax, label="accuracy (%)")
    for row, column in np.argwhere(~np.isnan(table)):
        value = 100 * table[row, column]
        colour = "white" if np.asarray(image.norm(value)) > 0.6 else "black"
        ax.text(column, row, f"{value:.1f}", ha="center", va="center", color=colour)
    ax.set_xticks(range(len(remove)), remove)
    ax.set_yticks(range(len(refine)), refine)
    ax.set(xlabel="remove_threshold", ylabel="refine_threshold")
    return figure
