"""Where torch differs from NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pllkit._backend._base import Array, Backend
from pllkit._backend._torch_fused import is_eager, run_fused
from pllkit._backend._torch_kernels import add_product


class TorchBackend(Backend):
    def to_numpy(self, x: Array) -> NDArray[Any]:
        x = x.detach().cpu()
        x = x if x.layout == torch.strided else x.to_dense()
        array: NDArray[Any] = (x.float() if x.dtype == torch.bfloat16 else x).numpy()
        return array

    def on_host(self, x: Array) -> bool:
        return bool(x.is_cpu) and is_eager()

    def asarray(self, x: Array, like: Array = None) -> Array:
        if not isinstance(x, torch.Tensor):
            x = torch.from_numpy(np.require(x, requirements="CW"))
        if like is None or x.device == like.device:
            return x
        return x.to(like.device, non_blocking=x.is_cpu)

    def kind(self, x: Array) -> str:
        if x.dtype == torch.bool:
            return "bool"
        return "other" if x.is_floating_point() or x.is_complex() else "integer"

    def working(self, x: Array) -> Array:
        return x if x.dtype in (torch.float32, torch.float64) else x.float()

    def cast(self, x: Array, like: Array) -> Array:
        if x.dtype == like.dtype:
            return x
        if x.dtype == torch.bool and is_eager():
            x = x.view(torch.uint8)  # converts four times faster
        return x.to(like.dtype)

    def constant(self, x: Array) -> Array:
        return x.detach()

    def run(self, formula: Callable[..., Array], logits: Array, *constants: Array) -> Array:
        if is_eager():
            return run_fused(self, formula, logits, constants)
        return formula(self, logits, *constants)

    def log(self, x: Array) -> Array:
        return x.log()

    def sigmoid(self, x: Array) -> Array:
        return x.sigmoid()

    def log_sigmoid(self, x: Array) -> Array:
        return torch.nn.functional.logsigmoid(x)

    def special(self, name: str, x: Array) -> Array:
        return getattr(torch.special, name)(x)

    def add_product(self, x: Array, y: Array, factor: Array) -> Array:
        return add_product(x, y, factor)

    def clip(self, x: Array, low: float | None = None, high: float | None = None) -> Array:
        return x.clamp(low, high)

    def sum(self, x: Array) -> Array:
        return x.sum(-1, True)

    def max(self, x: Array) -> Array:
        return x.amax(-1, True)

    def min(self, x: Array) -> Array:
        return x.amin(-1, True)

    def argmax(self, x: Array) -> Array:
        return x.max(-1, True).indices  # twice as fast as argmax on a CPU

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def log_softmax(self, x: Array) -> Array:
        return x.log_softmax(-1)

    def arange(self, length: int, like: Array) -> Array:
        return torch.arange(length, device=like.device)

    def one_hot(self, ids: Array, like: Array) -> Array:
        return torch.zeros_like(like).scatter(-1, ids, 1.0)

    def mark(self, ids: Array, width: int) -> Array:
        return ids.new_zeros((*ids.shape[:-1], width), dtype=torch.bool).scatter(-1, ids, True)

    def take(self, table: Array, index: Array) -> Array:
        # Unlike table[index], this refuses a negative index on every device.
        return table.index_select(0, index.reshape(-1).long()).view(index.shape).long()

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return torch.cat(list(arrays), axis)

    def matmul(self, x: Array, y: Array) -> Array:
        if x.is_meta:
            return x @ y
        with torch.autocast(x.device.type, enabled=False):
            return x @ y


TORCH = TorchBackend(torch)
