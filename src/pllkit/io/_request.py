"""What the caller asked of a reader, and the ways in which a reader answers back."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pllkit._checks import check_choice
from pllkit.candidates._parse import Classes
from pllkit.candidates._set import OnEmpty


class ContentError(ValueError):
    """A fault or a doubt in what a file holds. ``read`` puts the file's name in front."""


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
    item: str | None = None
    annotator: str | None = None
    ranked: bool = False
    text: str | None = None
    image: str | None = None
    checked: str | None = None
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
        if self.ranked not in (True, False):
            raise TypeError(f"ranked must be True or False, got {self.ranked!r}.")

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
        raise ValueError(f"{source}: {error}") from error.__cause__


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
