"""Label Studio's JSON export: one task a row, and one vote for each choice of each annotation."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pllkit.io._headers import spelling_key
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Place

Record = dict[str, Any]
Choice = tuple[Any, ...]  # a path down a taxonomy; a plain choice has one step


def is_export(records: list[Record]) -> bool:
    first = records[0]
    return isinstance(first.get("data"), dict) and ("annotations" in first or "completions" in first)


def read_tasks(tasks: list[Record], request: Request) -> tuple[list[Record], frozenset[str], Place]:
    """Return one flat record a task, the names of the columns that hold choices, and where each row is."""

    def place(row: int) -> str:
        return f"task {row + 1}" + (f" (id {tasks[row]['id']})" if "id" in tasks[row] else "")

    answers = []
    spelt: dict[str, str] = {}
    for row, task in enumerate(tasks):
        try:
            answers.append([(spelt.setdefault(spelling_key(name), name), choice) for name, choice in _choices(task)])
        except (AttributeError, KeyError, TypeError) as error:
            raise ContentError(f"{place(row)} is not laid out as Label Studio exports it ({error!r}).") from error
    distinct = dict.fromkeys(answer for task in answers for answer in task)
    controls = list(dict.fromkeys(control for control, _ in distinct))
    if not controls:
        raise ContentError("no task of this Label Studio export has an annotation with choices or a taxonomy.")
    endings = Counter((control, choice[-1]) for control, choice in distinct)
    records = []
    for task, given in zip(tasks, answers, strict=True):
        record = {"id": task["id"]} if "id" in task else {}
        for name, value in task["data"].items():
            record[f"data.{name}" if name in record or name in controls else name] = value
        record.update({control: [] for control in controls})
        for control, choice in given:
            record[control].append(choice[-1] if endings[control, choice[-1]] == 1 else " > ".join(map(str, choice)))
        records.append(record)
    if len(controls) > 1 and request.candidates is None:
        raise ContentError(f"its annotations answer {controls}; pass candidates= with one of them.")
    return records, frozenset(controls), place


def _choices(task: Record) -> Iterator[tuple[str, Choice]]:
    if not isinstance(task["data"], dict):
        raise TypeError("data is not an object")
    for annotation in task.get("annotations") or task.get("completions") or []:
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        picked: dict[tuple[str, Choice], None] = {}
        for result in annotation["result"] or []:
            value = result.get("value") or {}
            paths = [[choice] for choice in _listed(value.get("choices", []))] + _listed(value.get("taxonomy", []))
            if paths and not (isinstance(result["from_name"], str) and result["from_name"]):
                raise TypeError("from_name is not a name")
            for path in filter(None, paths):
                steps = path[0] if isinstance(path[0], list) else _listed(path)  # nested choices are paths too
                picked[result["from_name"], tuple(steps or [None])] = None
        yield from picked


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
