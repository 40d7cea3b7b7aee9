"""JSON Lines, and JSON files that hold records in a list or under their ids."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from pllkit.io._headers import ANSWER_NAMES, bare, names_candidates
from pllkit.io._limits import MAX_DEPTH, check_filled, too_deep
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place, Table, frame_of


def looks_like_json(text: bytes) -> bool:
    return bool(re.match(rb'\s*(\[\s*)?\{\s*"', text))


def is_json_lines(text: bytes) -> bool:
    return bool(re.match(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S", text))


def read_json(text: bytes, request: Request) -> Table:
    if is_json_lines(text):
        lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
        return _table([_load(line, number) for number, line in lines], lambda row: f"line {lines[row][0]}")
    return _table(_records(_load(text, 1), request), lambda row: f"record {row + 1}")


def stream_json_lines(all_lines: Callable[[], Iterator[str]], size: int) -> Iterator[Table]:
    """Yield ``size`` lines at a time. A first pass finds the keys, so that every block has the same columns."""

    def blocks() -> Iterator[tuple[list[Any], Place]]:
        lines = ((number, line.encode()) for number, line in enumerate(all_lines(), 1) if line.strip())
        while block := list(islice(lines, size)):
            place = [f"line {number}" for number, _ in block].__getitem__
            yield _checked([_load(line, number) for number, line in block], place), place

    names: dict[str, Any] = {}
    rows = filled = 0
    for records, _ in blocks():
        names.update(dict.fromkeys(name for record in records for name in record))
        rows, filled = rows + len(records), filled + sum(map(len, records))
        check_filled(rows, len(names), filled)
    for records, place in blocks():
        yield Table(frame_of(records, list(names)), place)


def _table(records: list[Any], place: Place) -> Table:
    return Table(frame_of(_checked(records, place)), place)


def _checked(records: list[Any], place: Place) -> list[dict[str, Any]]:
    if not records:
        raise ContentError("it holds no records.")
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise ContentError(f'{place(row)} is {record!r:.40}, expected an object such as {{"labels": ["cat"]}}.')
    return records


def _records(document: Any, request: Request) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("data"), dict) and ("annotations" in document or "completions" in document):
        return [document]  # one task of Label Studio
    inner = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    inner = [rows for rows in inner if _names_labels(rows[0], request)] or inner
    if len(inner) == 1 and not (_names_labels(document, request) and not _names_labels(inner[0][0], request)):
        return inner[0]  # {"rows": [...]}
    if document and all(isinstance(value, dict) for value in document.values()):
        return _from_objects(document, request)
    if len(document) > 1 and all(isinstance(value, list) for value in document.values()):
        raise ContentError("it holds one object of lists; expected one object for each row.")
    return [document]


def _names_labels(keys: Collection[str], request: Request) -> bool:
    return names_candidates(list(keys), request) or (
        not request.candidates and not ANSWER_NAMES.isdisjoint(map(bare, keys))
    )


def _from_objects(document: dict[str, dict[str, Any]], request: Request) -> list[Any]:
    """An object of objects holds columns, as pandas writes them, or records or votes under their ids."""
    inner = dict.fromkeys(key for value in document.values() for key in value)
    are_numbered = all(key.isdigit() for key in inner)
    is_ragged = any(len(value) < len(inner) for value in document.values())
    if _names_labels(document, request):
        are_columns = True
    elif _names_labels(inner, request) or all(key.isdigit() for key in document) or is_ragged:
        are_columns = False
    else:
        are_columns = are_numbered or len(document) <= len(inner)
    if are_columns:
        check_filled(len(inner), len(document), sum(map(len, document.values())))
        return [{name: column.get(row) for name, column in document.items()} for row in inner]
    values = [value for record in document.values() for value in record.values()]
    are_votes = are_numbered or (is_ragged and len({type(value) for value in values}) == 1)
    if are_votes and not _names_labels(inner, request):  # as peerannot keeps them
        return [{"id": key, "answers": votes} for key, votes in document.items()]
    return [{"key_id" if "id" in inner else "id": key, **record} for key, record in document.items()]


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
