"""Which row a person is asked about next, and which labels it offers."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pllkit import io
from pllkit.evaluation import Resolution, most_contested

_FIRST_ROWS = 60  # the 40 random ones among them give about 12 points either way


class Question(NamedTuple):
    """``offered`` has class ids: two by lot for a contested row, none for a random one, and else the guesses."""

    row: int
    mark: str
    offered: tuple[int, ...]


class Questions:
    """The rows' ``answers`` and ``marks``. Marks that a sheet has already are asked first.

    Args:
        first: The fit at the start. It says which labels are contested, whatever later fits make of them.
        count: The rows to mark. By default some are, unless the sheet has marks already.
    """

    def __init__(self, data: io.Data, first: Resolution, count: int | None, seed: int) -> None:
        self.answers = io.answers_in(data)
        self.marks = io.marks_in(data)
        self._rng = np.random.default_rng([seed, int((self.marks != "").sum())])
        self._turn = self._rng.permutation(len(self.marks))  # by lot, so that a person may stop at any row
        self._rivals = _rivals(first)
        self._swapped = self._rng.random(len(self.marks)) < 0.5
        self.learn_from(first)
        if count is None:
            count = 0 if (self.marks != "").any() else min(_FIRST_ROWS, len(self.marks) // 2)
        if first.verdict and first.verdict.status == "open" and not self.due("contested"):
            count -= self._draw("contested", most_contested(count), np.asarray(first.suggestions) >= 0)
        self.draw_random(count)

    def learn_from(self, result: Resolution) -> None:
        self._probs = result.label_probs
        self._doubt = result._blind_doubt  # which no answer sways, as final_marks needs

    def final_marks(self) -> Any:
        """A random row measures no longer if it is more doubtful than all unanswered rows.

        The person has then checked every row like it, so it stands for none of the rest, and would lower the estimate.
        """
        left = self._doubt[pd.isna(self.answers)]
        if not len(left) or "useful" not in self.marks:
            return self.marks
        is_passed = (self.marks == "random") & (self._doubt > left.max())
        return np.where(is_passed, "useful", self.marks)

    def draw_random(self, count: int) -> None:
        self._draw("random", count, True)

    def due(self, mark: str) -> int:
        return int(self._is_due(mark).sum())

    def next(self) -> Question | None:
        for mark in io.MARKS:
            if len(rows := np.flatnonzero(self._is_due(mark))):
                return self._ask(int(rows[self._turn[rows].argmin()]), mark)
        if len(rows := np.flatnonzero(self._is_due(""))):
            return self._ask(int(rows[self._doubt[rows].argmax()]), "useful")
        return None

    def _is_due(self, mark: str) -> Any:
        return (self.marks == mark) & pd.isna(self.answers)

    def _draw(self, mark: str, count: int, allowed: Any) -> int:
        rows = self._rng.permutation(np.flatnonzero(self._is_due("") & allowed))[:count]
        self.marks[rows] = mark
        return len(rows)

    def _ask(self, row: int, mark: str) -> Question:
        if mark == "random":
            return Question(row, mark, ())
        offered = np.argsort(-self._probs[row], kind="stable")[:2]
        if mark == "contested":
            if self._rivals[row].min() >= 0:
                offered = self._rivals[row]
            offered = np.sort(offered)[:: -1 if self._swapped[row] else 1]
        return Question(row, mark, tuple(offered.tolist()))


def _rivals(result: Resolution) -> Any:
    """``[N, 2]``: each row's label, and its suggestion or else the label that it replaced, or -1."""
    others = np.full(len(result.label_probs), -1)
    if result.changes is not None:
        others[result.changes.rows] = result.changes.plain
    if result.suggestions is not None:
        others = np.where(result.suggestions >= 0, result.suggestions, others)
    return np.column_stack([result.label_probs.argmax(1), others])
