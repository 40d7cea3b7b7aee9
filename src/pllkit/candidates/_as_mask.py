"""Lets a candidate set stand in for its NumPy mask, which scikit-learn's splitters gave in pllkit 0.1."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

_ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "pow", "xor", "and", "or")


class AsMask:
    """Has the methods and operators of a read-only array. Each use builds the dense mask anew."""

    dtype = np.dtype(bool)
    """:meta private:"""

    def to_numpy(self) -> NDArray[np.bool_]:
        raise NotImplementedError

    def _mask(self) -> Any:
        mask = self.to_numpy()
        mask.flags.writeable = False
        return mask

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in ("T", "size", "nbytes", "flat"):
                return getattr(self._mask(), name)
            if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return _of_the_mask(name).__get__(self)


def _of_the_mask(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self._mask(), name)(*args, **kwargs)


for _name in (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "invert", "lt", "le", "gt", "ge"):
    setattr(AsMask, f"__{_name}__", _of_the_mask(f"__{_name}__"))
