"""Mends a model's guesses by the clusters of the rows, as far as those can be trusted.

Held-out guesses reward whatever imitates the model, errors included, so they can weigh nothing. What helps is structure
that the model did not use: where the classes are topics, rows of a class lie together. Each row is drawn to the
centres of the classes and to its neighbours, with fixed weights.
"""

from dataclasses import replace

import numpy as np

from pllkit.labels._answers import corrected
from pllkit.labels._base import LabelModel
from pllkit.labels._guesses import Guesses, as_guesses
from pllkit.labels._loop import Settled, settle
from pllkit.labels._near import NEIGHBOURS, Centres, Neighbours, Space
from pllkit.labels._plan import Plan
from pllkit.labels._tables import Ids, Table, log, ramp, shares_of, sharpen

# The true labels of the suite in docs/labels_results.md guided all of these.
_ROUNDS = 10
_WEIGHTS = {"centres": 1.4, "neighbours": 1.5}
_AGREEMENT = (0.45, 0.6)  # Cohen's kappa; below it the clusters are about something else, such as topics for sentiments
_BLUR = (0.5, 0.2)  # above it the clusters are too blurred to be better than the guesses
_FEW_ROWS = 10  # in a class, with which the clusters look twice as clear as they are
_ANCHOR = 0.25  # the weight of a row's own guess, at full trust; its neighbours have much the same guess
_DOUBT = 0.3  # the share of that guess that is spread over all classes
_ANSWER_ROWS = 4.0  # a checked row counts as this many others, so that it can turn a small cluster
_WON = (0.1, 0.25)  # of the checked rows on which the two differ; free clusters that win fewer are of no help
_LEAD = (1.0, 4.0)  # standard errors by which they win, which can earn them the trust that their shape did not
_CONFIDENCE = 0.28  # the rounds repeat the same evidence, so their logits are too large


class _Anchors(LabelModel):
    def __init__(self, guesses: Guesses, weight: float) -> None:
        super().__init__(guesses.said, guesses.known)
        self.weight = weight

    def _of_annotations(self, rows: Ids) -> Table:
        return self.weight * log((1 - _DOUBT) * self.own(rows) + _DOUBT / self.shape[1])


def _run(model: _Anchors, space: Space, plan: Plan, answers: Ids) -> Settled:
    count = int(np.clip(len(space.sample) / model.shape[1] / 3, 3, NEIGHBOURS))  # more would reach into other classes
    plan = replace(plan, weights=np.where(answers >= 0, _ANSWER_ROWS, 1.0))
    learners = {"centres": Centres(space, plan), "neighbours": Neighbours(space, plan, count)}
    return settle(model, plan, answers, range(_ROUNDS), learners, _WEIGHTS)


def _trust(guesses: Guesses, space: Space, plan: Plan, answers: Ids) -> float:
    """From 0 to 1: let the clusters run free of the guesses, and look at where they end.

    They must still agree with most guesses, and part nearest neighbours far less often than they differ from a guess.
    Checked rows on which the two differ then move the trust towards whichever was right.
    """
    free = _run(_Anchors(guesses, 0.0), space, plan, np.full_like(answers, -1)).held_out.argmax(1)
    given, nearest, said = np.empty_like(free), np.empty_like(free), ~guesses.silent
    mendable = 1.0
    for block in plan.blocks:
        own = guesses.own(block.rows)
        firsts = shares_of(1.0 * (own == own.max(1, keepdims=True)))[np.arange(len(own)), free[block.rows]]
        mendable += float((1 - firsts)[said[block.rows]].sum())
        own[np.arange(len(own)), free[block.rows]] *= 1.001  # an unranked list agrees if it holds the cluster's class
        given[block.rows], nearest[block.rows] = own.argmax(1), space.sample[space.nearest(block)[:, 0]]
    shares = [shares_of(np.bincount(labels[said], minlength=guesses.shape[1])) for labels in (free, given)]
    differ = (free != given) & said
    kappa = 1 - differ.sum() / max(said.sum() * (1 - shares[0] @ shares[1]), 1)
    blur = ((free != free[nearest]) & said).sum() / mendable * (1 + _FEW_ROWS * guesses.shape[1] / len(free))
    trust = ramp(kappa, *_AGREEMENT) * ramp(blur, *_BLUR)
    wins, losses = (int(((labels == answers) & differ).sum()) for labels in (free, given))
    trust *= ramp((wins + 2) / (wins + losses + 4), *_WON)
    return float(max(trust, ramp((wins - losses) / np.sqrt(wins + losses + 1), *_LEAD)))


def mend(guesses: Guesses, space: Space, plan: Plan, answers: Ids) -> tuple[Guesses, Settled | None]:
    """Let the answers and the clusters move the guesses. Return them, and the end of the loop if it was run.

    The less the clusters are trusted, the more each row's own guess holds it.
    """
    trust = _trust(guesses, space, plan, answers)
    if (answers >= 0).any():
        belief = corrected(guesses.own(np.arange(len(answers))), answers, space, plan)
        guesses = as_guesses(belief.__getitem__, guesses)
    if not trust:
        return guesses, None
    end = _run(_Anchors(guesses, _ANCHOR / trust**2), space, plan, answers)
    sharpen(end.belief, _CONFIDENCE)
    return as_guesses(end.belief.__getitem__, guesses), end
