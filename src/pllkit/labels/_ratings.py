"""Votes on a scale, such as stars or grades."""

from typing import Any

import numpy as np

from pllkit.labels._counts import Counts
from pllkit.labels._people import People
from pllkit.labels._tables import Ids, Table, log, softmax


def _grades(scale: Any, bias: Any, variance: Any) -> Table:
    """``P(vote | true grade)``, ``[..., true, vote]``."""
    return softmax(-np.square(scale - scale[:, None] - bias) / (2 * variance))


class GradeCounts(Counts):
    """Every vote is the true grade plus Gaussian noise, whose variance is learnt."""

    def errors(self, belief: Table) -> Table:
        scale = np.asarray(self.known.scale)
        return np.asarray(belief @ np.square(scale - scale[:, None]))

    def _of_annotations(self, rows: Ids) -> Table:
        return np.asarray(self.label_weights[rows] @ log(_grades(self.known.scale, 0, self.error)).T)


class Raters(People):
    """As for other votes, but an annotator is expected to give the true grade plus a bias and Gaussian noise."""

    pull = 7.0  # that is a far better start than the crowd's confusions

    def learn(self, seen: Any) -> None:
        super().learn(seen)
        scale = np.asarray(self.known.scale)
        errors = scale - scale[:, None]  # [true, vote]
        sums, squares = (seen.multiply(errors.T[self.votes.label] ** power).sum(1) for power in (1, 2))
        bias = self.mean_by_annotator(sums, 0.0)
        bias -= np.average(bias, weights=self.true_totals.sum(1) + 1e-9)  # else the whole scale could slide
        variance = self.mean_by_annotator(squares, (squares.sum() + 1) / (seen.sum() + 1))
        self.grades = _grades(scale, bias[:, None, None], variance[:, None, None])

    def expected(self, annotator: Ids, label: Ids) -> Any:
        return self.grades[annotator, :, label]
