"""Models that are linear in their targets, and so are cheap to fit again and again on every fold.

Each maps targets ``[N, F, K]``, one table for each fold, to scores of that shape. A fold ignores the targets of the
rows that it holds out, and no row's own target counts towards its score.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pllkit.estimator._features import Features, Scale
from pllkit.estimator._folds import Folds
from pllkit.estimator._neighbours import NEIGHBOURS, Graph, fading, mean_over, search

_RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_CENTRE_SHARPNESS = 20.0  # as if a class had a variance of 0.05 in each direction, in rows of length 1
FADE = 0.8  # each neighbour weighs this much of the one before, so about nine count


def log_share(estimate: Tensor) -> Tensor:
    """Like the logarithm of an estimated probability, but linear near 0 and below, where estimates are noise."""
    return torch.asinh(estimate / 0.1)


@dataclass
class Kernel:
    """``exp(-gamma * distance)`` to some anchor rows.

    The distance is the sum of the columns' squared differences, or with ``laplace`` of their absolute ones. The latter
    finds steps in single columns, as a forest does, for a fraction of the time.
    """

    anchors: Tensor
    gamma: float
    laplace: bool = False

    def distances(self, rows: Tensor) -> Tensor:
        anchors = self.anchors.to(rows)
        return torch.cdist(rows, anchors, p=1) if self.laplace else torch.cdist(rows, anchors).square_()

    def __call__(self, rows: Tensor) -> Tensor:
        return self.distances(rows).mul_(-self.gamma).clamp_(min=-20).exp_()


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
        kernel = Kernel(anchors, 1.0, self.laplace)
        apart = kernel.distances(anchors[:200])
        apart = apart[apart > 1e-2 * apart.mean()]  # copies of a row say nothing about the spread
        kernel.gamma = self.sharpness / (float(apart.median()) if len(apart) else 1.0)
        return kernel, kernel(anchors.double()) + 1e-3 * _eye(len(anchors), anchors)


def _eye(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=torch.float64, device=like.device)


@dataclass
class KernelModel:
    scale: Scale
    kernel: Kernel | None
    coefficients: Tensor
    intercept: Tensor

    def __call__(self, features: Features) -> Tensor:
        rows = features[self.scale]
        return self.of_basis(rows if self.kernel is None else self.kernel(rows))

    def of_basis(self, basis: Tensor) -> Tensor:
        return log_share(basis @ self.coefficients.to(basis) + self.intercept.to(basis))


def _choose_ridge(basis: Tensor, spectrum: Tensor, shares: Tensor) -> float:
    """The ridge with the least leave-one-out error on the first guess at the labels, moved half way to a weak one.

    The later targets are cleaner, but each row's label has by then shaped the others', so they cannot judge.
    """
    centred = shares - shares.mean(0)
    projected, squares = basis.T @ centred, basis.square()

    def error(ridge: float) -> float:
        gains = 1 / (spectrum[:, None] + ridge)
        residuals = centred - basis @ (gains * projected)
        return float((residuals / (1 - squares @ gains - 1 / len(basis)).clamp(min=1e-3)).square().sum())

    return math.sqrt(0.1 * min(_RIDGES, key=error))


class RidgeSmoother:
    """Ridge regression. With a kernel, the rows ``anchors`` span its Nystrom features."""

    def __init__(self, features: Features, form: Basis, anchors: Tensor, folds: Folds, shares: Tensor) -> None:
        rows = features[form.scale]
        self.scale, self.trains = form.scale, folds.trains[..., None].to(rows)
        self.kernel, penalty = form.kernel(rows[anchors])
        whiten = torch.linalg.solve_triangular(torch.linalg.cholesky(penalty).T, _eye(len(penalty), rows), upper=True)
        basis, whiten = rows if self.kernel is None else self.kernel(rows), whiten.float()
        self.mean = basis.mean(0)
        basis = (basis - self.mean) @ whiten
        spectrum, rotation = (part.float() for part in torch.linalg.eigh((basis.T @ basis).double()))
        basis, spectrum = basis @ rotation, spectrum.clamp(min=0)
        ridge = _choose_ridge(basis, spectrum, shares)

        # In this basis, with a constant as its last column, the normal equations of all rows are the identity.
        matters = spectrum > 0.05 * ridge
        gains = (spectrum[matters] + ridge).rsqrt()
        self.to_coefficients = whiten @ rotation[:, matters] * gains
        self.basis = torch.cat([basis[:, matters] * gains, basis.new_full((len(rows), 1), len(rows) ** -0.5)], 1)
        eye = _eye(self.basis.shape[1], rows).float()
        inverses, leverages = [], []
        for held in (self.basis[rows] for rows in folds.held):
            root = torch.linalg.cholesky(1.0001 * eye - held.T @ held)
            inverses.append(torch.cholesky_inverse(root))
            leverages.append(torch.linalg.solve_triangular(root, self.basis.T, upper=False).square_().sum(0))
        self.inverses = torch.stack(inverses)
        self.leverage = torch.stack(leverages, 1)[..., None].clamp(max=0.999) * self.trains

    def __call__(self, targets: Tensor) -> Tensor:
        projected = torch.tensordot(self.basis.T, targets * self.trains, 1)
        solution = torch.einsum("fmn,nfk->mfk", self.inverses, projected)
        fitted = torch.tensordot(self.basis, solution, 1)
        return log_share((fitted - self.leverage * targets) / (1 - self.leverage))

    def model(self, targets: Tensor) -> KernelModel:
        """Fit all rows to the targets ``[N, K]``."""
        coefficients = self.to_coefficients @ (self.basis[:, :-1].T @ targets)
        return KernelModel(self.scale, self.kernel, coefficients, targets.mean(0) - self.mean @ coefficients)


@dataclass
class NeighbourModel:
    scale: Scale
    reference: Tensor
    targets: Tensor
    count: int = NEIGHBOURS
    fade: float = FADE

    def __call__(self, features: Features) -> Tensor:
        rows = features[self.scale]
        nearest = search(rows, self.reference, self.count)
        return log_share(mean_over(self.targets.to(rows), nearest, fading(nearest >= 0, self.fade, rows)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "search" in state:  # version 1 kept scikit-learn's index
            index = state.pop("search")
            state |= {"reference": torch.tensor(index._fit_X), "count": index.n_neighbors, "fade": FADE}
        self.__dict__.update(state)


class NeighbourSmoother:
    """A mean over a row's nearest others, in which each weighs less than the one before."""

    def __init__(self, rows: Tensor, graph: Graph, folds: Folds) -> None:
        self.rows, self.graph, self.trains = rows, graph, folds.trains.to(rows.device)

    def __call__(self, targets: Tensor) -> Tensor:
        by_fold = zip(targets.unbind(1), self.trains.T, strict=True)
        return log_share(torch.stack([self.graph.mean(table, FADE, usable) for table, usable in by_fold], 1))

    def model(self, targets: Tensor) -> NeighbourModel:
        """Fit all rows to the targets ``[N, K]``."""
        return NeighbourModel("even", self.rows, targets)


