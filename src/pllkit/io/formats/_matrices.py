"""Files of named arrays: NumPy's, and MATLAB's. An array inside a struct is called ``struct.field``."""

import struct
import subprocess
import sys
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from pllkit.io._errors import ContentError, check_unpacked, parsing

_HEADER_BYTES = 128  # of a MATLAB file
_COMPRESSED = 15  # the type of a variable in one


class Arrays(NamedTuple):
    """An array that cannot be loaded, such as one of pickled objects, is ``None``. MATLAB counts from 1."""

    by_name: dict[str, Any]
    matlab: bool = False


def read_npz(path: Path) -> Arrays:
    arrays: dict[str, Any] = {}
    with parsing("an .npz archive"), np.load(path, allow_pickle=False) as archive:
        if {"indices", "indptr", "format", "shape", "data"} <= set(archive.files):
            return Arrays({"candidates": scipy.sparse.load_npz(path)})
        for name in archive.files:
            try:
                arrays[name] = archive[name]
            except ValueError:
                arrays[name] = None
    return Arrays(arrays)


def read_mat(path: Path) -> Arrays:
    import h5py  # slow to load

    with parsing("a MATLAB file"), warnings.catch_warnings(action="ignore"):  # of variables that SciPy skips
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as root:
                return Arrays(dict(_Hdf5(root, path.stat().st_size).variables(root, "")), matlab=True)
        check_unpacked(_unpacked_size(path.read_bytes()), path.stat().st_size)
        # SciPy's reader trusts the file, and one wrong bit can kill the process. So another process tries it first.
        trial = [sys.executable, "-P", "-c", "import scipy.io, sys; scipy.io.loadmat(sys.argv[1])", str(path)]
        if subprocess.run(trial, capture_output=True).returncode not in (0, 1):
            raise ValueError("SciPy's reader crashes on it")
        variables = {name: value for name, value in scipy.io.loadmat(str(path)).items() if not name.startswith("__")}
        return Arrays(dict(_fields(variables, "")), matlab=True)


def _unpacked_size(raw: bytes) -> int:
    """What the variables say of themselves. Version 4, which starts with a small number, has no compression."""
    order = "<" if raw[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    start = len(raw) if 0 in raw[:4] else _HEADER_BYTES
    total = 0
    while start < len(raw):
        kind, size = struct.unpack_from(f"{order}II", raw, start)
        if kind == _COMPRESSED:
            total += struct.unpack(f"{order}II", zlib.decompressobj().decompress(raw[start + 8 : start + 1024], 8))[1]
        start += 8 + size
    return total


def _fields(variables: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in variables.items():
        if not (isinstance(value, np.ndarray) and value.dtype.names):
            yield prefix + name, value
        elif value.size == 1:
            yield from _fields({field: value[field].item() for field in value.dtype.names}, f"{prefix}{name}.")


class _Hdf5:
    """Walks a file of MATLAB 7.3 within the limits. Links to other files are not followed."""

    def __init__(self, root: Any, size: int) -> None:
        self.root = root
        self.size = size
        self.unpacked = 0

    def variables(self, group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for name in group:
            if name.startswith("#") or type(group.get(name, getlink=True)).__name__ != "HardLink":
                continue
            item = group[name]
            if hasattr(item, "dtype"):
                yield prefix + name, self._array(item)
                continue
            inner = dict(self.variables(item, f"{prefix}{name}."))
            if "MATLAB_sparse" not in item.attrs:
                yield from inner.items()
                continue
            values, rows, starts = (np.ravel(inner.get(f"{prefix}{name}.{part}", [])) for part in ("data", "ir", "jc"))
            shape = int(item.attrs["MATLAB_sparse"]), len(starts) - 1
            yield prefix + name, scipy.sparse.csc_array((values, rows.astype(int), starts.astype(int)), shape=shape)

    def _array(self, dataset: Any) -> Any:
        if not hasattr(dataset, "dtype") or dataset.attrs.get("MATLAB_empty"):
            return np.zeros((0, 0))
        if dataset.external or dataset.is_virtual:
            raise ContentError(f"{dataset.name!r} keeps its values in another file, which is not read.")
        self.unpacked += dataset.nbytes
        check_unpacked(self.unpacked, self.size)
        values = np.asarray(dataset[()]).T  # MATLAB stores columns first
        if dataset.attrs.get("MATLAB_class") in (b"char", "char"):
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in np.atleast_2d(values)])
        if values.dtype == object:  # a cell array holds references
            for index, reference in np.ndenumerate(values):
                values[index] = self._array(self.root[reference])
        return values
