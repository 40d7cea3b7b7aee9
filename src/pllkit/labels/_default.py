"""The default model, which docs/tables.md states in a page."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from pllkit.labels._answers import corrected
from pllkit.labels._base import LabelModel
from pllkit.labels._clusters import mend
from pllkit.labels._guesses import Guesses, as_guesses
from pllkit.labels._loop import Learner, Settled, settle
from pllkit.labels._near import Space
from pllkit.labels._plan import Plan
from pllkit.labels._tables import Ids, log

_UNSURE = 0.02  # a correction to a smaller probability is mostly noise


@dataclass(frozen=True)
class Job:
    """What the labels are settled from.

    Attributes:
        new_model: Makes a model of the annotations that has learnt nothing yet.
        count: Counts rounds, and may show them.
    """

    new_model: Callable[[], LabelModel]
    plan: Plan
    space: Space | None
    learners: Mapping[str, Learner]
    count: Callable[[int], Iterable[int]] = range

    def fit(self, answers: Ids) -> Settled:
        """Settle the labels, given the checked label of each row or -1."""
        model = self.new_model()
        if not self.learners:
            alone = self._alone(model, answers)
            return replace(alone, belief=corrected(alone.belief, answers, None, self.plan))
        if model.known.source == "model":
            return self._fit_guesses(model, answers)
        if (answers >= 0).any():
            belief = self._alone(self.new_model(), answers).belief
            model.mends = log(corrected(belief, answers, self.space, self.plan) + _UNSURE) - log(belief + _UNSURE)
        return settle(model, self.plan, answers, self.count(self.plan.rounds), self.learners)

    def _alone(self, model: LabelModel, answers: Ids) -> Settled:
        return settle(model, self.plan.whole(), answers, self.count(Plan.rounds), {})

    def _fit_guesses(self, model: LabelModel, answers: Ids) -> Settled:
        """Several models' votes become one guess, which the clusters may mend. The learners only learn the result."""
        earlier = None
        if not isinstance(guesses := model, Guesses):
            earlier = self._alone(model, answers)
            guesses = as_guesses(earlier.belief.__getitem__, model)
        if self.space is not None:
            guesses, mended = mend(guesses, self.space, self.plan.whole(), answers)
            earlier = mended or earlier
        rounds, converged = (1, True) if earlier is None else (earlier.rounds, earlier.converged)
        end = settle(guesses, self.plan, answers, self.count(1), self.learners)
        return replace(end, model=model, rounds=rounds, converged=converged)
