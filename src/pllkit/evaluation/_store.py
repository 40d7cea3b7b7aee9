"""The file of finished runs from which a comparison resumes. Several processes may share one."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from filelock import FileLock

from pllkit._storage import atomic_write, check_version

_FORMAT, _VERSION = "pllkit.comparison", 2


@dataclass(frozen=True)
class Record:
    """One method on one split, or one setting of its search. A score is ``None`` without the labels that it needs."""

    method: str
    split: int
    chosen: str
    covering_rate: float | None
    accuracy: float | None
    calibration_error: float | None
    recovered: float | None
    cpu_seconds: float
    validation: float | None = None
    """In a search, the selection rule's score on the validation rows; ``None`` if training diverged."""


class Store:
    """Records by the fingerprint of all that decides them, so a run on other data or settings is never reused."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.records: dict[str, Record] = {}
        self._last_seen = b""
        if self.path is not None:
            if not self.path.resolve().parent.is_dir():
                raise FileNotFoundError(f"cannot write {path}: the folder {self.path.parent} does not exist.")
            if self.path.exists():
                self._read(self.path)
            else:
                self._save({})  # a path that cannot be written fails now, not after the first run

    def add(self, key: str, record: Record) -> None:
        self._save({key: record})

    def _save(self, records: Mapping[str, Record]) -> None:
        if self.path is None:
            self.records |= records
            return
        with FileLock(f"{self.path.resolve()}.lock"):  # the system frees the lock of a process that dies
            self._read(self.path)  # keep what other comparisons have added meanwhile
            self.records |= records
            lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(vars(one))}" for key, one in self.records.items())
            content = f'{{"format": "{_FORMAT}", "version": {_VERSION}, "runs": {{\n{lines}\n}}}}\n'.encode()
            with atomic_write(self.path) as file:
                file.write(content)
            self._last_seen = content

    def _read(self, path: Path) -> None:
        text = path.read_bytes() if path.exists() else b""
        if text in (b"", self._last_seen):
            return
        advice = "Choose another name for store, or delete the file to start again."
        try:
            content = json.loads(text)
            if content["format"] != _FORMAT:
                raise ValueError(f"it holds a {content['format']}")
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"{path} is damaged or is not a store of runs ({error}). {advice}") from error
        check_version(str(path), content.get("version"), _VERSION)
        try:
            self.records |= {key: _checked(Record(**record)) for key, record in content["runs"].items()}
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged ({error}). {advice}") from error
        self._last_seen = text


def _checked(record: Record) -> Record:
    for field in fields(record):
        expected: Any = field.type
        if not isinstance(getattr(record, field.name), expected):
            raise TypeError(f"{field.name} is {getattr(record, field.name)!r}")
    return record
