"""What a fit adds to an audit: lines of its summary, and tables of its page. All the user's text is escaped."""

import base64
import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from pllkit.candidates import Annotations, CandidateSet
from pllkit.evaluation._resolve import Resolution

_ROWS_SHOWN, _PAIRS_SHOWN, _ANNOTATORS_SHOWN = 15, 10, 200
_CLASSES_SHOWN, _CONFUSIONS_SHOWN = 200, 3
_LEAST_DOUBT = 0.05
_FEW_VOTES = 10  # someone with fewer is not singled out, unless most have as few
_TEXT_WIDTH, _THUMBNAIL_SIDE = 300, 96


class _Markup(str):
    """A cell that is HTML already."""


@dataclass(frozen=True)
class Findings:
    resolution: Resolution
    sets: CandidateSet
    annotations: Annotations | None
    texts: Sequence[str] | None
    images: Sequence[str | os.PathLike[str]] | None

    def summary(self) -> dict[str, str]:
        result = self.resolution
        missing = f"an estimated {result.missing_rate:.1%} of rows"
        lines = {}
        if result.accuracy_interval is not None:
            low, high = result.accuracy_interval
            interval = f"95% interval {low:.1%} to {high:.1%}"
            lines["right labels"] = f"an estimated {result.estimated_accuracy:.1%} of the unchecked rows ({interval})"
        if result.changes is not None:
            lines["changes"] = str(result.changes)
        if result.verdict is not None and result.verdict.suggested:
            lines["suggestions"] = str(result.verdict)
        lines["missing true labels"] = (
            missing if result.missing_rate_supported else "cannot be told from the labels alone"
        )
        if result.unsure:
            lines["could not tell"] = f"{len(result.unsure):,} of the rows that a person looked at"
        if result.other:
            lines["of no class"] = f"{len(result.other):,} of the rows that a person looked at"
        if result.alpha is not None:
            lines["agreement"] = f"Krippendorff's alpha is {result.alpha:.2f} (0 is chance, and 1 is full agreement)"
        if result.annotators is not None and len(voters := result.annotators[result.annotators["votes"] > 0]) > 1:
            busy = voters[voters["votes"] >= min(_FEW_VOTES, voters["votes"].median())]
            name, votes, accuracy = next(busy.nsmallest(1, "accuracy").itertuples(index=False))
            least = f", of whom {name!r} agrees least with the labels ({accuracy:.0%} of {votes:,} votes)"
            lines["annotators"] = f"{len(voters):,}{least if round(accuracy, 2) < 1 else ''}"
        return lines

    def sections(self) -> list[str]:
        return [self._classes(), *self._changes(), self._doubtful_rows(), *self._annotators(), self._confusions()]

    def _classes(self) -> str:
        if (table := self.resolution.class_figures) is None:
            return ""
        table = table.nlargest(_CLASSES_SHOWN, "rows").sort_index()
        columns: dict[str, Iterable[Any]] = {"class": table["class"], "labels": map("{:,}".format, table["rows"])}
        about = "How many rows have each label. Their true shares can be told only from rows checked at random."
        if table["share"].notna().any():
            about = "The true share of each class, with a 95% interval that holds however wrong the labels are."
            about += " Precision and recall are those of the unchecked rows' labels, and rest on few checked rows."
            columns["true share"] = map("{:.1%} ({:.1%} to {:.1%})".format, table["share"], table["low"], table["high"])
            for name in ("precision", "recall"):
                columns[name] = ["" if np.isnan(share) else f"{share:.0%}" for share in table[name]]
            columns["checked"] = table["checked"]
        about += (len(table) == _CLASSES_SHOWN) * f" These are the {len(table)} commonest."
        return _table("The classes", about, list(columns), zip(*columns.values(), strict=True))

    def _changes(self) -> list[str]:
        if (changes := self.resolution.changes) is None or not len(changes.rows):
            return []
        pairs = changes.pairs.head(_PAIRS_SHOWN).itertuples(index=False)
        shown = np.linspace(0, len(changes.rows) - 1, min(len(changes.rows), _PAIRS_SHOWN)).astype(int)
        was = {"was": [self.sets.classes[plain] for plain in changes.plain[shown]]}
        about = "Spread evenly over the file. Rows count from 1."
        return [
            _table("What pllkit changed", escape(f"{changes}."), ["from", "to", "rows"], pairs),
            self._rows("Examples of changes", about, changes.rows[shown], was),
        ]

    def _annotators(self) -> list[str]:
        table, confusions = self.resolution.annotators, self.resolution.annotator_confusions
        if table is None or confusions is None:
            return []
        busiest = table[table["votes"] > 0].nlargest(_ANNOTATORS_SHOWN, "votes").sort_values("accuracy", kind="stable")
        about = "The share of each one's votes that agrees with the resolved labels, lowest first. It estimates their"
        about += " accuracy, as far as those labels are right. Unlike alpha, it makes no allowance for chance."
        about += (len(busiest) == _ANNOTATORS_SHOWN) * f" These are the {len(busiest)} with the most votes."
        worst = confusions.groupby("annotator", sort=False).head(_CONFUSIONS_SHOWN).itertuples(index=False)
        habits: dict[Any, list[str]] = {}
        for name, label, taken_for, _, share in worst:
            habits.setdefault(name, []).append(f"{label} for {taken_for} ({share:.0%})")
        rows = (
            (name, f"{votes:,}", f"{accuracy:.0%}", "; ".join(habits.get(name, ())))
            for name, votes, accuracy in busiest.itertuples(index=False)
        )
        parts = [_table("Annotators", about, ["annotator", "votes", "agreement", "most often takes"], rows)]
        if copies := self.resolution.copies[:_ANNOTATORS_SHOWN]:
            about = "These nearly always vote alike, and count as one. They raise alpha."
            parts.append(_table("Annotators that copy each other", about, ["annotator", "and"], copies))
        return parts

    def _confusions(self) -> str:
        if self.annotations is None:
            rows, given = self.sets._rows.owners(), self.sets._rows.ids
            weights, what = 1.0 * (self.sets.sizes[rows] < self.sets.num_classes), "candidates"
        else:
            rows, given, ranks, values = self.annotations._entries
            weights, what = (values, "votes") if self.annotations.kind == "votes" else (ranks == 0, "first candidates")
        labels, width = self.resolution.label_probs.argmax(1)[rows], self.sets.num_classes
        pairs = scipy.sparse.coo_array((weights * (labels != given).astype(float), (labels, given)), (width, width))
        pairs.sum_duplicates()
        totals, names = np.bincount(labels, weights, width), self.sets.classes
        commonest = [place for place in np.argsort(-pairs.data, kind="stable")[:_PAIRS_SHOWN] if pairs.data[place]]
        cells = (
            (names[label], names[other], f"{count:,.0f}", f"{count / totals[label]:.0%}")
            for label, other, count in zip(
                pairs.row[commonest], pairs.col[commonest], pairs.data[commonest], strict=True
            )
        )
        about = f"The {what} that name another class than the resolved label, and their share of all for that label."
        return _table("Classes that get confused", about, ["resolved label", "taken for", what, "share"], cells)

    def _doubtful_rows(self) -> str:
        result = self.resolution
        confidence = result.label_probs.max(1)
        doubt = np.fmax(1 - confidence, np.nan if result.doubt is None else result.doubt)
        doubt = doubt if result.checked is None else doubt * (result.checked < 0)
        doubt[list(result.other or ())] = 0
        rows = np.argsort(-doubt, kind="stable")[:_ROWS_SHOWN]
        about = "The rows whose label is least sure, or whose given label is likeliest to be wrong. Rows count from 1."
        table = self._rows("Rows to check again", about, rows[doubt[rows] >= _LEAST_DOUBT], {})
        unverified = not result.missing_rate_supported and result.accuracy_interval is None
        return table + unverified * "\n<p>These probabilities are not verified, so any other row may be wrong too.</p>"

    def _rows(self, heading: str, about: str, rows: Any, more: dict[str, Any]) -> str:
        probs = self.resolution.label_probs[rows]
        columns: dict[str, Iterable[Any]] = {"row": rows + 1}
        if self.images is not None:
            columns["image"] = (_thumbnail(self.images[row]) for row in rows)
        if self.texts is not None:
            columns["text"] = (_shortened(str(self.texts[row])) for row in rows)
        columns["candidates"] = ("; ".join(map(str, names)) for names in self.sets.take(rows).to_lists())
        columns |= more | {"label": [self.resolution.classes[best] for best in probs.argmax(1)]}
        columns["probability"] = map("{:.0%}".format, probs.max(1))
        return _table(heading, about, list(columns), zip(*columns.values(), strict=True))


def _table(heading: str, about: str, header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    def line(cells: Iterable[Any], tag: str) -> str:
        texts = (cell if isinstance(cell, _Markup) else escape(str(cell)) for cell in cells)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

    body = "".join(line(row, "td") for row in rows)
    content = f"<p>{about}</p>\n<table>{line(header, 'th')}{body}</table>" if body else "<p>None was found.</p>"
    return f"<h2>{heading}</h2>\n{content}"


def _shortened(text: str) -> str:
    return text if len(text) <= _TEXT_WIDTH else f"{text[:_TEXT_WIDTH]}\u2026"


def _thumbnail(path: str | os.PathLike[str]) -> str:
    """The image is drawn anew, so nothing else of the file reaches the page."""
    from pllkit.encoders import read_image

    try:
        image = read_image(Path(path), "", _THUMBNAIL_SIDE)
    except ValueError:
        return f"{os.fspath(path)} cannot be read"
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    stream = io.BytesIO()
    image.save(stream, "JPEG")
    source = f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return _Markup(f'<img src="{source}" alt="{escape(os.path.basename(path))}">')
