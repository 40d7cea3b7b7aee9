"""The answers that are not yet in their sheet.

A large sheet takes seconds to write, so each answer first goes into a small file beside it. Every command that reads
the sheet reads that file too. It is removed once the sheet has caught up.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pllkit._storage import atomic_write, check_version
from pllkit.io._answers import answers_in, marks_in, row_keys, with_answers
from pllkit.io._data import Data

_VERSION = 1


class Change(NamedTuple):
    """The row with this ``key`` had the answer ``was``, and now has ``answer`` and ``mark``."""

    key: str
    was: str | None
    answer: str | None
    mark: str


class Journal:
    """The ``changes`` to a sheet's answers, the oldest first."""

    def __init__(self, sheet: str | Path) -> None:
        self.path = Path(f"{Path(sheet).expanduser().resolve()}.answers")
        self.changes = self._read() if self.path.is_file() else []

    def add(self, change: Change) -> None:
        """Return only once the change is on disk."""
        self._write([*self.changes, change])

    def forget(self, count: int) -> None:
        """Drop the oldest changes, which the sheet now has."""
        self._write(self.changes[count:])

    def applied_to(self, data: Data) -> Data:
        """A change is skipped if its row has another answer by now, as when somebody has typed one."""
        if not self.changes:
            return data
        rows = {key: row for row, key in enumerate(row_keys(data))}
        answers = answers_in(data)
        marks = marks_in(data)
        for key, was, answer, mark in self.changes:
            if key not in rows:
                raise ValueError(
                    f"{self.path} has answers about rows that {data.path} lacks. Pass the file and the flags with which"
                    " they were given, or delete it to do without them."
                )
            if answers[rows[key]] == was:
                answers[rows[key]] = answer
                marks[rows[key]] = mark
        note = f"The last answers of a review that was cut off were taken from {self.path}."
        return replace(with_answers(data, answers, marks), notes=(*data.notes, note))

    def _read(self) -> list[Change]:
        try:
            stored = json.loads(self.path.read_bytes())
            version = stored["version"]
            changes = [Change(**change) for change in stored["changes"]] if version == _VERSION else []
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{self.path} is damaged, or does not hold a review's answers. Move it away.") from None
        check_version(str(self.path), version, _VERSION)
        return changes

    def _write(self, changes: list[Change]) -> None:
        if changes:
            with atomic_write(self.path) as file:
                file.write(json.dumps({"version": _VERSION, "changes": [one._asdict() for one in changes]}).encode())
        else:
            self.path.unlink(missing_ok=True)
        self.changes = changes
