"""What is kept of the learners for prediction. Each is a few arrays, and maps scaled features to scores ``[n, K]``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from pllkit._checks import row_blocks
from pllkit.estimator._features import Features, Scale
from pllkit.labels import CENTRE_SHARPNESS, LINEAR_BELOW

Model = Callable[[Features], Tensor]


def search(rows: Tensor, reference: Tensor, count: int, groups: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """The numbers of each row's nearest reference rows, nearest first, ``[n, count]``.

    Args:
        rows: ``[n, D]``.
        reference: ``[R, D]``.
        count: How many to find, at most.
        groups: The group of each row and of each reference row. A row's own group is passed over, and where too few
            rows are left, the last numbers are -1.
    """
    reference = reference.to(rows)
    halves, found = reference.square().sum(1) / 2, []
    for block in row_blocks(len(rows), len(reference), 1 << 22):
        closeness = torch.addmm(halves, rows[block], reference.T, beta=-1)
        if groups is not None:
            own, others = (part.to(rows.device) for part in (groups[0][block], groups[1]))
            closeness.masked_fill_(own[:, None] == others, -torch.inf)
        values, nearest = closeness.topk(min(count, len(reference)))
        found.append(nearest.masked_fill_(values.isinf(), -1))
    return torch.cat(found)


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
        if self.laplace:
            return torch.cdist(rows, anchors, p=1)
        apart = torch.addmm(anchors.square().sum(1), rows, anchors.T, alpha=-2)
        return apart.add_(rows.square().sum(1, keepdim=True)).clamp_(min=0)

    def __call__(self, rows: Tensor) -> Tensor:
        return self.distances(rows).mul_(-self.gamma).clamp_(min=-20).exp_()


@dataclass
class KernelModel:
    scale: Scale
    kernel: Kernel | None
    coefficients: Tensor
    intercept: Tensor

    def __call__(self, features: Features) -> Tensor:
        basis = features[self.scale] if self.kernel is None else self.kernel(features[self.scale])
        return torch.asinh((basis @ self.coefficients.to(basis) + self.intercept.to(basis)) / LINEAR_BELOW)


@dataclass
class NeighbourModel:
    scale: Scale
    reference: Tensor
    targets: Tensor
    count: int
    fade: float

    def __call__(self, features: Features) -> Tensor:
        rows = features[self.scale]
        nearest = search(rows, self.reference, self.count)
        weights = normalize(self.fade ** torch.ones_like(nearest).cumsum(1).to(rows), p=1)
        mean = embedding_bag(nearest, self.targets.to(rows).contiguous(), mode="sum", per_sample_weights=weights)
        return torch.asinh(mean / LINEAR_BELOW)


@dataclass
class CentreModel:
    centres: Tensor

    def __call__(self, features: Features) -> Tensor:
        centres = self.centres.to(features["even"])
        return CENTRE_SHARPNESS * (features["even"] @ centres.T - centres.square().sum(1) / 2)


@dataclass
class Ensemble:
    """The sum of the models' scores, each times its weight, and a bias."""

    models: dict[str, Model]
    weights: dict[str, float]
    bias: Tensor

    def __call__(self, features: Features) -> Tensor:
        scores = torch.stack([model(features) for model in self.models.values()])
        return torch.einsum("m,mnk->nk", scores.new_tensor(list(self.weights.values())), scores) + self.bias.to(scores)


@dataclass
class SharesPredictor:
    """Predicts the shares of the classes for any row."""

    log_shares: Tensor

    def __call__(self, rows: Any, device: torch.device | None = None) -> Tensor:
        return self.log_shares.double().expand(rows.shape[0], -1)
