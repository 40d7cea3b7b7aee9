"""The audit's HTML page. Every text that came from the user is escaped, and the plots are inline SVG."""

import io
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from pllkit.candidates import CandidateSet
from pllkit.evaluation._findings import Findings
from pllkit.evaluation._html import fold, paragraph

_WARNINGS_SHOWN = 2  # so that the results fit one screen
_CLASSES_SHOWN = 30
_DARK, _LIGHT = "#2b6496", "#a9c8e4"
_PLOT_STYLE: Any = {
    "svg.fonttype": "none",  # the browser's fonts cover every script
    "svg.hashsalt": "pllkit",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c2530; background: #fff; overflow-wrap: anywhere;
  max-width: 60rem; margin: 1rem auto; padding: 0 1rem }}
h1 {{ font-size: 1.4rem; margin: .5rem 0 }}
summary {{ color: #2b6496; cursor: pointer; padding: .1rem 0 }}
details[open] {{ margin-bottom: 1.5rem; overflow-x: auto }}
details[open] summary {{ font-weight: bold }}
h1 + table {{ margin-bottom: .8rem }}
h1 + table th {{ width: 11rem }}
table {{ border-collapse: collapse; width: 100% }}
th, td {{ text-align: left; vertical-align: top; padding: .3rem 1rem .3rem 0; border-bottom: 1px solid #dde3ea }}
th, td:first-child {{ overflow-wrap: normal }}
td img {{ display: block }}
svg {{ max-width: 100%; height: auto }}
.warning {{ background: #fff5e0; border-left: 4px solid #c77700; padding: .4rem .8rem; margin: .5rem 0 }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def render(
    title: str,
    summary: Mapping[str, str],
    problems: Sequence[str],
    sets: CandidateSet,
    together: Any,
    findings: Findings | None,
    graded: bool,
) -> str:
    """The result comes first, if there is one. ``graded`` says that votes or ranks tell apart a row's candidates."""
    result = dict(summary)
    if findings is not None:
        result = findings.summary() | {"data": f"{len(sets):,} rows in {sets.num_classes:,} classes"}
        problems = list(dict.fromkeys([*findings.resolution.warnings, *problems]))  # those about the result first
    parts = [_facts(result), *map(_warning, problems[:_WARNINGS_SHOWN])]
    if more := problems[_WARNINGS_SHOWN:]:
        parts.append(fold(f"More warnings ({len(more)})", "".join(map(_warning, more))))
    if not problems and not graded:
        parts.append(paragraph("No class is rare, and none nearly always appears with another."))
    if findings is not None:
        given = {name: value for name, value in summary.items() if name not in result}
        parts += [*findings.sections(), fold("The labels as given", _facts(given))]
    counts = together.diagonal()
    shown = np.argsort(-counts, kind="stable")[:_CLASSES_SHOWN]
    paired = _most_paired(together)
    cut = len(shown) < sets.num_classes
    with matplotlib.rc_context(_PLOT_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        parts.append(_section("Set sizes", "Smaller sets say more about the true label.", _plot_sizes(sets)))
        about = "The rows in which each class is a candidate." + cut * f" These are the {len(shown)} commonest."
        parts.append(_section("How often each class is a candidate", about, _plot_classes(sets, counts, shown)))
        about = "Of the rows that list the class on the left, the share that also list the class below."
        about += (not graded) * " Two classes that are dark in both directions cannot be told apart."
        about += cut * f" These are the {len(paired)} most paired."
        parts.append(_section("Classes that appear together", about, _plot_together(sets, together, paired)))
        if findings is not None and findings.resolution.missing_rate_supported:
            about = "The probability that a row's true label is not a candidate, from models that did not see the row."
            parts.append(_section("Missing true labels", about, _plot_missing(findings.resolution.missing_prob)))
    return _PAGE.format(title=escape(title), body="\n".join(parts))


def _warning(problem: str) -> str:
    return f'<p class="warning">{escape(problem)}</p>'


def _facts(facts: Mapping[str, str]) -> str:
    rows = "".join(f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>" for name, value in facts.items())
    return rows and f"<table>{rows}</table>"


def _section(heading: str, about: str, ax: Axes) -> str:
    stream = io.StringIO()
    ax.figure.figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    start, _, rest = stream.getvalue()[stream.getvalue().index("<svg") :].partition(">")
    start = re.sub(r' xmlns\S*="[^"]*"', "", start)
    return fold(heading, f'{paragraph(about)}{start} role="img" aria-label="{heading}">{rest}')


def _axes(height: float) -> Axes:
    return Figure(figsize=(7.2, height), layout="constrained").add_subplot()


def _labels(sets: CandidateSet, ids: Iterable[int]) -> list[str]:
    names = (" ".join(str(sets.classes[class_id]).split()) for class_id in ids)
    return [name if len(name) <= 24 else f"{name[:23]}\u2026" for name in names]


def _plot_sizes(sets: CandidateSet) -> Axes:
    ax = _axes(2.4)
    ax.bar(*np.unique(sets.sizes, return_counts=True), color=_DARK)
    ax.set(xlabel="candidates in the row", ylabel="rows", xlim=(0.4, max(sets.sizes.max(), 3) + 0.6))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    return ax


def _plot_classes(sets: CandidateSet, counts: NDArray[Any], shown: NDArray[Any]) -> Axes:
    alone = np.bincount(sets.take(sets.sizes == 1)._rows.ids, minlength=sets.num_classes)[shown]
    ax, places = _axes(1 + 0.2 * len(shown)), np.arange(len(shown))
    ax.barh(places, alone, color=_DARK, label="as the only candidate")
    ax.barh(places, counts[shown] - alone, left=alone, color=_LIGHT, label="among others")
    ax.set_yticks(places, _labels(sets, shown))
    ax.set(xlabel="rows", ylim=(len(shown) - 0.4, -0.6))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def _most_paired(together: Any) -> NDArray[np.intp]:
    counts, pairs = together.diagonal(), together.tocoo()
    shares = (pairs.row != pairs.col) * pairs.data / (1 + np.maximum(counts[pairs.row], counts[pairs.col]))
    highest = np.zeros(len(counts))
    np.maximum.at(highest, pairs.row, shares)
    return np.sort(np.argsort(-highest, kind="stable")[:_CLASSES_SHOWN])


def _plot_together(sets: CandidateSet, together: Any, shown: NDArray[Any]) -> Axes:
    both = together[shown][:, shown].toarray()
    shares = np.ma.masked_array(both / both.diagonal().clip(1)[:, None], np.eye(len(shown), dtype=bool))
    ax, labels = _axes(min(7, 2.4 + 0.2 * len(shown))), _labels(sets, shown)
    mesh = ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white", linewidth=0.5)
    ax.figure.colorbar(mesh, ax=ax, format=PercentFormatter(1), shrink=0.8)
    ax.set_xticks(np.arange(len(shown)) + 0.5, labels, rotation=90 if len(shown) * max(map(len, labels)) > 60 else 0)
    ax.set_yticks(np.arange(len(shown)) + 0.5, labels)
    ax.invert_yaxis()
    return ax


def _plot_missing(missing_prob: NDArray[np.float64]) -> Axes:
    ax = _axes(2.4)
    ax.hist(missing_prob, 20, range=(0, 1), color=_DARK, edgecolor="white")
    ax.set_yscale("symlog", linthresh=1)
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="probability that the true label is missing", ylabel="rows (log scale)", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax
