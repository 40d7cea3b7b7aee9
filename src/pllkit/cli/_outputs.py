"""The files that ``inspect`` and ``resolve`` write: checked before the fit, and written so that none costs another."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pllkit import io
from pllkit.io._blocks import read_blocks
from pllkit.io._headers import stem
from pllkit.io._write import check_output_path, exit_on_sigterm


def report_path(options: Namespace) -> Path | None:
    return None if options.report is None else check_output_path(options.report, options.file, (".html", ".htm"))


def model_path(options: Namespace) -> Path | None:
    if options.save_model is None:
        return None
    path = check_output_path(options.save_model, options.file, (Path(options.save_model).suffix.lower(),))
    if any(path.resolve() == Path(other).expanduser().resolve() for other in (options.output, options.report) if other):
        raise ValueError(f"--save-model {options.save_model} is another output's name too; give each its own.")
    return path


def keep_answers(options: Namespace, data: io.Data) -> None:
    """Running an earlier command again must not wipe the sheet that a person has filled in since."""
    known = 0 if data.checked is None or data.review is None else int((data.review[data.checked >= 0] != "").sum())
    if (answers := _count_answers(options.output)) > known:
        raise ValueError(
            f"{options.output} holds answers under 'checked' that {options.file} lacks ({answers:,} against {known:,}),"
            " and would lose them. Resolve that file instead, choose another name after -o, or delete it."
        )


def _count_answers(path: str) -> int:
    count = 0
    with suppress(OSError, ValueError):  # what cannot be read is no sheet of ours
        for block in read_blocks(path):
            columns = {stem(str(name)): cells for name, cells in block.table.items()}
            if not {"review", "checked"} <= columns.keys():
                break
            review, checked = (columns[name].astype("string").str.strip().fillna("") for name in ("review", "checked"))
            count += int(np.sum(review.isin(["random", "useful"]) & (checked != "")))
    return count


def write_all(writers: Mapping[Any, Callable[[Any], None]]) -> None:
    """Call each writer with its path, unless that is ``None``. A failure is raised once all have been tried."""
    written, failures = [], {}
    with exit_on_sigterm():
        for path in filter(None, writers):
            try:
                writers[path](path)
                written.append(str(path))
            except (OSError, ValueError) as error:
                failures[path] = error
    if failures:
        reasons = [f"{path} was not written: {_reason(error)}." for path, error in failures.items()]
        done = [f"Wrote {' and '.join(written)}."] if written else []
        raise OSError(" ".join(reasons + done)) from next(iter(failures.values()))


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")
