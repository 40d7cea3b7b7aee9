"""The columns of texts and of images."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from pllkit.io._headers import spelling_key
from pllkit.io._request import ContentError
from pllkit.io._table import Table, cells_of, first_filled, refuse_formulas
from pllkit.io.layouts._objects import as_object, holds_objects
from pllkit.io.layouts._picks import spell


class Field(NamedTuple):
    """A column, or with ``key`` one field of the objects in it."""

    position: int
    key: Any = None

    def cells(self, table: Table) -> list[Any]:
        cells: list[Any] = cells_of(table.column(self.position))
        return cells if self.key is None else [(as_object(cell) or {}).get(self.key) for cell in cells]


def find_field(table: Table, argument: str, name: str | None) -> Field | None:
    """Find ``text`` also as ``data.text`` or ``Input.text``, be that a column's name or a field in its objects."""
    if name is None:
        return None
    if not table.has(name):
        fields = {Field(position): column for position, column in enumerate(table.names)}
        for position, column in enumerate(table.names):
            if holds_objects(table.column(position)):
                keys = as_object(first_filled(table.column(position))) or ()
                fields.update({Field(position, key): f"{column}.{key}" for key in keys})
        wanted = spelling_key(name).removeprefix("data.")
        found = [field for field, path in fields.items() if f".{spelling_key(path)}".endswith(f".{wanted}")]
        if len(found) == 1:
            return found[0]
    return Field(table.find(argument, name))


def read_texts(table: Table, field: Field | None) -> list[str] | None:
    return None if field is None else _texts(table, field, "a text")


def read_images(table: Table, field: Field | None, folder: Path) -> list[Path] | None:
    """Return each row's path. A relative one starts at ``folder``, and may have been written on Windows."""
    if field is None:
        return None
    names = [name.strip() for name in _texts(table, field, "the path of an image")]
    if "" in names:
        raise ContentError(
            f"{table.place(names.index(''))} has no image under {table.names[field.position]!r}. Fill it in, or remove"
            " the row."
        )
    return [folder / os.path.expanduser(name.replace("\\", "/")) for name in names]


def _texts(table: Table, field: Field, what: str) -> list[str]:
    refuse_formulas(table, field.position)
    cells = field.cells(table)
    for row, cell in enumerate(cells):
        if isinstance(cell, (dict, list, tuple, set)):
            raise ContentError(
                f"{table.place(row)} holds {cell!r:.60} under {table.names[field.position]!r}; expected {what}."
            )
    return [text if (text := spell(cell)).strip() else "" for cell in cells]
