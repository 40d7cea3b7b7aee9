"""What a fit adds to an audit: lines of its summary, and folded tables of its page."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from pllkit._checks import first_few
from pllkit.candidates import Annotations, CandidateSet
from pllkit.evaluation._html import fold, paragraph, table, thumbnail
from pllkit.evaluation._methods_text import methods_text
from pllkit.evaluation._resolve import Resolution
from pllkit.evaluation._rows import as_given, most_doubtful, needing_a_vote

_ROWS_SHOWN = 15
_PAIRS_SHOWN = 10
_ANNOTATORS_SHOWN = 200
_CLASSES_SHOWN = 200
_CONFUSIONS_SHOWN = 3
_FEW_VOTES = 10  # someone with fewer is not singled out, unless most have as few
_TEXT_WIDTH = 300


@dataclass(frozen=True)
class Findings:
    resolution: Resolution
    sets: CandidateSet
    annotations: Annotations | None
    texts: Sequence[str] | None
    images: Sequence[str | os.PathLike[str]] | None
    ids: Sequence[Any] | None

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
            lines["annotators"] = f"{len(voters):,}{_weakest(voters)}"
        return lines

    def sections(self) -> list[str]:
        methods = methods_text(self.resolution, self.annotations)
        return [
            self._doubtful_rows(),
            *self._rows_for_a_vote(),
            *self._classes(),
            *self._changes(),
            *self._annotators(),
            self._confusions(),
            fold("For a paper's methods section", "".join(map(paragraph, methods.splitlines()))),
        ]

    def _classes(self) -> list[str]:
        if (figures := self.resolution.class_figures) is None:
            return []
        figures = figures.nlargest(_CLASSES_SHOWN, "rows")
        columns: dict[str, Iterable[Any]] = {"class": figures["class"], "labels": map("{:,}".format, figures["rows"])}
        about = "How many rows have each label. Their true shares can be told only from rows checked at random."
        if figures["share"].notna().any():
            about = "The true share of each class, with a 95% interval that holds however wrong the labels are."
            about += " Precision and recall are those of the unchecked rows' labels, and rest on few checked rows."
            shares = figures[["share", "low", "high"]].itertuples(index=False)
            columns["true share"] = ("{:.1%} ({:.1%} to {:.1%})".format(*share) for share in shares)
            for name in ("precision", "recall"):
                columns[name] = ["" if np.isnan(share) else f"{share:.0%}" for share in figures[name]]
            columns["checked"] = figures["checked"]
        about += (len(figures) == _CLASSES_SHOWN) * f" These are the {len(figures)} commonest."
        return [fold("The classes", table(about, columns, zip(*columns.values(), strict=True)))]

    def _changes(self) -> list[str]:
        if (changes := self.resolution.changes) is None or not len(changes.rows):
            return []
        pairs = changes.pairs.head(_PAIRS_SHOWN).itertuples(index=False)
        shown = np.linspace(0, len(changes.rows) - 1, min(len(changes.rows), _PAIRS_SHOWN)).astype(int)
        commonest = table("The commonest changes.", ["from", "to", "rows"], pairs)
        examples = self._rows("Examples, spread evenly over the file.", changes.rows[shown])
        return [fold("What pllkit changed", commonest + examples)]

    def _annotators(self) -> list[str]:
        voters = self.resolution.annotators
        confusions = self.resolution.annotator_confusions
        if voters is None or confusions is None:
            return []
        voters = voters[voters["votes"] > 0].sort_values(["at_chance", "votes"], ascending=False, kind="stable")
        shown = voters.head(_ANNOTATORS_SHOWN).sort_values("high", kind="stable")
        about = "The share of each one's votes that agrees with the resolved labels, weakest first."
        about += " It estimates their accuracy, as far as those labels are right. Chance is what blind votes score."
        about += (len(shown) < len(voters)) * f" These are {len(shown)} with many votes, or no better than chance."
        worst = confusions.groupby("annotator", sort=False).head(_CONFUSIONS_SHOWN).itertuples(index=False)
        habits: dict[Any, list[str]] = {}
        for name, label, taken_for, _, share in worst:
            habits.setdefault(name, []).append(f"{label} for {taken_for} ({share:.0%})")
        rows = (
            (
                voter.annotator,
                f"{voter.votes:,}",
                f"{voter.accuracy:.0%} ({voter.low:.0%} to {voter.high:.0%})",
                f"{voter.by_chance:.0%}" + voter.at_chance * ", no better",
                "; ".join(habits.get(voter.annotator, ())),
            )
            for voter in shown.itertuples()
        )
        content = table(about, ["annotator", "votes", "accuracy (95% interval)", "chance", "most often takes"], rows)
        if copies := self.resolution.copies[:_ANNOTATORS_SHOWN]:
            about = "These seem to copy each other: they nearly always vote alike, and count as one. They raise alpha."
            content += table(about, ["annotator", "and"], copies)
        return [fold("Annotators", content)]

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
        return fold("Classes that get confused", table(about, ["resolved label", "taken for", what, "share"], cells))

    def _doubtful_rows(self) -> str:
        result = self.resolution
        content = self._rows("The rows whose label is likeliest to be wrong.", most_doubtful(result, _ROWS_SHOWN))
        if not result.missing_rate_supported and result.accuracy_interval is None:
            content += paragraph("These probabilities are not verified, so any other row may be wrong too.")
        return fold("Rows to check again", content)

    def _rows_for_a_vote(self) -> list[str]:
        if self.annotations is None or self.annotations.kind != "votes" or self.resolution.source != "people":
            return []
        about = "Their two likeliest labels are closest, so that one more vote could decide them."
        rows = needing_a_vote(self.resolution, 2 * _ROWS_SHOWN)
        return [fold("Items that most need one more vote", self._rows(about, rows))]

    def _rows(self, about: str, rows: Any) -> str:
        probs = self.resolution.label_probs[rows]
        columns: dict[str, Iterable[Any]] = {}
        if self.ids is None:
            columns["row"] = rows + 1
            about += " Rows count from 1."
        else:
            columns["id"] = (_shortened(str(self.ids[row])) for row in rows)
        if self.images is not None:
            columns["image"] = (thumbnail(self.images[row]) for row in rows)
        if self.texts is not None:
            columns["text"] = (_shortened(str(self.texts[row])) for row in rows)
        columns["given"] = (_shortened(as_given(self.annotations or self.sets, row)) for row in rows)
        columns["label"] = [self.resolution.classes[best] for best in probs.argmax(1)]
        columns["probability"] = map("{:.0%}".format, probs.max(1))
        return table(about, columns, zip(*columns.values(), strict=True))


def _weakest(voters: pd.DataFrame) -> str:
    """The end of a sentence that names those who do no better than chance, or else the one who agrees least."""
    guessers = voters[voters["at_chance"]].sort_values("votes", ascending=False, kind="stable")["annotator"].tolist()
    if guessers:
        verb = "does" if len(guessers) == 1 else "do"
        return f", of whom {len(guessers):,} {verb} no better than chance: {first_few(guessers, 8)}"
    busy = voters[voters["votes"] >= min(_FEW_VOTES, voters["votes"].median())]
    least = next(busy.nsmallest(1, "accuracy").itertuples())
    if round(least.accuracy, 2) == 1:
        return ""
    return f", of whom {least.annotator!r} agrees least with the labels ({least.accuracy:.0%} of {least.votes:,} votes)"


def _shortened(text: str) -> str:
    return text if len(text) <= _TEXT_WIDTH else f"{text[:_TEXT_WIDTH]}\u2026"
