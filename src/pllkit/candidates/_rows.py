"""Rows of class ids, stored end to end (the CSR layout without values)."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import to_numpy
from pllkit._checks import check_index, row_blocks

Ints = NDArray[np.integer[Any]]


def id_type(num_classes: int) -> type[np.signedinteger[Any]]:
    return np.int16 if num_classes <= 2**15 else np.int32


def row_numbers(index: Any, num_rows: int) -> NDArray[np.intp]:
    """Read row numbers, a slice, or one bool per row."""
    if isinstance(index, slice):
        return np.arange(*index.indices(num_rows))
    index = to_numpy(index)
    if index.dtype == bool and index.shape == (num_rows,):
        return np.flatnonzero(index)
    return check_index(index, num_rows)


class Rows(NamedTuple):
    """Row ``i`` holds ``ids[starts[i]:starts[i + 1]]``, ascending and without repeats. It may be empty."""

    starts: NDArray[np.int64]
    ids: Ints
    width: int

    @classmethod
    def from_sizes(cls, sizes: Ints, ids: Ints, width: int) -> "Rows":
        starts = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=starts[1:])
        return cls(starts, ids.astype(id_type(width), copy=False), width)

    @classmethod
    def from_cells(cls, cells: Ints, num_rows: int, width: int) -> "Rows":
        """Build from ascending, distinct positions ``row * width + id``."""
        row = cells // width
        return cls.from_sizes(np.bincount(row, minlength=num_rows), cells - row * width, width)

    @classmethod
    def from_pairs(cls, row: Ints, ids: Ints, num_rows: int, width: int) -> "Rows":
        """Build from (row, id) pairs in any order, with repeats."""
        cells = row.astype(np.int64) * width + ids.astype(np.int64)
        cells.sort(kind="stable")
        return cls.from_cells(cells[np.diff(cells, prepend=-1) > 0], num_rows, width)

    @classmethod
    def from_masks(cls, blocks: Iterable[NDArray[np.bool_]], width: int) -> "Rows":
        """Build from consecutive dense blocks, holding one at a time."""
        return cls.stack((cls.from_cells(np.flatnonzero(block), len(block), width) for block in blocks), width)

    @classmethod
    def stack(cls, parts: Iterable["Rows"], width: int) -> "Rows":
        sizes: list[Ints] = [np.zeros(0, np.int32)]
        ids: list[Ints] = [np.zeros(0, id_type(width))]
        for part in parts:
            sizes.append(part.sizes.astype(np.int32))
            ids.append(part.ids)
        return cls.from_sizes(np.concatenate(sizes), np.concatenate(ids), width)

    @property
    def num_rows(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    def owners(self) -> Ints:
        """The row of each stored id."""
        return np.repeat(np.arange(self.num_rows), self.sizes)

    def cells(self) -> Ints:
        cells = np.repeat(np.arange(self.num_rows, dtype=np.int64) * self.width, self.sizes)
        cells += self.ids
        return cells

    def locate(self, index: Ints) -> tuple[Ints, Ints]:
        """Return the sizes of the given rows, and where their ids are stored."""
        first = self.starts[index]
        sizes = self.starts[index + 1] - first
        places = np.repeat(first + sizes - np.cumsum(sizes), sizes)
        places += np.arange(len(places))
        return sizes, places

    def take(self, index: Ints) -> "Rows":
        sizes, places = self.locate(index)
        return Rows.from_sizes(sizes, self.ids[places], self.width)

    def _cells_of(self, index: Ints) -> tuple[Ints, Ints]:
        """Where the given rows' ids are stored, and where they fall in a flat dense table of those rows."""
        sizes, places = self.locate(index)
        cells = np.repeat(np.arange(len(index), dtype=np.int64) * self.width, sizes)
        cells += self.ids[places]
        return places, cells

    def dense(self, index: Ints) -> NDArray[np.bool_]:
        mask = np.zeros((len(index), self.width), bool)
        mask.reshape(-1)[self._cells_of(index)[1]] = True
        return mask

    def pick(self, index: Ints, table: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
        """Return where the given rows' ids are stored, and their entries in a dense ``table`` of those rows."""
        places, cells = self._cells_of(index)
        return places, table.reshape(-1)[cells]

    def keep(self, flags: NDArray[np.bool_]) -> "Rows":
        """Drop the stored ids whose flag is false."""
        places = np.flatnonzero(flags)
        return Rows(np.searchsorted(places, self.starts).astype(np.int64), self.ids[places], self.width)

    def add(self, row: Ints, ids: Ints) -> "Rows":
        """Add (row, id) pairs, in any order and whether or not they are there already."""
        if len(row) == 0:
            return self
        new, old = Rows.from_pairs(row, ids, self.num_rows, self.width), self.cells()
        cells = new.cells()
        places = np.searchsorted(old, cells)
        fresh = old.take(places, mode="clip") != cells if len(old) else places == 0
        new = new.keep(fresh)
        return Rows(self.starts + new.starts, np.insert(self.ids, places[fresh], new.ids), self.width)

    def complement(self) -> "Rows":
        blocks = row_blocks(self.num_rows, self.width)
        return Rows.from_masks((~self.dense(np.arange(block.start, block.stop)) for block in blocks), self.width)

    def is_valid(self) -> bool:
        """Whether arrays read from a file keep the layout's rules."""
        starts, ids, width = self
        if starts.ndim != 1 or ids.ndim != 1 or starts.dtype.kind != "i" or ids.dtype.kind != "i" or not len(starts):
            return False
        if starts[0] != 0 or starts[-1] != len(ids) or (self.sizes <= 0).any() or ((ids < 0) | (ids >= width)).any():
            return False
        rising = ids[1:] > ids[:-1]
        rising[starts[1:-1] - 1] = True
        return bool(rising.all())
