"""The steps around every fit, none of which needs torch: the checked rows judge it, and it is described."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit.estimator._calibrate import Judged, calibrate_beliefs, without_own_answers
from pllkit.estimator._diagnose import diagnose
from pllkit.estimator._labels import Labels, missing_probability, over_all_classes
from pllkit.labels import (
    Estimate,
    Ids,
    Job,
    People,
    Table,
    Verdict,
    clamp_checked,
    is_clearly_more,
    log,
    put_first,
    softmax,
)
from pllkit.metrics import Interval

_CONFIRMED = 0.1  # if no more of the answers than this confirm the labels shown, the right rows were skipped


@dataclass
class Outcome:
    """A fit whose belief is calibrated, and holds the answers. Classes are places among the seen ones.

    Attributes:
        accuracy: Of the unchecked rows' labels, if rows drawn at random were checked.
        plain: Each row's majority vote or first guess, or -1.
        blind_doubt: The chance that a row's label is wrong, from a fit that saw no answer.
        suggestions: What would replace a row's label if there were evidence, or -1.
        wins: The judged rows in which the fit is right and the plain label wrong; ``losses`` has the reverse.
        voted: Sparse ``[columns of the votes, K]``: how often each was cast on a row of each true class.
        verifiable: Whether the data can support an estimate of the missing rate.
        predictor: For new rows, if it was kept.
    """

    labels: Labels
    estimate: Estimate
    judged: Judged
    accuracy: Interval | None
    plain: Ids
    blind_doubt: Table
    suggestions: Ids
    verdict: Verdict
    wins: int
    losses: int
    plain_kept: bool
    voted: Any
    warnings: list[str]
    verifiable: bool
    predictor: Any = None

    @property
    def annotators(self) -> pd.DataFrame | None:
        if (votes := self.labels.given.votes) is None:
            return None
        cast, accuracy = votes.accuracies(self.voted)
        return pd.DataFrame({"annotator": votes.names, "votes": cast, "accuracy": accuracy})

    def predicting_with(self, predictor: Any, name: str, held_out: Table) -> "Outcome":
        """The same labels, with the predictions of a network."""
        estimate = replace(self.estimate, held_out=held_out, weights={name: 1.0})
        judged = self.judged._replace(held_out=held_out[self.judged.rows])
        return replace(self, estimate=estimate, judged=judged, predictor=predictor)

    def label_probs(self) -> NDArray[Any]:
        """The belief over all classes, in the order that they were given."""
        return over_all_classes(self.estimate.belief, np.flatnonzero(self.labels.seen), len(self.labels.seen))

    def missing_probability(self) -> NDArray[np.float64]:
        """NaN where the data cannot show it."""
        labels = self.labels
        missing = missing_probability(labels.targets.sets, self.estimate.belief, labels.seen)
        missing[list(labels.other)] = 1
        return np.where(self.verifiable | labels.answered, missing, np.nan)


def fit_and_judge(job: Job, labels: Labels, groups: Ids, seed: int, repeated: int | None = None) -> Outcome:
    """The learners end up with what the final labels teach them.

    Args:
        repeated: The number of copies among the features, if there are any.
    """
    estimate, verdict, suggestions = job.contest(labels.answers, labels.answered, labels.accept_suggestions)
    accepted = verdict.status == "accepted"
    blind_doubt = _blind_doubt(labels, estimate, accepted)
    only_corrections = _are_only_corrections(labels, estimate.belief.argmax(1))
    if only_corrections:  # such rows are no sample
        labels = replace(labels, drawn=np.zeros_like(labels.drawn))
    judged = without_own_answers(job, labels, accepted, groups, seed)
    if accepted or labels.answered.any():
        del estimate  # large data has no room for two
        estimate = job.fit(labels.answers, accepted)

    warnings, verifiable = diagnose(job, labels, estimate, repeated)
    voted = _tally(labels, estimate)
    plain = labels.given.plain_labels(estimate.belief)
    wins, losses = _wins_and_losses(labels, judged, only_corrections)
    plain_kept = is_clearly_more(losses, wins) and not (accepted and verdict.answered)
    if only_corrections:
        warnings.append(
            "Of the rows that were drawn at random, only those with a wrong label seem to have been answered, so the"
            " accuracy cannot be estimated. Answer the others too, also where the label is right."
        )
    if plain_kept:
        put_first(estimate.belief, plain)
        put_first(judged.belief, labels.given.plain_labels(judged.belief, judged.rows))
        warnings.append(
            f"In the checked rows, changing the majority vote or first guess spoils {losses:,} labels and mends"
            f" {wins:,}. So the labels were left as they were given."
        )

    accuracy = calibrate_beliefs(job, estimate, labels, judged)
    clamp_checked(estimate.belief, labels.answers)
    shown = estimate.belief.argmax(1)
    suggestions[suggestions == shown] = -1
    estimate.doubt[labels.answered] = (np.where(plain >= 0, plain, shown) != labels.answers)[labels.answered]
    return Outcome(
        labels=labels,
        estimate=estimate,
        judged=judged,
        accuracy=accuracy,
        plain=plain,
        blind_doubt=blind_doubt,
        suggestions=suggestions,
        verdict=verdict,
        wins=wins,
        losses=losses,
        plain_kept=plain_kept,
        voted=voted,
        warnings=warnings,
        verifiable=verifiable,
    )


def _blind_doubt(labels: Labels, estimate: Estimate, accepted: bool) -> Table:
    belief = estimate.belief
    shown = estimate.proposed if accepted else belief.argmax(1)
    plain = labels.given.plain_labels(belief)
    is_changed = (plain >= 0) & (shown != plain)
    against = np.where(is_changed, 1 - estimate.doubt, estimate.doubt)  # a change spoils a right plain label
    return np.where(np.isnan(against), 1 - belief.max(1), against)


def _are_only_corrections(labels: Labels, shown: Ids) -> bool:
    """Whether, of the rows drawn at random, only those with a wrong label were answered."""
    answered = labels.drawn & labels.answered
    if not 0 < answered.sum() < labels.drawn.sum():
        return False
    return bool((shown == labels.answers)[answered].mean() <= _CONFIRMED)


def _wins_and_losses(labels: Labels, judged: Judged, only_corrections: bool) -> tuple[int, int]:
    if only_corrections or not len(judged.rows):
        return 0, 0
    answers = labels.answers[judged.rows]
    ours = judged.belief.argmax(1)
    plain = labels.given.plain_labels(judged.belief, judged.rows)
    differ = (ours != plain) & (plain >= 0)
    return int((ours == answers)[differ].sum()), int((plain == answers)[differ].sum())


def _tally(labels: Labels, estimate: Estimate) -> Any:
    """A crowd is judged by Bayes' rule alone, since the share of the belief that stays with the votes flatters them."""

    def believe(rows: Ids) -> Table:
        belief = estimate.belief[rows]
        if isinstance(estimate.model, People):
            belief = softmax(log(estimate.held_out[rows]) + estimate.model.log_likelihood(rows))
        return np.asarray(clamp_checked(belief, labels.answers[rows]))

    if labels.given.votes is None:
        return None
    return labels.given.votes.tally(believe)
