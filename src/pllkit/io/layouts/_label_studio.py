"""Label Studio's JSON export: one task a row, and one vote for each choice of each annotation."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from pllkit.io._headers import spelling_key
from pllkit.io._limits import check_filled
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table, cells_of, first_filled, frame_of, is_blank
from pllkit.io.layouts._objects import ballot
from pllkit.io.layouts._picks import spell

Record = dict[str, Any]
Choice = tuple[str, ...]  # a path down a taxonomy; a plain choice has one step
_REGION_KEYS = {"x", "y", "width", "height", "points", "start", "end", "rle", "ranges", "sequence"}


class Answer(NamedTuple):
    choice: Choice
    annotation: int
    annotator: str
    is_ground_truth: bool
    region: str | None


def is_export(table: Table) -> bool:
    if "data" not in table.names or not isinstance(first_filled(table.column(table.names.index("data"))), dict):
        return False
    found = [position for position, name in enumerate(table.names) if name in ("annotations", "completions")]
    given = [cell for position in found for cell in cells_of(table.column(position)) if not is_blank(cell) and cell]
    return bool(found) and (not given or (isinstance(given[0], list) and isinstance(given[0][0], dict)))


def read_tasks(table: Table, request: Request) -> Table:
    """Return one flat row a task: its id, its data, a column of votes for each question, and any checked label."""
    tasks = [{key: cell for key, cell in task.items() if not is_blank(cell)} for task in table.frame.to_dict("records")]

    def place(row: int) -> str:
        return f"task {row + 1}" + (f" (id {tasks[row]['id']})" if "id" in tasks[row] else "")

    controls: dict[str, str] = {}  # the first spelling of each question's name
    answers: dict[str, list[list[Answer]]] = {}  # by question, then by task
    for row, task in enumerate(tasks):
        try:
            for name, answer in _answers(task):
                if (control := controls.setdefault(spelling_key(name), name.strip())) not in answers:
                    check_filled(len(tasks), len(controls), len(tasks))
                    answers[control] = [[] for _ in tasks]
                answers[control][row].append(answer)
        except (AttributeError, KeyError, TypeError) as error:
            raise ContentError(f"{place(row)} is not laid out as Label Studio exports it ({error!r}).") from error
    asked = set(map(spelling_key, request.candidates or ()))
    if request.needs_labels and not answers:
        raise ContentError("no task of this Label Studio export has an annotation with choices or a taxonomy.")
    for control, given in list(answers.items()):
        if (parted := _first_with_regions(given)) is not None:
            if request.needs_labels and (spelling_key(control) in asked or len(answers) == 1):
                raise ContentError(
                    f"{place(parted)} answers {control!r} for several regions, which are different things and cannot"
                    " share one set of candidates. Export one task for each region."
                )
            request.notes.append(f"The question {control!r} is answered for each region, and was left out.")
            del answers[control]
    records = [{"id": task["id"]} if "id" in task else {} for task in tasks]
    for record, task in zip(records, tasks, strict=True):
        for name, value in task["data"].items():
            record[f"data.{name}" if name in record or name in answers else name] = value
    frame, checked = frame_of(records), None
    for control, given in answers.items():
        votes, confirmed = _votes(given)
        frame[control] = pd.Series(votes, dtype=object)
        if any(confirmed) and (asked == {spelling_key(control)} or len(answers) == 1):
            checked = "checked_2" if "checked" in frame or "checked" in answers else "checked"
            frame[checked] = pd.Series(confirmed, dtype=object)
    return replace(table, frame=frame, place=place, ballots=frozenset(answers), checked=checked)


def with_leaves(table: Table) -> Table:
    """In the CSV and JSON-MIN exports, turn each taxonomy's paths into a list of the classes that they allow."""
    frame = table.frame.copy(deep=False)
    for position in range(len(table.names)):
        if not re.match(r"""\[?\{['"]taxonomy['"]""", str(first_filled(table.column(position)))):
            continue
        rows = []
        for row, cell in enumerate(cells_of(table.column(position))):
            try:
                results = _listed(json.loads(cell or "[]") if isinstance(cell, str) else [] if is_blank(cell) else cell)
                annotation = {"result": [{"from_name": "taxonomy", "value": value} for value in results]}
                rows.append([answer for _, answer in _answers({"data": {}, "annotations": [annotation]})])
            except (AttributeError, RecursionError, TypeError, ValueError) as error:
                raise ContentError(f"{table.place(row)} holds {cell!r:.60}, which is not a whole taxonomy.") from error
        frame.isetitem(position, pd.Series(_votes(rows)[0], frame.index, object))
    return replace(table, frame=frame)


