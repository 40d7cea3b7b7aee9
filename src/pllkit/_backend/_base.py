"""The backend interface, implemented for NumPy and for anything that copies NumPy's functions."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A ``torch.Tensor``, ``numpy.ndarray`` or ``jax.Array``."""

# Finite stand-ins for -inf, so that a zero weight gives 0 and not NaN. Masks are applied by adding HIDDEN,
# which is ten times faster on a CPU than selecting with `where`.
LOWEST = -1e30  # a logit or log-probability of -inf is read as this
HIDDEN = -1e34  # added to a masked logit: far below LOWEST, and still a float32
SAFE = 1e-20  # a probability above this has lost nothing that matters to underflow


_Formula = TypeVar("_Formula", bound=Callable[..., Array])


def has_kernel(name: str) -> Callable[[_Formula], _Formula]:
    """Mark a formula for which torch has a faster route under this name. A name without one is an error there."""

    def mark(formula: _Formula) -> _Formula:
        vars(formula)["kernel"] = name
        return formula

    return mark


class Backend:
    """Array operations. Reductions run over the last axis and keep it, with length 1."""

    def __init__(self, namespace: ModuleType) -> None:
        self.lib = namespace

    # Moving and casting

    def to_numpy(self, x: Array) -> NDArray[Any]:
        array = np.asarray(x)
        return array.astype(np.float32) if array.dtype.kind == "V" and array.dtype.name == "bfloat16" else array

    def on_host(self, x: Array) -> bool:
        """Whether values can be read without waiting for a device or breaking a trace."""
        return True

    def must_check(self, index: Array) -> bool:
        """Whether to check an index's range on the host: where that is free, and where the device would not."""
        return self.on_host(index)

    def asarray(self, x: Array, like: Array = None) -> Array:
        """Return ``x`` as this library's array, on the device of ``like``."""
        return self.lib.asarray(x)

    def kind(self, x: Array) -> str:
        """Return "bool", "integer" or "other"."""
        return {"b": "bool", "i": "integer", "u": "integer"}.get(x.dtype.kind, "other")

    def working(self, x: Array) -> Array:
        """Return ``x`` in the precision to compute in: float64 stays, all else becomes float32."""
        x = self.asarray(x)
        return x if x.dtype in (np.float32, np.float64) else x.astype(np.float32)

    def cast(self, x: Array, like: Array) -> Array:
        """Return ``x`` in the type of ``like``. A mask becomes 0 and 1."""
        return x.astype(like.dtype)

    def constant(self, x: Array) -> Array:
        """Stop the gradient."""
        return x

    def run(self, formula: Callable[..., Array], logits: Array, *constants: Array) -> Array:
        """Evaluate ``formula(self, logits, *constants)``, through a faster kernel where there is one."""
        return formula(self, logits, *constants)

    def run_without_gradient(self, formula: Callable[..., Array], logits: Array, *constants: Array) -> Array:
        """As :meth:`run`, for a formula that needs no gradient."""
        return formula(self, logits, *constants)

    def surely_above(self, x: Array, low: float) -> bool:
        """Whether all of a constant exceeds ``low``, if that can be seen for free. It lets a formula skip a step."""
        return False

    # Element by element

    def exp(self, x: Array) -> Array:
        return self.lib.exp(x)

    def log(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.lib.log(x)

    def log1p(self, x: Array) -> Array:
        return self.lib.log1p(x)

    def sigmoid(self, x: Array) -> Array:
        return np.exp(self.log_sigmoid(x))

    def log_sigmoid(self, x: Array) -> Array:
        return -self.lib.logaddexp(0, -x)

    def special(self, name: str, x: Array) -> Array:
        """Apply "gammaln" or "digamma"."""
        import scipy.special

        return getattr(scipy.special, name)(x)

    def clip(self, x: Array, low: float | None = None, high: float | None = None) -> Array:
        return self.lib.clip(x, low, high)

    def at_least(self, x: Array, low: float) -> Array:
        """As ``clip(x, low)``, with a cheaper gradient."""
        return self.clip(x, low)

    def where(self, condition: Array, x: Array, y: Array) -> Array:
        return self.lib.where(condition, x, y)

    def add_product(self, x: Array, y: Array, factor: Array) -> Array:
        """Return ``x + y * factor``, for a number or an array as ``factor``."""
        return x + y * factor

    def differ(self, x: Array, y: Array) -> Array:
        """Return 1.0 where two float arrays differ, and 0.0 elsewhere."""
        return self.cast(x != y, x)

    # These may overwrite `x`, which must be the caller's own temporary and already have the result's shape.

    def multiply_(self, x: Array, y: Array) -> Array:
        return x * y

    def divide_(self, x: Array, y: Array) -> Array:
        return x / y

    def add_product_(self, x: Array, y: Array, factor: Array) -> Array:
        return self.add_product(x, y, factor)

    def drop_(self, x: Array, flags: Array) -> Array:
        """Zero the entries whose flag is 1.0."""
        return x - x * flags

    def clip_(self, x: Array, low: float) -> Array:
        return self.clip(x, low)

    def exp_(self, x: Array) -> Array:
        return self.exp(x)

    def abs_(self, x: Array) -> Array:
        return abs(x)

    def log_(self, x: Array) -> Array:
        return self.log(x)

    def fill_diagonal_(self, x: Array, value: float) -> Array:
        return self.where(self.arange(x.shape[0], x)[:, None] == self.arange(x.shape[1], x), value, x)

    # Along the last axis

    def count_any(self, mask: Array) -> Array:
        """How many rows of a bool array have a true entry, but at least 1."""
        return self.clip(mask.any(-1).sum(), 1)

    def sum(self, x: Array) -> Array:
        return x.sum(-1, keepdims=True)

    def dot(self, x: Array, y: Array) -> Array:
        """The dot product of each row of two constants."""
        return self.sum(x * y)

    def max(self, x: Array) -> Array:
        return x.max(-1, keepdims=True)

    def min(self, x: Array) -> Array:
        return x.min(-1, keepdims=True)

    def argmax(self, x: Array) -> Array:
        """A tie goes to the lowest index."""
        return x.argmax(-1, keepdims=True)

    def pick(self, x: Array, ids: Array) -> Array:
        return self.lib.take_along_axis(x, ids, -1)

    def softmax(self, x: Array) -> Array:
        weights = np.exp(x - self.max(x))
        return weights / self.sum(weights)

    def log_softmax(self, x: Array) -> Array:
        shifted = x - self.constant(self.max(x))
        return shifted - self.log(self.sum(self.exp(shifted)))

    def logsumexp(self, x: Array) -> Array:
        top = self.constant(self.max(x))
        return top + self.log(self.sum(self.exp(x - top)))

    # Building arrays

    def arange(self, length: int, like: Array) -> Array:
        return self.lib.arange(length)

    def one_hot(self, ids: Array, like: Array, value: Array = 1.0) -> Array:
        """Return an array shaped and typed as ``like``, with ``value`` at ``ids`` ``[..., 1]`` and 0 elsewhere."""
        return self.cast(ids == self.arange(like.shape[-1], like), like) * value

    def mark(self, ids: Array, width: int) -> Array:
        """Return a bool array ``[..., width]`` that is true at ``ids`` ``[..., C]``."""
        return (ids[..., None] == self.arange(width, ids)).any(-2)

    def take(self, table: Array, index: Array) -> Array:
        """Return ``table[index]`` for a flat integer table."""
        return table[index]

    def sum_by(self, rows: Array, bins: Array, num_bins: int) -> Array:
        """Add up ``rows`` ``[B, C]`` by the whole part of ``bins`` ``[B]``, into ``[C, num_bins]``."""
        return self.lib.array([self.lib.bincount(bins.astype(int), column, num_bins) for column in rows.T], rows.dtype)

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return self.lib.concatenate(arrays, axis)

    def matmul(self, x: Array, y: Array) -> Array:
        """A product in the precision of its inputs, even under autocast."""
        return x @ y
