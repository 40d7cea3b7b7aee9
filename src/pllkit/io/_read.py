"""The :func:`read` function: checks its arguments, has a format read the file and a layout find the labels."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pandas.api.types import is_list_like

from pllkit.candidates import Name, OnEmpty, as_list, known_classes
from pllkit.io._arguments import Condition, Layout, Roles, Spelling
from pllkit.io._arrays import from_arrays
from pllkit.io._assemble import from_table
from pllkit.io._data import Data
from pllkit.io._errors import reading
from pllkit.io._long import as_classes
from pllkit.io._names import value_key
from pllkit.io._table import Table
from pllkit.io.formats import IMAGE, folder_of, photos_in, read_file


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
    keys: Literal["classes", "annotators"] | None = None,
    scores: str | Iterable[str] | bool = False,
    parents: Mapping[Name, Iterable[Name]] | None = None,
) -> Data:
    """Read candidate sets, and whatever comes with them, from a file or a DataFrame.

    It reads CSV, TSV, workbooks, Parquet, JSON, ``.npz`` and ``.mat``, as people and labelling tools write them.
    Arguments are needed only where the file leaves a doubt, and the error then names the one to pass.
    A column may also be a dotted path into nested JSON, such as ``"reply.topic"``. Nothing is evaluated or unpickled.

    Args:
        path: A file, a DataFrame, a folder of Parquet parts, or one of photos with a subfolder for each class.
        candidates: The column or key of the candidates, or several columns: one per class, rank or annotator.
        truth: The column or key of the true labels, which serve only for scoring.
        features: The columns or the key of the features. ``*`` stands for any letters, and a column of words gives a
            feature for each category. By default there are none, except beside plain sets: all numbers that are no ids.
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
            ``{"status !=": "rejected"}`` keeps those that do not.
        abstain: The mark for no vote, if it is not -1.
        free_text: Take an answer only if its first line, undecorated, is one of ``classes`` or ``label: class``.
        keys: What the names of several columns, or an object's keys, stand for.
        scores: The column with each label's score, or ``True`` if the numbers under the classes are no counts.
        parents: A label that is a key here stands for any of its leaves, as in ``CandidateSet.from_groups``.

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
    if not isinstance(path, str | os.PathLike | pd.DataFrame):
        raise TypeError(f"path must be a file's path or a DataFrame, got {type(path).__name__}.")
    if candidates is not None and not (candidates := _names("candidates", candidates)):
        raise ValueError("candidates must name at least one column or key, got none.")
    if class_axis not in (None, 0, 1):
        raise ValueError(f"class_axis must be 0 or 1, got {class_axis!r}.")
    spelling = Spelling(delimiter, decimal, encoding, sheet)
    layout = Layout(
        candidates=_names("candidates", candidates),
        item=_names("item", item),
        annotator=_name("annotator", annotator),
        keys=keys,
        scores=scores if isinstance(scores, bool) else _names("scores", scores),
        ranked=ranked,
        where=_conditions(where),
        separator=separator,
        abstain=None if abstain is None else value_key(abstain),
        free_text=free_text,
        classes=None if classes is None else as_classes(known_classes(classes, None) or ()),
        parents=dict(parents or {}),
        on_empty=on_empty,
    )
    roles = Roles(
        truth=_name("truth", truth),
        checked=_name("checked", checked),
        text=_name("text", text),
        image=_name("image", image),
        features=None if features is None else _names("features", features),
        ignore=_names("ignore", ignore),
    )
    if isinstance(path, pd.DataFrame):
        with reading("the DataFrame") as notes:
            index = path.index
            table = Table(path.copy(), lambda row: f"the row with index {index[[row]].tolist()[0]!r}", notes)
            return replace(from_table(table, layout, roles, decimal, Path.cwd()), notes=tuple(notes))
    file = Path(path).expanduser()
    if photos_in(file):
        roles = replace(roles, image=IMAGE)
    with reading(os.fspath(path)) as notes:
        content = read_file(file, spelling, layout.candidates, notes)
        if isinstance(content, Table):
            data = from_table(content, layout, roles, decimal, folder_of(file))
            data = replace(data, table=None if data.table is None else data.table.reset_index(drop=True))
        else:
            data = from_arrays(content, file, layout, roles, class_axis, notes)
    return replace(data, path=file.resolve(), notes=tuple(notes))


def _name(argument: str, value: Any) -> str | None:
    if not isinstance(value, str | int | None):
        raise TypeError(f"{argument} must name one column or key, got {type(value).__name__}.")
    return None if value is None else str(value)


def _names(argument: str, value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    return tuple(map(str, [value] if isinstance(value, str | int) else as_list(argument, value)))


def _conditions(where: Any) -> tuple[Condition, ...]:
    if not isinstance(where, Mapping | None):
        raise TypeError(f"where must map columns to the values to keep, such as {{'status': 'done'}}, got {where!r}.")
    conditions = []
    for name, values in (where or {}).items():
        column = re.sub(r"\s*!=?$", "", str(name))
        keys = frozenset(map(value_key, values if is_list_like(values) else [values]))
        conditions.append(Condition(column, keys, negated=column != str(name)))
    return tuple(conditions)
