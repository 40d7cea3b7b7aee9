"""Shortcuts for plain torch tensors: fused kernels, operations in place, and NumPy where it is faster.

They serve eager mode and a first derivative. Compilation, ``torch.func``, forward-mode differentiation and
gradients of gradients all go through the portable formulas.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from pllkit._backend._base import Array, Backend
from pllkit._backend._torch import TorchBackend
from pllkit._backend._torch_kernels import KERNELS, above, argmax, row_dot
from pllkit._backend._torch_shortcuts import SHORTCUTS


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, formula: Callable[..., Array], constants: tuple[Array, ...]) -> Tensor:
        loss, pull_back, saved = KERNELS[vars(formula)["kernel"]](logits, *constants)
        ctx.plan = formula, pull_back, 1 + len(constants)
        ctx.save_for_backward(logits, *constants, *saved)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        (formula, pull_back, num_inputs), tensors = ctx.plan, ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True: the gradient must itself be differentiable
            loss = formula(_PORTABLE, *tensors[:num_inputs])
            return torch.autograd.grad(loss, tensors[0], upstream, create_graph=True)[0], None, None
        return pull_back(upstream.unsqueeze(-1), *tensors[num_inputs:]), None, None


# Function.apply only adds the dispatch for torch.func, which never gets here, at a tenth of a small loss's time.
_apply_fused: Callable[..., Tensor] = getattr(super(torch.autograd.Function, _Fused), "apply", _Fused.apply)


class EagerTorchBackend(TorchBackend):
    def on_host(self, x: Array) -> bool:
        return bool(x.is_cpu)

    def must_check(self, index: Array) -> bool:
        return bool(index.is_cpu or index.is_mps)

    def asarray(self, x: Array, like: Array = None) -> Array:
        if type(x) is Tensor and x.is_cpu and like is not None and like.is_cpu:
            return x
        return super().asarray(x, like)

    def constant(self, x: Array) -> Array:
        return x.detach() if x.requires_grad else x

    def run(self, formula: Callable[..., Array], logits: Array, *constants: Array) -> Array:
        for constant in constants:
            if constant is not None and constant.requires_grad:  # from a learnt setting; a kernel would not pass it on
                return formula(_PORTABLE, logits, *constants)
        if "kernel" not in vars(formula):
            return formula(_PORTABLE, logits, *constants)
        return _apply_fused(logits, formula, constants)

    def run_without_gradient(self, formula: Callable[..., Array], logits: Array, *constants: Array) -> Array:
        name = vars(formula).get("kernel")
        quick = SHORTCUTS[name](logits, *constants) if name and logits.is_cpu else None
        return formula(self, logits, *constants) if quick is None else quick

    def surely_above(self, x: Array, low: float) -> bool:
        return x.is_cpu and above(x.numpy(), low)

    def dot(self, x: Array, y: Array) -> Array:
        return row_dot(x, y)

    def cast(self, x: Array, like: Array) -> Array:
        if x.dtype == like.dtype:
            return x
        return (x.view(torch.uint8) if x.dtype == torch.bool else x).to(like.dtype)  # bytes convert four times faster

    def differ(self, x: Array, y: Array) -> Array:
        return torch.ne(x, y, out=x.new_empty(0))

    def argmax(self, x: Array) -> Array:
        return argmax(x)

    def count_any(self, mask: Array) -> Array:
        if not mask.is_cpu:
            return super().count_any(mask)
        rows = mask.numpy()  # argmax stops at a row's first true entry, where any() reads on
        return max(int(np.count_nonzero(rows.argmax(-1) + rows[..., 0])), 1)

    def one_hot(self, ids: Array, like: Array, value: Array = 1.0) -> Array:
        return torch.zeros_like(like).scatter_(-1, ids, value)

    def multiply_(self, x: Array, y: Array) -> Array:
        return x.mul_(y)

    def divide_(self, x: Array, y: Array) -> Array:
        return x.div_(y)

    def add_product_(self, x: Array, y: Array, factor: Array) -> Array:
        return x.addcmul_(y, factor) if isinstance(factor, Tensor) else x.add_(y, alpha=factor)

    def drop_(self, x: Array, flags: Array) -> Array:
        return x.addcmul_(x, flags, value=-1)

    def clip_(self, x: Array, low: float) -> Array:
        return x.clamp_min_(low)

    def exp_(self, x: Array) -> Array:
        return x.exp_()

    def abs_(self, x: Array) -> Array:
        return x.abs_()

    def log_(self, x: Array) -> Array:
        return x.log_()

    def fill_diagonal_(self, x: Array, value: float) -> Array:
        x.diagonal().fill_(value)
        return x


_PORTABLE, _EAGER = TorchBackend(torch), EagerTorchBackend(torch)


def _has_private_hooks() -> bool:
    """Whether this torch still has every private name that the kernels and ``torch_backend`` use."""
    try:
        _ = torch._C._are_functorch_transforms_active, torch._C._is_tracing, torch._C._len_torch_dispatch_stack
        _ = forward_ad._current_level, torch._log_softmax_backward_data, torch._C._functorch.is_legacy_batchedtensor
    except AttributeError:
        return False
    return True


_HAS_PRIVATE_HOOKS = _has_private_hooks()


def torch_backend() -> Backend:
    """The shortcuts, unless this torch cannot take them, or something is tracing or transforming the call."""
    if (
        not _HAS_PRIVATE_HOOKS
        or torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()  # fake tensors, for one
    ):
        return _PORTABLE
    return _EAGER
