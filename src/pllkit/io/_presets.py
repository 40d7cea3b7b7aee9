"""What labelling tools export: the columns that tell each one, and the arguments that it needs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from pllkit.io._arguments import WHOLE, Condition, Layout, Roles
from pllkit.io._cells import cells_of, nested, spell
from pllkit.io._errors import ContentError
from pllkit.io._features import with_wildcards
from pllkit.io._names import free_name, spelling_key
from pllkit.io._table import Table, frame_of
from pllkit.io.formats._json import KEYED


class Preset(NamedTuple):
    """The user's own arguments win, and a column that a file lacks is passed over.

    Attributes:
        candidates: If several columns match, the user must choose. ``{}`` in other names is the path above the labels.
        rejected: A column, and its values in the votes that do not count.
    """

    columns: tuple[str, ...]
    candidates: str = ""
    item: str = ""
    annotator: str = ""
    separator: str | None = WHOLE
    rejected: tuple[str, ...] = ("",)
    keys: str | None = None
    truth: str = ""
    ignore: tuple[str, ...] = ()


_NOT_ACCEPTED = ("answer", "reject", "ignore")
PRESETS = {
    "Label Studio": Preset(("annotation_id",), item="id", annotator="annotator", ignore=("*_at", "lead_time")),
    "Mechanical Turk": Preset(("HITId",), "Answer.*", "HITId", "WorkerId", "|", ("AssignmentStatus", "rejected")),
    "CrowdFlower": Preset(("_unit_id",), "", "_unit_id", "_worker_id", "\n", ("_tainted", "true"), ignore=("_*",)),
    "Prodigy": Preset(("accept", "answer"), "accept", "_task_hash", "_annotator_id", WHOLE, _NOT_ACCEPTED),
    "Prodigy, one label a task": Preset(("_input_hash", "answer"), "label", rejected=_NOT_ACCEPTED),
    "doccano": Preset(("id", "text", "label", "Comments"), "label", separator="#"),
    "WRENCH": Preset(("weak_labels",), "weak_labels", separator=None, keys="annotators", truth="label"),
    "LeWiDi": Preset(("annotators", "annotations"), "annotations", annotator="annotators", separator=None),
    "Toloka": Preset(
        ("ASSIGNMENT:worker_id",), "OUTPUT:*", "INPUT:*", "ASSIGNMENT:worker_id", WHOLE,
        rejected=("ASSIGNMENT:status", "rejected"),
    ),
    "Zooniverse": Preset(("classification_id", "subject_ids"), "annotations.value", "subject_ids", "user_name"),
    "Argilla": Preset(("external_id",), "", "", "{}.user_id", None, ("{}.status", "discarded", "draft")),
    "a batch of a language model": Preset(("custom_id", "response"), "response.body.choices.message.content"),
    "Qualtrics": Preset(("StartDate", "ResponseId"), separator=None),
}  # fmt: skip


def with_preset(table: Table, layout: Layout, roles: Roles) -> tuple[Layout, Roles]:
    """Fill in the arguments of the tool that wrote a table. Its columns of numbers are features only if named."""
    tool = next((tool for tool, preset in PRESETS.items() if all(map(table.has, preset.columns))), None)
    if tool is None:
        return layout, roles
    table.notes.add(f"It was read as an export of {tool}.")
    preset = PRESETS[tool]
    above = "".join(layout.candidates[:1]).rpartition(".")[0]
    ignored = set(map(spelling_key, roles.ignore))

    def present(pattern: str) -> tuple[str, ...]:
        names = with_wildcards(table, [pattern.format(above)]) if pattern else []
        return tuple(name for name in names if table.has(name) and spelling_key(name) not in ignored)

    status, *verdicts = preset.rejected
    layout = replace(
        layout,
        candidates=layout.candidates or only_one(present(preset.candidates), "candidates"),
        item=layout.item or present(preset.item),
        annotator=layout.annotator or next(iter(present(preset.annotator)), None),
        separator=layout.separator or preset.separator,
        keys=layout.keys or preset.keys,
        where=(*layout.where, *(Condition(name, frozenset(verdicts), negated=True) for name in present(status))),
    )
    truth = roles.truth or next(iter(present(preset.truth)), None)
    ignore = (*roles.ignore, *(name for pattern in preset.ignore for name in present(pattern)))
    return layout, replace(roles, truth=truth, ignore=ignore, features=roles.features or ())


def only_one(names: tuple[str, ...] | list[str], argument: str) -> tuple[str, ...]:
    if len(names) > 1:
        readings = {f"it is {name!r}": {argument: name} for name in names[:5]}
        raise ContentError(f"the columns {list(names[:12])} could each hold the {argument}.", readings)
    return tuple(names)


def with_flat_rows(table: Table, layout: Layout, roles: Roles) -> tuple[Table, Layout, Roles]:
    """Two kinds of JSON are no table as they are: Label Studio's tasks, and an object of objects of votes."""
    if table.has("data") and table.has("annotations.result"):
        return _from_tasks(table, layout, roles)
    if tuple(table.columns) != KEYED or not all(isinstance(cell, dict) for cell in table["answers"]):
        return table, layout, roles
    cells = dict(zip(table["id"], table["answers"], strict=True))
    if layout.keys == "annotators" and not layout.item:
        items: dict[str, dict[str, Any]] = {}
        for annotator, votes in cells.items():
            for item, label in votes.items():
                items.setdefault(item, {})[annotator] = label
        frame = pd.DataFrame(items.items(), columns=KEYED)
        table = replace(table, frame=frame, place=lambda row: f"item {frame['id'][row]!r}")
    elif all(str(key).isdecimal() for item, votes in cells.items() for key in (item, *votes)):  # as peerannot has them
        ballots = [{who: spell(label) for who, label in votes.items()} for votes in cells.values()]
        if layout.keys != "classes":
            return replace(table, frame=table.frame.assign(answers=ballots)), replace(layout, keys="annotators"), roles
    elif not (layout.keys or layout.item):
        readings: dict[str, dict[str, Any]] = {
            "the outer keys are annotators": {"keys": "annotators"},
            "they are items, and the inner ones annotators": {"item": "id", "keys": "annotators"},
            "the inner ones are classes": {"keys": "classes"},
        }
        raise ContentError("it is an object of objects. For records or columns, pass candidates=.", readings)
    return table, layout, roles


