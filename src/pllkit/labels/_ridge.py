"""Ridge regressions, which give every chain's leave-one-out predictions without refitting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from pllkit.labels._learners import Learner
from pllkit.labels._plan import Block, Plan
from pllkit.labels._predictors import Kernel, KernelModel, Predictor, Values
from pllkit.labels._scaler import Scale
from pllkit.labels._space import FeatureSpace
from pllkit.labels._tables import Table, log_share

_RIDGE = 0.2  # for rows of length 1; from 0.15 to 0.4 the accuracy is that of a choice by cross-validation
_JITTER = 1e-3  # keeps a penalty invertible
_ROUNDING = 500  # units in the last place that the sums of the normal equations may be off by
_NARROW = 128  # columns; beyond that, single columns matter little, and Laplace's kernel is slow
_ANCHORS = 600  # more would take long, and follow the annotations' quirks
_EXACT_ROWS = 6000  # up to here a kernel on all rows takes a second or two


class Ridge(Learner):
    """Ridge regression with an intercept, in time that is linear in the rows.

    Args:
        inputs: Gives a block's centred inputs, ``[n, D]``.
        penalty: On the coefficients, ``[D, D]``.
    """

    def __init__(self, inputs: Callable[[Block], Table], penalty: Values, plan: Plan) -> None:
        self.inputs = inputs
        self.plan = plan
        self.penalty = np.pad(penalty, (0, 1))
        self.penalty[-1, -1] = _JITTER  # the intercept is all but free
        self.leverage = cache(self._leverage)
        self.grams = np.zeros((plan.chains + 1, *self.penalty.shape))  # by fold; the last has the rows of no chain
        self.roots: list[Table] = []  # of the inverse of each chain's normal equations
        self.sums: Any = 0
        self.dtype = np.float64 if plan.chains > 1 else np.float32  # large data minds the time

    def _design(self, block: Block) -> Table:
        return np.pad(self.inputs(block), ((0, 0), (0, 1)), constant_values=1)

    def accumulate(self, block: Block, targets: Table) -> None:
        design = self._design(block)
        if block is self.plan.blocks[0]:
            self.sums = 0
        self.sums += np.tensordot(design.T, targets * self.plan.trains(block.rows), 1)
        if not self.roots:
            folds = self.plan.folds[block.rows].clip(max=self.plan.chains)
            for fold, gram in enumerate(self.grams):
                part = design[folds == fold].astype(self.dtype, copy=False)
                gram += part.T @ part

    def solve(self) -> None:
        if not self.roots:
            total = self.grams.sum(0)
            rounding = _ROUNDING * np.finfo(self.dtype).eps * total.diagonal()[:-1].mean()
            total += self.penalty + rounding * np.eye(len(total))
            self.roots = [_inverse_root(total - gram) for gram in self.grams[:-1]]
        by_chain = [root.T @ (root @ self.sums[:, chain]) for chain, root in enumerate(self.roots)]
        self.coefficients = np.stack(by_chain, 1)

    def _leverage(self, block: Block) -> Table:
        """How much of each row's own target is in its fitted value, ``[n, chains, 1]``."""
        design = self._design(block)
        squares = [np.square(design @ root.T).sum(1) for root in self.roots]
        leverage = np.stack(squares, 1).clip(max=0.999)
        return np.asarray(leverage[..., None] * self.plan.trains(block.rows))

    def scores(self, block: Block, targets: Table) -> Table:
        fitted = np.tensordot(self.inputs(block), self.coefficients[:-1], 1) + self.coefficients[-1]
        leverage = self.leverage(block)
        return log_share((fitted - leverage * targets) / (1 - leverage))


def _inverse_root(matrix: Values) -> Table:
    """``H`` such that ``H.T @ H`` is the inverse."""
    from scipy.linalg import cholesky, lapack  # slow to load, and votes alone do without it

    inverse, _ = lapack.dtrtri(cholesky(matrix, lower=True), lower=True)
    return np.asarray(inverse, np.float32)


@dataclass(frozen=True)
class Basis:
    """What a ridge regression reads: the features, or a kernel that is ``exp(-sharpness)`` for typical rows."""

    scale: Scale
    sharpness: float | None = None
    laplace: bool = False

    def kernel(self, anchors: Table) -> tuple[Kernel | None, Values]:
        """Return the kernel if there is one, and the matrix of the penalty on the coefficients, in float64."""
        if self.sharpness is None:
            return None, np.eye(anchors.shape[1]) * max(np.square(anchors).sum(1).mean(), 1e-12)
        distances = Kernel(anchors, 1.0, self.laplace).distances(anchors[:200])
        distances = distances[distances > 1e-2 * distances.mean()]  # copies of a row say nothing about the spread
        typical = float(np.median(distances)) if len(distances) else 1.0
        kernel = Kernel(anchors, self.sharpness / typical, self.laplace)
        return kernel, kernel(anchors.astype(np.float64)) + _JITTER * np.eye(len(anchors))


class FeatureRidge(Ridge):
    """On a basis of the features. With a kernel, some random rows, the anchors, span its Nystrom features."""

    def __init__(self, space: FeatureSpace, plan: Plan, basis: Basis) -> None:
        self.space = space
        self.scale = basis.scale
        anchors = space.scaled(Block(space.order[:_ANCHORS]))[basis.scale]
        self.kernel, penalty = basis.kernel(anchors)
        self.mean = self._expanded(anchors).mean(0)
        super().__init__(space.remembering(self._centred), _RIDGE * penalty, plan)

    def _expanded(self, rows: Table) -> Table:
        if self.kernel is None:
            return rows
        return self.kernel(rows)

    def _centred(self, block: Block) -> Table:
        return np.asarray(self._expanded(self.space.scaled(block)[self.scale]) - self.mean)

    def predictor(self, targets: Table | None) -> Predictor:
        """A few anchors settle the labels better than all rows would, since they cannot follow the annotations' quirks.

        Once the labels are settled, a kernel on all rows predicts about a point better.
        """
        from scipy.linalg import cho_factor, cho_solve

        if self.kernel is None or targets is None or len(targets) > _EXACT_ROWS:
            mean = self.coefficients.mean(1)
            return KernelModel(self.scale, self.kernel, mean[:-1], mean[-1] - self.mean @ mean[:-1])
        rows = self.space.scaled(Block(np.arange(len(targets))))[self.scale]
        kernel = replace(self.kernel, anchors=rows)
        gram = kernel(rows)
        gram[np.diag_indices(len(gram))] += _RIDGE
        intercept = targets.mean(0)
        coefficients = cho_solve(cho_factor(gram, overwrite_a=True), targets - intercept)
        return KernelModel(self.scale, kernel, coefficients, intercept)


def default_ridges(space: FeatureSpace, plan: Plan) -> dict[str, Learner]:
    """The two ridge regressions that earn their time on such features."""
    if space.scaler.is_embedding:
        bases = {"ridge": Basis("even"), "kernel": Basis("even", 1.0)}
    elif space.width > _NARROW:
        bases = {"ridge": Basis("standard"), "kernel": Basis("even", 1.0)}
    else:
        bases = {"kernel": Basis("standard", 0.5), "Laplace kernel": Basis("rank", 2.0, laplace=True)}
    return {name: FeatureRidge(space, plan, basis) for name, basis in bases.items()}
