"""JSON Lines, and JSON files that hold a list of records."""

import json
import re
from typing import Any

import pandas as pd

from pllkit.io._label_studio import is_export, read_tasks
from pllkit.io._limits import MAX_COLUMNS, MAX_DEPTH, MAX_VALUES, check_limit, too_deep
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place, Table


def looks_like_json(text: bytes) -> bool:
    return bool(re.match(rb'\s*(\[\s*)?\{\s*"', text))


def read_json(text: bytes, request: Request) -> Table:
    records, place = _records(text)
    if not records:
        raise ContentError("it holds no records.")
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise ContentError(f'{place(row)} is {record!r:.40}, expected an object such as {{"labels": ["cat"]}}.')
    ballots: frozenset[str] = frozenset()
    if is_export(records):
        records, ballots, place = read_tasks(records, request)
    names = list(dict.fromkeys(name for record in records for name in record))
    check_limit("columns", len(names), MAX_COLUMNS)
    check_limit("cells", len(names) * len(records), MAX_VALUES)
    columns = {name: pd.Series([record.get(name) for record in records], dtype=object) for name in names}
    return Table(pd.DataFrame(columns), place, ballots=ballots)


def _records(text: bytes) -> tuple[list[Any], Place]:
    if re.match(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S", text):
        lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
        return [_load(line, number) for number, line in lines], lambda row: f"line {lines[row][0]}"
    document = _load(text, 1)
    if isinstance(document, dict) and not is_export([document]):
        inner = [
            value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        if len(inner) == 1:  # {"rows": [...]}
            document = inner[0]
        elif document and all(isinstance(value, dict) for value in document.values()):  # pandas' to_json()
            rows = dict.fromkeys(row for column in document.values() for row in column)
            check_limit("cells", len(rows) * len(document), MAX_VALUES)
            document = [{name: column.get(row) for name, column in document.items()} for row in rows]
        elif len(document) > 1 and all(isinstance(value, list) for value in document.values()):
            raise ContentError("it holds one object of lists; expected one object for each row.")
    return document if isinstance(document, list) else [document], lambda row: f"record {row + 1}"


def _load(text: bytes, line: int) -> Any:
    try:
        value = json.loads(text.decode())
    except json.JSONDecodeError as error:
        cut = "; the file may be truncated" if error.pos >= len(error.doc.rstrip()) or "Unterm" in error.msg else ""
        raise ContentError(f"line {line + error.lineno - 1} is not valid JSON ({error.msg}){cut}.") from error
    except RecursionError:
        raise too_deep(f"the value on line {line}") from None
    except ValueError as error:
        raise ContentError(f"the value on line {line} cannot be read ({error}).") from error
    if text.count(b"[") + text.count(b"{") > MAX_DEPTH:
        level = [value]
        for _ in range(MAX_DEPTH + 1):
            nested = [item for item in level if isinstance(item, (dict, list))]
            level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
        if nested:
            raise too_deep(f"the value on line {line}")
    return value
