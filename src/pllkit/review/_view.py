"""What the page shows of a row and of a fit, as plain values. It shows all of them as text."""

from typing import Any

from pllkit import io
from pllkit.evaluation import Resolution, as_given
from pllkit.metrics import wilson_interval
from pllkit.review._questions import Question

_ROWS_TRIED = 200
_FIELDS_SHOWN = 30
_FIELD_LENGTH = 2000
_MOST_GROWTH = 8  # halving an interval takes about four times the rows


def columns_of_guesses(data: io.Data) -> set[str]:
    """Columns that were not read as labels, but hold the names of classes, as an older system's prediction does."""
    classes = set(map(io.spelling_key, data.candidates.classes))
    found = set()
    for name, cells in data.own_cells(slice(_ROWS_TRIED)).items():
        filled = set(map(io.spelling_key, cells)) - {""}
        if filled and filled <= classes and name not in (data.feature_names or ()):
            found.add(name)
    return found


def describe_row(data: io.Data, question: Question, guesses: set[str]) -> dict[str, Any]:
    """Only a doubtful row shows its labels and the columns of ``guesses``. They would sway an answer that measures."""
    row = question.row
    cells = {name: cell for name, (cell,) in data.own_cells([row]).items() if cell}
    if question.mark != "useful":
        cells = {name: cell for name, cell in cells.items() if name not in guesses}
    fields = [[name, cell[:_FIELD_LENGTH]] for name, cell in cells.items()][:_FIELDS_SHOWN]
    if question.mark == "useful":
        fields.append(["given", as_given(data.annotations or data.candidates, row)])
    return {
        "row": row,
        "mark": question.mark,
        "text": None if data.texts is None else data.texts[row],
        "has_image": data.images is not None,
        "fields": fields,
        "offered": [str(data.candidates.classes[class_id]) for class_id in question.offered],
    }


def describe_result(result: Resolution) -> dict[str, Any]:
    verdict = result.verdict
    figures: dict[str, Any] = {"suggestions": f"{verdict}." if verdict and verdict.suggested else None}
    if result.estimated_accuracy is None or result.accuracy_interval is None:
        return figures | {"accuracy": None}
    return figures | {
        "accuracy": result.estimated_accuracy,
        "interval": result.accuracy_interval,
        "drawn": result.drawn,
        "to_halve": rows_to_halve(result.estimated_accuracy, result.drawn, int((~result.answered).sum())),
    }


def rows_to_halve(accuracy: float, drawn: int, unchecked: int) -> int | None:
    """How many more random rows would halve the interval, if the accuracy stays. A small file may have too few.

    Example:
        >>> rows_to_halve(0.8, drawn=100, unchecked=1_000_000), rows_to_halve(0.8, drawn=100, unchecked=300)
        (306, None)
    """

    def width(more: int) -> float:
        _, low, high = wilson_interval(accuracy, drawn + more, unchecked - more)
        return float(high - low)

    most = min(unchecked, _MOST_GROWTH * drawn + 30)  # the first few rows hardly narrow it
    half = width(0) / 2
    return next((more for more in range(1, most) if width(more) <= half), None)
