"""A row of probabilities for each example, in bounded memory."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, backend_of, to_numpy
from pllkit._checks import check_index
from pllkit.candidates import id_type
from pllkit.labels import Ids, Table

_DENSE_CELLS = 50_000_000  # 200 MB
_KEPT = 16  # classes a row, beyond that; the others seldom hold a hundredth of it
_GROUP = 8  # columns


def _largest(table: NDArray[Any], count: int) -> Ids:
    """The columns of each row's ``count`` largest cells, in any order.

    They lie in the ``count`` groups of columns that have the largest maxima, so a wide table is first cut to those.
    """
    num_rows, width = table.shape
    num_groups = width // _GROUP
    if num_groups < 4 * count:
        return np.argpartition(table, -count, 1)[:, -count:]
    grouped = num_groups * _GROUP
    maxima = table[:, :grouped].reshape(num_rows, _GROUP, num_groups).max(1)
    groups = np.argpartition(maxima, -count, 1)[:, -count:]
    left_over = np.tile(np.arange(grouped, width), (num_rows, 1))
    columns = np.hstack([*(groups + start for start in range(0, grouped, num_groups)), left_over])
    cells = table.take(columns + width * np.arange(num_rows)[:, None])
    return np.take_along_axis(columns, np.argpartition(cells, -count, 1)[:, -count:], 1)


class SoftTable:
    """Probabilities ``[N, K]``. A large table keeps each row's likeliest classes, and shares the rest out evenly."""

    def __init__(self, num_rows: int, num_classes: int) -> None:
        self.shape = num_rows, num_classes
        self.is_dense = num_rows * num_classes <= _DENSE_CELLS or num_classes <= 2 * _KEPT
        self.width = num_classes if self.is_dense else _KEPT
        self.arrays: dict[str, NDArray[Any]] = {"values": np.zeros((num_rows, self.width), np.float32)}
        if not self.is_dense:
            self.arrays["ids"] = np.zeros((num_rows, self.width), id_type(num_classes))

    def pack(self, table: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        if self.is_dense:
            return (table.astype(np.float32, copy=False),)
        ids = _largest(table, self.width)
        return np.take_along_axis(table, ids, 1).astype(np.float32), ids.astype(self.arrays["ids"].dtype)

    def write(self, rows: Any, *packed: NDArray[Any]) -> None:
        for array, part in zip(self.arrays.values(), packed, strict=True):
            array[rows] = part

    def rest(self, values: Array) -> Array:
        """The probability ``[n, 1]`` of each class that is not among the ``values`` kept of some rows."""
        return (1 - values.sum(1)[:, None]).clip(0) / (self.shape[1] - self.width)

    def read(self, rows: Ids) -> Table:
        values: Table = self.arrays["values"].take(rows, 0)
        if self.is_dense:
            return values
        table = np.full((len(values), self.shape[1]), self.rest(values))
        np.put_along_axis(table, self.arrays["ids"][rows], values, 1)
        return np.asarray(table)


def _stays_on_device(index: Array) -> bool:
    """Whether it is a tensor that the host would have to wait for."""
    return not getattr(index, "is_cpu", True) and not backend_of(index).must_check(index)


class Targets:
    """The soft labels of a :class:`LabelUpdater`, looked up by row. It follows the updater's steps."""

    def __init__(self, table: SoftTable, speaks: NDArray[np.bool_]) -> None:
        self.follow(table, speaks)

    def follow(self, table: SoftTable, speaks: NDArray[np.bool_]) -> None:
        self._table = table
        self.speaks = speaks
        self._on_device: dict[Any, list[Array]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_on_device": {}}

    @property
    def shape(self) -> tuple[int, int]:
        """``(N, K)``."""
        return self._table.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Array) -> Array:
        """Return float32 ``[..., K]`` for the row numbers ``index``, in its array type and on its device.

        An index on a CUDA device is not read. The first one after a step copies the targets to that device.
        """
        if isinstance(index, tuple):
            raise TypeError("targets are indexed by rows alone; write targets[rows][..., column].")
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(self)))
        if _stays_on_device(index):
            return self._read_on_device(index)
        return self._for_index(self._read, index)

    def padded(self, index: Array) -> Array:
        """The same, with zeros for a negative row number."""
        if _stays_on_device(index):
            return self._read_on_device(index.clamp_min(0)) * (index >= 0)[..., None]
        return self._for_index(self._read_padded, index)

    def _read_on_device(self, index: Array) -> Array:
        """As :meth:`_read`, for torch."""
        xp = backend_of(index)
        if xp.kind(index) != "integer":
            raise TypeError(f"index must hold integer row numbers, got {index.dtype}.")
        if index.device not in self._on_device:
            arrays = self.speaks, *self._table.arrays.values()
            self._on_device[index.device] = [xp.asarray(array, index) for array in arrays]
        speaks, table, *ids = (array.index_select(0, index.flatten().long()) for array in self._on_device[index.device])
        if ids:
            table = self._table.rest(table).expand(-1, self.shape[1]).scatter(1, ids[0].long(), table)
        return (table * speaks[:, None]).view(*index.shape, self.shape[1])

    def _read(self, index: NDArray[Any]) -> Table:
        rows = check_index(index, len(self)).reshape(-1)
        table = self._table.read(rows)
        table[~self.speaks.take(rows)] = 0
        return table.reshape(*index.shape, self.shape[1])

    def _read_padded(self, index: NDArray[Any]) -> Table:
        return np.asarray(self._read(np.maximum(index, 0)) * (index >= 0)[..., None])

    def _for_index(self, read: Callable[[NDArray[Any]], Table], index: Array) -> Array:
        jax = sys.modules.get("jax")
        if jax is not None and isinstance(index, jax.core.Tracer):  # read when the graph runs, not when it is traced
            result = jax.ShapeDtypeStruct((*index.shape, self.shape[1]), np.float32)
            return jax.pure_callback(lambda rows: read(np.asarray(rows)), result, index, vmap_method="expand_dims")
        return backend_of(index).asarray(read(to_numpy(index)), index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)
