"""The :func:`write` function: the user's own rows, with new columns beside them."""

import dataclasses
import json
import os
import re
import signal
import stat
import sys
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pllkit._storage import atomic_write
from pllkit.io._data import Data, Style
from pllkit.io._headers import spelling_key, stem
from pllkit.io._table import cells_of
from pllkit.io.formats._formats import WRITERS
from pllkit.io.formats._writers import Part


def write(
    path: str | os.PathLike[str], data: Data, columns: pd.DataFrame | Mapping[str, Any], *, replace: Iterable[str] = ()
) -> None:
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

    Example:
        >>> import tempfile
        >>> from pathlib import Path
        >>> import pandas as pd
        >>> from pllkit.io import read
        >>> data = read(pd.DataFrame({"id": ["007", "=1+1"], "size": [-1.5, 2.0], "labels": ["cat;dog", "fox"]}))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write(f"{folder}/out.csv", data, {"label": ["dog", "fox"]})
        ...     print(Path(folder, "out.csv").read_text())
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
    write_parts(target, [join_columns(own, columns, style, target, replaced)])


def write_parts(target: Path, parts: Iterable[Part]) -> None:
    with exit_on_sigterm(), atomic_write(target) as file:
        WRITERS[target.suffix.lower()](file, parts)


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Let SIGTERM raise ``SystemExit``, so that a draft is removed. A program's own handler stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def join_columns(
    own: pd.DataFrame,
    columns: pd.DataFrame | Mapping[str, Any],
    style: Style,
    target: Path,
    replaced: Collection[str] = (),
) -> Part:
    """Put the new columns beside the rows that were read, or in the place of those ``replaced``."""
    added = pd.DataFrame(columns)
    if len(added) != len(own):
        raise ValueError(f"columns has {len(added)} rows, expected one for each of the {len(own)} read.")
    joined = [column for _, column in own.items()]
    untyped = set(range(len(joined))) - style.label_columns if style.all_text else set()
    if style.image_column is not None:
        joined[style.image_column] = _moved(joined[style.image_column], style.image_folder, target.resolve().parent)
    taken = set(map(spelling_key, own.columns))
    places = {
        key: position
        for position, name in enumerate(own.columns)
        if str(name).strip() in replaced
        for key in (stem(name), spelling_key(name))
    }
    for name, column in added.items():
        if (position := places.pop(spelling_key(name), None)) is None:
            joined.append(column.rename(_free_name(str(name), taken)))
        else:
            joined[position] = column.rename(joined[position].name)
            untyped.discard(position)
    return Part(joined, frozenset(untyped), style)


def _moved(paths: pd.Series, old: Path, new: Path) -> pd.Series:
    """Make relative paths start at the folder ``new``, so that they still lead to the same files."""
    if old == new:
        return paths
    way = Path(os.path.relpath(old, new)) if old.drive == new.drive else old

    def move(cell: Any) -> Any:
        name = str(cell).strip().replace("\\", "/")
        return cell if name.startswith(("/", "~")) or ":/" in name else Path(os.path.normpath(way / name)).as_posix()

    return pd.Series(list(map(move, cells_of(paths))), dtype=object, name=paths.name)


def check_output_path(
    path: str | os.PathLike[str], source: str | os.PathLike[str] | None, suffixes: Collection[str] = tuple(WRITERS)
) -> Path:
    """Refuse a path that cannot be written or that is the input under any name. Cheap, so call it before long work."""
    target = Path(path).expanduser()
    if (
        target.exists()
        and source is not None
        and (read := Path(source).expanduser()).exists()
        and target.samefile(read)
    ):
        raise ValueError(f"{path} is the input file, which is never overwritten; choose another name.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; give the name of a file.")
    if target.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: the name must end in one of {', '.join(suffixes)}.")
    if not target.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist.")
    try:
        tempfile.TemporaryFile(dir=target.resolve().parent).close()
    except OSError as error:
        raise PermissionError(f"cannot write {path}: its folder is not writable ({error.strerror}).") from error
    if target.exists():
        _check_replaceable(path, target.resolve())
    return target


def _check_replaceable(path: str | os.PathLike[str], target: Path) -> None:
    """Replacing a file asks only its folder for leave, so the file's own state is checked here."""
    if not os.access(target, os.W_OK) or not target.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"cannot write {path}: the file is read-only. Choose another name, or allow writing.")
    for program, name in (("Excel", f"~${target.name}"), ("LibreOffice", f".~lock.{target.name}#")):
        if os.path.lexists(target.with_name(name)):
            raise PermissionError(
                f"cannot write {path}: it is open in {program}. Close it, or choose another name. If it is not open,"
                f" delete the hidden file {name} beside it."
            )
    try:
        open(target, "r+b").close()
    except OSError as error:  # Windows locks a file that is open
        raise PermissionError(
            f"cannot write {path}: it may be open in Excel or another program ({error.strerror}). Close it, or choose"
            " another name."
        ) from error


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


def _free_name(name: str, taken: set[str]) -> str:
    free, number = name, 1
    while spelling_key(free) in taken:
        number += 1
        free = f"{name}_{number}"
    taken.add(spelling_key(free))
    return free
