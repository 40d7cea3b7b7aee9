"""A file's rows under their header. A name is a column, or a dotted path into the lists and objects in one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pllkit._checks import first_few
from pllkit.candidates import Classes, Ints
from pllkit.io._cells import cells_of, nested, plain
from pllkit.io._data import Style
from pllkit.io._errors import ContentError, Notes, check_shape
from pllkit.io._names import spelling_key

Place = Callable[[int], str]
HEAD_ROWS = 100  # show what a column is like


def numbered(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True, eq=False)
class Table:
    """The cells, unchanged.

    Attributes:
        place: Says where a row is in the file, such as ``"line 4"``.
        ids: The columns that the format added, which are never features.
        classes: Those that the file lists for a column.
    """

    frame: pd.DataFrame
    place: Place
    notes: Notes
    style: Style = field(default_factory=Style)
    ids: frozenset[str] = frozenset()
    classes: Mapping[str, Classes] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def columns(self) -> dict[str, pd.Series]:
        """By name. One that is blank or taken is named by its place."""
        found: dict[str, pd.Series] = {}
        for place, (header, column) in enumerate(self.frame.reset_index(drop=True).items()):
            name = str(header).strip() or f"Unnamed: {place}"
            found[f"{name} ({place})" if name in found else name] = column
        return found

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for header, name in zip(self.frame.columns, self.columns, strict=True):
            found.setdefault(spelling_key(header) or spelling_key(name), []).append(name)
        return found

    def take(self, rows: Any) -> "Table":
        """Some rows, by their numbers. They keep their places in the file."""
        return replace(self, frame=self.frame.iloc[rows], place=lambda row: self.place(int(rows[row])))

    def start_of(self, path: str) -> str | None:
        """The column of that name, or else the one in which that path starts."""
        if path in self.columns:
            return path
        steps = spelling_key(path).split(".")
        starts = (".".join(steps[:count]) for count in range(len(steps), 0, -1))
        return next((self._by_key[start][0] for start in starts if start in self._by_key), None)

    def has(self, name: str) -> bool:
        if spelling_key(name) in self._by_key or name in self.columns:
            return True
        start = self.start_of(name)
        return start is not None and any(found.get(name) is not None for _, found in self._walk([name]))

    def find(self, argument: str, name: str) -> str:
        """The name that ``argument`` means, whatever its case. ``text`` also finds ``data.text`` and ``Input.text``."""
        found = next(filter(self.has, [name, f"data.{name}", f"Input.{name}", name.removeprefix("data.")]), None)
        if found is None:
            raise ContentError(f"there is no column {name!r}; pass {argument}= with one of {self.choices()}.")
        alike = self._by_key.get(spelling_key(found), [found])
        exact = [other for other in alike if other == found or other.startswith(f"{found} (")] or alike
        if len(exact) > 1:
            raise ContentError(f"{len(exact)} columns are called {name!r}; rename them so that {argument}= finds one.")
        return exact[0]

    def choices(self) -> str:
        """The columns, and the paths into them as their first cells show."""
        names = list(self.columns)[:HEAD_ROWS]
        return first_few([path for name in names for path in _paths(name, self.columns[name].iloc[0])], 30)

    def __getitem__(self, name: str) -> pd.Series:
        """The cells of a column, or what a path leads to in each row: a value, or a list if it passes through one."""
        if name in self.columns:
            return self.columns[name]
        values: list[list[Any]] = [[] for _ in range(len(self))]
        for row, found in self._walk([name]):
            values[row].append(found.get(name))
        return pd.Series([row if len(row) > 1 else row[0] for row in values], dtype=object)

    def elements(self, names: Iterable[str]) -> tuple["Table", Ints]:
        """Just these names, with a row for each element of the lists on their paths. Also the row that each is from."""
        names = list(dict.fromkeys(names))
        paths = [name for name in names if name not in self.columns]
        frame = pd.DataFrame({name: self.columns[name] for name in names if name in self.columns}, range(len(self)))
        rows = np.arange(len(self))
        if paths:
            walked = list(self._walk(paths))
            rows = np.array([row for row, _ in walked])
            values = frame_of([found for _, found in walked], paths)
            frame = pd.concat([frame.iloc[rows].reset_index(drop=True), values], axis=1)
        return replace(self, frame=frame, place=lambda element: self.place(int(rows[element]))), rows

    def _walk(self, paths: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
        starts = list(dict.fromkeys(str(self.start_of(path)) for path in paths))
        rests = {path: f"{spelling_key(path)}." for path in paths}
        for row, cells in enumerate(zip(*(cells_of(self.columns[start]) for start in starts), strict=True)):
            for found in _elements(dict(zip(starts, cells, strict=True)), rests):
                yield row, found


def _elements(value: Any, rests: dict[str, str]) -> list[dict[str, Any]]:
    """Follow the rest of each path together, so that what belongs to one element of a list stays together."""
    elements = [{path: plain(value) for path, rest in rests.items() if not rest}]
    rests = {path: rest for path, rest in rests.items() if rest}
    value = nested(value) if rests else None
    if isinstance(value, list) and value:
        return [elements[0] | found for item in value for found in _elements(item, rests)]
    for key in value if isinstance(value, dict) else ():
        step = f"{spelling_key(key)}."
        if below := {path: rest.removeprefix(step) for path, rest in rests.items() if rest.startswith(step)}:
            branch = _elements(value[key], below)
            if len(branch) > 1 and len(elements) > 1:
                raise ContentError(f"the paths {list(rests)} go through different lists, so their values do not pair.")
            elements = [found | more for found in elements for more in branch]
    return elements


def _paths(path: str, value: Any) -> Iterator[str]:
    value = nested(value)
    if isinstance(value, list) and value:
        yield from _paths(path, value[0])
    elif isinstance(value, dict):
        yield from (found for key, inner in value.items() for found in _paths(f"{path}.{key}", inner))
    else:
        yield path


def frame_of(records: Sequence[Mapping[str, Any]], names: Sequence[str] = ()) -> pd.DataFrame:
    """One row a record, with a column for every key. The values stay as they are."""
    names = names or list(dict.fromkeys(name for record in records for name in record))
    check_shape(len(records), len(names), len(records) + sum(map(len, records)))
    cells = np.fromiter((record.get(name) for name in names for record in records), object, len(names) * len(records))
    return pd.DataFrame(cells.reshape(len(names), len(records)).T, columns=names, dtype=object, copy=False)
