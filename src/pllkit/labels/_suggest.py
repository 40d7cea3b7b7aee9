"""What pllkit would change a model's guesses to, and what a person's answers say of that.

Whatever learns from a model's guesses learns its errors too. What can mend them is structure that the model did not
use: where the classes are topics, the rows of a class lie together. But nothing in the file shows whether these
clusters or the guesses are right, so it takes some answers.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pllkit.labels._em import Estimate, run_em
from pllkit.labels._guesses import Guesses
from pllkit.labels._learners import Centres, Learner, Neighbours
from pllkit.labels._plan import Plan
from pllkit.labels._space import NEIGHBOURS, FeatureSpace
from pllkit.labels._tables import Ids, sharpen

CONTESTED_ROWS = 20  # that a review marks; they get about four fifths of what a perfect choice would gain
# True labels guided these. They shape the suggestions, and never change a label unasked.
_ROUNDS = 10
_WEIGHTS = {"centres": 1.4, "neighbours": 1.5}
GUESS_POWER = 0.7  # a row's own guess counts for less, since its neighbours have much the same
_ANSWER_ROWS = 4.0  # a checked row counts as this many others, so that it can turn a small cluster
_CONFIDENCE = 0.28  # the rounds repeat the same evidence, so their logits are too large


def cluster(guesses: Guesses, space: FeatureSpace, plan: Plan, answers: Ids) -> Estimate:
    """Draw each row to the centres of the classes and to its neighbours, with fixed weights."""
    plan = replace(plan.whole(), max_rounds=_ROUNDS, weights=np.where(answers >= 0, _ANSWER_ROWS, 1.0))
    learners: dict[str, Learner] = {"centres": Centres(space, plan)}
    if space.is_searchable:
        count = np.clip(len(answers) // (3 * guesses.shape[1]), 3, NEIGHBOURS)  # more would reach into other classes
        learners["neighbours"] = Neighbours(space, plan, int(count))
    clusters = run_em(guesses, plan, answers, learners, _WEIGHTS)
    sharpen(clusters.belief, _CONFIDENCE)
    sharpen(clusters.held_out, 2 * _CONFIDENCE)  # they have most of the say in a label's doubt
    return clusters


def is_clearly_more(count: int, other: int) -> bool:
    """Of the rows in which only one of two labellings is right: whether the first leads by over a standard error."""
    return count - other > math.sqrt(count + other)


@dataclass(frozen=True)
class Verdict:
    """What became of the suggestions, which are all accepted or refused together.

    Example:
        >>> print(Verdict("accepted", suggested=310, answered=20, wins=14, losses=3))
        310 suggestions were accepted: in 20 contested rows that were checked, they mend 14 labels and spoil 3
    """

    status: Literal["open", "accepted", "refused"]
    """``"open"`` until enough contested rows have an answer."""
    suggested: int
    """The number of rows that had a suggestion."""
    answered: int = 0
    """Those of them that a person has checked."""
    wins: int = 0
    """The answers that are the suggestion."""
    losses: int = 0
    """The answers that are the label which it would replace."""

    def __str__(self) -> str:
        if self.status == "open":
            return f"{self.suggested:,} labels have a suggestion, but nothing shows yet whether those are better"
        text = f"{self.suggested:,} suggestions were {self.status}"
        if not self.answered:
            return f"{text}, as asked"
        return (
            f"{text}: in {self.answered:,} contested rows that were checked, they mend {self.wins:,} labels and spoil"
            f" {self.losses:,}"
        )


def judge_suggestions(labels: Ids, suggestions: Ids, answers: Ids, answered: NDArray[np.bool_]) -> Verdict:
    """A sign test on the contested rows. A row can be ``answered`` with none of the classes.

    It needs half of the rows that a review marks, so that it cannot be won by answering only where the label is wrong.
    """
    contested = suggestions >= 0
    suggested = int(contested.sum())
    judges = contested & answered
    wins = int((answers == suggestions)[judges].sum())
    losses = int((answers == labels)[judges].sum())
    verdict = Verdict("open", suggested, int(judges.sum()), wins, losses)
    if 2 * verdict.answered < min(CONTESTED_ROWS, max(suggested, 1)):
        return verdict
    if is_clearly_more(wins, losses):
        return replace(verdict, status="accepted")
    return replace(verdict, status="refused")
