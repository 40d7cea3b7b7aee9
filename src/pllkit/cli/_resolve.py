"""The ``inspect`` and ``resolve`` commands."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pllkit import io
from pllkit.cli._reading import Source, encode, has_features, no_features_error, read_labels
from pllkit.io._write import check_output_path

if TYPE_CHECKING:
    from pllkit.evaluation import Audit, Resolution

Result = tuple[str, dict[str, Any]]
_SUGGESTED_REVIEW = 200


def inspect(options: Namespace) -> Result:
    report = _report_path(options)
    data = read_labels(options)
    source = encode(options, replace(data, texts=None, images=None) if options.quick else data)
    from pllkit.evaluation._audit import can_resolve

    fits = not options.quick and can_resolve(source.labels, has_features(data))
    result = _audit(options, source, _fit(options, source) if fits else None, report)
    num_features = 0 if source.features is None else source.features.shape[1]
    text = f"{'features':<22}{num_features:,}\n{result}" + (f"\nWrote {report}" if report else "")
    return text, {**result.to_dict(), "features": num_features, "notes": data.notes}


def resolve(options: Namespace) -> Result:
    report, model_path = _report_path(options), _model_path(options)
    check_output_path(options.output, options.file)
    if options.review < 0:
        raise ValueError(f"--review must be a number of rows, got {options.review}.")
    data = read_labels(options)
    if not has_features(data) and (model_path or not _has_votes(data)):
        raise no_features_error(options, "--save-model" if _has_votes(data) else "resolve")
    source = encode(options, data)
    result = _fit(options, source, options.review)

    columns = result.to_frame().round(6)
    if result.review is not None and data.review is not None:
        columns["review"] = np.where(np.asarray(result.checked) >= 0, data.review, result.review)
    io.write(options.output, data, columns, replace=data.result_columns)
    if model_path and result.model is not None:
        result.model.save(model_path, encoders=source.encoders)
    problems = _audit(options, source, result, report).warnings

    rows, doubtful = len(data.candidates), int((result.missing_prob > 0.5).sum())
    lines = [f"Wrote {rows:,} rows to {options.output}", *(f"Wrote {path}" for path in (model_path, report) if path)]
    lines += [*_missing_lines(data, result, doubtful), *_accuracy_lines(options, result)]
    accuracy = None
    if data.truth is not None and (known := data.truth >= 0).any():
        accuracy = float((result.label_probs.argmax(1) == data.truth)[known].mean())
        lines.append(f"The label is right in {accuracy:.1%} of the {known.sum():,} rows with a known true label.")
    annotators = result.annotators
    values = {
        "output": options.output,
        "rows": rows,
        "missing_rate": result.missing_rate,
        "rows_to_check": doubtful,
        "accuracy": accuracy,
        "warnings": problems,
        "notes": data.notes,
        "missing_rate_supported": result.missing_rate_supported,
        "estimated_accuracy": result.estimated_accuracy,
        "accuracy_interval": result.accuracy_interval,
        "annotators": None if annotators is None else annotators[annotators["votes"] > 0].to_dict("records"),
    }
    return "\n".join(lines + [f"warning: {problem}" for problem in problems]), values


def _report_path(options: Namespace) -> Path | None:
    return None if options.report is None else check_output_path(options.report, options.file, (".html", ".htm"))


def _model_path(options: Namespace) -> Path | None:
    if options.save_model is None:
        return None
    path = check_output_path(options.save_model, options.file, (Path(options.save_model).suffix.lower(),))
    if any(path.resolve() == Path(other).expanduser().resolve() for other in (options.output, options.report) if other):
        raise ValueError(f"--save-model {options.save_model} is another output's name too; give each its own.")
    return path


def _has_votes(data: io.Data) -> bool:
    return data.annotations is not None and data.annotations.kind == "votes"


def _fit(options: Namespace, source: Source, review: int = 0) -> "Resolution":
    from pllkit import evaluation  # slow to import, so the file's faults come first

    data = source.data
    return evaluation.resolve(
        source.features,
        source.labels,
        votes=data.votes if data.annotations is None else None,
        seed=options.seed,
        progress=not options.quiet,
        checked=data.checked,
        drawn=None if data.review is None else data.review == "random",
        review=review,
        groups=None if options.groups is None else _groups(options, data),
        device=options.device,
    )


def _groups(options: Namespace, data: io.Data) -> Any:
    """A row with a blank cell is a group of its own."""
    if data.table is None or options.groups not in data.table:
        raise ValueError(f"{options.file}: --groups must name a column with one value a row, got {options.groups!r}.")
    cells = data.table[options.groups].astype("string").str.strip()
    numbers = cells.mask(cells == "").factorize()[0]
    return np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers)


def _audit(options: Namespace, source: Source, resolution: "Resolution | None", report: Path | None) -> "Audit":
    from pllkit.evaluation._audit import describe

    data = source.data
    result = describe(source.labels, data.truth, resolution, data.texts, data.images)
    if report:
        result.save(report, title=f"Candidate labels in {Path(options.file).name}")
    return result


def _missing_lines(data: io.Data, result: "Resolution", doubtful: int) -> list[str]:
    if result.missing_rate_supported:
        return [
            f"An estimated {result.missing_rate:.1%} of rows lack their true label.",
            f"Rows to check again (missing_probability above 0.5): {doubtful:,}",
        ]
    answers = np.asarray(result.checked)
    drawn = (answers >= 0) & (data.review == "random")
    if not drawn.any():
        return ["How many rows lack their true label cannot be told from this data."]
    missing = int((~data.candidates[np.flatnonzero(drawn)][np.arange(drawn.sum()), answers[drawn]]).sum())
    return [f"The true label is no candidate in {missing:,} of the {drawn.sum():,} rows checked at random."]


def _accuracy_lines(options: Namespace, result: "Resolution") -> list[str]:
    lines, answered = [], np.asarray(result.checked) >= 0
    if answered.any():
        lines.append(f"Rows that keep their checked label: {answered.sum():,}")
    if result.accuracy_interval is not None:
        low, high = result.accuracy_interval
        lines.append(
            f"An estimated {result.estimated_accuracy:.1%} of the other labels are right (95% interval: {low:.1%} to"
            f" {high:.1%})."
        )
    if result.review is not None:
        lines.append(
            f"Next, fill in the column 'checked' in the {(result.review[~answered] != '').sum():,} rows that 'review'"
            f" marks, and resolve {options.output} again."
        )
    elif result.accuracy_interval is None and not answered.all():
        count = min(_SUGGESTED_REVIEW, max(2, int((~answered).sum()) // 2))
        lines.append(f"To measure how many labels are right, add --review {count} and check the rows that it marks.")
    return lines
