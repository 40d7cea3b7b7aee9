"""Quicker routes, on a CPU, to constants that ``functional`` defines in log space.

Each works on plain probabilities. It returns None if one that matters has underflowed, or a row is empty or NaN.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pllkit._backend._base import SAFE
from pllkit._backend._torch_kernels import above


def _posterior(logits: Tensor, mask: Tensor) -> Tensor | None:
    on = logits.softmax(-1).mul_(mask.view(torch.uint8))
    total = on.sum(-1, True)
    return on.div_(total) if above(total.numpy(), SAFE) else None


def _both_sides(logits: Tensor, mask: Tensor) -> Tensor | None:
    off = logits.softmax(-1)
    on = off * mask.view(torch.uint8)
    on_total, off_total = on.sum(-1, True), off.sub_(on).sum(-1, True)
    if not above(np.minimum(on_total.numpy(), off_total.numpy()), SAFE):
        return None
    return on.div_(on_total).addcdiv_(off, off_total)


def _ranked(logits: Tensor, mask: Tensor) -> Tensor | None:
    off, inside = logits.softmax(-1), mask.view(torch.uint8).to(logits.dtype)
    on = off * inside
    worst_on = inside.div_(off).amax(-1, True).reciprocal_().numpy()  # NaN if any probability is 0
    on_total, off_total = on.sum(-1, True).numpy(), off.sub_(on).sum(-1, True).numpy()
    best_off = off.amax(-1, True).numpy() + (off_total == 0)
    if not above(np.minimum(np.minimum(worst_on, on_total), best_off), SAFE):
        return None
    lowered = worst_on / best_off
    total = 1 + lowered * off_total
    return on.div_(torch.from_numpy(on_total * total)).addcmul_(off, torch.from_numpy(lowered / total))


SHORTCUTS: dict[str, Callable[[Tensor, Tensor], Tensor | None]] = {
    "both_sides": _both_sides,
    "posterior": _posterior,
    "ranked": _ranked,
}
