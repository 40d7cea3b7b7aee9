"""The few array operations that the maths needs, for torch, NumPy and JAX.

A framework is imported only once the caller has passed one of its arrays.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend._base import HIDDEN, LOWEST, SAFE, Array, Backend

__all__ = ["HIDDEN", "LOWEST", "SAFE", "Array", "Backend", "backend_of", "to_numpy"]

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
