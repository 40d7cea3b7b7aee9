"""Reads what there is to learn from: columns of numbers, vectors and categories, texts, and the paths of images."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit.io._arguments import Roles
from pllkit.io._cells import cells_of, nested, spell, spelt
from pllkit.io._errors import MAX_VALUES, ContentError, check_limit, check_shape
from pllkit.io._names import ANNOTATORS, ONE_LABEL, bare, names_an_id, spelling_key
from pllkit.io._numbers import Floats, Numbers
from pllkit.io._table import HEAD_ROWS, Place, Table

FeatureColumns = Mapping[str, Numbers | Floats]
_OTHER_LABELS = re.compile(r"(?i)(?!(has|is)[\W_])(.*[\W_])?labels?[\W_]?\d*")
_FEW_CATEGORIES = 50  # a column with more, and a new one in every other row, holds texts or ids


def with_wildcards(table: Table, names: Iterable[str]) -> list[str]:
    """Replace a name such as ``x*``, unless a column has it, by those that it matches."""
    found = []
    for name in names:
        is_pattern = "*" in name and not table.has(name)
        matches = [column for column in table.columns if is_pattern and fnmatchcase(column.lower(), name.lower())]
        found += matches or [name]
    return found


def unasked_features(table: Table, names: Iterable[str]) -> FeatureColumns:
    """Those of some columns that hold numbers or vectors, and are neither ids nor other labels."""
    found: dict[str, Any] = {}
    for name in names:
        is_about_labels = bare(name) in (*ONE_LABEL, *ANNOTATORS, "item", "task") or _OTHER_LABELS.fullmatch(name)
        if is_about_labels or name in table.ids or names_an_id(name):
            continue
        if vectors := _vectors(table, name, asked=False):
            found |= vectors
        elif (numbers := Numbers(table[name])).is_numbers:
            found[name] = numbers
    return found


def asked_features(table: Table, names: Iterable[str]) -> FeatureColumns:
    """A column of words gives one feature of 0 and 1 for each, called ``column=word``."""
    found: dict[str, Any] = {}
    for name in names:
        if vectors := _vectors(table, name, asked=True):
            found |= vectors
        elif (numbers := Numbers(table[name])).is_numbers:
            found[name] = numbers
        else:
            words = sorted(set(map(spelling_key, spelt(table[name]).cat.categories)))
            if len(words) > max(_FEW_CATEGORIES, len(table) / 2):
                raise ContentError(f"column {name!r} has {len(words):,} values, too many for categories. Is it text=?")
            found |= _categories(table, name, words)
    return found


def same_features(table: Table, names: Sequence[str]) -> FeatureColumns:
    """The features that another file gave under these names: columns, or parts such as ``x[3]`` and ``colour=red``."""
    parts: dict[str, list[str]] = {}
    for name in names:
        column = name if table.has(name) else re.sub(r"\[\d+\]$|=.*", "", name)
        parts.setdefault(column, []).append(name.removeprefix(column))
    if absent := [column for column in parts if not table.has(column)]:
        raise ContentError(f"it lacks the columns {absent}. It has {table.choices()}.")
    found: dict[str, Any] = {}
    for asked, endings in parts.items():
        column = table.find("features", asked)
        values: list[Any] = [Numbers(table[column])]
        if endings[0].startswith("="):
            values = list(_categories(table, column, [ending[1:] for ending in endings]).values())
        elif endings[0]:
            values = list(_vectors(table, column, asked=True).values())
        if len(values) != len(endings):
            raise ContentError(f"column {column!r} has vectors of {len(values)} numbers, expected {len(endings)}.")
        found |= {asked + ending: value for ending, value in zip(endings, values, strict=True)}
    return found


def _categories(table: Table, name: str, words: Sequence[str]) -> FeatureColumns:
    check_limit("feature values", len(words) * len(table), MAX_VALUES)
    cells = spelt(table[name]).cat
    keys = np.array([*map(spelling_key, cells.categories), ""], object)
    return {f"{name}={word}": (keys == word)[cells.codes].astype(np.float64) for word in words}


def _vectors(table: Table, name: str, asked: bool) -> FeatureColumns:
    """The parts of a column with a list of numbers in each cell. Whole numbers may be ids, and must be asked for."""
    column = table[name]
    head = () if column.dtype.kind in "biuf" else column.array[:HEAD_ROWS]
    first = next((cell for cell in map(nested, head) if cell not in (None, "", [])), None)
    if not (isinstance(first, list) and all(isinstance(part, int | float) for part in first)):
        return {}
    if not asked and all(isinstance(part, int) for part in first):
        return {}
    cells = [cell if isinstance(cell, list | np.ndarray) else nested(cell) or [] for cell in cells_of(column)]
    check_shape(len(table), len(first), sum(len(cell) for cell in cells if not isinstance(cell, int | float)))
    values = np.full((len(table), len(first)), np.nan)
    for row, cell in enumerate(cells):
        try:
            if len(cell):
                values[row] = np.reshape(cell, len(first))
        except (TypeError, ValueError):
            problem = f"is not a list of {len(first)} numbers like the first. Correct it, or pass ignore= with it"
            raise ContentError(f"{table.place(row)}, column {name!r}, {problem}.") from None
    return {f"{name}[{place}]": part for place, part in enumerate(values.T)}


def as_matrix(table: Table, features: FeatureColumns, decimal: str | None) -> tuple[Floats | None, str]:
    """Return the values, and the file's decimal mark. A column whose own cells do not tell goes by the others."""
    marks = {mark for cells in features.values() if isinstance(cells, Numbers) for mark in cells.marks}
    usual = next(iter(marks)) if len(marks) == 1 else None
    check_limit("feature values", len(features) * len(table), MAX_VALUES)
    values = np.empty((len(table), len(features)), order="F")
    for place, (name, cells) in enumerate(features.items()):
        if isinstance(cells, Numbers):
            if cells.has_comma:
                assumed = "," if table.style.delimiter == ";" and not marks else usual
            else:
                assumed = None if usual == "," else "."
            cells = cells.read(name, table.place, decimal or assumed)
        values[:, place] = cells
    check_finite(values, table.place, list(features))
    return values if features else None, decimal or usual or "."


