"""The :func:`write` function: the user's own rows, with new columns beside them."""

import dataclasses
import math
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from pllkit._storage import atomic_write
from pllkit._writing import check_output_path, exit_on_sigterm
from pllkit.io._answers import no_class_answers
from pllkit.io._cells import cells_of
from pllkit.io._data import Data, Rows
from pllkit.io._errors import ContentError
from pllkit.io._names import free_name, spelling_key, stem
from pllkit.io._numbers import Numbers
from pllkit.io._sheet import SETTINGS, WRITTEN
from pllkit.io.formats import _writers


def write(
    path: str | os.PathLike[str], data: Rows, columns: pd.DataFrame | Mapping[str, Any], *, replace: Iterable[str] = ()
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
    if not isinstance(data, Rows):
        raise TypeError(f"data must be the result of pllkit.io.read, got {type(data).__name__}.")
    target = check_output_path(path, data.path)
    suffix = target.suffix.lower()
    joined = _own_columns(data, target, with_types=suffix not in (".csv", ".tsv"))
    places = _join(joined, pd.DataFrame(columns), {replace} if isinstance(replace, str) else set(map(str, replace)))
    style = data._style
    with exit_on_sigterm(), atomic_write(target) as file:
        if suffix == ".xlsx":
            _write_workbook(file, joined, places, data)
        elif suffix == ".parquet":
            _writers.write_parquet(file, joined)
        elif suffix == ".jsonl":
            _writers.write_json_lines(file, joined)
        else:
            delimiter = "\t" if suffix == ".tsv" else style.delimiter.replace("\t", ",")
            _writers.write_csv(file, joined, dataclasses.replace(style, delimiter=delimiter))
    return {name: str(joined[place].name) for name, place in places.items()}


def _write_workbook(file: IO[bytes], columns: list[pd.Series], places: dict[str, int], data: Rows) -> None:
    from pllkit.io.formats._spreadsheet import Form, write_workbook  # openpyxl is slow to load

    form = None
    if isinstance(data, Data) and places.keys() >= {"review", "checked"}:
        choices = [*map(str, data.candidates.classes), *no_class_answers(data)]
        hidden = [places[name] for name in (WRITTEN, SETTINGS) if name in places]
        form = Form(places["review"], places["checked"], hidden, choices)
    write_workbook(file, columns, data._style.sheet, form)


def _join(joined: list[pd.Series], added: pd.DataFrame, replaced: set[str]) -> dict[str, int]:
    """Put the new columns after the others, or in the place of those ``replaced``, and return their places."""
    names = [str(column.name).strip() for column in joined]
    if len(added) != len(joined[0]):
        raise ValueError(f"columns has {len(added)} rows, expected one for each of the {len(joined[0])} read.")
    if absent := sorted(replaced - set(names)):
        raise ValueError(f"replace names {absent}, which are not among the columns that were read.")
    old = {key(name): place for key in (stem, spelling_key) for place, name in enumerate(names) if name in replaced}
    taken = set(map(spelling_key, names))
    places = {}
    for name, column in added.items():
        place = places[str(name)] = old.pop(spelling_key(name), len(joined))
        if place == len(joined):
            joined.append(column.rename(free_name(str(name), taken)))
        else:
            joined[place] = column.rename(joined[place].name)
    return places


def _own_columns(data: Rows, target: Path, with_types: bool) -> list[pd.Series]:
    if data.table is None:
        assert isinstance(data, Data)
        return [column for _, column in _table_of_arrays(data).items()]
    style = data._style
    columns = [column for _, column in data.table.items()]
    for place, column in enumerate(columns):
        if place == style.image_column:
            columns[place] = _moved(column, style.image_folder, target.resolve().parent)
        elif with_types and style.all_text and place not in style.text_columns:
            columns[place] = _with_numbers(column, style.decimal)
    index = data.table.index
    if index.name is None and index.equals(pd.RangeIndex(len(index))):
        return columns
    levels = data.table.reset_index(allow_duplicates=True).iloc[:, : index.nlevels]
    return [*(column for _, column in levels.items()), *columns]


def _table_of_arrays(data: Data) -> pd.DataFrame:
    cells: list[Any] = data.candidates.to_lists()
    if all(re.fullmatch(r"[\w +.-]+", str(name)) for name in data.candidates.classes):
        cells = [";".join(map(str, row)) for row in cells]
    table = pd.DataFrame({"row": np.arange(1, len(cells) + 1), "candidates": cells})
    if data.truth is not None:
        table["truth"] = pd.Series(np.array([*data.candidates.classes, None], object)[data.truth], dtype=object)
    return table


def _with_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """A column of a text file as numbers, if nothing is lost by that."""
    numbers = Numbers(column)
    cells = [cell or None for cell in cells_of(column)]
    if numbers.is_numbers and not column.str.contains(r"^\s*(?:0\d+|-?\d{16,}|(?i:true|false))\s*$").any():
        kind = float if column.str.contains(r"\d[.,eE]|[.,]\d").any() else int
        with suppress(ContentError):
            values = numbers.read("", str, decimal).tolist()
            cells = [kind(value) if math.isfinite(value) else cell for value, cell in zip(values, cells, strict=True)]
    return pd.Series(cells, dtype=object, name=column.name)


def _moved(paths: pd.Series, old: Path, new: Path) -> pd.Series:
    """Make relative paths start at the folder ``new``, so that they still lead to the same files."""
    if old == new:
        return paths
    way = Path(os.path.relpath(old, new)) if old.drive == new.drive else old

    def move(cell: Any) -> Any:
        name = str(cell).strip().replace("\\", "/")
        return cell if name.startswith(("/", "~")) or ":/" in name else Path(os.path.normpath(way / name)).as_posix()

    return pd.Series(list(map(move, cells_of(paths))), dtype=object, name=paths.name)
