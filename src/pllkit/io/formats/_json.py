"""JSON Lines, and JSON files that hold records in a list or under their ids."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pllkit.io._errors import ContentError, Notes, check_shape
from pllkit.io._names import ONE_LABEL, holds_wanted
from pllkit.io._table import Table, frame_of

KEYED = ("id", "answers")  # the columns of an object of objects that are no records


def read_json(text: str, wanted: Sequence[str], notes: Notes) -> Table:
    if re.match(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S", text):
        lines = {number: line for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()}
        records = [_load(line, number) for number, line in lines.items()]
        kind, numbers = "line", list(lines)
    else:
        records = _records(_load(text, 1), wanted)
        kind, numbers = "record", list(range(1, len(records) + 1))
    if not records:
        raise ContentError("it holds no records.")
    for number, record in zip(numbers, records, strict=True):
        if not isinstance(record, dict):
            raise ContentError(f'{kind} {number} is {record!r:.40}, expected an object such as {{"labels": ["cat"]}}.')
    return Table(frame_of(records), lambda row: f"{kind} {numbers[row]}", notes)


def _load(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"line {line + error.lineno - 1} is not valid JSON ({error.msg}); the file may be truncated."
    except (RecursionError, ValueError) as error:
        problem = f"the value on line {line} cannot be read ({error})."
    raise ContentError(problem)


def _records(document: Any, wanted: Sequence[str]) -> list[Any]:
    def has_labels(keys: Any) -> bool:
        return holds_wanted(keys, wanted) or not ONE_LABEL.isdisjoint(keys)

    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    lists = [rows for rows in lists if has_labels(rows[0])] or lists
    if len(lists) == 1 and not has_labels(document) and not isinstance(document.get("data"), dict):
        return lists[0]  # {"rows": [...]}
    if len(document) > 1 and all(isinstance(value, list) for value in document.values()):
        raise ContentError("it holds one object of lists; expected one object for each row.")
    if not all(isinstance(value, dict) for value in document.values()):
        return [document]
    inner = dict.fromkeys(key for value in document.values() for key in value)
    if has_labels(document):  # columns, as pandas writes them
        check_shape(len(inner), len(document), sum(map(len, document.values())))
        return [{name: column.get(row) for name, column in document.items()} for row in inner]
    if has_labels(inner) or any(isinstance(cell, dict) for value in document.values() for cell in value.values()):
        return [{"key_id" if "id" in inner else "id": key, **record} for key, record in document.items()]
    return [dict(zip(KEYED, pair, strict=True)) for pair in document.items()]
