"""What the caller asked of a reader, and the ways in which a reader answers back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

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
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def warn(self, note: str) -> None:
        """Record a note that should reach even a caller who never looks at the notes."""
        self.notes.append(note)
        self.warnings.append(note)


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
