"""Where torch differs from NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pllkit._backend._base import Array, Backend


class TorchBackend(Backend):
    def to_numpy(self, x: Array) -> NDArray[Any]:
        x = x.detach().cpu()
        x = x if x.layout == torch.strided else x.to_dense()
        array: NDArray[Any] = (x.float() if x.dtype == torch.bfloat16 else x).numpy()
        return array

    def on_host(self, x: Array) -> bool:
        return False  # traced or transformed; the eager backend knows better

    def asarray(self, x: Array, like: Array = None) -> Array:
        if not isinstance(x, torch.Tensor):
            x = torch.as_tensor(x if torch.compiler.is_compiling() else np.require(x, requirements=["C", "W"]))
        if like is None or x.device == like.device:
            return x
        return x.to(like.device, non_blocking=x.is_cpu and like.is_cuda)  # on MPS it may read freed memory

    def kind(self, x: Array) -> str:
        if x.dtype == torch.bool:
            return "bool"
        return "other" if x.is_floating_point() or x.is_complex() else "integer"

    def working(self, x: Array) -> Array:
        return x if x.dtype in (torch.float32, torch.float64) else x.float()

    def cast(self, x: Array, like: Array) -> Array:
        return x.to(like.dtype)

    def constant(self, x: Array) -> Array:
        return x.detach()

    def log(self, x: Array) -> Array:
        return x.log()

    def sigmoid(self, x: Array) -> Array:
        return x.sigmoid()

    def log_sigmoid(self, x: Array) -> Array:
        return torch.nn.functional.logsigmoid(x)

    def special(self, name: str, x: Array) -> Array:
        return getattr(torch.special, name)(x)

    def add_product(self, x: Array, y: Array, factor: Array) -> Array:
        return torch.addcmul(x, y, factor) if isinstance(factor, torch.Tensor) else torch.add(x, y, alpha=factor)

    def clip(self, x: Array, low: float | None = None, high: float | None = None) -> Array:
        return x.clamp(low, high)

    def at_least(self, x: Array, low: float) -> Array:
        return torch.threshold(x, low, low)

    def sum(self, x: Array) -> Array:
        return x.sum(-1, True)

    def max(self, x: Array) -> Array:
        return x.amax(-1, True)

    def min(self, x: Array) -> Array:
        return x.amin(-1, True)

    def argmax(self, x: Array) -> Array:
        return x.argmax(-1, True)

    def pick(self, x: Array, ids: Array) -> Array:
        return x.gather(-1, ids)

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def log_softmax(self, x: Array) -> Array:
        return x.log_softmax(-1)

    def arange(self, length: int, like: Array) -> Array:
        return torch.arange(length, device=like.device)

    def mark(self, ids: Array, width: int) -> Array:
        return ids.new_zeros((*ids.shape[:-1], width), dtype=torch.bool).scatter(-1, ids, True)

    def take(self, table: Array, index: Array) -> Array:
        # Unlike table[index], this refuses a negative index on every device.
        return table.index_select(0, index.reshape(-1).long()).view(index.shape).long()

    def sum_by(self, rows: Array, bins: Array, num_bins: int) -> Array:
        # Unlike index_add, a product gives the same bits on every run on a GPU.
        return self.matmul(rows.T, self.cast(bins.long()[:, None] == self.arange(num_bins, rows), rows))

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return torch.cat(list(arrays), axis)

    def matmul(self, x: Array, y: Array) -> Array:
        if x.is_meta:
            return x @ y
        with torch.autocast(x.device.type, enabled=False):
            return x @ y
