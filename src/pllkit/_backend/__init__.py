"""The few array operations that the maths needs, for torch, NumPy and JAX.

A framework is imported only once the caller has passed one of its arrays.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend._base import HIDDEN, LOWEST, SAFE, Array, Backend, has_kernel

__all__ = ["HIDDEN", "LOWEST", "SAFE", "Array", "Backend", "backend_of", "has_kernel", "to_numpy"]

if TYPE_CHECKING:
    from pllkit._backend._torch_eager import torch_backend as torch_backend
else:

    def __getattr__(name):
        if name != "torch_backend":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{__name__}._torch_eager").torch_backend


_NUMPY = Backend(np)


def backend_of(array: object) -> Backend:
    """Return the operations for this array's library. Lists and scalars count as NumPy."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        import pllkit._backend._torch_eager as eager

        return eager.torch_backend()
    jax = sys.modules.get("jax")
    if jax is not None and isinstance(array, jax.Array):
        from pllkit._backend._jax import JAX

        return JAX
    return _NUMPY


def to_numpy(array: object) -> NDArray[Any]:
    """Bring any array to the host, without gradient. Float types that NumPy lacks become float32."""
    return backend_of(array).to_numpy(array)
