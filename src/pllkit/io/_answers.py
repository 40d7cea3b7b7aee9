"""A person's answers, and how they find their rows again in a file that was sorted or has gained votes."""

from collections import Counter
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit._checks import first_few
from pllkit.io._data import Data
from pllkit.io._names import value_key
from pllkit.io._sheet import NO_CLASS, as_left_by_a_sheet
from pllkit.labels import OTHER, UNSURE

_FEATURES_IN_A_KEY = 8  # enough to tell rows apart, and quick where there are thousands


def answers_in(data: Data) -> NDArray[np.object_]:
    """What the person said of each row, as text, or ``None``."""
    ids = np.full(len(data.candidates), -1) if data.checked is None else data.checked
    answers: NDArray[np.object_] = np.array([*map(str, data.candidates.classes), None], object)[ids]
    for row, answer in (data.unsure or {}).items():
        answers[row] = answer
    return answers


def marks_in(data: Data) -> NDArray[np.str_]:
    """A copy of each row's mark for review, which may be ``""``."""
    return np.zeros(len(data.candidates), "U9") if data.review is None else data.review.copy()


def no_class_answers(data: Data) -> tuple[str, str]:
    """Words for "none of the classes" and "cannot tell" that are not the names of classes."""
    taken = set(map(value_key, data.candidates.classes))
    other = next(word for word in ("other", *sorted(OTHER, key=lambda word: (-len(word), word))) if word not in taken)
    unsure = next(word for word in sorted(UNSURE) if word not in taken)
    return other, unsure


def with_answers(data: Data, answers: NDArray[np.object_], marks: NDArray[np.str_]) -> Data:
    """The same rows, as a review sheet with these answers and marks would give them."""
    class_ids = {str(name): number for number, name in enumerate(data.candidates.classes)}
    checked = np.full(len(answers), -1)
    unsure = {}
    for row in np.flatnonzero(pd.notna(answers)).tolist():
        answer = answers[row]
        if answer in class_ids:
            checked[row] = class_ids[answer]
        elif value_key(answer) in NO_CLASS:
            unsure[row] = answer
        else:
            raise ValueError(
                f"the answer {answer!r} is not among {first_few(list(class_ids), 12)}; add it to classes=."
            )
    return replace(data, checked=checked, unsure=unsure, review=marks.copy())


def row_keys(data: Data) -> list[str]:
    """A name for each row that depends neither on its place nor, if it has anything else, on its labels."""
    parts: list[Any] = [part for part in (data.ids, data.texts) if part is not None]
    if data.images is not None:
        parts.append(["/".join(path.parts[-2:]) for path in data.images])  # the whole folder may have moved
    if data.features is not None:
        parts += [map("{:.5g}".format, column) for column in data.features[:, :_FEATURES_IN_A_KEY].T]
    parts = parts or list(data.own_cells().values()) or [map(sorted, data.candidates.to_lists())]

    seen: Counter[str] = Counter()
    keys = []
    for cells in zip(*parts, strict=True):
        text = "\0".join(map(as_left_by_a_sheet, cells))
        seen[text] += 1
        keys.append(sha256(f"{seen[text]} {text}".encode(errors="replace")).hexdigest()[:16])
    return keys


def with_answers_of(data: Data, sheet: Data) -> Data:
    """Bring over the answers and marks of a sheet that was written from an earlier state of the same file."""
    theirs = answers_in(sheet)
    rows = pd.Index(row_keys(data)).get_indexer(row_keys(sheet))
    answered = pd.notna(theirs)
    if len(lost := np.flatnonzero(answered & (rows < 0))):
        raise ValueError(
            f"{len(lost):,} answers in {sheet.path} are about rows that {data.path} lacks or has changed, the first on"
            f" {sheet.place(int(lost[0]))}. Delete those answers, or begin another sheet."
        )
    answers = answers_in(data)
    answers[rows[answered]] = theirs[answered]
    marks = marks_in(data)
    marks[rows[rows >= 0]] = marks_in(sheet)[rows >= 0]
    notes = [f"Answers were taken from {sheet.path}: {answered.sum():,}."]
    if (new := len(answers) - (rows >= 0).sum()) and "random" in marks:
        notes.append(f"{new:,} rows came after the random ones were drawn, and the accuracy does not vouch for them.")
    return replace(with_answers(data, answers, marks), notes=(*data.notes, *notes))
