"""Each command reads the file, calls one public function, and returns its result as text and as JSON values."""

import sys
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from pllkit import io
from pllkit.cli import _compare, _propose
from pllkit.cli._arguments import READER_ARGUMENTS, as_flags
from pllkit.io._write import check_output_path

Result = tuple[str, dict[str, Any]]


def _read(options: Namespace, *, needs_features: bool) -> io.Data:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the notes hold them too
        data = io.read(options.file, **{name: getattr(options, name) for name in READER_ARGUMENTS})
    if needs_features and data.features is None:
        raise ValueError(f"{options.file}: {options.command} needs columns of numbers to learn from, and found none.")
    for note in () if options.quiet else data.notes:
        print(f"note: {as_flags(note)}", file=sys.stderr)
    return data


def _common(options: Namespace, data: io.Data) -> dict[str, Any]:
    """The arguments that every function takes."""
    return {"votes": data.votes, "seed": options.seed, "progress": not options.quiet}


def propose(options: Namespace) -> Result:
    return _propose.run(options)


def inspect(options: Namespace) -> Result:
    report = options.report and check_output_path(options.report, options.file, (".html", ".htm"))
    data = _read(options, needs_features=False)
    from pllkit.evaluation import audit  # slow to import, so the file's faults come first

    features = None if options.quick else data.features
    result = audit(data.candidates, features=features, truth=data.truth, **_common(options, data))
    if report:
        result.save(report, title=f"Candidate labels in {Path(options.file).name}")
    num_features = 0 if data.features is None else data.features.shape[1]
    text = f"{'features':<22}{num_features:,}\n{result}" + (f"\nWrote {report}" if report else "")
    return text, {**result.to_dict(), "features": num_features, "notes": data.notes}


def resolve(options: Namespace) -> Result:
    check_output_path(options.output, options.file)
    data = _read(options, needs_features=True)
    from pllkit import evaluation

    result = evaluation.resolve(data.features, data.candidates, **_common(options, data))
    io.write(options.output, data, result.to_frame().round(6))
    problems = evaluation.audit(data.candidates).warnings
    rows, doubtful = len(data.candidates), int((result.missing_prob > 0.5).sum())
    lines = [
        f"Wrote {rows:,} rows to {options.output}",
        f"An estimated {result.missing_rate:.1%} of rows lack their true label.",
        f"Rows to check again (missing_probability above 0.5): {doubtful:,}",
    ]
    accuracy = None
    if data.truth is not None and (known := data.truth >= 0).any():
        accuracy = float((result.label_probs.argmax(1) == data.truth)[known].mean())
        lines.append(f"The label is right in {accuracy:.1%} of the {known.sum():,} rows with a known true label.")
    values = {"output": options.output, "rows": rows, "missing_rate": result.missing_rate, "rows_to_check": doubtful}
    text = "\n".join(lines + [f"warning: {problem}" for problem in problems])
    return text, {**values, "accuracy": accuracy, "warnings": problems, "notes": data.notes}


def compare(options: Namespace) -> Result:
    return _compare.run(options, partial(_read, needs_features=True))
