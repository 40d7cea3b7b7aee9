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


class SoftTable:
    """Probabilities ``[N, K]``. A large table keeps each row's likeliest classes, and shares the rest out evenly."""

    def __init__(self, num_rows: int, num_classes: int) -> None:
        self.shape = num_rows, num_classes
        self.is_dense = num_rows * num_classes <= _DENSE_CELLS or num_classes <= 2 * _KEPT
        self.width = num_classes if self.is_dense else _KEPT
        self.arrays: dict[str, NDArray[Any]] = {"values": np.zeros((num_rows, self.width), np.float32)}
        if self.width < num_classes:
            self.arrays["ids"] = np.zeros((num_rows, self.width), id_type(num_classes))

    def pack(self, table: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        if "ids" not in self.arrays:
            return (table.astype(np.float32, copy=False),)
        ids = np.argpartition(table, -self.width, 1)[:, -self.width :]
        return np.take_along_axis(table, ids, 1).astype(np.float32), ids.astype(self.arrays["ids"].dtype)

    def write(self, rows: Any, *packed: NDArray[Any]) -> None:
        for array, part in zip(self.arrays.values(), packed, strict=True):
            array[rows] = part

    def read(self, rows: Ids) -> Table:
        values: Table = self.arrays["values"].take(rows, 0)
        if "ids" not in self.arrays:
            return values
        rest = (1 - values.sum(1, keepdims=True)).clip(0) / (self.shape[1] - self.width)
        table = rest.repeat(self.shape[1], 1)
        np.put_along_axis(table, self.arrays["ids"][rows], values, 1)
        return np.asarray(table)


class Targets:
    """The soft labels of a :class:`LabelUpdater`, looked up by row. It follows the updater's steps."""

    def __init__(self, table: SoftTable, speaks: NDArray[np.bool_]) -> None:
        self.follow(table, speaks)

    def follow(self, table: SoftTable, speaks: NDArray[np.bool_]) -> None:
        self._table = table
        self.speaks = speaks

    @property
    def shape(self) -> tuple[int, int]:
        """``(N, K)``."""
        return self._table.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Array) -> Array:
        """Return float32 ``[..., K]`` for the row numbers ``index``, in its array type and on its device."""
        if isinstance(index, tuple):
            raise TypeError("targets are indexed by rows alone; write targets[rows][..., column].")
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(self)))
        return self._for_index(self._read, index)

    def padded(self, index: Array) -> Array:
        """The same, with zeros for a negative row number."""
        return self._for_index(self._read_padded, index)

    def _read(self, index: NDArray[Any]) -> Table:
        rows = check_index(index, len(self)).reshape(-1)
        table = self._table.read(rows)
        table *= self.speaks.take(rows)[:, None]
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