def _first_with_regions(tasks: list[list[Answer]]) -> int | None:
    """The first task in which one annotation answers the question for more than one region."""
    for row, answers in enumerate(tasks):
        regions = {(answer.annotation, answer.region) for answer in answers if answer.region is not None}
        if len(regions) > len({annotation for annotation, _ in regions}):
            return row
    return None


def _votes(tasks: list[list[Answer]]) -> tuple[list[Any], list[str | None]]:
    """Each task's cell of votes, and its checked label: the one class that its ground truth allows."""
    leaves = _leaves({answer.choice for answers in tasks for answer in answers})
    named = any(answer.annotator for answers in tasks for answer in answers)
    cells: list[Any] = []
    confirmed = []
    for answers in tasks:
        above = {(one.annotation, one.choice[:end]) for one in answers for end in range(1, len(one.choice))}
        narrowest = [one for one in answers if (one.annotation, one.choice) not in above]
        votes = [(one, leaf) for one in narrowest for leaf in leaves[one.choice]]
        cells.append(ballot((one.annotator, leaf) for one, leaf in votes) if named else [leaf for _, leaf in votes])
        sure = {leaf for one, leaf in votes if one.is_ground_truth}
        confirmed.append(sure.pop() if len(sure) == 1 else None)
    return cells, confirmed


def _leaves(choices: set[Choice]) -> dict[Choice, list[str]]:
    """The classes that each choice allows: a parent stands for those of its leaves that the export shows."""
    parents = {choice[:end] for choice in choices for end in range(1, len(choice))}
    ends = sorted(choices - parents)
    endings = Counter(choice[-1] for choice in ends)
    leaves: dict[Choice, list[str]] = {}
    for choice in ends:
        for end in range(1, len(choice) + 1):
            leaves.setdefault(choice[:end], []).append(choice[-1] if endings[choice[-1]] == 1 else " > ".join(choice))
    return leaves


def _answers(task: Record) -> Iterator[tuple[str, Answer]]:
    """Yield each question's name with an answer to it."""
    if not isinstance(task["data"], dict):
        raise TypeError("data is not an object")
    for number, annotation in enumerate(task.get("annotations") or task.get("completions") or []):
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        who = annotation.get("completed_by")
        who = who.get("email") or who.get("id") if isinstance(who, dict) else who
        picked: dict[tuple[str, Answer], None] = {}
        for result in annotation["result"] or []:
            value = result.get("value") or {}
            paths = [[choice] for choice in _listed(value.get("choices") or [])] + _listed(value.get("taxonomy") or [])
            if paths and not (isinstance(result["from_name"], str) and result["from_name"]):
                raise TypeError("from_name is not a name")
            where = {key: part for key, part in value.items() if key in _REGION_KEYS and part is not None}
            region = repr((where, result.get("item_index"))) if where or result.get("item_index") is not None else None
            for path in filter(None, paths):
                steps = path[0] if isinstance(path[0], list) else _listed(path)  # nested choices are paths too
                if choice := tuple(filter(str.strip, map(spell, steps))):
                    answer = Answer(choice, number, spell(who), bool(annotation.get("ground_truth")), region)
                    picked[result["from_name"], answer] = None
        yield from picked


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