@dataclass
class CentreModel:
    centres: Tensor

    def __call__(self, features: Features) -> Tensor:
        return self.of_basis(features["even"])

    def of_basis(self, rows: Tensor) -> Tensor:
        centres = self.centres.to(rows)
        return _CENTRE_SHARPNESS * (rows @ centres.T - centres.square().sum(1) / 2)

    @classmethod
    def of(cls, sums: Tensor, counts: Tensor) -> "CentreModel":
        """One more row at the origin, which is the mean of all rows, keeps a rare class from going far out."""
        return cls(sums / (counts[:, None] + 1))


class CentreSmoother:
    """Minus half the squared distance to each class's mean, but for a constant in each row.

    Args:
        rows: In the ``"even"`` form.
        trains: The weight of each row in each fold, ``[N, F]``.
    """

    def __init__(self, rows: Tensor, trains: Tensor) -> None:
        self.rows, self.trains = rows, trains[..., None].to(rows)
        self.lengths = rows.square().sum(1)[:, None, None]

    def __call__(self, targets: Tensor) -> Tensor:
        own = targets * self.trains
        sums = torch.tensordot(self.rows.T, own, 1)
        # The same sums, counts and products as the model's, once each row is taken out of them.
        counts = own.sum(0) + 1 - own
        products = torch.tensordot(self.rows, sums, 1).sub_(own * self.lengths)
        squares = sums.square().sum(0) - own * (2 * products + own * self.lengths)
        return torch.sub(products, squares.div_(counts), alpha=0.5).div_(counts).mul_(_CENTRE_SHARPNESS)

    def model(self, targets: Tensor) -> CentreModel:
        """Fit all rows to the targets ``[N, K]``."""
        return CentreModel.of(targets.T @ self.rows, targets.sum(0))
