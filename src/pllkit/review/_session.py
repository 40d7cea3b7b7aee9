"""One sitting: takes answers, keeps each on disk, and refits behind the person's back."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from pllkit import io
from pllkit.evaluation import Resolution
from pllkit.review._questions import Question, Questions
from pllkit.review._view import columns_of_guesses, describe_result, describe_row

Fit = Callable[[io.Data], Resolution]
Save = Callable[[io.Data, Resolution, bool], list[str]]


class StaleError(Exception):
    """A tab acted on a state that another tab has changed since."""


class Session:
    """Any thread may call it.

    Args:
        first: The fit of ``data`` as it is.
        fit: Fits the rows again, with other answers.
        save: Writes the sheet, and if its last argument is true all other outputs. It returns lines for the person.

    Attributes:
        summary: What ``save`` said at the end, once the review is finished.
    """

    def __init__(
        self, data: io.Data, first: Resolution, questions: Questions, journal: io.Journal, fit: Fit, save: Save
    ) -> None:
        self.data = data
        self.summary: list[str] | None = None
        self._questions = questions
        self._journal = journal
        self._fit = fit
        self._save = save
        self._keys = io.row_keys(data)
        self._guesses = columns_of_guesses(data)
        self._allowed = {*map(str, data.candidates.classes), *io.no_class_answers(data)}
        self._question = questions.next()
        self._history: list[tuple[Question, str]] = []  # what was answered, with the row's earlier mark
        self._result = first
        self._figures = describe_result(first)
        self._messages: list[str] = []
        self._step = 0  # counts the changes, so that a page can tell an old state from a new one
        self._fitted_step = 0
        self._saved_step = -1
        self._is_closing = False
        self._lock = threading.RLock()
        self._background = ThreadPoolExecutor(max_workers=1)
        self._background.submit(self._catch_up)

    def state(self) -> dict[str, Any]:
        with self._lock:
            last = self._history[-1][0].row if self._history else None
            return {
                "step": self._step,
                "question": self._question and describe_row(self.data, self._question, self._guesses),
                "answered": int(pd.notna(self._questions.answers).sum()),
                "due": {mark: self._questions.due(mark) for mark in ("contested", "random")},
                "last": None if last is None else {"row": last, "answer": self._questions.answers[last]},
                "result": self._figures,
                "refitting": self._fitted_step != self._step,
                "messages": self._messages,
                "summary": self.summary,
            }

    def answer(self, row: int, answer: str) -> None:
        if answer not in self._allowed:
            raise ValueError(f"{answer!r} is not one of the classes.")
        with self._lock:
            question = self._question
            if question is None or question.row != row:
                raise StaleError("Another tab had moved on, so that answer was not taken. This is the current row.")
            earlier_mark = str(self._questions.marks[row])
            self._record(row, answer, question.mark)
            self._history.append((question, earlier_mark))
            self._question = self._questions.next()

    def undo(self, row: int) -> None:
        with self._lock:
            if not self._history or self._history[-1][0].row != row:
                raise StaleError("Another tab had moved on, so nothing was undone.")
            question, earlier_mark = self._history[-1]
            self._record(row, None, earlier_mark)
            self._history.pop()
            self._question = question

    def draw_random(self, count: int) -> None:
        """See to it that ``count`` random rows are due."""
        with self._lock:
            self._check_open()
            self._questions.draw_random(max(0, count - self._questions.due("random")))
            self._question = self._questions.next()
            self._changed()

    def finish(self) -> None:
        """Write all outputs. If that fails, the review goes on."""
        with self._lock:
            self._is_closing = True
        try:
            self._background.submit(self._update, final=True).result()
        finally:
            self._is_closing = self.summary is not None

    def _check_open(self) -> None:
        if self._is_closing:
            raise StaleError("The review is being finished, so that was not taken.")

    def _record(self, row: int, answer: str | None, mark: str) -> None:
        """Nothing changes unless the disk has taken it."""
        self._check_open()
        self._journal.add(io.Change(self._keys[row], self._questions.answers[row], answer, mark))
        self._questions.answers[row] = answer
        self._questions.marks[row] = mark
        self._changed()

    def _changed(self) -> None:
        self._step += 1
        self._background.submit(self._catch_up)

    def _catch_up(self) -> None:
        """One call serves all the answers that came while the last was at work."""
        if self._saved_step == self._step or self._is_closing:
            return
        try:
            self._update(final=False)
        except Exception as error:  # nobody waits for this thread, so the page must tell
            self._messages = [f"{error} Your answers are safe in {self._journal.path.name}."]

    def _update(self, final: bool) -> None:
        if self.summary is not None:
            return
        with self._lock:
            step = self._step
            pending = len(self._journal.changes)
            data = io.with_answers(self.data, self._questions.answers, self._questions.final_marks())
        if step != self._fitted_step:
            result = self._fit(data)
            figures = describe_result(result)
            with self._lock:
                self._questions.learn_from(result)
                self._result = result
                self._figures = figures
                self._fitted_step = step
        lines = self._save(data, self._result, final)
        with self._lock:
            self._journal.forget(pending)
            self._saved_step = step
            self._messages = [] if final else lines
            self.summary = lines if final else None
