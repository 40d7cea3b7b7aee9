"""Reads files that have no labels: the rows for a model to label, a table of parents, a sheet's settings."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pllkit._checks import first_few
from pllkit.io._arguments import Layout, Roles, Spelling
from pllkit.io._arrays import features_of
from pllkit.io._data import Rows
from pllkit.io._errors import ContentError, Notes, reading
from pllkit.io._features import read_content, same_features, texts_of, unasked_features
from pllkit.io._presets import with_flat_rows
from pllkit.io._table import Table
from pllkit.io.formats import folder_of, read_file


def read_rows(path: str, features: Sequence[str] | int = (), **arguments: Any) -> tuple[Rows, pd.Series | None]:
    """Return the rows, and their cells under ``truth``. The ``arguments`` are those of :func:`read`.

    Args:
        features: The names that ``Data.feature_names`` gave, which may be in any order in this file. For a model that
            was fitted on a file of arrays, their number: a table then gives its columns of numbers in its own order.
    """
    asked = {name: arguments.pop(name, None) for name in ("text", "image", "truth")}
    names = () if isinstance(features, int) else features
    wanted = [*filter(None, [asked["text"], asked["image"]])] or [name.partition("=")[0] for name in names]
    file = Path(path).expanduser()
    with reading(os.fspath(path)) as notes:
        table = read_file(file, Spelling(**arguments), wanted, notes)
        if not isinstance(table, Table):
            if any(asked.values()):
                raise ContentError("it holds arrays, and so no column of texts, images or true labels.")
            values = features_of(table, features if isinstance(features, int) else len(features))
            return Rows(features=values, table=pd.DataFrame({"row": 1 + np.arange(len(values))}), path=file), None
        if not len(table):
            raise ContentError("it has a header but no rows.")
        table = with_flat_rows(table, Layout(candidates=("",), item=("",)), Roles())[0]
        columns: dict[str, Any] = {argument: name and table.find(argument, name) for argument, name in asked.items()}
        roles = Roles(**columns)
        found = same_features(table, names)
        if isinstance(features, int) and len(found := unasked_features(table, table.columns)) != features:
            raise ContentError(
                f"it has the columns of numbers {first_few(list(found), 12)}, but {features} are needed."
            )
        content = read_content(table, roles, found, (), arguments.get("decimal"), folder_of(file))
        content["table"] = table.frame.reset_index(drop=True)
        return Rows(path=file.resolve(), **content), None if roles.truth is None else table[roles.truth]


def read_parents(path: str) -> dict[str, list[str]]:
    """From a table with the columns ``parent`` and ``child``."""
    with reading(path) as notes:
        table = read_file(Path(path).expanduser(), Spelling(), ("parent", "child"), notes)
        if not (isinstance(table, Table) and table.has("parent") and table.has("child")):
            raise ContentError("it must be a table with the columns 'parent' and 'child'.")
        pairs = pd.DataFrame({name: texts_of(table[table.find("parents", name)]) for name in ("parent", "child")})
    return dict(pairs[pairs.all(axis=1)].map(str.strip).groupby("parent")["child"].agg(list))


def read_column(path: str, name: str, **spelling: Any) -> list[str]:
    """The cells of one column, if the file has it. Reading the file itself will say what is wrong with it."""
    with suppress(ValueError):
        table = read_file(Path(path).expanduser(), Spelling(**spelling), (name,), Notes())
        if isinstance(table, Table) and name in table.columns:
            return texts_of(table[name])
    return []
