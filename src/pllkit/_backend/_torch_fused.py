"""Joins the hand-written kernels to autograd.

A kernel serves the common case alone: eager mode and a first derivative. Compilation, ``torch.func``,
forward-mode differentiation and gradients of gradients all go through the portable formula.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from pllkit._backend._base import Array, Backend
from pllkit._backend._torch_kernels import KERNELS


def is_eager() -> bool:
    """Whether tensors are plain ones, with nothing tracing or transforming the call."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._is_tracing()  # type: ignore[attr-defined]
    )


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, call: tuple[Backend, Callable[..., Array], tuple[Array, ...]]) -> Tensor:
        ctx.backend, ctx.formula, constants = call
        forward, ctx.pull_back = KERNELS[ctx.formula.__name__]
        loss, saved = forward(logits, *constants)
        ctx.numbers = [None if isinstance(value, Tensor) else value for value in constants]
        ctx.save_for_backward(logits, *[value if isinstance(value, Tensor) else None for value in constants], *saved)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        logits, *tensors = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True: the gradient must itself be differentiable
            constants = [
                saved if number is None else number for number, saved in zip(ctx.numbers, tensors, strict=False)
            ]
            loss = ctx.formula(ctx.backend, logits, *constants)
            return torch.autograd.grad(loss, logits, upstream, create_graph=True)[0], None
        return ctx.pull_back(upstream.unsqueeze(-1), *tensors[len(ctx.numbers) :]), None


def run_fused(backend: Backend, formula: Callable[..., Array], logits: Tensor, constants: tuple[Array, ...]) -> Array:
    return _Fused.apply(logits, (backend, formula, constants))  # type: ignore[no-untyped-call]
