"""The :func:`read` function: checks its arguments and hands the file to the module for its format."""

import codecs
import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from pllkit._checks import check_choice
from pllkit.candidates import CandidateSet
from pllkit.candidates._parse import Name, as_list, known_classes
from pllkit.candidates._set import OnEmpty
from pllkit.io._classes import as_classes
from pllkit.io._csv import read_csv
from pllkit.io._data import Data
from pllkit.io._excel import read_excel
from pllkit.io._from_arrays import from_arrays
from pllkit.io._from_table import from_table
from pllkit.io._json import looks_like_json, read_json
from pllkit.io._kinds import HDF5, gunzip, kind_of
from pllkit.io._limits import MAX_BYTES, check_limit
from pllkit.io._mat import read_mat
from pllkit.io._mat73 import read_mat73
from pllkit.io._npz import is_saved_set, read_npz
from pllkit.io._parquet import read_parquet
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table
from pllkit.io._text import to_utf8


def read(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    candidates: str | Iterable[str] | None = None,
    truth: str | None = None,
    features: str | Iterable[str] | None = None,
    ignore: str | Iterable[str] | None = None,
    classes: Iterable[Name] | None = None,
    separator: str | None = None,
    on_empty: OnEmpty = "error",
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    class_axis: Literal[0, 1] | None = None,
) -> Data:
    """Read candidate sets, and whatever comes with them, from a file or a DataFrame.

    It reads CSV, TSV, ``.xlsx``, Parquet, JSON Lines, Label Studio's JSON export, ``.npz`` and ``.mat``.
    Arguments are needed only where the file leaves a doubt, and the error then names the one to pass.
    Columns and keys are matched whatever their case and outer spaces. Nothing is evaluated or unpickled.

    Args:
        path: The file, or a DataFrame.
        candidates: The column or key of the candidates, or several columns: one per class, or one per vote.
        truth: The column or key of the true labels.
        features: The columns or the key of the features. By default every column of numbers that is no id.
        ignore: Columns or keys that are neither features nor labels.
        classes: The classes, in order. Any other name is then an error. By default the names found, sorted.
        separator: What parts the names within a cell. By default ``;``, ``|``, a line break or ``,``.
        on_empty: A row with no candidate is an ``"error"``, or is unlabelled and gets the ``"full"`` set.
        delimiter: What parts the columns of a CSV file.
        decimal: The decimal mark to assume in numbers such as ``1,234``.
        encoding: The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
        sheet: The name of the sheet in a workbook.
        class_axis: The axis along which a stored matrix of candidates has its classes.

    Raises:
        ValueError: If the file is damaged, in doubt or beyond a limit. The message names the line or key.

    Warns:
        UserWarning: If spellings were merged into one class, or another guess deserves a look.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"weight": [1.5, 2.25], "labels": ["cat; dog", "['fox']"]})
        >>> data = read(frame)
        >>> data.candidates.to_lists(), data.features.tolist()
        ([['cat', 'dog'], ['fox']], [[1.5], [2.25]])
    """
    check_choice("on_empty", on_empty, ("error", "full"))
    _check_spelling(separator, delimiter, decimal, encoding)
    if class_axis not in (None, 0, 1):
        raise ValueError(f"class_axis must be 0 or 1, got {class_axis!r}.")
    if candidates is not None and not (candidates := _names("candidates", candidates)):
        raise ValueError("candidates must name at least one column or key, got none.")
    if not isinstance(truth, (str, int, type(None))):
        raise TypeError(f"truth must name one column or key, got {type(truth).__name__}.")
    request = Request(
        candidates=_names("candidates", candidates),
        truth=None if truth is None else str(truth),
        features=_names("features", features),
        ignore=_names("ignore", ignore),
        classes=None if classes is None else as_classes(known_classes(classes, None) or ()),
        separator=separator,
        on_empty=on_empty,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        class_axis=class_axis,
    )
    if not isinstance(path, (str, os.PathLike, pd.DataFrame)):
        raise TypeError(f"path must be a file's path or a DataFrame, got {type(path).__name__}.")
    source = "the DataFrame" if isinstance(path, pd.DataFrame) else os.fspath(path)
    try:
        data = (
            _read_frame(path, request)
            if isinstance(path, pd.DataFrame)
            else _read_file(Path(path).expanduser(), request)
        )
    except ContentError as error:
        raise ValueError(f"{source}: {error}") from error.__cause__
    for message in dict.fromkeys(request.warnings):
        warnings.warn(f"{source}: {message}", stacklevel=2)
    return replace(data, notes=tuple(dict.fromkeys(request.notes)))


def _names(argument: str, value: Any) -> list[str] | None:
    if value is None:
        return None
    return [str(name) for name in ([value] if isinstance(value, (str, int)) else as_list(argument, value))]


def _check_spelling(separator: Any, delimiter: Any, decimal: Any, encoding: Any) -> None:
    if separator is not None and not (isinstance(separator, str) and separator):
        raise ValueError(f"separator must be some text, such as ';', got {separator!r}.")
    if delimiter is not None and not (
        isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'
    ):
        raise ValueError(f"delimiter must be one ASCII character, such as ',' or a tab, got {delimiter!r}.")
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    if encoding is not None:
        try:
            "a".encode(codecs.lookup(encoding).name)
        except LookupError:
            raise ValueError(f"encoding must name a text encoding, such as 'cp1251', got {encoding!r}.") from None


def _read_frame(frame: pd.DataFrame, request: Request) -> Data:
    return from_table(
        Table(frame.copy(), lambda row: f"the row with index {frame.index[row : row + 1].tolist()[0]!r}"), request
    )


def _read_file(path: Path, request: Request) -> Data:
    if path.exists() and not path.is_file():
        raise ContentError("it is a folder or a device; pass the path of a file.")
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        check_limit("bytes", size, MAX_BYTES)
        kind = kind_of(file, path.suffix.lower(), size)
        if kind == "mat":
            head = file.read(520)
            is_hdf5 = HDF5 in (head[:8], head[512:]) or head.startswith(b"MATLAB 7.3")
            file.seek(0)
            data = from_arrays(read_mat73(file, size) if is_hdf5 else read_mat(file.read()), request, matlab=True)
        elif kind == "npz":
            arrays = read_npz(file)
            data = Data(CandidateSet.load(path)) if is_saved_set(arrays) else from_arrays(arrays, request, matlab=False)
        elif kind == "xlsx":
            data = from_table(read_excel(file, size, request), request)
        elif kind == "parquet":
            data = from_table(read_parquet(file, size), request)
        else:
            text, plain = to_utf8(gunzip(file, size) if kind == "gz" else file.read(), request)
            is_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
            table = read_json(text, request) if is_json or looks_like_json(text) else read_csv(text, plain, request)
            data = from_table(table, request)
    return replace(data, path=path.resolve())
