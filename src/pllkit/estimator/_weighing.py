"""Beliefs from the annotations and from predictions that are already made, or from the annotations alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pllkit.estimator._annotators import AnnotatorEvidence
from pllkit.estimator._blend import Blend, impose, posterior
from pllkit.estimator._evidence import blocks_of
from pllkit.estimator._problem import Fit, Problem

_MOST_ROUNDS = 30
_SETTLED = 1e-4  # the mean change of a row's belief in one round


@dataclass
class SharesPredictor:
    """Predicts the shares of the classes for any row."""

    log_shares: Tensor

    def __call__(self, rows: Any, device: torch.device | None = None) -> Tensor:
        return self.log_shares.double().expand(rows.shape[0], -1)


def _belief(blend: Blend, scores: Mapping[str, Tensor]) -> Tensor:
    belief, log_likelihood = torch.empty(blend.evidence.shape, dtype=torch.float32), blend.log_likelihood()
    for rows in blocks_of(*belief.shape):
        logits = blend.logits({name: table[rows] for name, table in scores.items()}) if scores else blend.bias
        belief[rows] = posterior(logits, log_likelihood(rows))
    return belief


def settle(problem: Problem, scores: Mapping[str, Tensor], answers: Tensor) -> tuple[Blend, Tensor]:
    """Weigh the held-out ``scores`` of all rows, which may be none, and let the evidence learn, in turn.

    Returns:
        The blend, and the belief ``[N, K]``.
    """
    evidence = problem.evidence.fresh()
    if isinstance(evidence, AnnotatorEvidence):
        evidence.discounted = bool(scores)
    blend = Blend(evidence, answers, torch.as_tensor(problem.rng().permutation(len(answers))).long())
    sampled = {name: table[blend.rows] for name, table in scores.items()}
    if scores or not evidence.learns:
        blend.fit(sampled)
    belief = _belief(blend, scores)
    for _ in problem.track(range(_MOST_ROUNDS), "weighing votes") if blend.evidence.learns else ():
        blend.evidence.learn(impose(belief, answers))
        if scores:
            blend.fit(sampled, quick=True)
        else:  # the likelihood may be nearly flat in the shares, and a search would follow it anywhere
            blend.bias = belief.mean(0).log()
        before, belief = belief, _belief(blend, scores)
        if before.sub_(belief).abs_().sum(1)[answers < 0].sum() < _SETTLED * len(belief):
            break
    return blend, belief


def fit_annotations(problem: Problem) -> Fit:
    """The model of the annotations alone."""
    blend, belief = settle(problem, {}, problem.teaching)
    if problem.drawn.any():  # now that those rows have been judged, their answers may teach too
        judged = belief[problem.drawn]
        blend, belief = settle(problem, {}, problem.answers)
        belief[problem.drawn] = judged
    if isinstance(blend.evidence, AnnotatorEvidence):  # with nothing to weigh against, a discount only adds doubt
        worth = blend.evidence.worth()
        for rows in blocks_of(*belief.shape):
            belief[rows] = posterior(worth[rows] * belief[rows].log())
    log_shares = blend.bias.log_softmax(0)
    shares = log_shares.exp().expand(len(belief), -1).clone()
    return Fit(
        SharesPredictor(log_shares), {}, shares, belief, blend.evidence, verifiable=blend.evidence.reveals_misses
    )
