"""The :func:`read` function: checks its arguments, has a format read the file and a layout find the labels."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pandas.api.types import is_list_like

from pllkit.candidates import CandidateSet, Name, OnEmpty, as_list, known_classes
from pllkit.io._data import Data
from pllkit.io._headers import spelling_key
from pllkit.io._request import Request, naming
from pllkit.io._table import Table
from pllkit.io.formats._formats import read_file
from pllkit.io.formats._npz import is_saved_set
from pllkit.io.layouts._arrays import from_arrays
from pllkit.io.layouts._classes import as_classes
from pllkit.io.layouts._picks import spell
from pllkit.io.layouts._roles import without_more_headers
from pllkit.io.layouts._tables import from_table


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
    item: str | Iterable[str] | None = None,
    annotator: str | None = None,
    ranked: bool | None = None,
    text: str | None = None,
    image: str | None = None,
    checked: str | None = None,
    where: Mapping[str, Any] | None = None,
    abstain: Name | None = None,
    free_text: bool = False,
) -> Data:
    """Read candidate sets, and whatever comes with them, from a file or a DataFrame.

    It reads CSV, TSV, ``.xlsx``, Parquet, JSON, ``.npz`` and ``.mat``, as people and labelling tools write them.
    Arguments are needed only where the file leaves a doubt, and the error then names the one to pass.
    A column may also be a dotted path into nested JSON, such as ``"reply.topic"``. Nothing is evaluated or unpickled.

    Args:
        path: The file, a folder of Parquet parts, or a DataFrame.
        candidates: The column or key of the candidates, or several columns: one per class, rank or annotator.
        truth: The column or key of the true labels, which serve only for scoring.
        features: The columns or the key of the features. By default every column of numbers that is no id and is not
            about the labels. A named column of words gives one feature for each category.
        ignore: Columns or keys that are neither features nor labels.
        classes: The classes, in order. Any other name is then an error. By default the names found, sorted.
        separator: The text between the names in a cell. By default ``;``, ``|``, a line break or ``,``.
        on_empty: A row with no candidate is an ``"error"``, or is unlabelled and gets the ``"full"`` set.
        delimiter: The character between the columns of a CSV file.
        decimal: The decimal mark to assume in numbers such as ``1,234``.
        encoding: The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
        sheet: The name of the sheet in a workbook.
        class_axis: The axis along which a stored matrix of candidates has its classes.
        item: In a table with one row a vote, the column or columns that say what the vote is about. The result then
            has one row an item, with the columns that are the same for all of its votes.
        annotator: In such a table, the column that says who voted. Usual names of both are found unaided.
        ranked: Whether each row lists its candidates best first. Numbered columns may need a yes or a no.
        text: The column of texts, for ``data.texts``.
        image: The column with the paths of images, for ``data.images``. They start at the file's folder.
        checked: The column or key of labels that a person has confirmed, blank in the other rows.
        where: Keep only the votes or rows that have this value in each of these columns, or one of a list of values.
        abstain: The mark for no vote, if it is not -1.
        free_text: Look for the names of ``classes`` in each answer. One that names none, or several, is no vote.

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
    if candidates is not None and not (candidates := _names("candidates", candidates)):
        raise ValueError("candidates must name at least one column or key, got none.")
    if not isinstance(where := where or {}, Mapping):
        raise TypeError(f"where must map columns to the values to keep, such as {{'status': 'done'}}, got {where!r}.")
    request = Request(
        candidates=_names("candidates", candidates),
        truth=_name("truth", truth),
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
        item_parts=_names("item", item) or [],
        annotator=_name("annotator", annotator),
        ranked=ranked,
        text=_name("text", text),
        image=_name("image", image),
        checked=_name("checked", checked),
        where={str(name): set(map(_key, kept if is_list_like(kept) else [kept])) for name, kept in where.items()},
        abstain=None if abstain is None else _key(abstain),
        free_text=free_text,
    )
    if not isinstance(path, (str, os.PathLike, pd.DataFrame)):
        raise TypeError(f"path must be a file's path or a DataFrame, got {type(path).__name__}.")
    source = "the DataFrame" if isinstance(path, pd.DataFrame) else os.fspath(path)
    with naming(source):
        data = _read_frame(path, request) if isinstance(path, pd.DataFrame) else _read_path(Path(path), request)
    for message in dict.fromkeys(request.warnings):
        warnings.warn(f"{source}: {message}", stacklevel=2)
    return replace(data, notes=tuple(dict.fromkeys(request.notes)))


def _key(value: Any) -> str:
    return spelling_key(spell(value))


def _name(argument: str, value: Any) -> str | None:
    if not isinstance(value, (str, int, type(None))):
        raise TypeError(f"{argument} must name one column or key, got {type(value).__name__}.")
    return None if value is None else str(value)


def _names(argument: str, value: Any) -> list[str] | None:
    if value is None:
        return None
    return [str(name) for name in ([value] if isinstance(value, (str, int)) else as_list(argument, value))]


def _read_frame(frame: pd.DataFrame, request: Request) -> Data:
    index = frame.index
    table = Table(frame.copy(), lambda row: f"the row with index {index[row : row + 1].tolist()[0]!r}")
    return from_table(table, request, Path.cwd())


def _read_path(path: Path, request: Request) -> Data:
    content = read_file(path.expanduser(), request)
    folder, path = path.expanduser().parent.resolve(), path.expanduser().resolve()  # a link has a folder of its own
    if isinstance(content, Table):
        data = from_table(without_more_headers(content, request), request, folder)
        data = replace(data, table=data.table.reset_index(drop=True))  # type: ignore[union-attr]
    elif is_saved_set(content.by_name):
        data = Data(CandidateSet.load(path))
    else:
        data = from_arrays(content, request)
    return replace(data, path=path)
