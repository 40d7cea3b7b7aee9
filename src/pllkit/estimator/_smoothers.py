"""Models that are linear in their targets, and so are cheap to fit again and again on every fold.

Each maps targets ``[N, F, K]``, one table for each fold, to scores of that shape. A fold ignores the targets of the
rows that it holds out, and no row's own target counts towards its score.
"""

import math
from dataclasses import dataclass

import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from pllkit.estimator._features import Features, Scale
from pllkit.estimator._folds import Folds

_RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_ANCHORS, _BASIS_CELLS = 1000, 50_000_000
_NEIGHBOURS, _FADE, _REFERENCE_ROWS = 20, 0.8, 20_000


def _log_share(estimate: Tensor) -> Tensor:
    """Like the logarithm of an estimated probability, but linear near 0 and below, where estimates are noise."""
    return torch.asinh(estimate / 0.1)


@dataclass
class Kernel:
    """``exp(-gamma * distance ** 2)`` to some anchor rows."""

    anchors: Tensor
    gamma: float

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.cdist(rows, self.anchors.to(rows)).square_().mul_(-self.gamma).clamp_(min=-20).exp_()


@dataclass
class KernelModel:
    scale: Scale
    kernel: Kernel | None
    coefficients: Tensor
    intercept: Tensor

    def __call__(self, features: Features) -> Tensor:
        rows = features[self.scale]
        basis = rows if self.kernel is None else self.kernel(rows)
        return _log_share(basis @ self.coefficients.to(rows) + self.intercept.to(rows))


def _kernel_basis(rows: Tensor, order: Tensor, sharpness: float) -> tuple[Kernel, Tensor]:
    """Return a kernel, and the matrix that turns its values into Nystrom features."""
    anchors = rows[order[: max(100, min(_ANCHORS, _BASIS_CELLS // len(rows)))]]
    apart = torch.cdist(anchors[:200], anchors).square()
    apart = apart[apart > 1e-2 * apart.mean()]  # copies of a row say nothing about the spread
    kernel = Kernel(anchors, sharpness / (float(apart.median()) if len(apart) else 1.0))
    eye = torch.eye(len(anchors), dtype=torch.float64)
    root = torch.linalg.cholesky(kernel(anchors.double()) + 1e-3 * eye)
    return kernel, torch.linalg.solve_triangular(root.T, eye, upper=True).float()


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
    """Ridge regression on the features, or with ``sharpness`` on a Gaussian kernel of them."""

    def __init__(self, features: Features, scale: Scale, sharpness: float | None, folds: Folds, shares: Tensor):
        rows = features[scale]
        self.scale, self.trains = scale, folds.trains[..., None]
        self.kernel: Kernel | None = None
        if sharpness is None:
            basis, whiten = rows, torch.eye(rows.shape[1], dtype=rows.dtype) / rows.shape[1] ** 0.5
        else:
            self.kernel, whiten = _kernel_basis(rows, folds.order, sharpness)
            basis = self.kernel(rows)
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
        eye = torch.eye(self.basis.shape[1], dtype=rows.dtype)
        inverses, leverages = [], []
        for held in self.basis[folds.held]:
            root = torch.linalg.cholesky(1.0001 * eye - held.T @ held)
            inverses.append(torch.cholesky_inverse(root))
            leverages.append(torch.linalg.solve_triangular(root, self.basis.T, upper=False).square_().sum(0))
        self.inverses = torch.stack(inverses)
        self.leverage = torch.stack(leverages, 1)[..., None].clamp(max=0.999) * self.trains

    def __call__(self, targets: Tensor) -> Tensor:
        projected = torch.tensordot(self.basis.T, targets * self.trains, 1)
        solution = torch.einsum("fmn,nfk->mfk", self.inverses, projected)
        fitted = torch.tensordot(self.basis, solution, 1)
        return _log_share((fitted - self.leverage * targets) / (1 - self.leverage))

    def model(self, targets: Tensor) -> KernelModel:
        """Fit all rows to the targets ``[N, K]``."""
        coefficients = self.to_coefficients @ (self.basis[:, :-1].T @ targets)
        return KernelModel(self.scale, self.kernel, coefficients, targets.mean(0) - self.mean @ coefficients)


@dataclass
class NeighbourModel:
    scale: Scale
    search: NearestNeighbors
    targets: Tensor

    def __call__(self, features: Features) -> Tensor:
        rows = features[self.scale]
        nearest = torch.as_tensor(self.search.kneighbors(rows.numpy(), return_distance=False))
        return neighbour_share(self.targets.to(rows), nearest)


def neighbour_share(targets: Tensor, nearest: Tensor, usable: Tensor | None = None) -> Tensor:
    usable = torch.ones_like(nearest) if usable is None else usable
    weights = normalize(usable * _FADE ** usable.cumsum(1).to(targets), p=1)
    return _log_share(embedding_bag(nearest, targets.contiguous(), mode="sum", per_sample_weights=weights))


class NeighbourSmoother:
    """A mean over a row's nearest others, in which each weighs less than the one before."""

    def __init__(self, features: Features, folds: Folds, scale: Scale = "rank") -> None:
        rows, self.scale = features[scale].numpy(), scale
        self.reference, others = folds.order[:_REFERENCE_ROWS], folds.order[_REFERENCE_ROWS:]
        self.search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(rows) - 1), algorithm="brute")
        self.search.fit(rows[self.reference.numpy()])
        nearest = torch.empty(len(rows), self.search.n_neighbors, dtype=torch.int64)
        nearest[self.reference] = torch.as_tensor(self.search.kneighbors(return_distance=False))
        if len(others):
            nearest[others] = torch.as_tensor(self.search.kneighbors(rows[others.numpy()], return_distance=False))
        self.nearest, self.trains = self.reference[nearest], folds.trains

    def __call__(self, targets: Tensor) -> Tensor:
        by_fold = zip(targets.unbind(1), self.trains[self.nearest].unbind(2), strict=True)
        return torch.stack([neighbour_share(table, self.nearest, usable) for table, usable in by_fold], 1)

    def model(self, targets: Tensor) -> NeighbourModel:
        """Fit all rows to the targets ``[N, K]``."""
        return NeighbourModel(self.scale, self.search, targets[self.reference])
