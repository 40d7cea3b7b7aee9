"""The ``predict`` command."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from pllkit import metrics
from pllkit._checks import first_few
from pllkit._machine import check_device
from pllkit._writing import check_output_path
from pllkit.cli._outputs import Outputs
from pllkit.cli._reading import join_features, own_columns, warnings_as_notes
from pllkit.cli._summary import class_lines
from pllkit.io import Rows, answers_of, read_rows, write

_BLOCK_ROWS = 20_000
_BLOCK_CELLS = 5_000_000  # of features or of classes


def predict(options: Namespace) -> tuple[str, dict[str, Any]]:
    for source in (options.file, options.model):
        check_output_path(options.output, source)
    from pllkit.encoders import _from_state  # slow to import, so the faults of the paths come first
    from pllkit.estimator import PartialLabelClassifier
    from pllkit.evaluation import label_columns, probability_columns

    model = PartialLabelClassifier.load(Path(options.model).expanduser())
    check_device(options.device)
    model.device = options.device
    encoders = {name: _from_state(*one._state(), device=options.device) for name, one in model.encoders_.items()}
    columns = {encoder.kind: getattr(options, encoder.kind) or name for name, encoder in encoders.items()}
    for kind in ("text", "image"):
        if getattr(options, kind) and kind not in columns:
            raise ValueError(f"--{kind} was given, but {options.model} was not fitted on {kind}s.")
    names = own_columns(getattr(model, "feature_names_in_", ()), encoders)
    spelling = {name: getattr(options, name) for name in ("delimiter", "decimal", "encoding", "sheet", "truth")}
    with warnings_as_notes(options):
        rows, truth = read_rows(
            options.file, names or (() if encoders else model.n_features_in_), **spelling, **columns
        )
        block_rows = min(_BLOCK_ROWS, 1 + _BLOCK_CELLS // max(model.n_features_in_, len(model.classes_)))
        tables = []
        labels = []
        for block in tqdm(_blocks(rows, block_rows), desc="predicting", leave=False, disable=options.quiet):
            probs = model.predict_proba(join_features(block, names, encoders, not options.quiet))
            table = label_columns(model.classes_.astype(object), probs)
            if options.probabilities:
                table |= probability_columns(model.classes_, probs)
            is_blank = _has_nothing(block, len(probs), names, encoders)
            labels.append(np.where(is_blank, -1, probs.argmax(1)))
            tables.append(pd.DataFrame(table).round(6).mask(pd.Series(is_blank), axis=0))
    results = pd.concat(tables, ignore_index=True)
    outputs = Outputs(options.file)
    outputs.write(options.output, partial(write, data=rows, columns=results))

    blank = int((np.concatenate(labels) < 0).sum())
    lines = [f"Wrote {len(results):,} rows to {options.output}", *outputs.lines()]
    if blank:
        lines.append(f"Rows with nothing to go by, whose label is left blank: {blank:,}")
    values = {
        "output": options.output,
        "rows": len(results),
        "warnings": model.warnings_,
        "blank": blank,
        "kept": outputs.kept,
    }
    if truth is not None:
        scores, said = _scores(model.classes_, np.concatenate(labels), truth)
        values |= scores
        lines += said
    return "\n".join([*lines, *(f"warning from the fit: {line}" for line in model.warnings_)]), values


def _blocks(rows: Rows, size: int) -> list[Rows]:
    """The encoders' vectors and the probabilities of all rows at once might not fit in memory."""

    def part(values: Any, start: int) -> Any:
        return None if values is None else values[start : start + size]

    return [
        Rows(
            features=part(rows.features, start),
            texts=part(rows.texts, start),
            images=part(rows.images, start),
            _place=lambda row, start=start: rows.place(start + row),  # type: ignore[misc]
        )
        for start in range(0, len(() if rows.table is None else rows.table), size)
    ]


def _has_nothing(block: Rows, count: int, names: list[str], encoders: dict[str, Any]) -> Any:
    """The rows with no number, no known category, no image, and no text or none with a term that tfidf knows."""
    nothing = np.full(count, block.images is None)
    if block.features is not None:
        is_category = np.array(["=" in name for name in names] or False)
        nothing &= (np.isnan(block.features) | (is_category & (block.features == 0))).all(1)
    for encoder in (encoder for encoder in encoders.values() if encoder.kind == "text"):
        nothing &= encoder._knows_nothing(block.texts)
    return nothing


def _scores(classes: Any, labels: Any, truth: pd.Series) -> tuple[dict[str, Any], list[str]]:
    """On the rows that have both a label and a true label. One that the model does not know counts against it."""
    from pllkit.evaluation import records

    answers, others = answers_of(truth, tuple(classes.tolist()))
    if not (known := (labels >= 0) & (answers >= 0)).any():
        return {"accuracy": None, "class_figures": None}, ["No row has both a label and a true label."]
    labels, answers, names = labels[known], answers[known], [*classes.tolist(), *others]
    precision, recall = metrics.precision_recall(labels, answers, len(names))
    counts = np.bincount(answers, minlength=len(names))
    table = pd.DataFrame({"class": names, "rows": counts, "precision": precision, "recall": recall})
    accuracy, low, high = metrics.accuracy_interval(labels == answers)
    lines = [f"The label is right in {accuracy:.1%} of {len(labels):,} rows (95% interval: {low:.1%} to {high:.1%})."]
    lines += [f"True labels that the model does not know: {first_few(others)}"] * bool(others)
    values = {"accuracy": accuracy, "accuracy_interval": [low, high], "class_figures": records(table)}
    return values, lines + class_lines(table)
