"""Ridge regressions, which give every chain's leave-one-out predictions without refitting."""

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

_RIDGES = np.geomspace(0.01, 10, 31)
_WEAK_RIDGE = 0.1  # suits labels that have settled
_JITTER = 1e-3  # keeps a penalty invertible
_FAINT = 0.01  # a smaller mean leverage serves for every row, which spares large data a pass
_ROUNDING = 500  # units in the last place that the sums of the normal equations may be off by
_NARROW = 128  # columns; beyond that, single columns matter little, and Laplace's kernel is slow
_ANCHORS = (500, 900)  # more would take long, and follow the annotations' quirks
_ROWS_PER_ANCHOR = 6
_ANCHORS_PER_COLUMN = 8
_EXACT_ROWS = 6000  # up to here a kernel on all rows takes a second or two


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


def _inverse_root(matrix: Values) -> Values:
    """``H`` such that ``H.T @ H`` is the inverse."""
    from scipy.linalg import cholesky, lapack  # slow to load, and votes alone do without it

    inverse, _ = lapack.dtrtri(cholesky(matrix, lower=True), lower=True)
    return np.asarray(inverse)


class Ridge(Learner):
    """Ridge regression with an intercept. With a kernel, ``anchors`` random rows span its Nystrom features."""

    def __init__(self, space: FeatureSpace, plan: Plan, form: Basis, anchors: int) -> None:
        self.space = space
        self.plan = plan
        self.scale = form.scale
        rows = space.scaled(Block(space.order[:anchors]))[form.scale]
        self.kernel, self.penalty = form.kernel(rows)
        self.mean = self._expanded(rows).mean(0)
        self.basis = space.remembering(self._basis)
        self.leverage = cache(self._leverage)

        width = len(self.penalty) + 1
        self.grams = np.zeros((plan.chains + 1, width, width))  # by fold; the last has the rows of no chain
        self.roots: Table | None = None  # of the inverse of each chain's normal equations
        self.sums: Any = 0
        self.dtype = np.float64 if plan.chains > 1 else np.float32  # large data minds the time

    def _expanded(self, rows: Table) -> Table:
        return rows if self.kernel is None else self.kernel(rows)

    def _basis(self, block: Block) -> Table:
        centred = self._expanded(self.space.scaled(block)[self.scale]) - self.mean
        return np.pad(centred, ((0, 0), (0, 1)), constant_values=1)

    def accumulate(self, block: Block, targets: Table) -> None:
        basis = self.basis(block)
        if block is self.plan.blocks[0]:
            self.sums = 0
        self.sums += np.tensordot(basis.T, targets * self.plan.trains(block.rows), 1)
        if self.roots is None:
            folds = self.plan.folds[block.rows].clip(max=self.plan.chains)
            for fold, gram in enumerate(self.grams):
                part = basis[folds == fold].astype(self.dtype, copy=False)
                gram += part.T @ part

    def solve(self, targets: Table) -> None:
        if self.roots is None:
            self.roots = self._invert(targets[:, 0])
        by_chain = [root.T @ (root @ self.sums[:, chain]) for chain, root in enumerate(self.roots)]
        self.coefficients = np.stack(by_chain, 1)
        self.targets = None
        if self.kernel is not None and len(targets) <= _EXACT_ROWS:
            self.targets = targets.mean(1)

    def _invert(self, guess: Table) -> Table:
        """Choose the ridge by the first guess. The later targets are cleaner, but each has shaped the others."""
        total = self.grams.sum(0)
        total += np.eye(len(total)) * (_ROUNDING * np.finfo(self.dtype).eps * total.diagonal()[:-1].mean())
        penalty = np.pad(self.penalty, (0, 1))
        penalty[-1, -1] = _JITTER  # the intercept is all but free
        whiten = _inverse_root(penalty).T
        spectrum, rotation = np.linalg.eigh(whiten.T @ (total - self.grams[0]) @ whiten)
        spectrum = spectrum.clip(0)
        projections = np.square(rotation.T @ (whiten.T @ self.sums[:, 0])).sum(1)

        trains = self.plan.folds != 0
        squares = float(np.einsum("nk,nk->n", guess, guess)[trains].sum(dtype=np.float64))
        self.ridge = _choose_ridge(spectrum, projections, squares, trains.sum())
        self.mean_leverage = float((spectrum / (spectrum + self.ridge)).sum()) / trains.sum()
        equations = (total - gram + self.ridge * penalty for gram in self.grams[:-1])
        return np.stack([_inverse_root(matrix).astype(np.float32) for matrix in equations])

    def _leverage(self, block: Block) -> Table:
        """How much of each row's own target is in its fitted value, ``[n, chains, 1]``."""
        leverage = np.full((1, 1), self.mean_leverage, np.float32)
        if self.roots is not None and self.mean_leverage > _FAINT:
            squares = [np.square(self.basis(block) @ root.T).sum(1) for root in self.roots]
            leverage = np.stack(squares, 1).clip(max=0.999)
        return np.asarray(leverage[..., None] * self.plan.trains(block.rows))

    def scores(self, block: Block, targets: Table) -> Table:
        fitted = np.tensordot(self.basis(block), self.coefficients, 1)
        leverage = self.leverage(block)
        return log_share((fitted - leverage * targets) / (1 - leverage))

    def predictor(self) -> Predictor:
        """A few anchors settle the labels better than all rows would, since they cannot follow the annotations' quirks.

        Once the labels are settled, a kernel on all rows predicts about a point better.
        """
        from scipy.linalg import cho_factor, cho_solve

        if self.kernel is None or self.targets is None:
            mean = self.coefficients.mean(1)
            return KernelModel(self.scale, self.kernel, mean[:-1], mean[-1] - self.mean @ mean[:-1])
        rows = self.space.scaled(Block(np.arange(len(self.targets))))[self.scale]
        kernel = replace(self.kernel, anchors=rows)
        gram = kernel(rows)
        gram[np.diag_indices(len(gram))] += self.ridge
        intercept = self.targets.mean(0)
        coefficients = cho_solve(cho_factor(gram, overwrite_a=True), self.targets - intercept)
        return KernelModel(self.scale, kernel, coefficients, intercept)


def _choose_ridge(spectrum: Values, projections: Values, squares: float, num_rows: int) -> float:
    """The best ridge for the annotations as given, by generalised cross-validation, moved half way to a weak one."""
    ridges = _RIDGES[:, None]
    residuals = squares - (projections * (spectrum + 2 * ridges) / (spectrum + ridges) ** 2).sum(1)
    freedom = np.maximum(num_rows - (spectrum / (spectrum + ridges)).sum(1), 0.1)
    return float(np.sqrt(_WEAK_RIDGE * _RIDGES[np.argmin(residuals / freedom**2)]))


def default_ridges(space: FeatureSpace, plan: Plan) -> dict[str, Learner]:
    """The two ridge regressions that earn their time on such features."""
    if space.width > _NARROW or space.scaler.is_embedding:
        forms = {"ridge": Basis("even" if space.scaler.is_embedding else "standard"), "kernel": Basis("even", 1.0)}
        anchors = _ANCHORS[0]
    else:
        forms = {"kernel": Basis("standard", 0.5), "Laplace kernel": Basis("rank", 2.0, laplace=True)}
        anchors = int(np.clip(max(len(plan.folds) // _ROWS_PER_ANCHOR, _ANCHORS_PER_COLUMN * space.width), *_ANCHORS))
    return {name: Ridge(space, plan, form, anchors) for name, form in forms.items()}
