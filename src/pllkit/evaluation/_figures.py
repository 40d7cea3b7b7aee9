"""The figures that go into a paper or a report: what changed, the classes, and the annotators."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit import metrics
from pllkit.candidates import Annotations
from pllkit.estimator import Outcome, is_clearly_more
from pllkit.labels import People, Rules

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
    labels, plain, found = outcome.labels, outcome.plain, outcome.end.belief.argmax(1)
    rows = np.flatnonzero((labels.answers < 0) & (plain >= 0) & (plain != found))
    ids, names = np.flatnonzero(labels.seen), labels.targets.classes[labels.seen]
    pairs = pd.DataFrame({"plain": names[plain[rows]], "label": names[found[rows]]}).value_counts()
    kind = getattr(labels.given, "kind", None)
    against = "the candidates" if kind is None else "the majority vote" if kind == "votes" else "the first guess"
    verdict = outcome.wins, outcome.losses, outcome.plain_kept
    return Changes(
        rows, ids[plain[rows]], pairs.reset_index(name="rows"), (labels.answers < 0).sum().item(), against, *verdict
    )


def class_figures_of(outcome: Outcome) -> pd.DataFrame:
    labels, belief, (rows, judged, _) = outcome.labels, outcome.end.belief, outcome.judged
    answers, width, unchecked = labels.answers, labels.shape[1], labels.answers < 0
    table = pd.DataFrame({"rows": np.bincount(belief.argmax(1), minlength=width)})
    table[["share", "low", "high", "precision", "recall", "checked"]] = np.nan
    known = np.bincount(answers[~unchecked], minlength=width)
    if not unchecked.any():
        table["share"] = table["low"] = table["high"] = known / len(answers)
    elif labels.drawn[rows].any():
        interval = metrics.class_share_intervals(belief[unchecked], judged, answers[rows])
        table[["share", "low", "high"]] = ((known + unchecked.sum() * np.array(interval)) / len(answers)).T
        table["precision"], table["recall"] = metrics.precision_recall(judged.argmax(1), answers[rows], width)
        table["checked"] = np.bincount(answers[rows], minlength=width)
    table.insert(0, "class", labels.targets.classes[labels.seen])
    return table.assign(checked=table["checked"].fillna(0).astype(int))


def alpha_of(outcome: Outcome) -> float | None:
    given = outcome.labels.given
    if not isinstance(given, Annotations) or given.kind != "votes":
        return None
    alpha = metrics.krippendorff_alpha(given, ordered=outcome.labels.known.scale is not None)
    return None if np.isnan(alpha) else alpha


def confusions_of(outcome: Outcome) -> pd.DataFrame | None:
    if not isinstance(model := outcome.end.model, People | Rules):
        return None
    votes, seen, names = model.votes, outcome.voted.tocoo(), outcome.labels.targets.classes[outcome.labels.seen]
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
    return tuple(model.votes.copies()) if isinstance(model := outcome.end.model, People | Rules) else ()