def check_finite(values: NDArray[Any], place: Place, names: Sequence[Any]) -> None:
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0].tolist()
        raise ContentError(f"{place(row)}, column {names[column]!r}, is infinite. Make it a number, or leave it blank.")


def texts_of(column: pd.Series) -> list[str]:
    return [text if text.strip() else "" for text in map(spell, cells_of(column))]


def read_content(
    table: Table, roles: Roles, features: FeatureColumns, labels: Iterable[str], decimal: str | None, folder: Path
) -> dict[str, Any]:
    """The fields of :class:`Rows`. The columns ``labels`` stay text, and relative paths start at ``folder``."""
    values, decimal = as_matrix(table, features, decimal)
    images = None
    if roles.image is not None:
        paths = [path.strip().replace("\\", "/") for path in texts_of(table[roles.image])]
        if "" in paths:
            raise ContentError(f"{table.place(paths.index(''))} has no image under {roles.image!r}. Fill it in.")
        images = [folder / os.path.expanduser(path) for path in paths]
    places = {name: place for place, name in enumerate(table.columns)}
    as_text = frozenset(places[name] for name in (*labels, roles.text, roles.image) if name in places)
    style = replace(table.style, decimal=decimal, text_columns=as_text)
    return {
        "features": values,
        "feature_names": tuple(features) or None,
        "texts": None if roles.text is None else texts_of(table[roles.text]),
        "images": images,
        "table": table.frame,
        "_place": table.place,
        "_style": replace(style, image_column=places.get(roles.image or ""), image_folder=folder),
    }
