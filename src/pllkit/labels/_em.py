"""Expectation-maximisation: a model of the annotations and some learners of the features teach each other in turn."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from pllkit.labels._base import LabelModel
from pllkit.labels._learners import Learner
from pllkit.labels._plan import CACHED_ROWS, Block, Plan
from pllkit.labels._pool import Pool
from pllkit.labels._tables import Ids, Table, below_the_top, clamp_checked, log, softmax


@dataclass
class Estimate:
    """The end of the loop.

    Attributes:
        model: Of the annotations, as it was learnt.
        belief: From annotations and features, ``[N, K]``. The answers are not imposed on it.
        held_out: From the features alone, ``[N, K]``.
        weights: Of the learners' scores in the logits of a prediction, to which ``bias`` is added.
        targets: What the learners were last taught, on the mean of the chains, ``[N, K]``. Large data has none.
        doubt: The chance that each row's plain label is wrong, or NaN where that cannot be told. A job fills it in.
        proposed: The labels that the suggestions would give, likewise.
    """

    model: LabelModel
    belief: Table
    held_out: Table
    weights: dict[str, float]
    bias: Table
    targets: Table | None
    rounds: int
    converged: bool
    doubt: Table = field(default_factory=lambda: np.zeros(0, np.float32))
    proposed: Ids = field(default_factory=lambda: np.zeros(0, np.intp))


def e_step(model: LabelModel, rows: Ids, logits: Table, answers: Ids) -> Table:
    """Let the model count these rows for its next M step. Return what their annotations add to a prediction's logits.

    The model counts them by the full log-likelihood, since a vaguer belief would flatten that, and grow vaguer still.
    And where there are many votes they judge each other, since a prediction may have learnt the errors of some.
    """
    log_likelihood = model.log_likelihood(rows)
    weight = model.evidence_weight(rows)
    logits = below_the_top(logits)
    if (weight < 1).any():
        logits *= weight**2
        logits += (1 - weight**2) * model.prior_logits
    model.accumulate(rows, clamp_checked(model.belief(rows, logits, log_likelihood), answers[rows]))
    log_likelihood *= weight
    return log_likelihood


class _Loop:
    """Holds the targets of every chain, ``[N, chains, K]``, and each row's held-out prediction."""

    def __init__(self, model: LabelModel, plan: Plan, answers: Ids, learners: Mapping[str, Learner], pool: Pool):
        self.model = model
        self.plan = plan
        self.answers = answers
        self.learners = learners
        self.pool = pool
        self.held_out = np.empty(model.shape, np.float32)
        self.targets = np.empty((model.shape[0], plan.chains, model.shape[1]), np.float32)
        for block in plan.blocks:
            start = clamp_checked(model.annotation_probs(block.rows), answers[block.rows])
            model.accumulate(block.rows, start)
            self._set_targets(block, start[:, None].repeat(plan.chains, 1))

    def _set_targets(self, block: Block, targets: Table) -> None:
        self.targets[block.rows] = clamp_checked(targets, self.answers[block.rows])
        for learner in self.learners.values():
            learner.accumulate(block, targets)

    def m_step(self) -> None:
        self.model.m_step()
        for learner in self.learners.values():
            learner.solve()

    def e_step(self) -> float:
        """Return the mean change of a row's target."""
        change = 0.0
        for block in self.plan.blocks:
            before = self.targets[block.rows]
            logits = self._logits(block, before)
            held_out = self.plan.held_part(logits, block.rows)
            self.held_out[block.rows] = softmax(held_out)
            evidence = e_step(self.model, block.rows, held_out, self.answers)
            self._set_targets(block, softmax(logits + evidence[:, None]))
            change += float(np.abs(self.targets[block.rows, 0] - before[:, 0]).sum())
        return change / len(self.targets)

    def _logits(self, block: Block, targets: Table) -> Table:
        """The learners are weighed on the first block."""
        weighs = self.pool.learns and block is self.plan.blocks[0]
        wanted = [name for name in self.learners if weighs or self.pool.weights[name]]
        scores = {name: self.learners[name].scores(block, targets) for name in wanted}
        if weighs:
            self._weigh(block.rows, scores)
        return self.pool.logits(scores, targets.shape) + self.model.prior_correction

    def _weigh(self, rows: Ids, scores: Mapping[str, Table]) -> None:
        held_out = {name: self.plan.held_part(table, rows) for name, table in scores.items()}
        log_likelihood = self.model.log_likelihood(rows)
        log_likelihood += log(clamp_checked(np.ones_like(log_likelihood), self.answers[rows]))
        self.pool.fit(held_out, log_likelihood, self.model)

    def beliefs(self) -> Table:
        table = self.targets[:, 0] if self.plan.chains == 1 else np.empty_like(self.held_out)  # to spare large data
        for block in self.plan.blocks:
            rows = block.rows
            evidence = self.model.evidence_weight(rows) * self.model.log_likelihood(rows)
            table[rows] = self.model.belief(rows, log(self.held_out[rows]), evidence)
        return table


def run_em(
    model: LabelModel,
    plan: Plan,
    answers: Ids,
    learners: Mapping[str, Learner],
    weights: Mapping[str, float] | None = None,
    count: Callable[[int], Iterable[int]] = range,
) -> Estimate:
    """Run until the targets settle or the plan's rounds end.

    Args:
        model: It learns in place.
        answers: The checked label of each row, or -1.
        learners: Without any, the prediction for every row is the shares of the classes.
        weights: Fixed weights for the learners. By default they are learnt.
        count: Counts the rounds, and may show them.
    """
    pool = Pool(model.shape[1], weights)
    loop = _Loop(model, plan, answers, learners, pool)
    rounds = 0
    converged = False
    for _ in count(plan.max_rounds):
        loop.m_step()
        converged = loop.e_step() < plan.tolerance
        rounds += 1
        if converged:
            break
        if learners and pool.learns:
            model.learn_from_held_out(plan.blocks[0].rows, loop.held_out[plan.blocks[0].rows])
    bias = pool.bias + model.prior_correction
    targets = None
    if learners and len(answers) <= CACHED_ROWS:
        targets = loop.targets.mean(1)
    return Estimate(model, loop.beliefs(), loop.held_out, pool.weights, bias, targets, rounds, converged)
