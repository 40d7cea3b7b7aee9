"""Ridge regressions, which give every chain's leave-one-out predictions without refitting."""

from dataclasses import dataclass, replace
from functools import cache
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pllkit.estimator._features import Scale
from pllkit.estimator.learners._predictors import Kernel, KernelModel
from pllkit.estimator.learners._space import FeatureSpace
from pllkit.labels import Block, Learner, Plan, Table, log_share

_RIDGES = np.geomspace(0.01, 10, 31)
_WEAK_RIDGE = 0.1  # suits labels that have settled
_JITTER = 1e-3  # keeps a penalty invertible
_FAINT = 0.01  # a smaller mean leverage serves for every row, which spares large data a pass
_ROUNDING = 500  # units in the last place that the sums of the normal equations may be off by
_EXACT_ROWS = 6000  # up to here a kernel on all rows takes a second or two


@dataclass(frozen=True)
class Basis:
    """What a ridge regression reads: the features, or a kernel that is ``exp(-sharpness)`` for typical rows."""

    scale: Scale
    sharpness: float | None = None
    laplace: bool = False

    def kernel(self, anchors: Tensor) -> tuple[Kernel | None, Tensor]:
        """Return the kernel if there is one, and the matrix of the penalty on the coefficients, in float64."""
        if self.sharpness is None:
            return None, _eye(anchors.shape[1], anchors) * anchors.square().sum(1).mean().clamp(min=1e-12)
        apart = Kernel(anchors, 1.0, self.laplace).distances(anchors[:200])
        apart = apart[apart > 1e-2 * apart.mean()]  # copies of a row say nothing about the spread
        kernel = Kernel(anchors, self.sharpness / (float(apart.median()) if len(apart) else 1.0), self.laplace)
        return kernel, kernel(anchors.double()) + _JITTER * _eye(len(anchors), anchors)


def _eye(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=torch.float64, device=like.device)


def _inverse_root(matrix: Tensor) -> Tensor:
    """``H`` such that ``H.T @ H`` is the inverse."""
    root = torch.linalg.cholesky(matrix)
    return cast(Tensor, torch.linalg.solve_triangular(root, _eye(root.shape[-1], root), upper=False))


