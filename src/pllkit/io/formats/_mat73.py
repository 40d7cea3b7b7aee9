"""MATLAB files of version 7.3, which are HDF5 files."""

from typing import IO, Any

import h5py
import numpy as np
import scipy.sparse

from pllkit.io._limits import MAX_DEPTH, check_unpacked, too_deep
from pllkit.io._request import ContentError, parsing
from pllkit.io._table import Unreadable


def read_mat73(file: IO[bytes], size: int) -> dict[str, Any]:
    """Return every array. One inside a struct is called ``struct.field``."""
    with parsing("a MATLAB 7.3 file"), h5py.File(file, "r") as root:
        reader = _Reader(root, size)
        reader.visit(root, "", 1)
        return reader.arrays


class _Reader:
    """Walks the file's own objects within the limits. Links to other files are not followed."""

    def __init__(self, root: Any, size: int) -> None:
        self.root, self.size = root, size
        self.arrays: dict[str, Any] = {}
        self.unpacked = 0
        self.seen: set[Any] = set()

    def visit(self, group: Any, prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep(repr(prefix[:40]))
        self.seen.add(group.id)
        for name in group:
            item = None if name.startswith("#") else self.child(group, name)
            if isinstance(item, h5py.Dataset):
                self.arrays[prefix + name] = self.array(item, inside_cell=False)
            elif isinstance(item, h5py.Group) and "MATLAB_sparse" in item.attrs:
                self.arrays[prefix + name] = self.sparse(item)
            elif isinstance(item, h5py.Group) and item.id not in self.seen:
                self.visit(item, f"{prefix}{name}.", depth + 1)

    @staticmethod
    def child(group: Any, name: str) -> Any:
        return group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None

    def load(self, dataset: Any) -> Any:
        if dataset.external or dataset.is_virtual:
            raise ContentError(f"{dataset.name!r} keeps its values in another file, which is not read.")
        self.unpacked += dataset.nbytes
        check_unpacked(self.unpacked, self.size)
        return np.asarray(dataset[()]).T  # MATLAB stores columns first

    def array(self, dataset: Any, inside_cell: bool) -> Any:
        if not isinstance(dataset, h5py.Dataset) or (inside_cell and h5py.check_ref_dtype(dataset.dtype)):
            return Unreadable("holds cells within cells")
        if dataset.attrs.get("MATLAB_empty") or dataset.shape is None:
            return np.zeros((0, 0))
        values = self.load(dataset)
        if h5py.check_ref_dtype(dataset.dtype):
            cells = np.empty(values.shape, object)
            for index, reference in np.ndenumerate(values):
                cells[index] = self.array(self.root[reference], inside_cell=True)
            return cells
        if dataset.attrs.get("MATLAB_class") in (b"char", "char"):
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in np.atleast_2d(values)])
        return values

    def sparse(self, group: Any) -> Any:
        values, rows, starts = (
            np.zeros(0) if (part := self.child(group, name)) is None else self.load(part).ravel()
            for name in ("data", "ir", "jc")
        )
        shape = (int(group.attrs["MATLAB_sparse"]), len(starts) - 1)
        return scipy.sparse.csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), shape=shape)
