"""The figures that go into a paper or a report: what changed, the classes, and the annotators."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit import metrics
from pllkit.candidates import Annotations
from pllkit.estimator import Outcome
from pllkit.labels import is_clearly_more

_LEAST_VOTES = 0.5  # of a confusion; they are counted by the probability of each label


@dataclass(frozen=True, eq=False)
class Changes:
    """How the labels of the unchecked rows differ from the plain ones: the majority vote, or the first guess.

    A label that breaks a tie is no change, and nor is one within a plain set or on a row without annotations.

    Example:
        >>> from pllkit.evaluation import resolve
        >>> votes = Annotations.from_counts([[3, 0], [0, 3], [2, 1]])
        >>> print(resolve(None, votes).changes)
        0 of 3 labels differ from the majority vote
    """

    rows: NDArray[np.intp] = field(repr=False)
    """The numbers of the rows that changed."""
    plain: NDArray[np.intp] = field(repr=False)
    """The plain class id of each of those rows."""
    pairs: pd.DataFrame = field(repr=False)
    """How many ``rows`` went from each ``plain`` label to each ``label``, the commonest first."""
    unchecked: int
    """The number of rows that could have changed."""
    against: str
    """What the plain labels are, in words."""
    wins: int
    """The checked rows that a change would have put right, going by fits that did not see their answers."""
    losses: int
    """Those that it would have made wrong."""
    plain_kept: bool
    """Whether the losses lead by more than a standard error, so that nothing was changed."""

    def __str__(self) -> str:
        text = f"{len(self.rows):,} of {self.unchecked:,} labels differ from {self.against}"
        if not self.wins + self.losses:
            return text
        is_gain = is_clearly_more(self.wins, self.losses)
        verdict = "a loss, so none was made" if self.plain_kept else "a gain" if is_gain else "too close to call"
        return f"{text}. In the checked rows, changes mend {self.wins:,} and spoil {self.losses:,}: {verdict}"

    def to_dict(self) -> dict[str, Any]:
        """Return the counts in types that :func:`json.dumps` takes."""
        counts = {name: getattr(self, name) for name in ("unchecked", "against", "wins", "losses", "plain_kept")}
        return {"changed": len(self.rows), **counts, "pairs": records(self.pairs), "examples": self.rows[:10].tolist()}


def records(table: pd.DataFrame | None) -> Any:
    """One dict a row, with ``None`` for NaN."""
    return None if table is None else table.astype(object).where(table.notna(), None).to_dict("records")


def changes_of(outcome: Outcome) -> Changes:
    labels, plain, found = outcome.labels, outcome.plain, outcome.estimate.belief.argmax(1)
    rows = np.flatnonzero(~labels.answered & (plain >= 0) & (plain != found))
    ids, names = np.flatnonzero(labels.seen), labels.targets.classes[labels.seen]
    pairs = pd.DataFrame({"plain": names[plain[rows]], "label": names[found[rows]]}).value_counts()
    kind = getattr(labels.annotations, "kind", None)
    against = {None: "the candidates", "votes": "the majority vote"}.get(kind, "the first guess")
    verdict = outcome.wins, outcome.losses, outcome.plain_kept
    return Changes(
        rows, ids[plain[rows]], pairs.reset_index(name="rows"), (~labels.answered).sum().item(), against, *verdict
    )


def class_figures_of(outcome: Outcome) -> pd.DataFrame:
    """The rows that are of none of the classes count as one more, which is then left out."""
    labels = outcome.labels
    belief = outcome.estimate.belief
    width = labels.shape[1]
    unchecked = ~labels.answered
    table = pd.DataFrame({"rows": np.bincount(np.delete(belief.argmax(1), list(labels.other)), minlength=width)})
    table[["share", "low", "high", "precision", "recall", "checked"]] = np.nan
    known = np.bincount(labels.answers[labels.answers >= 0], minlength=width)
    if not unchecked.any():
        table["share"] = table["low"] = table["high"] = known / len(belief)
    elif labels.drawn[outcome.judged.rows].any():
        answers = np.where(labels.answers < 0, width, labels.answers)[outcome.judged.rows]
        others, judged = (np.pad(probs, ((0, 0), (0, 1))) for probs in (belief[unchecked], outcome.judged.belief))
        interval = np.array(metrics.class_share_intervals(others, judged, answers))[:, :width]
        table[["share", "low", "high"]] = ((known + unchecked.sum() * interval) / len(belief)).T
        precision, recall = metrics.precision_recall(judged.argmax(1), answers, width + 1)
        table["precision"] = precision[:width]
        table["recall"] = recall[:width]
        table["checked"] = np.bincount(answers, minlength=width)[:width]
    table.insert(0, "class", labels.targets.classes[labels.seen])
    return table.assign(checked=table["checked"].fillna(0).astype(int))


def alpha_of(outcome: Outcome) -> float | None:
    given = outcome.labels.annotations
    if not isinstance(given, Annotations) or given.kind != "votes":
        return None
    scale = outcome.labels.given.known.scale
    if scale is not None:  # numbers may have come in another order
        lowest_first = np.flatnonzero(outcome.labels.seen)[scale.argsort()]
        given = Annotations.from_counts(given.counts()[:, lowest_first])
    alpha = metrics.krippendorff_alpha(given, ordered=scale is not None)
    return None if np.isnan(alpha) else alpha


def annotators_of(outcome: Outcome) -> pd.DataFrame | None:
    table = outcome.annotators
    votes = outcome.labels.given.votes
    if table is None or votes is None:
        return None
    intervals = [
        metrics.wilson_interval(accuracy, count)[1:] if count else (np.nan, np.nan)
        for accuracy, count in zip(table["accuracy"].clip(0, 1), table["votes"], strict=True)
    ]
    table[["low", "high"]] = intervals
    shares = np.asarray(outcome.voted.sum(0)).ravel() / outcome.voted.sum()
    table["by_chance"] = votes.by_annotator(votes.cast * shares[votes.label]) / table["votes"].replace(0, np.nan)
    # An interval that also reaches halfway from chance to perfect says only that there are too few votes.
    halfway = (1 + table["by_chance"]) / 2
    table["at_chance"] = (table["low"] <= table["by_chance"]) & (table["high"] < halfway)
    return table


def confusions_of(outcome: Outcome) -> pd.DataFrame | None:
    if (votes := outcome.labels.given.votes) is None:
        return None
    seen = outcome.voted.tocoo()
    names = outcome.labels.targets.classes[outcome.labels.seen]
    table = pd.DataFrame(
        {
            "annotator": pd.Series(list(votes.names), dtype=object).to_numpy()[votes.annotator[seen.row]],
            "label": names[seen.col],
            "taken_for": names[votes.label[seen.row]],
            "votes": seen.data.astype(float),
        }
    )
    table["share"] = table["votes"] / table.groupby([votes.annotator[seen.row], seen.col])["votes"].transform("sum")
    table = table[(table["label"] != table["taken_for"]) & (table["votes"] >= _LEAST_VOTES)]
    return table.sort_values("votes", ascending=False, kind="stable", ignore_index=True)


def copies_of(outcome: Outcome) -> tuple[tuple[Any, Any], ...]:
    votes = outcome.labels.given.votes
    return () if votes is None else tuple(votes.copies())
