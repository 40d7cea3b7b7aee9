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
from pllkit.cli._reading import join_features, own_columns, vectors_of, warnings_as_notes
from pllkit.cli._summary import class_lines
from pllkit.io import Rows, answers_of, read_rows, write

_BLOCK_ROWS = 20_000
_BLOCK_CELLS = 5_000_000  # of features or of classes


def predict(options: Namespace) -> tuple[str, dict[str, Any]]:
    for source in (options.file, options.model):
        check_output_path(options.output, source)
    model = _load(options)
    with warnings_as_notes(options):
        rows, truth = _read(options, model)
        block_rows = min(_BLOCK_ROWS, 1 + _BLOCK_CELLS // max(model.n_features_in_, len(model.classes_)))
        blocks = tqdm(_blocks(rows, block_rows), desc="predicting", leave=False, disable=options.quiet)
        label_parts, tables = zip(*(_predict_block(options, model, block) for block in blocks), strict=True)
    labels = np.concatenate(label_parts)
    results = pd.concat(tables, ignore_index=True)
    outputs = Outputs(options.file)
    outputs.write(options.output, partial(write, data=rows, columns=results))

    blank = int((labels < 0).sum())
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
        scores, score_lines = _scores(model.classes_, labels, truth)
        values |= scores
        lines += score_lines
    lines += [f"warning from the fit: {line}" for line in model.warnings_]
    return "\n".join(lines), values


def _load(options: Namespace) -> Any:
    """The saved model, with its encoders on the device that was asked for."""
    from pllkit.encoders import _from_state  # slow to import, so the faults of the paths come first
    from pllkit.estimator import Model

    model = Model.load(Path(options.model).expanduser())
    check_device(options.device)
    model.device = options.device
    for column, encoder in model.encoders_.items():
        model.encoders_[column] = _from_state(*encoder._state(), device=options.device)
    return model


def _feature_names(model: Any) -> list[str]:
    return own_columns(getattr(model, "feature_names_in_", ()), model.encoders_)


def _read(options: Namespace, model: Any) -> tuple[Rows, Any]:
    """The columns that the model takes, and the true labels if any were named."""
    columns = {encoder.kind: getattr(options, encoder.kind) or name for name, encoder in model.encoders_.items()}
    for kind in ("text", "image"):
        if getattr(options, kind) and kind not in columns:
            raise ValueError(f"--{kind} was given, but {options.model} was not fitted on {kind}s.")
    features: Any = _feature_names(model)
    if not features and not model.encoders_:
        features = model.n_features_in_
    spelling = {name: getattr(options, name) for name in ("delimiter", "decimal", "encoding", "sheet", "truth")}
    return read_rows(options.file, features, **spelling, **columns)


def _predict_block(options: Namespace, model: Any, block: Rows) -> tuple[Any, pd.DataFrame]:
    """Each row's class id or -1, and the columns to write."""
    from pllkit.evaluation import label_columns, probability_columns

    vectors = vectors_of(block, model.encoders_, not options.quiet)
    probs = model.predict_proba(join_features(block.features, _feature_names(model), vectors))
    table = label_columns(model.classes_.astype(object), probs)
    if options.probabilities:
        table |= probability_columns(model.classes_, probs)
    is_blank = _has_nothing(model, block, vectors, len(probs))
    labels = np.where(is_blank, -1, probs.argmax(1))
    return labels, pd.DataFrame(table).round(6).mask(pd.Series(is_blank), axis=0)


def _blocks(rows: Rows, size: int) -> list[Rows]:
    """The encoders' vectors and the probabilities of all rows at once might not fit in memory."""

    def part(values: Any, start: int) -> Any:
        return None if values is None else values[start : start + size]

    assert rows.table is not None
    return [
        Rows(
            features=part(rows.features, start),
            texts=part(rows.texts, start),
            images=part(rows.images, start),
            _place=lambda row, start=start: rows.place(start + row),  # type: ignore[misc]
        )
        for start in range(0, len(rows.table), size)
    ]


def _has_nothing(model: Any, block: Rows, vectors: dict[str, Any], count: int) -> Any:
    """The rows with no number, no known category, no image, and no text or none with a term that tfidf knows."""
    nothing = np.full(count, block.images is None)
    if block.features is not None:
        is_category = np.array(["=" in name for name in _feature_names(model)] or False)
        nothing &= (np.isnan(block.features) | (is_category & (block.features == 0))).all(1)
    for column, encoder in model.encoders_.items():
        if encoder.kind == "text":
            nothing &= encoder._knows_nothing(block.texts, vectors[column])
    return nothing


def _scores(classes: Any, labels: Any, truth: pd.Series) -> tuple[dict[str, Any], list[str]]:
    """On the rows that have both a label and a true label. One that the model does not know counts against it."""
    from pllkit.evaluation import records

    answers, others = answers_of(truth, tuple(classes.tolist()))
    if not (known := (labels >= 0) & (answers >= 0)).any():
        return {"accuracy": None, "class_figures": None}, ["No row has both a label and a true label."]
    labels = labels[known]
    answers = answers[known]
    names = [*classes.tolist(), *others]
    precision, recall = metrics.precision_recall(labels, answers, len(names))
    counts = np.bincount(answers, minlength=len(names))
    table = pd.DataFrame({"class": names, "rows": counts, "precision": precision, "recall": recall})
    accuracy, low, high = metrics.accuracy_interval(labels == answers)
    lines = [f"The label is right in {accuracy:.1%} of {len(labels):,} rows (95% interval: {low:.1%} to {high:.1%})."]
    if others:
        lines.append(f"True labels that the model does not know: {first_few(others)}")
    values = {"accuracy": accuracy, "accuracy_interval": [low, high], "class_figures": records(table)}
    return values, lines + class_lines(table)
