"""The ``inspect`` and ``resolve`` commands."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pllkit import io
from pllkit._writing import check_output_path
from pllkit.cli import _settings
from pllkit.cli._hints import next_name, resolve_command
from pllkit.cli._outputs import Outputs, model_path, report_path
from pllkit.cli._reading import Source, encode, has_features, no_features_error, read_groups, read_labels
from pllkit.cli._summary import answered_rows, summary_lines
from pllkit.cli._told import told

if TYPE_CHECKING:
    from pllkit.evaluation import Audit, Resolution

Result = tuple[str, dict[str, Any]]
_SUGGESTED_REVIEW = 200


def inspect(options: Namespace) -> Result:
    report = report_path(options)
    _settings.restore(options)
    data = read_labels(options)
    source = encode(options, replace(data, texts=None, images=None) if options.quick else data)
    from pllkit.evaluation import can_resolve

    fits = not options.quick and can_resolve(source.labels, has_features(data))
    result = _audit(source, _fit(options, source) if fits else None)
    outputs = Outputs(options.file, _answers(data))
    outputs.write_all({report: partial(result.save, title=_title(options))})
    num_features = 0 if source.features is None else source.features.shape[1]
    unread = " (--quick does not encode texts or images)" if options.quick and (data.texts or data.images) else ""
    text = f"{'features':<22}{num_features:,}{unread}\n{result}" + (f"\nWrote {report}" if report else "")
    values = {**result.to_dict(), "features": num_features, "notes": data.notes, "kept": outputs.kept}
    return "\n".join([text, *outputs.lines()]), values


def resolve(options: Namespace) -> Result:
    report, model = report_path(options), model_path(options)
    check_output_path(options.output, options.file)
    _settings.restore(options)
    data = read_labels(options)
    if not has_features(data) and (model or not _has_votes(data)):
        raise no_features_error(options, "--save-model" if _has_votes(data) else "resolve")
    if options.review and data.table is None:
        raise ValueError(
            f"{options.file} is a file of arrays. The sheet would lack its features, and so could not be resolved again"
            " with the answers. Use --review on a table, or pllkit.evaluation.resolve in Python."
        )
    told(options, data.candidates.classes)  # fails before anything is encoded
    outputs, source = Outputs(options.file, _answers(data)), encode(options, data)
    result = _fit(options, source, options.review)
    had_all = any(name.startswith("probability_of_") for name in data.result_columns)  # they must not go stale
    audit, columns = _audit(source, result), result.to_frame(probabilities=options.probabilities or had_all).round(6)
    answered = answered_rows(result)
    if result.review is not None and data.review is not None:
        columns["review"] = np.where(pd.notna(_answers(data)), data.review, result.review)
    if (marks := columns.get("review", data.review)) is not None:
        columns[io.WRITTEN] = columns["label"]
        columns[io.SETTINGS] = np.array([None, _settings.to_cell(options)], object)[np.asarray(marks != "", int)]
    names = outputs.write_all(
        {
            options.output: partial(io.write, data=data, columns=columns, replace=data.result_columns),
            model: lambda path: result.model.save(path, encoders=source.encoders),
            report: partial(audit.save, title=_title(options)),
        }
    )[options.output]

    rows = len(data.candidates)
    lines = [f"Wrote {rows:,} rows to {options.output}", *(f"Wrote {path}" for path in (model, report) if path)]
    lines += [*outputs.lines(), *summary_lines(data, result, audit, options.source is None)]
    accuracy = None
    if data.truth is not None and (known := (data.truth >= 0) & ~answered).any():
        accuracy = float((result.label_probs.argmax(1) == data.truth)[known].mean())
        which = "unchecked rows" if answered.any() else "rows"
        lines.append(f"The label is right in {accuracy:.1%} of the {known.sum():,} {which} with a known true label.")
    lines += [f"warning: {problem}" for problem in audit.warnings]
    advice, command = _next_step(options, data, result, names)
    annotators = result.annotators
    values = {
        "output": options.output,
        "rows": rows,
        "missing_rate": result.missing_rate if result.missing_rate_supported else None,
        "rows_to_check": int((result.missing_prob > 0.5).sum()) if result.missing_rate_supported else None,
        "accuracy": accuracy,
        "warnings": audit.warnings,
        "notes": data.notes,
        "missing_rate_supported": result.missing_rate_supported,
        "estimated_accuracy": result.estimated_accuracy,
        "accuracy_interval": result.accuracy_interval,
        "annotators": None if annotators is None else annotators[annotators["votes"] > 0].to_dict("records"),
        "next": command,
        "source": result.source,
        **result._figures(),
        "kept": outputs.kept,
    }
    return "\n".join(filter(None, [*lines, advice, command])), values


def _title(options: Namespace) -> str:
    return f"Candidate labels in {Path(options.file).name}"


def _answers(data: io.Data) -> Any:
    """What the person wrote in each row, or ``None``."""
    ids = np.full(len(data.candidates), -1) if data.checked is None else data.checked
    answers = np.array([*map(str, data.candidates.classes), None])[ids]
    for row, answer in (data.unsure or {}).items():
        answers[row] = answer
    return answers


def _has_votes(data: io.Data) -> bool:
    return data.annotations is not None and data.annotations.kind == "votes"


def _fit(options: Namespace, source: Source, review: int = 0) -> "Resolution":
    from pllkit import evaluation  # slow to import, so the file's faults come first

    data = source.data
    return evaluation.resolve(
        source.features,
        source.labels,
        seed=options.seed or 0,
        progress=not options.quiet,
        checked=None if data.checked is None and not data.unsure else _answers(data),
        drawn=None if data.review is None else data.review == "random",
        review=review,
        groups=read_groups(options, data),
        **told(options, data.candidates.classes),
    )


def _audit(source: Source, resolution: "Resolution | None") -> "Audit":
    from pllkit.evaluation import describe

    return describe(source.labels, source.data.truth, resolution, source.data.texts, source.data.images)


def _next_step(
    options: Namespace, data: io.Data, result: "Resolution", columns: dict[str, str]
) -> tuple[str | None, str | None]:
    """Advice, and the command to run next."""
    unchecked = pd.isna(_answers(data))
    if not unchecked.any():
        return None, None
    if result.review is None:
        if result.accuracy_interval is not None or data.table is None:
            return None, None
        count = min(_SUGGESTED_REVIEW, max(2, int(unchecked.sum()) // 2))
        purpose = "measure how many labels are right"
        if (np.asarray(result.suggestions) >= 0).any():
            purpose = f"settle the suggestions and {purpose}"
        return f"To {purpose}, add --review {count} and check the rows that it marks.", None
    outputs = ("device", "save_model", "report", "probabilities")  # the sheet remembers all other flags
    flags = {f"--{name.replace('_', '-')}": getattr(options, name) for name in outputs}
    count = int((result.review[unchecked] != "").sum())
    advice = f"Next, fill in {columns['checked']!r} in all {count:,} rows that {columns['review']!r} marks, and run:"
    return advice, resolve_command(options.output, flags, next_name(options.output))