def _from_tasks(table: Table, layout: Layout, roles: Roles) -> tuple[Table, Layout, Roles]:
    """One flat row a task: its id, its data, a column of votes for each question, and any checked label."""
    try:
        answers = pd.DataFrame(list(_answers(table)), columns=["question", "row", "who", "is_true", "choice"])
        own = table.frame.drop(columns=[name for name in table.frame if name != "id"]).reset_index(drop=True)
        frame = pd.concat([own, frame_of(cells_of(table["data"]))], axis=1)
    except (AttributeError, KeyError, TypeError) as error:
        raise ContentError(f"it is not laid out as Label Studio exports it ({error!r}).") from error
    questions = list(answers["question"].unique())
    frame = frame.rename(columns=lambda name: f"data.{name}" if name in questions else name)
    asked = layout.candidates or only_one(questions, "candidates")
    for question, given in answers.groupby("question", sort=False):
        leaves = leaves_of(set(given["choice"]))
        votes: list[dict[str, list[str]]] = [{} for _ in range(len(frame))]
        truth: list[str | None] = [None] * len(frame)
        for _, row, who, is_true, choice in given.itertuples(index=False):
            votes[row].setdefault(who, []).extend(leaves[choice])
            truth[row] = votes[row][who][0] if is_true and len(votes[row][who]) == 1 else truth[row]
        votes_by_name = [{who: names if names[1:] else names[0] for who, names in cell.items()} for cell in votes]
        frame[question] = pd.Series(votes_by_name, dtype=object)
        if any(truth) and roles.checked is None and spelling_key(question) in map(spelling_key, asked):
            roles = replace(roles, checked=free_name("checked", set(map(spelling_key, frame.columns))))
            frame[roles.checked] = pd.Series(truth, dtype=object)
    return replace(table, frame=frame), replace(layout, candidates=asked, keys="annotators"), roles


def _answers(table: Table) -> Iterator[tuple[str, int, str, bool, tuple[str, ...]]]:
    """A choice is a path down a taxonomy. One that lies above another of the same answer says nothing more."""
    for row, annotations in enumerate(cells_of(table["annotations"])):
        for number, annotation in enumerate(annotations or ()):
            who = annotation.get("completed_by", f"annotation {number + 1}")
            who = who.get("email") or who.get("id") if isinstance(who, dict) else who
            results = [] if annotation.get("was_cancelled") else annotation["result"] or []
            results = [(result["from_name"], paths) for result in results if (paths := choices_in(result.get("value")))]
            if len(dict(results)) < len(results):
                raise ContentError(f"{table.place(row)} answers for several regions. Export one task for each region.")
            for question, paths in results:
                yield from ((question, row, spell(who), bool(annotation.get("ground_truth")), path) for path in paths)


def choices_in(value: Any) -> list[tuple[str, ...]]:
    listed = [*(value or {}).get("choices", ()), *(value or {}).get("taxonomy", ())]
    paths = [tuple(map(spell, path if isinstance(path, list) else [path])) for path in listed]
    return [path for path in paths if not any(other[: len(path)] == path != other for other in paths)]


def leaves_of(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], list[str]]:
    """The classes that each path allows: a parent stands for those of its leaves that the export shows."""
    ends = sorted(paths - {path[:end] for path in paths for end in range(len(path))})
    names = [path[-1] for path in ends]
    leaves: dict[tuple[str, ...], list[str]] = {}
    for path in ends:
        for end in range(len(path)):
            leaves.setdefault(path[: end + 1], []).append(" > ".join(path) if names.count(path[-1]) > 1 else path[-1])
    return leaves


def without_taxonomy(column: pd.Series) -> pd.Series:
    """In Label Studio's flat exports, turn a taxonomy's paths into a list of the classes that they allow."""
    if not any('[{"taxonomy":' in spell(cell) for cell in column.array[:100]):
        return column
    rows = [[path for value in nested(cell) or () for path in choices_in(value)] for cell in cells_of(column)]
    leaves = leaves_of({path for paths in rows for path in paths})
    return pd.Series([[leaf for path in paths for leaf in leaves[path]] for paths in rows], dtype=object)
