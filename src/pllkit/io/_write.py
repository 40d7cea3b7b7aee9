"""The :func:`write` function: the user's own rows, with new columns beside them."""

import dataclasses
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pllkit._storage import atomic_write
from pllkit._writing import check_output_path, exit_on_sigterm
from pllkit.io._data import Data, Style
from pllkit.io._headers import spelling_key, stem
from pllkit.io._table import cells_of
from pllkit.io.formats._formats import WRITERS
from pllkit.io.formats._writers import Part


def write(
    path: str | os.PathLike[str], data: Data, columns: pd.DataFrame | Mapping[str, Any], *, replace: Iterable[str] = ()
) -> dict[str, str]:
    """Write the rows that were read, in their order and with all their columns, followed by ``columns``.

    The file is written whole or not at all, and never over the one that was read. Text that a spreadsheet would
    run as a formula stays text: ``.xlsx`` marks it so, and CSV puts an apostrophe before it. A CSV file keeps the
    delimiter and the decimal mark of the input. A new column whose name is taken gets the suffix ``_2``.
    Relative paths in the column of ``image=`` are rewritten if the file goes to another folder.

    Args:
        path: Ends in ``.csv``, ``.tsv``, ``.xlsx``, ``.parquet`` or ``.jsonl``.
        data: The result of :func:`read`. A file of arrays gives the columns ``row`` and ``candidates``.
        columns: One value for each row, by position.
        replace: Columns of ``data.table`` that may be overwritten in place, usually ``data.result_columns``. A new
            ``label`` takes the place of a listed ``label`` or ``label_2``. Those that get no new values stay.

    Returns:
        The name that each new column has in the file.

    Example:
        >>> import tempfile
        >>> from pathlib import Path
        >>> import pandas as pd
        >>> from pllkit.io import read
        >>> data = read(pd.DataFrame({"id": ["007", "=1+1"], "size": [-1.5, 2.0], "labels": ["cat;dog", "fox"]}))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write(f"{folder}/out.csv", data, {"label": ["dog", "fox"]})
        ...     print(Path(folder, "out.csv").read_text())
        {'label': 'label'}
        id,size,labels,label
        007,-1.5,cat;dog,dog
        '=1+1,2.0,fox,fox
    """
    if not isinstance(data, Data):
        raise TypeError(f"data must be the result of pllkit.io.read, got {type(data).__name__}.")
    target = check_output_path(path, data.path)
    own = _own_columns(data)
    replaced = [replace] if isinstance(replace, str) else list(map(str, replace))
    if absent := sorted(set(replaced) - {str(name).strip() for name in own.columns}):
        raise ValueError(f"replace names {absent}, which are not among the columns that were read.")
    style = data._style
    if style.image_column is not None:
        position = style.image_column + own.shape[1] - (0 if data.table is None else data.table.shape[1])
        style = dataclasses.replace(style, image_column=position)
    part, places = join_columns(own, columns, style, target, replaced)
    if "review" in places and "checked" in places:
        part = part._replace(style=dataclasses.replace(style, answers=(places["checked"], _choices(data))))
    write_parts(target, [part])
    return {name: str(part.columns[position].name) for name, position in places.items()}


def _choices(data: Data) -> tuple[Any, ...]:
    classes = data.candidates.classes
    return classes if "other" in map(spelling_key, classes) else (*classes, "other")


def write_parts(target: Path, parts: Iterable[Part]) -> None:
    with exit_on_sigterm(), atomic_write(target) as file:
        WRITERS[target.suffix.lower()](file, parts)


def join_columns(
    own: pd.DataFrame,
    columns: pd.DataFrame | Mapping[str, Any],
    style: Style,
    target: Path,
    replaced: Collection[str] = (),
) -> tuple[Part, dict[str, int]]:
    """Put the new columns beside the rows that were read, or in the place of those ``replaced``. Also say where."""
    added = pd.DataFrame(columns)
    if len(added) != len(own):
        raise ValueError(f"columns has {len(added)} rows, expected one for each of the {len(own)} read.")
    joined = [column for _, column in own.items()]
    untyped = set(range(len(joined))) - style.label_columns if style.all_text else set()
    if style.image_column is not None:
        joined[style.image_column] = _moved(joined[style.image_column], style.image_folder, target.resolve().parent)
    taken = set(map(spelling_key, own.columns))
    old = [(position, name) for position, name in enumerate(own.columns) if str(name).strip() in replaced]
    places, found = {key(name): position for key in (stem, spelling_key) for position, name in old}, {}
    for name, column in added.items():
        if (position := places.pop(spelling_key(name), None)) is None:
            position = len(joined)
            joined.append(column.rename(free_name(str(name), taken)))
        else:
            joined[position] = column.rename(joined[position].name)
            untyped.discard(position)
        found[str(name)] = position
    return Part(joined, frozenset(untyped), style), found


def _moved(paths: pd.Series, old: Path, new: Path) -> pd.Series:
    """Make relative paths start at the folder ``new``, so that they still lead to the same files."""
    if old == new:
        return paths
    way = Path(os.path.relpath(old, new)) if old.drive == new.drive else old

    def move(cell: Any) -> Any:
        name = str(cell).strip().replace("\\", "/")
        return cell if name.startswith(("/", "~")) or ":/" in name else Path(os.path.normpath(way / name)).as_posix()

    return pd.Series(list(map(move, cells_of(paths))), dtype=object, name=paths.name)


def _own_columns(data: Data) -> pd.DataFrame:
    if data.table is None:
        lists = data.candidates.to_lists()
        plain = all(re.fullmatch(r"[\w +.-]+", str(name)) for name in data.candidates.classes)
        cells = [";".join(map(str, row)) if plain else json.dumps(row, ensure_ascii=False) for row in lists]
        own = {"row": np.arange(1, len(lists) + 1), "candidates": cells}
        if data.truth is not None:
            own["truth"] = pd.Series([*data.candidates.classes, None], dtype=object).to_numpy()[data.truth]
        return pd.DataFrame(own)
    index = data.table.index
    if index.name is None and index.equals(pd.RangeIndex(len(index))):
        return data.table.reset_index(drop=True)
    return data.table.reset_index(allow_duplicates=True)


def free_name(name: str, taken: set[str]) -> str:
    free, number = name, 1
    while spelling_key(free) in taken:
        number += 1
        free = f"{name}_{number}"
    taken.add(spelling_key(free))
    return free
