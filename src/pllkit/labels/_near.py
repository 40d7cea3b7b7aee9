"""Two learners that go by where the rows lie: the centres of the classes, and each row's neighbours."""

from typing import Any, Protocol

import numpy as np

from pllkit.labels._loop import Learner
from pllkit.labels._plan import Block, Plan
from pllkit.labels._tables import Ids, Table, shares_of, sparse

CENTRE_SHARPNESS = 20.0  # as if a class had a variance of 0.05 in each direction, in rows of length 1
NEIGHBOURS = 20
_SEARCH_TOLL = 0.02  # on large data, the search for all rows' neighbours takes longer than all the rest
LINEAR_BELOW = 0.1  # smaller estimates of a probability are mostly noise
# The sample's bounds keep its tables small, and the search among its rows to a few seconds.
_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS, _SEARCH_PRODUCTS = 25_000, 1000, 5_000_000, 4e10


class Space(Protocol):
    """The rows as points."""

    sample: Ids
    """The rows that can be neighbours: all, unless there are very many."""

    def vectors(self, block: Block) -> Table:
        """Centred, and of length about 1, ``[n, D]``."""

    def nearest(self, block: Block) -> Ids:
        """The places in ``sample`` of each row's nearest others, ``[n, NEIGHBOURS]``, with -1 for none."""


def sample_of(order: Ids, num_features: int, num_classes: int) -> Ids:
    """The start of the shuffled rows, sorted."""
    size = min(_SAMPLE_ROWS, int((_SEARCH_PRODUCTS / max(num_features, 1)) ** 0.5), _SAMPLE_CELLS // num_classes)
    return np.sort(order[: max(size, _FEWEST_ROWS)])


def log_share(estimate: Table) -> Table:
    """A logarithm, but linear near 0 and below."""
    return np.asarray(np.arcsinh(estimate / np.float32(LINEAR_BELOW)))


class Centres(Learner):
    """Minus half the squared distance to each class's mean, but for a constant in each row.

    One more row at the origin, which is the mean of all rows, keeps a rare class from going far out.
    """

    def __init__(self, space: Space, plan: Plan) -> None:
        self.space, self.plan = space, plan
        self.taught: tuple[Any, Any] = (0, 1)

    def teach(self, block: Block, targets: Table) -> None:
        targets = targets * self.plan.trains(block.rows)
        sums, counts = (0, 1) if block is self.plan.blocks[0] else self.taught
        self.taught = sums + np.tensordot(self.space.vectors(block).T, targets, 1), counts + targets.sum(0)

    def solve(self, targets: Table) -> None:
        self.sums, self.counts = self.taught

    def scores(self, block: Block, targets: Table) -> Table:
        vectors, own = self.space.vectors(block), targets * self.plan.trains(block.rows)
        own_part = own * np.square(vectors).sum(1)[:, None, None]
        counts, products = self.counts - own, np.tensordot(vectors, self.sums, 1) - own_part
        squares = np.square(self.sums).sum(0) - own * (2 * products + own_part)
        return np.asarray((products - squares / (2 * counts)) * (CENTRE_SHARPNESS / counts))

    def centres(self) -> Table:
        """``[K, D]``, from all chains together."""
        return np.asarray((self.sums.sum(1) / self.counts.sum(0)).T)


class Neighbours(Learner):
    """The mean target of a row's ``count`` nearest others, each of which weighs ``fade`` times the one before."""

    def __init__(self, space: Space, plan: Plan, count: int = NEIGHBOURS) -> None:
        self.space, self.count, self.trains = space, count, plan.trains(space.sample)
        self.fade = min(max(1 - 2 / count, 0.6), 0.8)
        self.toll = _SEARCH_TOLL if len(space.sample) < len(plan.folds) else 0.0

    def solve(self, targets: Table) -> None:
        self.targets = targets[self.space.sample]
        self.taught = (self.targets * self.trains).reshape(len(self.targets), -1)

    def scores(self, block: Block, targets: Table) -> Table:
        nearest = self.space.nearest(block)[:, : self.count]
        rows, places = np.nonzero(nearest >= 0)
        links = sparse(rows, nearest[rows, places], self.fade**places, (len(nearest), len(self.taught)))
        return log_share(shares_of((links @ self.taught).reshape(targets.shape)))