class Ridge(Learner):
    """Ridge regression with an intercept. With a kernel, ``anchors`` random rows span its Nystrom features."""

    def __init__(self, space: FeatureSpace, plan: Plan, form: Basis, anchors: int) -> None:
        self.space, self.plan, self.scale = space, plan, form.scale
        rows = space.features(Block(space.order[:anchors]))[form.scale]
        self.kernel, self.penalty = form.kernel(rows)
        self.mean = (rows if self.kernel is None else self.kernel(rows)).mean(0)
        self.basis, self.leverage = space.remembering(self._basis), cache(self._leverage)
        width = len(self.penalty) + 1
        self.grams = self.penalty.new_zeros(plan.chains + 1, width, width)  # by fold; the last has rows of no chain
        self.halves: Tensor | None = None  # of the inverse of each chain's normal equations
        self.sums = rows.new_zeros(())
        self.dtype = torch.float64 if plan.chains > 1 else torch.float32  # large data minds the time

    def _basis(self, block: Block) -> Tensor:
        rows = self.space.features(block)[self.scale]
        return pad((rows if self.kernel is None else self.kernel(rows)) - self.mean, (0, 1), value=1)

    def teach(self, block: Block, targets: Table) -> None:
        basis, taught = self.basis(block), self.space.to_device(targets * self.plan.trains(block.rows))
        sums = torch.tensordot(basis.T, taught, 1)
        self.sums = sums if block is self.plan.blocks[0] else self.sums.add_(sums)
        for fold, gram in enumerate(self.grams if self.halves is None else ()):
            part = basis[np.flatnonzero(self.plan.folds[block.rows].clip(max=self.plan.chains) == fold)].to(self.dtype)
            gram += part.T @ part

    def solve(self, targets: Table) -> None:
        if self.halves is None:
            self.halves = self._invert(targets[:, 0])
        self.coefficients = (self.halves.mT @ (self.halves @ self.sums.transpose(0, 1))).transpose(0, 1).contiguous()
        self.targets = targets.mean(1) if self.kernel is not None and len(targets) <= _EXACT_ROWS else None

    def _invert(self, guess: Table) -> Tensor:
        """Choose the ridge by the first guess. The later targets are cleaner, but each has shaped the others."""
        total = self.grams.sum(0)
        total.diagonal().add_(_ROUNDING * torch.finfo(self.dtype).eps * total.diagonal()[:-1].mean())
        penalty = pad(self.penalty, (0, 1, 0, 1))
        penalty[-1, -1] = _JITTER  # the intercept is all but free
        whiten = _inverse_root(penalty).T
        spectrum, rotation = torch.linalg.eigh(whiten.T @ (total - self.grams[0]) @ whiten)
        turn, spectrum = whiten @ rotation, spectrum.clamp(min=0)  # it makes the first chain's equations diagonal
        trains = self.plan.folds != 0
        squares = float(np.einsum("nk,nk->n", guess, guess)[trains].sum(dtype=np.float64))
        self.ridge = _choose_ridge(spectrum, (turn.T @ self.sums[:, 0].double()).square().sum(1), squares, trains.sum())
        self.mean_leverage = float((spectrum / (spectrum + self.ridge)).sum()) / trains.sum()
        return _inverse_root(total - self.grams[:-1] + self.ridge * penalty).float()

    def _leverage(self, block: Block) -> Table:
        """How much of each row's own target is in its fitted value, ``[n, chains, 1]``."""
        leverage = np.full((1, 1), self.mean_leverage, np.float32)
        if self.halves is not None and self.mean_leverage > _FAINT:
            squares = [(self.basis(block) @ half.T).square_().sum(1) for half in self.halves]
            leverage = torch.stack(squares, 1).clamp(max=0.999).cpu().numpy()
        return np.asarray(leverage[..., None] * self.plan.trains(block.rows))

    def scores(self, block: Block, targets: Table) -> Table:
        fitted, leverage = torch.tensordot(self.basis(block), self.coefficients, 1).cpu().numpy(), self.leverage(block)
        return log_share((fitted - leverage * targets) / (1 - leverage))

    def finish(self) -> KernelModel:
        """A few anchors settle the labels better than all rows would, since they cannot follow the annotations' quirks.

        Once the labels are settled, a kernel on all rows predicts about a point better.
        """
        if self.kernel is None or self.targets is None:
            coefficients, intercept = self.coefficients.mean(1)[:-1], self.coefficients.mean(1)[-1]
            return KernelModel(self.scale, self.kernel, coefficients, intercept - self.mean @ coefficients)
        rows = self.space.features(Block(np.arange(len(self.targets))))[self.scale]
        kernel, targets = replace(self.kernel, anchors=rows), self.space.to_device(self.targets)
        gram = kernel(rows)
        gram.diagonal().add_(self.ridge)
        coefficients = torch.cholesky_solve(targets - targets.mean(0), torch.linalg.cholesky(gram))
        return KernelModel(self.scale, kernel, coefficients, targets.mean(0))


def _choose_ridge(spectrum: Tensor, projected: Tensor, squares: float, num_rows: int) -> float:
    """The best ridge for the annotations as given, by generalised cross-validation, moved half way to a weak one."""
    values, projections, ridges = spectrum.cpu().numpy(), projected.cpu().numpy(), _RIDGES[:, None]
    residuals = squares - (projections * (values + 2 * ridges) / (values + ridges) ** 2).sum(1)
    freedom = np.maximum(num_rows - (values / (values + ridges)).sum(1), 0.1)
    return float(np.sqrt(_WEAK_RIDGE * _RIDGES[np.argmin(residuals / freedom**2)]))
