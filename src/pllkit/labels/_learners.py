"""What a learner of the features offers, and two that go by where the rows lie."""

from typing import Any

import numpy as np

from pllkit.labels._plan import Block, Plan
from pllkit.labels._predictors import CENTRE_SHARPNESS, CentreModel, NeighbourModel, Predictor
from pllkit.labels._space import NEIGHBOURS, FeatureSpace
from pllkit.labels._tables import Table, log_share, shares_of, sparse


class Learner:
    """Predicts the label from the features, in each chain of a plan. Its tables are ``[n, chains, K]``."""

    def accumulate(self, block: Block, targets: Table) -> None:
        """Note some rows for the next :meth:`solve`. The plan's first block starts afresh."""

    def solve(self) -> None:
        """Fit to what was accumulated."""

    def scores(self, block: Block, targets: Table) -> Table:
        """Logits for some rows, which owe nothing to these targets of their own."""
        raise NotImplementedError

    def predictor(self, targets: Table | None) -> Predictor:
        """The same for new rows. ``targets`` ``[N, K]`` are the settled ones, if the estimate kept them."""
        raise NotImplementedError


class Centres(Learner):
    """Minus half the squared distance to each class's mean, but for a constant in each row.

    One more row at the origin, which is the mean of all rows, keeps a rare class from going far out.
    """

    def __init__(self, space: FeatureSpace, plan: Plan) -> None:
        self.space = space
        self.plan = plan
        self.next_sums: Any = 0
        self.next_counts: Any = 1

    def accumulate(self, block: Block, targets: Table) -> None:
        if block is self.plan.blocks[0]:
            self.next_sums = 0
            self.next_counts = 1
        targets = targets * self.plan.trains(block.rows)
        self.next_sums = self.next_sums + np.tensordot(self.space.vectors(block).T, targets, 1)
        self.next_counts = self.next_counts + targets.sum(0)

    def solve(self) -> None:
        self.sums = self.next_sums
        self.counts = self.next_counts

    def scores(self, block: Block, targets: Table) -> Table:
        vectors = self.space.vectors(block)
        own_weight = targets * self.plan.trains(block.rows)
        own_product = own_weight * np.square(vectors).sum(1)[:, None, None]
        counts = self.counts - own_weight
        products = np.tensordot(vectors, self.sums, 1) - own_product
        squares = np.square(self.sums).sum(0) - own_weight * (2 * products + own_product)
        return np.asarray((products - squares / (2 * counts)) * (CENTRE_SHARPNESS / counts))

    def predictor(self, targets: Table | None) -> Predictor:
        return CentreModel((self.sums.sum(1) / self.counts.sum(0)).T.copy())


class Neighbours(Learner):
    """The mean target of a row's ``count`` nearest others, each of which weighs ``fade`` times the one before."""

    def __init__(self, space: FeatureSpace, plan: Plan, count: int = NEIGHBOURS) -> None:
        self.space = space
        self.count = count
        self.plan = plan
        self.fade = min(max(1 - 2 / count, 0.6), 0.8)
        self.next_targets: dict[Block, Table] = {}

    def accumulate(self, block: Block, targets: Table) -> None:
        self.next_targets[block] = targets * self.plan.trains(block.rows)

    def solve(self) -> None:
        order = np.concatenate([block.rows for block in self.next_targets]).argsort()
        self.targets = np.concatenate(list(self.next_targets.values()))[order].reshape(len(order), -1)

    def scores(self, block: Block, targets: Table) -> Table:
        nearest = self.space.nearest(block)[:, : self.count]
        rows, places = np.nonzero(nearest >= 0)
        links = sparse(rows, nearest[rows, places], self.fade**places, (len(nearest), len(self.targets)))
        return log_share(shares_of((links @ self.targets).reshape(targets.shape)))

    def predictor(self, targets: Table | None) -> Predictor:
        assert targets is not None  # large data has no neighbours
        return NeighbourModel("even", self.space.all_rows["even"], targets, self.count, self.fade)
