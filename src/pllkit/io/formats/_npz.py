"""NumPy's ``.npz`` archives. Arrays of Python objects are never loaded."""

import math
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse

from pllkit.candidates import CandidateSet
from pllkit.io._request import ContentError, parsing
from pllkit.io._table import Unreadable


def read_npz(file: IO[bytes]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    with parsing("an .npz archive"), zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith(".npy"):
                with archive.open(entry) as member:
                    arrays[entry.filename.removesuffix(".npy")] = _read_member(member, entry)
        if {"indices", "indptr", "format", "shape", "data"} <= arrays.keys():  # written by scipy.sparse.save_npz
            file.seek(0)
            return {"candidates": scipy.sparse.load_npz(file)}
    return arrays


def is_saved_set(arrays: dict[str, Any]) -> bool:
    """Whether :meth:`CandidateSet.save` wrote the archive."""
    header = arrays.get("header")
    return isinstance(header, np.ndarray) and CandidateSet.__name__.encode() in header.tobytes()[:100]


def _read_member(member: IO[bytes], entry: zipfile.ZipInfo) -> Any:
    npy: Any = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(member)
    if dtype.hasobject:
        return Unreadable("holds pickled Python objects, which are never loaded; save it as numbers or text")
    if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
        raise ContentError(f"{entry.filename!r} is truncated: it claims the shape {list(shape)}, beyond its size.")
    member.seek(0)
    return npy.read_array(member, allow_pickle=False)
