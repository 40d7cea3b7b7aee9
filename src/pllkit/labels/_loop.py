"""The one loop: a model of the annotations and some learners of the features teach each other in turn."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from pllkit.labels._base import LabelModel
from pllkit.labels._plan import Block, Plan
from pllkit.labels._pool import Pool
from pllkit.labels._tables import Ids, Table, impose, log, softmax


class Learner:
    """Predicts the label from the features, in each chain of a plan. Its tables are ``[n, chains, K]``."""

    toll = 0.0
    """The nats a row that it must add to get a weight. One without a weight scores no rows beyond the first block."""

    def teach(self, block: Block, targets: Table) -> None:
        """Note some rows for the next :meth:`solve`. The plan's first block starts afresh."""

    def solve(self, targets: Table) -> None:
        """Fit to what was taught, which is these targets of all rows."""

    def scores(self, block: Block, targets: Table) -> Table:
        """Logits for some rows, which owe nothing to these targets of their own."""
        raise NotImplementedError


@dataclass
class Settled:
    """The end of the loop.

    Attributes:
        model: Of the annotations, as it was learnt.
        belief: From annotations and features, ``[N, K]``. The answers are not imposed on it.
        held_out: From the features alone, ``[N, K]``.
        weights: Of the learners' scores in the logits of a prediction, to which ``bias`` is added.
    """

    model: LabelModel
    belief: Table
    held_out: Table
    weights: dict[str, float]
    bias: Table
    rounds: int
    converged: bool


def settle(
    model: LabelModel,
    plan: Plan,
    answers: Ids,
    rounds: Iterable[int],
    learners: Mapping[str, Learner],
    weights: Mapping[str, float] | None = None,
) -> Settled:
    """Run expectation-maximisation, until the targets settle or the rounds end.

    Args:
        model: It learns in place.
        plan: The blocks and the chains.
        answers: The checked label of each row, or -1.
        rounds: Counts from 0.
        learners: Without any, the prediction for every row is the shares of the classes.
        weights: Fixed weights for the learners. By default they are learnt.
    """
    pool, held_out = Pool(model.shape[1], weights), np.empty(model.shape, np.float32)
    targets = np.empty((model.shape[0], plan.chains, model.shape[1]), np.float32)
    tolls = {name: learner.toll for name, learner in learners.items()}

    def teach(block: Block, table: Table) -> None:
        targets[block.rows] = impose(table, answers[block.rows])
        for learner in learners.values():
            learner.teach(block, table)

    for block in plan.blocks:
        own = impose(model.own(block.rows), answers[block.rows])
        model.observe(block.rows, own)
        teach(block, own[:, None].repeat(plan.chains, 1))

    done, converged = 0, False
    for done in rounds:  # noqa: B007
        model.update()
        for learner in learners.values():
            learner.solve(targets)
        change = 0.0
        for block in plan.blocks:
            rows, weighing = block.rows, pool.learns and block is plan.blocks[0]
            before, evidence = targets[rows], model.log_likelihood(rows)
            wanted = [name for name in learners if weighing or pool.weights[name]]
            scores = {name: learners[name].scores(block, before) for name in wanted}
            if weighing:
                held = {name: plan.held_part(table, rows) for name, table in scores.items()}
                pool.fit(held, tolls, evidence + log(impose(np.ones_like(evidence), answers[rows])), model)
            logits = pool.logits(scores, before.shape) + model.lift
            held_out[rows] = prediction = softmax(plan.held_part(logits, rows))
            lesson = impose(model.lesson(rows, prediction, evidence), answers[rows])
            model.observe(rows, lesson, prediction if weighing and learners else None)
            teach(block, softmax(logits + (model.worth(rows) * evidence)[:, None]))
            change += float(np.abs(targets[rows, 0] - before[:, 0]).sum())
        if converged := change < plan.settled * len(targets):
            break

    beliefs = targets[:, 0] if plan.chains == 1 else np.empty_like(held_out)  # large data has no room for a third table
    for rows in (block.rows for block in plan.blocks):
        beliefs[rows] = model.belief(rows, log(held_out[rows]), model.worth(rows) * model.log_likelihood(rows))
    return Settled(model, beliefs, held_out, pool.weights, pool.bias + model.lift, done + 1, converged)
