"""The default model, which docs/tables.md states in a page. It overrules a label only on evidence."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pllkit.labels._answers import corrected
from pllkit.labels._base import LabelModel
from pllkit.labels._em import Estimate, run_em
from pllkit.labels._given import Given
from pllkit.labels._guesses import Guesses
from pllkit.labels._learners import Centres, Learner, Neighbours
from pllkit.labels._plan import LARGE_CELLS, Plan
from pllkit.labels._popularity import asymmetry
from pllkit.labels._ridge import default_ridges
from pllkit.labels._rules import Rules
from pllkit.labels._sets import Sets
from pllkit.labels._slips import err_at_random
from pllkit.labels._space import FeatureSpace
from pllkit.labels._suggest import GUESS_POWER, Verdict, cluster, judge_suggestions
from pllkit.labels._tables import Ids, Table, clamp_checked, log, put_first, runs_of_rows, sample_of, softmax

_UNPROVEN_SLIP = 0.02  # where nothing shows that labels slip; with 0, one wrong label could outweigh all other rows
_IMITATED = 0.25  # the share of a belief that is the prediction alone, since a label may err just where that does
_LOOK_ALIKE_ROUNDS = 3  # further ones gain a point at most, and can lose several


class _Proposal(NamedTuple):
    """A bolder reading of the labels.

    Attributes:
        plain: The plain labels, with ties broken its way.
        logits: A second opinion on single labels: the mean of its prediction's logits and the first prediction's.
    """

    labels: Ids
    plain: Ids
    logits: Table


def _mean_logits(probs: Table, other_probs: Table) -> Table:
    return (log(probs) + log(other_probs)) / 2


@dataclass
class Job:
    """What the labels are settled from.

    Attributes:
        learners: Without any, the annotations alone decide.
        count: Counts rounds, and may show them.
        look_alike_rounds: How many rounds sets of look-alikes get.
    """

    given: Given
    plan: Plan
    space: FeatureSpace | None = None
    learners: Mapping[str, Learner] = field(default_factory=dict)
    count: Callable[[int], Iterable[int]] = range
    look_alike_rounds: int = _LOOK_ALIKE_ROUNDS

    @classmethod
    def with_features(cls, given: Given, table: Any, groups: Ids, seed: int) -> "Job":
        """Rows with one number in ``groups`` are held out together."""
        space = FeatureSpace(table, groups, seed)
        if not space.width:
            return cls(given, Plan.of(given.shape))
        is_large = not space.is_searchable or math.prod(given.shape) > LARGE_CELLS
        plan = Plan.for_learners(groups, given.shape[1], space.width, is_large, seed)
        learners: dict[str, Learner] = {"centres": Centres(space, plan)}
        if space.is_searchable:
            learners["neighbours"] = Neighbours(space, plan)
        return cls(given, plan, space, learners | default_ridges(space, plan))

    @property
    def no_answers(self) -> Ids:
        return np.full(self.given.shape[0], -1)

    def contest(self, answers: Ids, answered: NDArray[np.bool_], accept: bool) -> tuple[Estimate, Verdict, Ids]:
        """Return the fit without any answer, the verdict on its suggestions, and those that are still open.

        Args:
            answers: The checked label of each row, or -1.
            answered: The rows that have one, or that are known to be of none of the classes.
            accept: Take the suggestions, unless answers refuse them.
        """
        unanswered = self.fit(self.no_answers, accepted=False)
        labels = unanswered.belief.argmax(1)
        suggestions = np.where(unanswered.proposed != labels, unanswered.proposed, -1)
        verdict = judge_suggestions(labels, suggestions, answers, answered)
        if accept and verdict.status == "open" and verdict.suggested:
            verdict = Verdict("accepted", verdict.suggested)
        suggestions[answered | (verdict.status != "open")] = -1
        return unanswered, verdict, suggestions

    def fit(self, answers: Ids, accepted: bool) -> Estimate:
        """Settle the labels. The learners keep what the last call taught them."""
        if accepted and self.has_proposal:
            return self._fit_proposal(answers)
        proposal = None
        if self.has_proposal:
            proposal = self._proposal  # first, since it may use the learners
        estimate = self._fit_annotations(answers)
        belief = estimate.belief
        estimate.proposed = belief.argmax(1)
        kept = self.given.agreed
        if proposal is not None:
            estimate.proposed = proposal.labels
        if proposal is not None and self.given.is_single:
            kept = proposal.plain
            self._doubt_the_labels(belief, proposal.logits)
        elif self.given.is_single and not self.errs_at_random:
            self._doubt_the_labels(belief, log(estimate.held_out))
        estimate.doubt = self._doubt(belief)
        if (answers >= 0).any():
            estimate.belief = corrected(belief, answers, self.space, self.plan)
            kept = self._after_answers(kept, belief, answers)
        if not (accepted or self.errs_at_random):
            put_first(estimate.belief, kept)
        return estimate

    def _after_answers(self, kept: Ids, belief: Table, answers: Ids) -> Ids:
        """A kept label gives way only where the answers around it would overturn a certain one."""
        certain = clamp_checked(belief.copy(), kept)
        return np.where(kept >= 0, corrected(certain, answers, self.space, self.plan).argmax(1), -1)

    def _run(self, model: LabelModel, answers: Ids, max_rounds: int | None = None) -> Estimate:
        plan = replace(self.plan, max_rounds=max_rounds or self.plan.max_rounds)
        return run_em(model, plan, answers, self.learners, count=self.count)

    def _fit_annotations(self, answers: Ids) -> Estimate:
        model = self.given.model()
        if not isinstance(model, Sets):
            return self._run(model, answers)
        if self.given.is_single and not self.errs_at_random:
            model.most_slip = _UNPROVEN_SLIP
        if self.given.joining != "clustered":
            return self._run(model, answers)
        if self._are_bags:
            return self._run(self.given.as_sets(discounts_popular=True), answers)
        return self._fit_look_alikes(model, answers)

    def _fit_look_alikes(self, model: Sets, answers: Ids) -> Estimate:
        """With each round, a class that is nearly always listed beside another takes more of that one's rows.

        Nothing in the sets speaks against that. The first prediction is free of it, and so keeps half of the say.
        """
        first = self._first_prediction
        estimate = self._run(model, answers, self.look_alike_rounds)
        for rows in runs_of_rows(self.given.shape):
            logits = _mean_logits(first[rows], estimate.held_out[rows])
            estimate.belief[rows] = model.belief(rows, logits, model.log_likelihood(rows))
        return estimate

    @cached_property
    def _are_bags(self) -> bool:
        """Classes come in clusters because they look alike, or because each set is shared, as by the faces in a photo.

        Popularity must be discounted for the second and not for the first. The wrong reading gives itself away: under
        it, one class of a pair takes the rows that list both.
        """
        found = []
        for discounts_popular in (False, True):
            belief = self._run(self.given.as_sets(discounts_popular), self.no_answers, _LOOK_ALIKE_ROUNDS).belief
            found.append(asymmetry(self.given.leaders, belief))
        return found[1] < found[0]

    @cached_property
    def _first_prediction(self) -> Table:
        """Held out, and from the plain labels as they are. Later rounds would only confirm their own changes."""
        return self._run(self.given.as_sets(), self.no_answers, max_rounds=1).held_out

    @cached_property
    def errs_at_random(self) -> bool:
        """Whether the features clearly predict, and show that the labels on which the annotations agree can slip."""
        rows = np.flatnonzero(self.given.agreed >= 0)
        if not (self.learners and len(rows)):
            return False
        rows = sample_of(rows, self.given.shape[1])
        return err_at_random(log(self._first_prediction[rows]), self.given.agreed[rows])

    @property
    def has_proposal(self) -> bool:
        """Whether there is a bolder reading of the labels, in which their errors may be consistent."""
        if self.errs_at_random:
            return False
        if self.given.are_rules:
            return self.given.is_single
        return self.space is not None and (self.given.is_single or self.given.known.source == "model")

    def _propose(self, answers: Ids) -> Estimate:
        """Rules are read as if the classes were even. Other labels are drawn to the clusters of the rows."""
        given = self.given
        if given.votes is not None and given.are_rules:
            rules = self._run(Rules(given.votes, given.known), answers)
            return replace(rules, belief=corrected(rules.belief, answers, self.space, self.plan))
        assert self.space is not None
        guesses = given.as_guesses(GUESS_POWER)
        if (answers >= 0).any() or not given.is_single:
            start = self._belief_alone(answers)
            belief = corrected(start, answers, self.space, self.plan)
            guesses = Guesses.of_belief(belief, given.known, guesses.silent, GUESS_POWER)
        return cluster(guesses, self.space, self.plan, answers)

    def _belief_alone(self, answers: Ids) -> Table:
        """From the annotations, without the features."""
        model = self.given.model()
        if isinstance(model, Sets):
            return self.given.as_guesses().annotation_probs(np.arange(len(answers)))
        return run_em(model, Plan.of(model.shape), answers, {}).belief

    @cached_property
    def _proposal(self) -> _Proposal:
        first = self._first_prediction
        proposal = self._propose(self.no_answers)
        logits = proposal.held_out
        for rows in runs_of_rows(self.given.shape):
            logits[rows] = _mean_logits(first[rows], logits[rows])
        labels = proposal.belief.argmax(1)
        plain = self.given.plain_labels(proposal.belief)
        if self.given.are_rules:  # how often rules fire says nothing of the rows on which none does
            plain = np.where(plain >= 0, plain, labels)
        return _Proposal(labels, plain, logits)

    def _doubt_the_labels(self, belief: Table, logits: Table) -> None:
        """A single label's errors may leave no trace, so its belief gets a fixed doubt, in place."""
        guesses = self.given.as_guesses()
        for rows in runs_of_rows(self.given.shape):
            rows = rows[~guesses.silent[rows]]
            belief[rows] = softmax(logits[rows] + guesses.log_likelihood(rows))
            if self.learners:
                belief[rows] += _IMITATED * (softmax(logits[rows]) - belief[rows])

    def _fit_proposal(self, answers: Ids) -> Estimate:
        """The learners only learn the proposal's labels."""
        proposal = self._propose(answers)
        learnt = self._run(Guesses.of_belief(proposal.belief, self.given.known), answers, max_rounds=1)
        estimate = replace(proposal, held_out=learnt.held_out, weights=learnt.weights, bias=learnt.bias)
        estimate.targets = learnt.targets
        estimate.doubt = self._doubt(proposal.belief)
        estimate.proposed = proposal.belief.argmax(1)
        return estimate

    def _doubt(self, belief: Table) -> Table:
        if not self.learners and (self.given.is_single or self.given.are_sets):
            return np.full(len(belief), np.nan, np.float32)  # there is nothing to hold a label against
        plain = self.given.plain_labels(belief)
        plain = np.where(plain >= 0, plain, belief.argmax(1))
        return np.asarray(1 - belief[np.arange(len(belief)), plain])
