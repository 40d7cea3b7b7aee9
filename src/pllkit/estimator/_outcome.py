"""The steps around every fit, none of which needs torch: the checked rows judge it, and it is described."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from pllkit.estimator._calibrate import Calibration, Judged, calibrate, without_own_answers
from pllkit.estimator._diagnose import ONLY_CORRECTIONS, PLAIN_KEPT, diagnose
from pllkit.estimator._folds import held_together
from pllkit.estimator._labels import Labels
from pllkit.estimator._plain import first_choices, is_clearly_more, plain_labels, put_first
from pllkit.labels import Ids, Job, People, Plan, Rules, Settled, Table, impose, log

_CONFIRMED = 0.1  # if no more of the answers than this confirm the labels shown, the right rows were skipped


@dataclass
class Outcome:
    """A fit whose tables are calibrated, and whose belief holds the answers. Classes are places among the seen ones.

    Attributes:
        plain: Each row's majority vote or first guess, or -1.
        wins: The judged rows in which the fit is right and the plain label wrong; ``losses`` has the reverse.
        voted: Sparse ``[columns of the model's votes, K]``: how often each was cast on a row of each true class.
        verifiable: Whether the data can support an estimate of the missing rate.
    """

    labels: Labels
    end: Settled
    judged: Judged
    calibration: Calibration
    plain: Ids
    wins: int
    losses: int
    plain_kept: bool
    voted: Any
    warnings: list[str]
    verifiable: bool

    @property
    def annotators(self) -> pd.DataFrame | None:
        if not isinstance(model := self.end.model, People | Rules):
            return None
        votes, accuracy = model.votes.accuracies(self.voted)
        return pd.DataFrame({"annotator": model.votes.names, "votes": votes, "accuracy": accuracy})


def job_without_learners(labels: Labels, verbose: bool) -> Job:
    def count(steps: int) -> Iterable[int]:
        bar: Iterable[int] = tqdm(range(steps), desc="fitting", leave=False, disable=not verbose)
        return bar

    return Job(labels.model, Plan.of(labels.shape), None, {}, count)


def fit_annotations(labels: Labels, groups: Any, seed: int, verbose: bool) -> Outcome:
    """The default model without features."""
    job = job_without_learners(labels, verbose)
    labels, judged = judge(job, labels, held_together(np.arange(labels.shape[0]), groups), seed)
    return conclude(job, labels, job.fit(labels.answers), judged)


def judge(job: Job, labels: Labels, groups: Ids, seed: int) -> tuple[Labels, Judged]:
    """Drawn rows of which only the wrong ones were answered are no sample, and so count as not drawn."""
    answered = labels.drawn & (labels.answers >= 0)
    if 0 < answered.sum() < labels.drawn.sum():
        shown = job.fit(np.full_like(labels.answers, -1)).belief.argmax(1)
        if (shown == labels.answers)[answered].mean() <= _CONFIRMED:
            labels = replace(labels, drawn=np.zeros_like(answered), only_corrections=True)
    return labels, without_own_answers(job, labels, groups, seed)


def conclude(
    job: Job, labels: Labels, end: Settled, judged: Judged, repeated: int | None = None, held_out: Table | None = None
) -> Outcome:
    """``repeated`` counts the copies among the features, if there are any. ``held_out`` is a network's."""
    answers, model, voted = labels.answers, end.model, None
    warnings, verifiable = diagnose(job, labels, end, repeated is not None, repeated or 0)
    if isinstance(model, People | Rules):
        voted = model.votes.tally(lambda rows: impose(model.posterior(rows, log(end.held_out[rows])), answers[rows]))
    if held_out is not None:
        end.held_out, judged = held_out, judged._replace(held_out=held_out[judged.rows])

    firsts = first_choices(labels.given)[:, np.flatnonzero(labels.seen)]
    plain, wins, losses = plain_labels(firsts, end.belief), 0, 0
    if labels.only_corrections:
        warnings.append(ONLY_CORRECTIONS)
    elif len(judged.rows):
        ours, theirs = judged.belief.argmax(1), plain_labels(firsts[judged.rows], judged.belief)
        differ = (ours != theirs) & (theirs >= 0)
        wins, losses = (int((differ & (found == answers[judged.rows])).sum()) for found in (ours, theirs))
    if plain_kept := is_clearly_more(losses, wins):
        put_first(end.belief, plain)
        put_first(judged.belief, theirs)
        warnings.append(PLAIN_KEPT.format(losses, wins))
    calibration = calibrate(end, labels, judged)
    impose(end.belief, answers)
    return Outcome(labels, end, judged, calibration, plain, wins, losses, plain_kept, voted, warnings, verifiable)
