"""The ways in which the reader answers back, and the limits on what a file may ask for."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

MAX_BYTES = 4 << 30
MAX_VALUES = MAX_BYTES // 8
MAX_COLUMNS = 100_000  # and classes


class ContentError(ValueError):
    """A fault or a doubt in a file. ``readings`` has the arguments for each way to read it, under its condition."""

    def __init__(self, problem: str, readings: dict[str, dict[str, Any]] | None = None) -> None:
        self.readings = readings or {}
        for condition, arguments in self.readings.items():
            problem += f" If {condition}, pass {' and '.join(f'{key}={value!r}' for key, value in arguments.items())}."
        super().__init__(problem)


class Notes(dict[str, bool]):
    """What the reader decided, and for each sentence whether it should reach even a caller who does not look."""

    def add(self, note: str) -> None:
        self.setdefault(note, False)

    def warn(self, note: str) -> None:
        self[note] = True


@contextmanager
def reading(source: str) -> Iterator[Notes]:
    """Put the file's name in front of whatever is found wrong with it, and of the warnings."""
    notes = Notes()
    try:
        yield notes
    except ContentError as error:
        error.args = (f"{source}: {error}",)
        raise
    for note in filter(notes.get, notes):
        warnings.warn(f"{source}: {note}", stacklevel=4)


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Wrap a call of a format's library. On damaged input these raise nearly every type of exception."""
    try:
        yield
    except ContentError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise ContentError(f"it is truncated, damaged or not {kind} ({detail}). Save or copy it again.") from error


def check_limit(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise ContentError(f"it holds {count:,} {what}, above the limit of {limit:,}.")


def unpack_allowance(packed: int) -> int:
    """The bytes that a file may unpack to. Real tables shrink less than 200 times, and 256 MiB harm nobody."""
    return min(MAX_BYTES, max(256 << 20, 200 * packed))


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > unpack_allowance(packed):
        raise ContentError(
            f"it unpacks to more than the limit of {unpack_allowance(packed) >> 20:,} MiB for a file of {packed:,}"
            " bytes. If it is real data, split it or save it without compression."
        )


def check_shape(rows: int, columns: int, filled: int) -> None:
    """Also refuse a table that is large only because of its blanks, since a small file can ask for any number."""
    check_limit("columns", columns, MAX_COLUMNS)
    check_limit("cells", rows * columns, MAX_VALUES)
    if rows * columns > max(1 << 22, 200 * filled):
        raise ContentError(
            f"its {rows:,} rows spread {filled:,} values over {columns:,} columns, which would be nearly all blank."
            " Give the rows the same columns."
        )
