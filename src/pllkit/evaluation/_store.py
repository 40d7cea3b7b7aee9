"""The file of finished runs from which a comparison resumes."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from pllkit._storage import atomic_write, check_version

_FORMAT, _VERSION = "pllkit.comparison", 1


@dataclass(frozen=True)
class Record:
    """One method on one split. Scores that need true labels are ``None`` without them."""

    method: str
    split: int
    chosen: str
    covering_rate: float
    accuracy: float | None
    calibration_error: float | None
    recovered: float | None
    cpu_seconds: float


def fingerprint(value: Any) -> str:
    """A digest of data and settings that is the same in every process."""
    return hashlib.sha256(json.dumps(_describe(value), sort_keys=True).encode()).hexdigest()[:32]


def _describe(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if scipy.sparse.issparse(value):
        return _describe([value.shape, value.indptr.astype("<i8"), value.indices.astype("<i8"), value.data])
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype == object or not value.ndim:
            return _describe(value.tolist())
        return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, Mapping):
        return {str(key): _describe(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_describe(item) for item in value]
    if isinstance(value, partial):
        return _describe([value.func, value.args, value.keywords])
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "get_params"):
        return [type(value).__qualname__, _describe(value.get_params(deep=False))]
    return repr(value)


class Store:
    """Records by the fingerprint of all that decides them, so a run on other data or settings is never reused."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.records: dict[str, Record] = {}
        if self.path is not None and not self.path.exists():
            self._write(self.path)  # a path that cannot be written fails now, not after the first run
        self._read()

    def _read(self) -> None:
        if self.path is None or not self.path.exists():
            return
        advice = "Choose another name for store, or delete the file to start again."
        try:
            content = json.loads(self.path.read_bytes() or json.dumps(_content({})))
            if content["format"] != _FORMAT:
                raise ValueError(f"it holds a {content['format']}")
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"{self.path} is damaged or is not a store of runs ({error}). {advice}") from error
        check_version(str(self.path), content.get("version"), _VERSION)
        try:
            self.records |= {key: _checked(Record(**record)) for key, record in content["runs"].items()}
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"{self.path} is damaged ({error}). {advice}") from error

    def _write(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(json.dumps(_content(self.records), indent=1).encode() + b"\n")

    def add(self, key: str, record: Record) -> None:
        self._read()  # keep what another comparison has added meanwhile
        self.records[key] = record
        if self.path is not None:
            self._write(self.path)


def _content(records: Mapping[str, Record]) -> dict[str, Any]:
    return {"format": _FORMAT, "version": _VERSION, "runs": {key: asdict(record) for key, record in records.items()}}


def _checked(record: Record) -> Record:
    for field in fields(record):
        expected: Any = field.type
        if not isinstance(getattr(record, field.name), expected):
            raise TypeError(f"{field.name} is {getattr(record, field.name)!r}")
    return record
