"""Models that are linear in their targets, so that leaving each row out of its own prediction costs nothing."""

from dataclasses import dataclass

import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from pllkit.estimator._features import Features, Scale

_RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_ANCHORS, _BASIS_CELLS = 1000, 50_000_000


def log_share(estimate: Tensor) -> Tensor:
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
        return log_share(basis @ self.coefficients.to(rows) + self.intercept.to(rows))


def _kernel_basis(rows: Tensor, order: Tensor, sharpness: float) -> tuple[Kernel, Tensor]:
    """Return a kernel, and the matrix that turns its values into Nystrom features."""
    anchors = rows[order[: max(100, min(_ANCHORS, _BASIS_CELLS // len(rows)))]]
    apart = torch.cdist(anchors[:200], anchors).square()
    apart = apart[apart > 1e-2 * apart.mean()]  # copies of a row say nothing about the spread
    kernel = Kernel(anchors, sharpness / (float(apart.median()) if len(apart) else 1.0))
    eye = torch.eye(len(anchors), dtype=torch.float64)
    root = torch.linalg.cholesky(kernel(anchors.double()) + 1e-3 * eye)
    return kernel, torch.linalg.solve_triangular(root.T, eye, upper=True).float()


class RidgeSmoother:
    """Ridge regression on the features, or with ``sharpness`` on a Gaussian kernel of them.

    The ridge is chosen by the leave-one-out error on ``shares``, the first guess at the labels. Later targets would
    flatter a weak ridge, since each row's label has by then shaped its neighbours'.
    """

    def __init__(self, features: Features, scale: Scale, sharpness: float | None, order: Tensor, shares: Tensor):
        rows = features[scale]
        self.scale = scale
        self.kernel: Kernel | None = None
        if sharpness is None:
            basis, whiten = rows, torch.eye(rows.shape[1], dtype=rows.dtype) / rows.shape[1] ** 0.5
        else:
            self.kernel, whiten = _kernel_basis(rows, order, sharpness)
            basis = self.kernel(rows)
        self.mean = basis.mean(0)
        basis = (basis - self.mean) @ whiten
        spectrum, rotation = torch.linalg.eigh((basis.T @ basis).double())
        self.spectrum = spectrum.float().clamp(min=0)[:, None]
        self.basis, self.to_coefficients = basis @ rotation.float(), whiten @ rotation.float()

        errors = {}
        for ridge in _RIDGES:
            self._use(ridge)
            errors[ridge] = float((self._estimate(shares) - shares).square().sum())
        best = min(errors, key=errors.__getitem__)
        self._use((best * 0.1) ** 0.5)  # half way to a weak ridge, as the targets will get cleaner

    def _use(self, ridge: float) -> None:
        self.gains = 1 / (self.spectrum + ridge)
        self.leverage = (self.basis.square() @ self.gains + 1 / len(self.basis)).clamp(max=0.999)

    def _solve(self, targets: Tensor) -> Tensor:
        solution: Tensor = self.gains * (self.basis.T @ (targets - targets.mean(0)))
        return solution

    def _estimate(self, targets: Tensor) -> Tensor:
        fitted = self.basis @ self._solve(targets) + targets.mean(0)
        left_out: Tensor = (fitted - self.leverage * targets) / (1 - self.leverage)
        return left_out

    def held_out(self, targets: Tensor) -> Tensor:
        return log_share(self._estimate(targets))

    def model(self, targets: Tensor) -> KernelModel:
        coefficients = self.to_coefficients @ self._solve(targets)
        return KernelModel(self.scale, self.kernel, coefficients, targets.mean(0) - self.mean @ coefficients)


@dataclass
class NeighbourModel:
    search: NearestNeighbors
    targets: Tensor

    def __call__(self, features: Features) -> Tensor:
        rows = features["rank"]
        nearest = torch.as_tensor(self.search.kneighbors(rows.numpy(), return_distance=False))
        return _neighbour_share(self.targets.to(rows), nearest)


def _neighbour_share(targets: Tensor, nearest: Tensor) -> Tensor:
    return log_share(torch.nn.functional.embedding_bag(nearest, targets, mode="mean"))


class NeighbourSmoother:
    """The mean over a row's ten nearest others, among at most 20,000 reference rows."""

    def __init__(self, features: Features, order: Tensor) -> None:
        rows = features["rank"].numpy()
        self.reference = order[:20_000]
        self.search = NearestNeighbors(n_neighbors=max(1, min(10, len(rows) // 4)), algorithm="brute")
        self.search.fit(rows[self.reference.numpy()])
        self.nearest = torch.empty(len(rows), self.search.n_neighbors, dtype=torch.int64)
        self.nearest[self.reference] = torch.as_tensor(self.search.kneighbors(return_distance=False))
        others = order[len(self.reference) :]
        if len(others):
            self.nearest[others] = torch.as_tensor(self.search.kneighbors(rows[others.numpy()], return_distance=False))

    def held_out(self, targets: Tensor) -> Tensor:
        return _neighbour_share(targets[self.reference], self.nearest)

    def model(self, targets: Tensor) -> NeighbourModel:
        return NeighbourModel(self.search, targets[self.reference])
