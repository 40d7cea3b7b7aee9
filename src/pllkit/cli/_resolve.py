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
from pllkit.cli._hints import command, next_name, resolve_command
from pllkit.cli._outputs import Outputs, model_path, report_path
from pllkit.cli._reading import Source, encode, has_features, no_features_error, read_answered, read_groups
from pllkit.cli._summary import summary_lines
from pllkit.cli._told import told

if TYPE_CHECKING:
    from pllkit.evaluation import Audit, Resolution

Result = tuple[str, dict[str, Any]]
_SUGGESTED_REVIEW = 200


def inspect(options: Namespace) -> Result:
    report = report_path(options)
    data = read_answered(options)
    is_unread = options.quick and bool(data.texts or data.images)
    if is_unread:
        data = replace(data, texts=None, images=None)
    source = encode(options, data)
    from pllkit.evaluation import can_resolve

    resolution = None
    if not options.quick and can_resolve(source.labels, has_features(data)):
        resolution = fit(options, source)
    result = _audit(options, source, resolution)
    outputs = Outputs(options.file)
    outputs.write_all({report: partial(result.save, title=_title(options))})
    num_features = 0 if source.features is None else source.features.shape[1]
    lines = [f"{'features':<22}{num_features:,}", str(result)]
    if is_unread:
        lines[0] += " (--quick does not encode texts or images)"
    if report:
        lines.append(f"Wrote {report}")
    values = {**result.to_dict(), "features": num_features, "notes": data.notes, "kept": outputs.kept}
    return "\n".join([*lines, *outputs.lines()]), values


def resolve(options: Namespace) -> Result:
    check_paths(options)
    check_output_path(options.output, options.file)
    data = read_answered(options)
    check_resolvable(options, data)
    source = encode(options, data)
    return finish(options, source, fit(options, source, options.review), Outputs(options.file, options.answers))


def check_paths(options: Namespace) -> None:
    report_path(options)
    model_path(options)


def check_resolvable(options: Namespace, data: io.Data) -> None:
    """Fail before anything is encoded."""
    has_votes = data.annotations is not None and data.annotations.kind == "votes"
    if not has_features(data) and (options.save_model or not has_votes):
        raise no_features_error(options, "--save-model" if has_votes else options.command)
    if data.table is None and (options.review or options.command == "review"):
        raise ValueError(
            f"{options.file} is a file of arrays. The sheet would lack its features, and so could not be resolved again"
            " with the answers. Review a table, or use pllkit.evaluation.resolve in Python."
        )
    told(options, data.candidates.classes)


def fit(options: Namespace, source: Source, review: int = 0) -> "Resolution":
    from pllkit.estimator import Model  # slow to import, so the file's faults come first
    from pllkit.evaluation import resolve_with

    data = source.data
    checked = None
    if data.checked is not None or data.unsure:
        checked = io.answers_in(data)
    drawn = None if data.review is None else data.review == "random"
    model = Model(random_state=options.seed or 0, verbose=not options.quiet, **told(options, data.candidates.classes))
    return resolve_with(model, source.features, source.labels, checked, drawn, read_groups(options, data), review)


def write_table(options: Namespace, data: io.Data, result: "Resolution", path: Path) -> dict[str, str]:
    """Return the name that each new column has there."""
    had_all = any(name.startswith("probability_of_") for name in data.result_columns)  # they must not go stale
    columns = result.to_frame(probabilities=options.probabilities or had_all).round(6)
    answers = io.answers_in(data)
    marks = data.review
    if result.review is not None:
        marks = np.where(pd.notna(answers), io.marks_in(data), result.review)
    if marks is not None:
        columns["review"] = marks
        columns["checked"] = answers
        columns[io.WRITTEN] = columns["label"]
        settings = _settings.to_cell(options, data)
        columns[io.SETTINGS] = np.array([None, settings], object)[np.asarray(marks != "", int)]
    return io.write(path, data=data, columns=columns, replace=data.result_columns)


