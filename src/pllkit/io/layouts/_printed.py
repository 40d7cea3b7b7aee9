"""Lists as Python, NumPy, JSON, Postgres and R print them. No cell is ever evaluated."""

import ast
import json
import re
import warnings
from contextlib import suppress

from pllkit.io.layouts._separators import split_at_commas

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
CALL = r"^(?:(?:np\.|numpy\.)?array|frozenset|set|tensor|c|list|character|integer|numeric)\("
_WRAPPED = re.compile(
    r"(?:(?:np\.|numpy\.)?array|frozenset|set|tensor)\((.*?)(?:,\s*dtype=[^()]*)?\)|\{\s*\"choices\":(.*)\}", re.DOTALL
)
_R_VECTOR = re.compile(
    r"""(?:c|list)\(\s*(["'\d-].*|NA.*|)\)|(?:character|integer|numeric)\(0\)|\[1\] +(".*")""", re.DOTALL
)
_SCALAR = re.compile(rf"(?:np|numpy)\.\w+\(({_QUOTED}|[-\d.]+)\)")
_ITEM = re.compile(rf"[\s,]*(?:[ub]?({_QUOTED})|(-?\d+(?:\.\d*)?|None|null|nan|NaN|NA)L?(?![^\s,]))[\s,]*")
_POSTGRES_ITEM = re.compile(r"""("(?:[^"\\]|\\.)*"|[^\s"'{},;|:][^\s"{},;|]*)(?:,|\Z)""")
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


def parse_list(cell: str) -> list[str] | None:
    """Return the items of a printed list, set, tuple or array, or ``None`` if the cell is plain text.

    >>> parse_list("['a', 'b']"), parse_list('{a,"b c"}'), parse_list('c("a", NA)'), parse_list("(none)")
    (['a', 'b'], ['a', 'b c'], ['a'], None)
    """
    if vector := _R_VECTOR.fullmatch(cell):
        cell = f"[{vector[1] or vector[2] or ''}]"
    elif wrapped := _WRAPPED.fullmatch(cell):
        cell = (wrapped[1] or wrapped[2] or "[]").strip() or "[]"
    bracketed = cell[0] in _CLOSERS and cell[-1] == _CLOSERS[cell[0]]
    inner = _SCALAR.sub(r"\1", cell[1:-1] if bracketed else cell).strip()
    drops_none = bracketed and (bool(vector) or bool(re.search("['\"]|^null$", inner)))  # beside quoted names
    items, position = [], 0
    while item := _ITEM.match(inner, position):
        if item[1] or not (drops_none and item[2][0].isalpha()):
            items.append(_unquote(item[1]) if item[1] else item[2].removesuffix("."))
        position = item.end()
    if position == len(inner):
        return items
    if bracketed and cell[0] == "{" and (listed := _postgres_array(inner)) is not None:
        return listed
    if re.match(r"[\[({]\s*['\"\[({]", cell):
        raise ValueError("which is cut short, nested or not a plain list of names")
    if cell[0] != "[" and not set(inner) & set(",;|"):  # a name such as (none)
        return None
    if bracketed and not re.search(r"^[^\[({]*[\])}]", inner):  # [cat, dog], but not (a) or (b)
        if "..." in inner.split():
            raise ValueError("a list that was printed with its middle left out")
        return re.split(r"[;|\r\n]", inner) if re.search(r"[;|\r\n]", inner) else split_at_commas(inner)
    if cell[0] == "[" and "]" not in cell:
        raise ValueError("a list that is never closed")
    return None


def _postgres_array(inner: str) -> list[str] | None:
    """Postgres puts quotes only around the names that need them."""
    items, position = [], 0
    while item := _POSTGRES_ITEM.match(inner, position):
        if item[1] != "NULL":
            items.append(re.sub(r"\\(.)", r"\1", item[1][1:-1]) if item[1][0] == '"' else item[1])
        position = item.end()
    return items if position == len(inner) else None


def r_range(cell: str) -> list[str] | None:
    """R prints a run of whole numbers as ``2:4``."""
    found = re.fullmatch(r"(\d{1,4}):(\d{1,4})", cell)
    if found is None:
        return None
    step = 1 if int(found[2]) >= int(found[1]) else -1
    return list(map(str, range(int(found[1]), int(found[2]) + step, step)))


def _unquote(literal: str) -> str:
    """Undo the escapes of one quoted string."""
    if "\\" in literal:
        with suppress(ValueError):
            return str(json.loads(literal))
        with suppress(SyntaxError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return str(ast.literal_eval(literal))
    return literal[1:-1]
