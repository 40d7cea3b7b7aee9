"""The default model, which docs/tables.md states in a page."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pllkit.estimator._job import Job
from pllkit.labels import Guesses, Ids, LabelModel, Learner, Settled, as_guesses, corrected, log, mend, settle

_ROUNDS_ALONE = 50
_UNSURE = 0.02  # a correction to a smaller probability is mostly noise


@dataclass
class Fit:
    """The end of the loop, and the model of the annotations as it was learnt."""

    end: Settled
    model: LabelModel


def fit_labels(job: Job, learners: Mapping[str, Learner], answers: Ids) -> Fit:
    """Settle the labels, given some answers."""
    if not learners:
        fit = _fit_annotations(job, answers)
        return Fit(replace(fit.end, belief=corrected(fit.end.belief, answers, None, job.plan)), fit.model)
    if job.labels.known.source == "model":
        return _fit_guesses(job, learners, answers)
    model = job.labels.model()
    if (answers >= 0).any():
        alone = _fit_annotations(job, answers).end.belief
        model.mends = log(corrected(alone, answers, job.space, job.plan) + _UNSURE) - log(alone + _UNSURE)
    return Fit(settle(model, job.plan, answers, job.rounds("fitting"), learners), model)


def _fit_annotations(job: Job, answers: Ids) -> Fit:
    model = job.labels.model()
    return Fit(settle(model, job.plan.whole(), answers, job.rounds("weighing votes", _ROUNDS_ALONE), {}), model)


def _fit_guesses(job: Job, learners: Mapping[str, Learner], answers: Ids) -> Fit:
    """Several models' votes become one guess, which the clusters may mend. The learners only learn the result."""
    model, earlier = job.labels.model(), None
    if not isinstance(guesses := model, Guesses):
        alone = _fit_annotations(job, answers)
        model, guesses, earlier = alone.model, as_guesses(alone.end.belief, model), alone.end
    if job.space is not None:
        guesses, mended = mend(guesses, job.space, job.plan.whole(), answers)
        earlier = mended or earlier
    rounds, converged = (1, True) if earlier is None else (earlier.rounds, earlier.converged)
    end = settle(guesses, job.plan, answers, job.rounds("fitting", 1), learners)
    return Fit(replace(end, rounds=rounds, converged=converged), model)
