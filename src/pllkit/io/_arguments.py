"""The arguments of ``read``, in the three groups that its three stages need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pllkit._checks import check_choice
from pllkit.candidates import Classes, OnEmpty
from pllkit.io._names import value_key

WHOLE = "\x1f"  # a separator that no text holds, for cells that are one name each


@dataclass(frozen=True)
class Spelling:
    """How the file was saved."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and not (len(self.delimiter.encode()) == 1 and self.delimiter not in '"\r\n\0'):
            raise ValueError(f"delimiter must be one ASCII character, such as ',' or a tab, got {self.delimiter!r}.")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"encoding must name a text encoding, such as 'cp1251', got {self.encoding!r}.") from None


class Condition(NamedTuple):
    """A vote or a row passes if the key of its cell is among ``values``, or with ``negated`` if it is not."""

    column: str
    values: frozenset[str]
    negated: bool = False


@dataclass(frozen=True)
class Layout:
    """Where the labels are, and what they mean. ``as_asked`` keeps the user's spelling of each of ``candidates``."""

    candidates: tuple[str, ...] = ()
    as_asked: tuple[str, ...] = ()
    item: tuple[str, ...] = ()
    annotator: str | None = None
    keys: str | None = None
    scores: tuple[str, ...] | bool = False
    ranked: bool | None = None
    where: tuple[Condition, ...] = ()
    separator: str | None = None
    abstain: str | None = None
    free_text: bool = False
    classes: Classes | None = None
    parents: Mapping[Any, Any] = field(default_factory=dict)
    on_empty: OnEmpty = "error"

    def __post_init__(self) -> None:
        check_choice("on_empty", self.on_empty, ("error", "full"))
        if self.keys is not None:
            check_choice("keys", self.keys, ("classes", "annotators"))
        if self.separator is not None and not (isinstance(self.separator, str) and self.separator):
            raise ValueError(f"separator must be some text, such as ';', got {self.separator!r}.")
        if self.free_text and not self.classes:
            raise ValueError("free_text=True needs classes=, the names to look for in each answer.")

    @property
    def known(self) -> set[str]:
        """The keys of the classes that were given."""
        return set(map(value_key, self.classes or ()))

    @property
    def score_columns(self) -> tuple[str, ...]:
        return () if isinstance(self.scores, bool) else self.scores

    @property
    def columns(self) -> list[str]:
        """All that have a part in a vote."""
        return [*self.candidates, *self.score_columns, *filter(None, [self.annotator])]


@dataclass(frozen=True)
class Roles:
    """What the other columns hold."""

    truth: str | None = None
    checked: str | None = None
    text: str | None = None
    image: str | None = None
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        """All that are to be read."""
        return [*filter(None, [self.truth, self.checked, self.text, self.image]), *(self.features or ())]
