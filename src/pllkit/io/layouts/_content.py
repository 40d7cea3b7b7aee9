"""The columns of texts and of images."""

import os
from pathlib import Path

from pllkit.io._request import ContentError
from pllkit.io._table import Table, cells_of, refuse_formulas
from pllkit.io.layouts._picks import spell


def read_texts(table: Table, name: str | None, argument: str = "text") -> list[str] | None:
    if name is None:
        return None
    refuse_formulas(table, position := table.find(argument, name))
    cells = cells_of(table.column(position))
    for row, cell in enumerate(cells):
        if isinstance(cell, (dict, list, tuple, set)):
            raise ContentError(f"{table.place(row)} holds {cell!r:.60} under {name!r}; expected one {argument}.")
    return [text if (text := spell(cell)).strip() else "" for cell in cells]


def read_images(table: Table, name: str | None, folder: Path) -> list[Path] | None:
    """Return each row's path. A relative one starts at ``folder``, and may have been written on Windows."""
    if (paths := read_texts(table, name, "image")) is None:
        return None
    if "" in paths:
        raise ContentError(
            f"{table.place(paths.index(''))} has no image under {name!r}. Fill it in, or remove the row."
        )
    return [folder / os.path.expanduser(path.strip().replace("\\", "/")) for path in paths]
