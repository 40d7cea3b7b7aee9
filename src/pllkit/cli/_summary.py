"""What ``resolve`` and ``predict`` print about their result."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pllkit import io

if TYPE_CHECKING:
    from pllkit.evaluation import Audit, Resolution

_CLASSES_SHOWN = 20
_PAIRS_SHOWN = 3


def summary_lines(data: io.Data, result: "Resolution", audit: "Audit", guessed: bool) -> list[str]:
    lines = []
    if guessed and result.source == "rules":
        lines.append("The votes were taken to be from rules. If they are not, pass --source.")
    if (changes := result.changes) is not None:
        lines.append(f"{changes}.")
        pairs = changes.pairs.head(_PAIRS_SHOWN).itertuples(index=False)
        if commonest := ", ".join(f"{plain!r} to {label!r} ({rows:,})" for plain, label, rows in pairs):
            lines.append(f"The commonest changes: {commonest}")
    if result.verdict is not None and result.verdict.suggested:
        lines.append(f"{result.verdict}.")
    lines += _missing_lines(data, result)
    facts = audit._summary()
    lines += [f"{name.capitalize()}: {facts[name]}." for name in ("annotators", "agreement") if name in facts]
    return lines + _accuracy_lines(result)


def _drawn_rows(data: io.Data, result: "Resolution") -> Any:
    """The numbers of the rows that were drawn at random and have been checked, if they can measure anything."""
    measured = result.accuracy_interval is not None
    return np.flatnonzero(result.answered & (data.review == "random") & measured)


def _missing_lines(data: io.Data, result: "Resolution") -> list[str]:
    if result.missing_rate_supported:
        return [
            f"An estimated {result.missing_rate:.1%} of rows lack their true label.",
            f"Rows to check again (missing_probability above 0.5): {(result.missing_prob > 0.5).sum():,}",
        ]
    if not len(drawn := _drawn_rows(data, result)):
        return ["How many rows lack their true label cannot be told from this data."]
    missing = int((result.missing_prob[drawn] > 0.5).sum())
    return [f"The candidates lack the true label in {missing:,} of the {len(drawn):,} rows checked at random."]


def _accuracy_lines(result: "Resolution") -> list[str]:
    answered = int((np.asarray(result.checked) >= 0).sum())
    lines = []
    if answered:
        lines.append(f"Rows that keep their checked label: {answered:,}")
    if result.unsure:
        lines.append(f"Rows on which the person could not tell: {len(result.unsure):,}")
    if result.other:
        lines.append(f"Rows of none of the classes, whose label is left blank: {len(result.other):,}")
    if result.accuracy_interval is not None and result.class_figures is not None:
        low, high = result.accuracy_interval
        lines.append(
            f"An estimated {result.estimated_accuracy:.1%} of the other labels are right (95% interval: {low:.1%} to"
            f" {high:.1%}, from {result.drawn:,} checked at random)."
        )
        lines += class_lines(result.class_figures.drop(columns="checked"))
    return lines


def class_lines(figures: pd.DataFrame) -> list[str]:
    """A table of the commonest classes, with their shares in percent."""
    shown = figures.nlargest(_CLASSES_SHOWN, "rows").sort_index()
    lines: list[str] = shown.to_string(index=False, float_format="{:.1%}".format, na_rep="-").splitlines()
    if len(shown) < len(figures):
        lines.append(f"... and {len(figures) - len(shown):,} more, which --json lists")
    return lines
