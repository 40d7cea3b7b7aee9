import numpy as np
import pytest
from matplotlib.figure import Figure

from pllkit import CandidateSet, FredisUpdater
from pllkit.evaluation import plot_ambiguity, plot_reliability, plot_thresholds

SETS = CandidateSet.from_lists([["a", "b"], ["b", "c"]])


def test_ambiguity_follows_an_updater():
    updater = FredisUpdater(SETS, remove_threshold=0.5)
    updater.step([[0.05, 0.05, 0.9], [0.05, 0.5, 0.45]])
    false, missing = plot_ambiguity([SETS, updater.candidates], ["c", "b"]).axes[0].lines
    assert (false.get_ydata().tolist(), missing.get_ydata().tolist()) == ([3, 1], [1, 0])
    with pytest.raises(ValueError, match=r"keep updater\.candidates"):
        plot_ambiguity(updater.history, ["c", "b"])


def test_reliability_has_a_bar_for_each_bin_with_rows_on_the_given_axes(tmp_path):
    figure = Figure()
    ax = figure.subplots(1, 2)[1]
    assert plot_reliability([[0.6, 0.4], [0.6, 0.4], [0.1, 0.9]], [0, 1, 1], num_bins=4, ax=ax) is figure
    assert [(bar.get_x(), bar.get_height()) for bar in ax.patches] == [(0.5, 0.5), (0.75, 1.0)]
    assert ax.get_title() == "calibration error 10.0%"
    figure.savefig(tmp_path / "plot.png")


def test_thresholds_leave_untried_pairs_blank():
    ax = plot_thresholds([0.01, 0.6], [0.5, 0.7, 0.9], [[0.9, 0.8, 0.7], [np.nan, 0.6, 0.5]]).axes[0]
    assert {text.get_position(): text.get_text() for text in ax.texts}[2, 0] == "70.0"
    assert len(ax.texts) == 5
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0.01", "0.6"]


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot_ambiguity(SETS, ["a", "b"]), TypeError, "a single one"),
        (lambda: plot_reliability([[2.0, -3.0]], [0]), ValueError, "apply softmax"),
        (lambda: plot_thresholds([0.1], [0.5, 0.9], [[0.9], [0.8]]), ValueError, r"expected \[1, 2\]"),
        (lambda: plot_thresholds([0.1], [0.5], [[90.0]]), ValueError, "divide percentages"),
    ],
)
def test_bad_input_is_named(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
