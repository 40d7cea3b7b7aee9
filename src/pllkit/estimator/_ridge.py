"""Ridge regressions as smoothers, which give every fold's leave-one-out predictions without refitting."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pllkit.estimator._features import Features, Scale
from pllkit.estimator._folds import Folds
from pllkit.estimator._smoothers import Kernel, KernelModel, log_share

_RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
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
        kernel = Kernel(anchors, self.gamma(anchors), self.laplace)
        return kernel, kernel(anchors.double()) + 1e-3 * _eye(len(anchors), anchors)

    def gamma(self, rows: Tensor) -> float:
        apart = Kernel(rows, 1.0, self.laplace).distances(rows[:200])
        apart = apart[apart > 1e-2 * apart.mean()]  # copies of a row say nothing about the spread
        return (self.sharpness or 0.0) / (float(apart.median()) if len(apart) else 1.0)


def _eye(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=torch.float64, device=like.device)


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
        self.rows = rows = features[form.scale]
        self.scale, self.trains = form.scale, folds.trains[..., None].to(rows)
        self.kernel, penalty = form.kernel(rows[anchors])
        if self.kernel is None:  # of more columns than rows, only the span of the rows matters
            basis, whiten = rows, torch.linalg.qr(rows[: rows.shape[1]].T).Q / penalty[0, 0].sqrt().float()
        else:
            root = torch.linalg.cholesky(penalty)
            basis = self.kernel(rows)
            whiten = torch.linalg.solve_triangular(root.T, _eye(len(root), rows), upper=True).float()
        self.mean = basis.mean(0)
        basis = (basis - self.mean) @ whiten
        spectrum, rotation = (part.float() for part in torch.linalg.eigh((basis.T @ basis).double()))
        basis, spectrum = basis @ rotation, spectrum.clamp(min=0)
        self.ridge = ridge = _choose_ridge(basis, spectrum, shares)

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
        """Fit all rows to the targets ``[N, K]``.

        A few anchors settle the labels better than all rows would, since they cannot follow the candidates' quirks.
        Once the labels are settled, a kernel on all rows predicts about a point better.
        """
        if self.kernel is not None and len(self.rows) <= _EXACT_ROWS:
            kernel, mean = replace(self.kernel, anchors=self.rows), targets.mean(0)
            gram = kernel(self.rows)
            gram.diagonal().add_(self.ridge)
            return KernelModel(
                self.scale, kernel, torch.cholesky_solve(targets - mean, torch.linalg.cholesky(gram)), mean
            )
        coefficients = self.to_coefficients @ (self.basis[:, :-1].T @ targets)
        return KernelModel(self.scale, self.kernel, coefficients, targets.mean(0) - self.mean @ coefficients)
