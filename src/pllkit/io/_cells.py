"""Turns cells of any type into text, and text into the lists and objects that it prints. Nothing is evaluated."""

import ast
import csv
import json
import re
import unicodedata
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_CSV_TEXT = pd.ArrowDtype(pa.large_string())
_FENCED = re.compile(r"\s*(?:```\w*\s*)?([\[{].*[\]}])\s*(?:```\s*)?", re.DOTALL)
_LONGEST_LITERAL = 100_000  # Python's parser takes far more memory than the text
_WRAPPED = re.compile(  # as NumPy, torch, R and Label Studio print a list
    r"""(?:array|frozenset|set|tensor)\(([\[{].*?)(?:, dtype=.*)?\)"""
    r"""|(?:c|list)(\(["\d].*\))|character(\(0\))|\{"choices":\s*(.*)\}""",
    re.DOTALL,
)
_ITEM = re.compile(
    r"""(?:np\.\w+\()?(?:('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(-?\d+(?:\.\d+)?)[.L]?|None|null|nan|NA)\)?(?![^\s,])"""
)


def plain(value: Any) -> Any:
    """A cell as one of Python's own types, with ``None`` for a blank."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list) and value and isinstance(value[0], tuple) and len(value[0]) == 2:  # a map in Parquet
        value = dict(value)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return None if pd.isna(value) is True else value


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def spell(value: Any) -> str:
    """The text of a cell. A whole number has no decimals, however it was typed."""
    if not isinstance(value, str):
        value = plain(value)
    if isinstance(value, list | dict):
        value = to_json(value)
    elif isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).encode(errors="replace").decode()


def cells_of(column: pd.Series) -> list[Any]:
    """pandas' ``tolist`` is ten times slower on the cells that Arrow holds."""
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        return list(column.array.__arrow_array__().to_pylist())
    return list(column.tolist())


def categorical(codes: Any, names: list[str]) -> pd.Categorical:
    """The ``names`` at ``codes``, which may be -1. Outer spaces go, equal names merge, and a blank one is missing."""
    merged, distinct = pd.factorize(
        np.array([unicodedata.normalize("NFC", name).strip() or None for name in names], object)
    )
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(distinct, dtype=object), validate=False)


def spelt(column: pd.Series) -> pd.Series:
    """A column's text as categories, so that each distinct cell is looked at once."""
    if column.dtype == _CSV_TEXT and pc.all(pc.string_is_ascii(text := column.array.__arrow_array__())).as_py():
        return pd.Series(_ascii_categorical(text), column.index)
    if column.dtype == object or "<" in str(column.dtype):  # of mixed types, or lists or objects
        column = pd.Series(list(map(spell, cells_of(column))), column.index, object)
    codes, cells = pd.factorize(column)
    return pd.Series(categorical(codes, list(map(spell, cells_of(pd.Series(cells))))), column.index)


def _ascii_categorical(cells: Any) -> pd.Categorical:
    """The same as ``categorical`` gives, several times faster."""
    cells = pc.ascii_trim_whitespace(cells)
    encoded = pc.if_else(pc.equal(cells, ""), None, cells).dictionary_encode().combine_chunks()
    names = pd.Index(encoded.dictionary.to_numpy(zero_copy_only=False), dtype=object)
    return pd.Categorical.from_codes(encoded.indices.fill_null(-1).to_numpy(), names, validate=False)


def nested(cell: Any) -> Any:
    """The list or object that a cell holds, typed or printed as JSON or by Python, or else the cell itself."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, dict) else plain(cell)
    if printed := _FENCED.fullmatch(cell):
        with suppress(ValueError, RecursionError):
            return json.loads(printed[1])
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(printed[1]) if len(cell) < _LONGEST_LITERAL else cell
    return cell


def printed_list(cell: str) -> list[str] | None:
    """The items of a list as Python, NumPy, JSON, Postgres or R print it, or ``None`` for plain text.

    >>> printed_list("['a' 'b']"), printed_list('{a,"b c"}'), printed_list('c("a", NA)'), printed_list("(none)")
    (['a', 'b'], ['a', 'b c'], ['a'], None)
    """
    if wrapped := _WRAPPED.fullmatch(cell):
        cell = "[]" if wrapped[3] else wrapped[wrapped.lastindex or 0]
    is_bracketed = cell[:1] + cell[-1:] in ("[]", "()", "{}")
    inner = cell[1:-1] if is_bracketed else cell
    if (is_bracketed or cell.startswith(("'", '"'))) and not _ITEM.sub("", inner).strip(", \t\r\n"):
        return [_unquoted(text) if text else number for text, number in _ITEM.findall(inner) if text or number]
    if is_bracketed and cell[0] == "{" and not re.match(r"""\s*['\[{]|"[^"]*":""", inner):
        return [name for name in next(csv.reader([inner.replace("\n", " ")], escapechar="\\")) if name != "NULL"]
    if re.match(r"""[\[({]\s*['"\[({]|\[[^\]]*$|\[.*\s\.\.\.,?\s""", cell):
        raise ValueError("which is cut short, nested or not a plain list of names")
    if is_bracketed and cell[0] == "[" and "]" not in inner:
        return re.split("[;|]", inner) if set(inner) & set(";|") else split_at_commas(inner)
    return None


def split_at_commas(text: str, whole: str = "") -> list[str]:
    """Split at the commas that are neither within brackets nor within a name that the pattern ``whole`` matches.

    >>> split_at_commas("Shape,Bark (rough, not smooth)")
    ['Shape', 'Bark (rough, not smooth)']
    """
    if "(" not in text and not whole:
        return text.split(",")
    return re.findall(rf"(?i)\s*(?:{whole or '(?!)'})\s*(?=,|$)|(?:\([^,()][^()]*\)|[^,])+", text)


def _unquoted(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    with suppress(ValueError):
        return spell(json.loads(literal))
    with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        return spell(ast.literal_eval(literal))
    return literal[1:-1]