def finish(options: Namespace, source: Source, result: "Resolution", outputs: Outputs) -> Result:
    """Write all outputs, and say what is in them."""
    data = source.data
    audit = _audit(options, source, result)
    names = outputs.write_all(
        {
            options.output: partial(write_table, options, data, result),
            options.save_model: lambda path: result.model.save(path, encoders=source.encoders),
            options.report: partial(audit.save, title=_title(options)),
        }
    )[options.output]

    rows = len(data.candidates)
    lines = [f"Wrote {rows:,} rows to {options.output}"]
    lines += [f"Wrote {path}" for path in (options.save_model, options.report) if path]
    lines += outputs.lines()
    if (kept := outputs.kept.get(options.output)) and not options.answers and any(io.read_column(kept, "checked")):
        lines.append(f"To carry over its answers, add {command(['--answers', kept])}")
    lines += summary_lines(data, result, audit, options.source is None)
    accuracy = None
    answered = result.answered
    if data.truth is not None and (known := (data.truth >= 0) & ~answered).any():
        accuracy = float((result.label_probs.argmax(1) == data.truth)[known].mean())
        which = "unchecked rows" if answered.any() else "rows"
        lines.append(f"The label is right in {accuracy:.1%} of the {known.sum():,} {which} with a known true label.")
    lines += [f"warning: {problem}" for problem in audit.warnings]
    advice, next_command = _next_step(options, data, result, names)
    values = {
        "output": options.output,
        "rows": rows,
        **_missing_figures(result),
        "accuracy": accuracy,
        "warnings": audit.warnings,
        "notes": data.notes,
        "missing_rate_supported": result.missing_rate_supported,
        "estimated_accuracy": result.estimated_accuracy,
        "accuracy_interval": result.accuracy_interval,
        "annotators": _annotators(result),
        "next": next_command,
        "source": result.source,
        **result._figures(),
        "methods": audit.methods,
        "kept": outputs.kept,
    }
    return "\n".join(filter(None, [*lines, advice, next_command])), values


def _missing_figures(result: "Resolution") -> dict[str, Any]:
    if not result.missing_rate_supported:
        return {"missing_rate": None, "rows_to_check": None}
    return {"missing_rate": result.missing_rate, "rows_to_check": int((result.missing_prob > 0.5).sum())}


def _annotators(result: "Resolution") -> Any:
    if result.annotators is None:
        return None
    return result.annotators[result.annotators["votes"] > 0].to_dict("records")


def _title(options: Namespace) -> str:
    return f"Candidate labels in {Path(options.file).name}"


def _audit(options: Namespace, source: Source, resolution: "Resolution | None") -> "Audit":
    from pllkit.evaluation import describe

    data = source.data
    ids = data.ids if options.report else None  # finding them goes through whole columns, and only the page shows them
    return describe(source.labels, data.truth, resolution, data.texts, data.images, ids)


def _next_step(
    options: Namespace, data: io.Data, result: "Resolution", columns: dict[str, str]
) -> tuple[str | None, str | None]:
    """Advice, and the command to run next."""
    unchecked = pd.isna(io.answers_in(data))
    if not unchecked.any():
        return None, None
    if result.review is None:
        if result.accuracy_interval is not None or data.table is None or options.command == "review":
            return None, None
        count = min(_SUGGESTED_REVIEW, max(2, int(unchecked.sum()) // 2))
        purpose = "measure how many labels are right"
        if (np.asarray(result.suggestions) >= 0).any():
            purpose = f"settle the suggestions and {purpose}"
        return f"To {purpose}, run pllkit review, or add --review {count} and check the rows that it marks.", None
    outputs = ("device", "save_model", "report", "probabilities")  # the sheet remembers all other flags
    flags = {f"--{name.replace('_', '-')}": getattr(options, name) for name in outputs}
    count = int((result.review[unchecked] != "").sum())
    advice = f"Next, fill in {columns['checked']!r} in all {count:,} rows that {columns['review']!r} marks, and run:"
    return advice, resolve_command(options.output, flags, next_name(options.output))
