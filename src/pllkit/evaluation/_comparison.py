"""The result of a comparison, and its tables."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from numpy.typing import NDArray

from pllkit._storage import atomic_write

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # these would be read as arguments of \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _paired_p_value(differences: NDArray[np.float64], test_size: float) -> float:
    """The two-sided corrected resampled t-test of Nadeau and Bengio, Machine Learning 52, 2003."""
    if len(differences) < 2:
        return math.nan
    variance = differences.var(ddof=1) * (1 / len(differences) + test_size / (1 - test_size))
    if variance == 0:
        return float(differences.mean() == 0)
    return float(2 * scipy.stats.t.sf(abs(differences.mean()) / math.sqrt(variance), len(differences) - 1))


def _one_line(text: str) -> str:
    return " ".join(text.split())


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of :func:`compare`. Printing it gives the Markdown table.

    Example:
        >>> import pandas as pd
        >>> runs = pd.DataFrame({"method": list("aabb"), "split": [0, 1, 0, 1], "accuracy": [0.8, 0.9, 0.7, 0.7]})
        >>> print(Comparison(runs, metric="accuracy", selection="covering_rate", test_size=0.2))
        | method | accuracy (%) | difference | p     |
        |--------|--------------|------------|-------|
        | a      | 85.00 ± 7.07 |            |       |
        | b      | 70.00 ± 0.00 | -15.00     | 0.247 |
    """

    runs: pd.DataFrame = field(repr=False)
    """One row for each ``method`` and ``split``, with the setting that was ``chosen``, its ``cpu_seconds``, and the
    test rows' ``covering_rate``. True labels add their ``accuracy`` and ``calibration_error``, and the share of
    training labels ``recovered``. A search adds the chosen setting's ``validation`` score, and counts the time of all
    its settings. Several data sets add the name of the ``data``."""
    metric: str
    """The column of ``runs`` that the tables show. It is ``"accuracy"``, or without true labels ``"covering_rate"``."""
    selection: str
    """The rule that chose each method's setting."""
    test_size: float | Mapping[str, float]
    """The share of the rows that each split tested on, or 0 for a fixed test set; of several data sets, by name."""

    def to_frame(self) -> pd.DataFrame:
        """Return each method's ``mean`` and ``std`` over the splits, and its ``difference`` from the first method.

        ``p_value`` is from a paired t-test of that difference, corrected for the overlap of the splits (Nadeau and
        Bengio, 2003), and not for the number of methods. With a fixed test set only the seeds differ, so it says
        nothing of other test rows. Several data sets have a row for each method and ``data``.
        """
        if not isinstance(self.test_size, Mapping):
            return self._summary(self.runs, self.test_size)
        frames = [
            self._summary(self.runs[self.runs["data"] == name], share).assign(data=name)
            for name, share in self.test_size.items()
        ]
        return pd.concat(frames, ignore_index=True)

    def _summary(self, runs: pd.DataFrame, test_size: float) -> pd.DataFrame:
        names = runs["method"].unique()
        scores = runs.pivot(index="split", columns="method", values=self.metric)[names].astype(float)
        gaps = [(scores[name] - scores[names[0]]).to_numpy() for name in names[1:]]
        columns = {
            "method": names,
            "mean": scores.mean().to_numpy(),
            "std": scores.std().to_numpy(),
            "difference": [math.nan, *(gap.mean() for gap in gaps)],
            "p_value": [math.nan, *(_paired_p_value(gap, test_size) for gap in gaps)],
        }
        return pd.DataFrame(columns)

    def _cells(self, escape: Any, plus_minus: str) -> list[list[str]]:
        def number(form: str, value: float) -> str:
            return "" if math.isnan(value) else form.format(value)

        def score(row: Any) -> str:
            return f"{100 * row.mean:.2f}" + number(f" {plus_minus} {{:.2f}}", 100 * row.std)

        frame, metric = self.to_frame(), f"{self.metric.replace('_', ' ')} (%)"
        if "data" in frame:
            head = ["method", *(escape(f"{_one_line(name)}, {metric}") for name in frame["data"].unique())]
            groups = frame.groupby("method", sort=False)
            return [head, *([escape(_one_line(name)), *map(score, rows.itertuples())] for name, rows in groups)]
        cells = [["method", escape(metric), "difference", "p"]]
        for row in frame.itertuples():
            gap = number("{:+.2f}", 100 * row.difference), number("{:.3f}", row.p_value)
            cells.append([escape(_one_line(row.method)), score(row), *gap])
        return cells

    def to_markdown(self) -> str:
        """Return the table as Markdown, with scores in percent. Several data sets have a column each."""
        markup = re.compile(r"[\\`*\[\]{}<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # _ is plain inside a word
        cells = self._cells(lambda text: markup.sub(r"\\\g<0>", text), "±")
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
        lines.insert(1, "|" + "|".join("-" * (width + 2) for width in widths) + "|")
        return "\n".join(lines) + "\n"

    def to_latex(self) -> str:
        """Return the table as a LaTeX ``tabular`` that needs no package."""
        cells = self._cells(lambda text: text.translate(str.maketrans(_LATEX)), r"$\pm$")
        head, *body = (" & ".join(row) + r" \\" for row in cells)
        begin = r"\begin{tabular}{l" + "r" * (len(cells[0]) - 1) + "}"
        return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", "\\end{tabular}\n"])

    def to_csv(self) -> str:
        """Return :meth:`to_frame` as CSV. An apostrophe goes before a name that a spreadsheet would run."""
        frame = self.to_frame()
        for column in frame.columns.intersection(["method", "data"]):
            frame[column] = frame[column].str.replace(r"^(?=\s*[=+\-@])", "'", regex=True)
        return str(frame.assign(metric=self.metric).to_csv(index=False, lineterminator="\n"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table to a ``.md``, ``.tex`` or ``.csv`` file, whole or not at all."""
        writers = {".md": self.to_markdown, ".tex": self.to_latex, ".csv": self.to_csv}
        write = writers.get(Path(path).suffix.lower())
        if write is None:
            raise ValueError(f"cannot write {path}: the name must end in one of {', '.join(writers)}.")
        with atomic_write(path) as file:
            file.write(write().encode())

    def __str__(self) -> str:
        return self.to_markdown().rstrip()
