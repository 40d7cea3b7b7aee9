"""What the caller asked of a reader, and the ways in which a reader answers back."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pllkit._checks import check_choice
from pllkit.candidates import Classes, OnEmpty

WHOLE = "\x1f"  # a separator that no text holds, for cells that are one name each


class ContentError(ValueError):
    """A fault or a doubt in what a file holds. ``read`` puts the file's name in front.

    ``readings`` has the arguments for each way to read it, under the condition on which that is right.
    """

    def __init__(self, problem: str, readings: dict[str, dict[str, Any]] | None = None) -> None:
        self.readings = readings or {}
        for condition, arguments in self.readings.items():
            problem += f" If {condition}, pass {' and '.join(f'{key}={value!r}' for key, value in arguments.items())}."
        super().__init__(problem)


@dataclass
class Request:
    """The checked arguments of one call of ``read``, and the remarks gathered during it."""

    candidates: list[str] | None = None
    truth: str | None = None
    features: list[str] | None = None
    ignore: list[str] | None = None
    classes: Classes | None = None
    separator: str | None = None
    on_empty: OnEmpty = "error"
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    class_axis: int | None = None
    item_parts: list[str] = field(default_factory=list)
    annotator: str | None = None
    ranked: bool | None = None
    text: str | None = None
    image: str | None = None
    checked: str | None = None
    where: dict[str, set[str]] = field(default_factory=dict)
    abstain: str | None = None
    free_text: bool = False
    needs_labels: bool = True
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        separator, delimiter = self.separator, self.delimiter
        if separator is not None and not (isinstance(separator, str) and separator):
            raise ValueError(f"separator must be some text, such as ';', got {separator!r}.")
        if delimiter is not None and not (
            isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'
        ):
            raise ValueError(f"delimiter must be one ASCII character, such as ',' or a tab, got {delimiter!r}.")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise ValueError(
                    f"encoding must name a text encoding, such as 'cp1251', got {self.encoding!r}."
                ) from None
        check_choice("on_empty", self.on_empty, ("error", "full"))
        if self.class_axis not in (None, 0, 1):
            raise ValueError(f"class_axis must be 0 or 1, got {self.class_axis!r}.")
        for name in ("ranked", "free_text"):
            if getattr(self, name) not in (True, False, None):
                raise TypeError(f"{name} must be True or False, got {getattr(self, name)!r}.")
        if self.free_text and not self.classes:
            raise ValueError("free_text=True needs classes=, the names to look for in each answer.")

    @property
    def item(self) -> str | None:
        return "+".join(self.item_parts) or None

    @property
    def no_vote(self) -> set[str]:
        """The spellings of the mark for no vote."""
        mark = "-1" if self.abstain is None else self.abstain
        return {mark, f"{mark}.0"}

    def warn(self, note: str) -> None:
        """Record a note that should reach even a caller who never looks at the notes."""
        self.notes.append(note)
        self.warnings.append(note)


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put the file's name in front of whatever is found wrong with it."""
    try:
        yield
    except ContentError as error:
        error.args = (f"{source}: {error}",)
        raise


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
