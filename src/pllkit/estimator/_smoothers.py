"""Models that are linear in their targets, and so are cheap to fit again and again on every fold.

Each maps targets ``[N, F, K]``, one table for each fold, to scores of that shape. A fold ignores the targets of the
rows that it holds out, and no row's own target counts towards its score.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pllkit.estimator._features import Features, Scale
from pllkit.estimator._folds import Folds
from pllkit.estimator._neighbours import NEIGHBOURS, Graph, fading, mean_over, search

_CENTRE_SHARPNESS = 20.0  # as if a class had a variance of 0.05 in each direction, in rows of length 1
FADE = 0.8  # each neighbour weighs this much of the one before, so about nine count


def log_share(estimate: Tensor) -> Tensor:
    """``asinh(estimate / 0.1)``: a logarithm, but linear near 0 and below, where estimates are noise."""
    size = estimate.abs().div_(0.1)
    return size.square().add_(1).sqrt_().add_(size).log_().copysign_(estimate)  # torch.asinh is five times as slow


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
