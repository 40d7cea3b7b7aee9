"""The ``inspect`` and ``resolve`` commands."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pllkit import io
from pllkit.cli._arguments import READER_ARGUMENTS, TOLD_ARGUMENTS
from pllkit.cli._hints import next_name, resolve_command
from pllkit.cli._outputs import keep_answers, model_path, report_path, write_all
from pllkit.cli._reading import Source, encode, has_features, no_features_error, read_groups, read_labels
from pllkit.cli._told import told
from pllkit.io._write import check_output_path

if TYPE_CHECKING:
    from pllkit.estimator import PartialLabelClassifier
    from pllkit.evaluation import Audit, Resolution

Result = tuple[str, dict[str, Any]]
_SOURCES = {"people": "people", "rules": "rules", "model": "one or more models"}
_SUGGESTED_REVIEW = 200
_OF_THE_INPUT_ALONE = ("delimiter", "encoding", "sheet", "class_axis")  # the sheet that we write may differ in these


def inspect(options: Namespace) -> Result:
    report = report_path(options)
    data = read_labels(options)
    source = encode(options, replace(data, texts=None, images=None) if options.quick else data)
    from pllkit.evaluation._audit import can_resolve

    fits = not options.quick and can_resolve(source.labels, has_features(data))
    result = _audit(source, _fit(options, source) if fits else None)
    write_all({report: partial(result.save, title=_title(options))})
    num_features = 0 if source.features is None else source.features.shape[1]
    unread = " (--quick does not encode texts or images)" if options.quick and (data.texts or data.images) else ""
    text = f"{'features':<22}{num_features:,}{unread}\n{result}" + (f"\nWrote {report}" if report else "")
    return text, {**result.to_dict(), "features": num_features, "notes": data.notes}


def resolve(options: Namespace) -> Result:
    report, model = report_path(options), model_path(options)
    check_output_path(options.output, options.file)
    data = read_labels(options)
    if not has_features(data) and (model or not _has_votes(data)):
        raise no_features_error(options, "--save-model" if _has_votes(data) else "resolve")
    if options.review and data.table is None:
        raise ValueError(
            f"{options.file} is a file of arrays. The sheet would lack its features, and so could not be resolved again"
            " with the answers. Use --review on a table, or pllkit.evaluation.resolve in Python."
        )
    keep_answers(options, data)
    told(options, data.candidates.classes)  # fails before anything is encoded
    source = encode(options, data)
    result = _fit(options, source, options.review)
    audit, columns = _audit(source, result), result.to_frame().round(6)
    answered = np.asarray(result.checked) >= 0
    if result.review is not None and data.review is not None:
        columns["review"] = np.where(answered, data.review, result.review)
    write_all(
        {
            options.output: partial(io.write, data=data, columns=columns, replace=data.result_columns),
            model: partial(cast("PartialLabelClassifier", result.model).save, encoders=source.encoders),
            report: partial(audit.save, title=_title(options)),
        }
    )

    rows, doubtful = len(data.candidates), int((result.missing_prob > 0.5).sum())
    lines = [f"Wrote {rows:,} rows to {options.output}", *(f"Wrote {path}" for path in (model, report) if path)]
    if options.source is None:
        lines.append(f"The labels were taken to be from {_SOURCES[result.source]}. If they are not, pass --source.")
    lines += [*_missing_lines(data, result, doubtful), *_annotator_lines(audit), *_accuracy_lines(data, result)]
    accuracy = None
    if data.truth is not None and (known := (data.truth >= 0) & ~answered).any():
        accuracy = float((result.label_probs.argmax(1) == data.truth)[known].mean())
        which = "unchecked rows" if answered.any() else "rows"
        lines.append(f"The label is right in {accuracy:.1%} of the {known.sum():,} {which} with a known true label.")
    lines += [f"warning: {problem}" for problem in audit.warnings]
    advice, command = _next_step(options, data, result)
    annotators = result.annotators
    values = {
        "output": options.output,
        "rows": rows,
        "missing_rate": result.missing_rate,
        "rows_to_check": doubtful,
        "accuracy": accuracy,
        "warnings": audit.warnings,
        "notes": data.notes,
        "missing_rate_supported": result.missing_rate_supported,
        "estimated_accuracy": result.estimated_accuracy,
        "accuracy_interval": result.accuracy_interval,
        "annotators": None if annotators is None else annotators[annotators["votes"] > 0].to_dict("records"),
        "next": command,
        "source": result.source,
    }
    return "\n".join(filter(None, [*lines, advice, command])), values


def _title(options: Namespace) -> str:
    return f"Candidate labels in {Path(options.file).name}"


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
        checked=None if data.checked is None else np.array([*map(str, data.candidates.classes), None])[data.checked],
        drawn=None if data.review is None else data.review == "random",
        review=review,
        groups=read_groups(options, data),
        device=options.device,
        **told(options, data.candidates.classes),
    )


def _audit(source: Source, resolution: "Resolution | None") -> "Audit":
    from pllkit.evaluation._audit import describe

    return describe(source.labels, source.data.truth, resolution, source.data.texts, source.data.images)


def _drawn_rows(data: io.Data, result: "Resolution") -> Any:
    """The numbers of the rows that were drawn at random and have been checked."""
    return np.flatnonzero((np.asarray(result.checked) >= 0) & (data.review == "random"))


def _missing_lines(data: io.Data, result: "Resolution", doubtful: int) -> list[str]:
    if result.missing_rate_supported:
        return [
            f"An estimated {result.missing_rate:.1%} of rows lack their true label.",
            f"Rows to check again (missing_probability above 0.5): {doubtful:,}",
        ]
    if not len(drawn := _drawn_rows(data, result)):
        return ["How many rows lack their true label cannot be told from this data."]
    missing = int((~data.candidates[drawn][np.arange(len(drawn)), np.asarray(result.checked)[drawn]]).sum())
    return [f"The candidates lack the true label in {missing:,} of the {len(drawn):,} rows checked at random."]


def _annotator_lines(audit: "Audit") -> list[str]:
    summary = audit._summary().get("annotators")
    return [] if summary is None else [f"Annotators: {summary}."]


def _accuracy_lines(data: io.Data, result: "Resolution") -> list[str]:
    answered = int((np.asarray(result.checked) >= 0).sum())
    lines = [f"Rows that keep their checked label: {answered:,}"] if answered else []
    if result.accuracy_interval is not None:
        low, high = result.accuracy_interval
        lines.append(
            f"An estimated {result.estimated_accuracy:.1%} of the other labels are right (95% interval: {low:.1%} to"
            f" {high:.1%}, from {len(_drawn_rows(data, result)):,} checked at random)."
        )
    return lines


def _next_step(options: Namespace, data: io.Data, result: "Resolution") -> tuple[str | None, str | None]:
    """Advice, and the command that reads the sheet as this one read its file: without --ranked, say, it would not."""
    unchecked = np.asarray(result.checked) < 0
    if not unchecked.any():
        return None, None
    if result.review is None:
        if result.accuracy_interval is not None or data.table is None:
            return None, None
        count = min(_SUGGESTED_REVIEW, max(2, int(unchecked.sum()) // 2))
        return f"To measure how many labels are right, add --review {count} and check the rows that it marks.", None
    names = [name for name in READER_ARGUMENTS if name not in _OF_THE_INPUT_ALONE] + [*TOLD_ARGUMENTS]
    values = {name: getattr(options, name) for name in (*names, "encoder", "groups", "device", "save_model", "report")}
    values |= {"on_empty": options.on_empty == "full" and "full", "seed": options.seed or None}
    values |= {"no_ranked": options.ranked is False, "where": tuple(options.where or ())}
    flags = {f"--{name.replace('_', '-')}": value for name, value in values.items()}
    count = int((result.review[unchecked] != "").sum())
    advice = f"Next, fill in 'checked' in the rows that 'review' marks ({count:,} of them), save the sheet, and run:"
    return advice, resolve_command(options.output, flags, next_name(options.output))
