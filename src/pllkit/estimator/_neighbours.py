"""Each row's nearest others, and means over them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from pllkit._checks import row_blocks

NEIGHBOURS = 20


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


def fading(usable: Tensor, fade: float, like: Tensor) -> Tensor:
    """Weights ``[n, k]`` that sum to 1 over each row's usable neighbours, each ``fade`` times the one before."""
    return normalize(usable * fade ** usable.cumsum(1).to(like), p=1)


def mean_over(targets: Tensor, nearest: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(nearest.clamp(min=0), targets.contiguous(), mode="sum", per_sample_weights=weights)


@dataclass
class Graph:
    """Each row's nearest rows of other groups, ``[N, NEIGHBOURS]``, with -1 for none."""

    nearest: Tensor

    @classmethod
    def of(cls, rows: Tensor, groups: Tensor) -> "Graph":
        return cls(search(rows, rows, NEIGHBOURS, (groups, groups)))

    def mean(self, targets: Tensor, fade: float, usable: Tensor | None = None) -> Tensor:
        """The mean of ``[N, K]`` over each row's neighbours, or over those that ``usable``, ``[N]``, marks."""
        found = self.nearest >= 0
        weights = fading(found if usable is None else found & usable[self.nearest], fade, targets)
        return mean_over(targets, self.nearest, weights)

    def mutual(self, count: int, fade: float, worth: Tensor) -> Callable[[Tensor], Tensor]:
        """Return the mean over a row's ``count`` nearest and the rows to which it is that near, where hubs rule less.

        Each row has ``worth``, ``[N]``, times the usual weight in its neighbours' means.
        """
        nearest = self.nearest[:, :count]
        weights = fading(nearest >= 0, fade, worth).flatten().repeat(2)
        numbers = torch.arange(len(nearest), device=nearest.device)
        tails, heads = numbers.repeat_interleave(nearest.shape[1]), nearest.clamp(min=0).flatten()
        rows, order = torch.cat([tails, heads]).sort(stable=True)
        others = torch.cat([heads, tails])[order]
        weights = weights[order] * worth[others]
        weights /= torch.zeros_like(worth).index_add_(0, rows, weights)[rows].clamp(min=1e-12)
        starts = torch.searchsorted(rows, numbers)
        return lambda targets: embedding_bag(others, targets, starts, mode="sum", per_sample_weights=weights)
