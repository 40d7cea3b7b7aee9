"""MATLAB files up to version 7, which SciPy reads."""

import io
import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from pllkit.io._limits import MAX_DEPTH, check_unpacked, too_deep
from pllkit.io._request import parsing

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 5, 16, 17
_NUMERIC = range(5, 16)
# For each class of array, the elements that come before any arrays inside it: flags, shape, name and so on.
_DATA_PARTS = {**dict.fromkeys(range(18), 4), _CELL: 3, _STRUCT: 5, _OBJECT: 6, _SPARSE: 6, _FUNCTION: 3}


def is_mat5(head: bytes) -> bool:
    """The header's text is free; its last four bytes are the version and the byte order."""
    return 0 not in head[:4] and head[_HEADER_BYTES - 4 : _HEADER_BYTES] in (b"\x00\x01IM", b"\x01\x00MI")


def read_mat(raw: bytes) -> dict[str, Any]:
    """Return every array. One inside a struct is called ``struct.field``."""
    with parsing("a MATLAB file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SciPy warns of variables that it skips, such as function handles
        stream = _unpacked(raw) if 0 not in raw[:4] else raw  # as SciPy tells version 4
        variables = scipy.io.loadmat(io.BytesIO(stream))
        return dict(pair for name, value in variables.items() if name[:2] != "__" for pair in _flatten(name, value))


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not (isinstance(value, np.ndarray) and value.dtype.names):
        yield name, value
    elif value.size == 1:
        for field in value.dtype.names:
            yield from _flatten(f"{name}.{field}", value[field].item())


def _unpacked(raw: bytes) -> bytes:
    """Undo the compression within the limits, and check the structure: SciPy's reader trusts it."""
    order = "<" if raw[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    elements = list(_elements(memoryview(raw)[_HEADER_BYTES:], order))
    sizes = [
        struct.unpack(f"{order}II", zlib.decompressobj().decompress(body[:1024], 8))[1]
        if kind == _COMPRESSED
        else len(body)
        for kind, body in elements
    ]
    check_unpacked(sum(sizes), len(raw))
    parts: list[Any] = [raw[:_HEADER_BYTES]]
    for (kind, body), size in zip(elements, sizes, strict=True):
        if kind == _COMPRESSED:
            body = memoryview(zlib.decompressobj().decompress(body, size + 16))[8 : size + 8]
        if kind not in (_MATRIX, _COMPRESSED) or len(body) != size:
            raise ValueError("a variable is cut short")
        _check_matrix(body, order, 1)
        parts += [struct.pack(f"{order}II", _MATRIX, size), body]
    return b"".join(parts)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    start = 0
    while start < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, start)
        if kind >> 16:  # up to four bytes share the tag
            yield kind & 0xFFFF, data[start + 4 : start + 4 + (kind >> 16)]
            start += 8
            continue
        if start + 8 + size > len(data):
            raise ValueError("it ends in the middle of a variable")
        yield kind, data[start + 8 : start + 8 + size]
        start += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _check_matrix(body: memoryview, order: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep("a variable")
    parts = list(_elements(body, order))
    if not parts:
        return
    flags = struct.unpack_from(f"{order}I", parts[0][1])[0]
    array_class, is_complex = flags & 0xFF, bool(flags & 0x800)
    num_data = _DATA_PARTS[array_class] + (is_complex and array_class in _NUMERIC)
    if len(parts[0][1]) != 8 or len(parts) < num_data or any(kind not in _DATA_TYPES for kind, _ in parts[:num_data]):
        raise ValueError("an array lacks some of its parts")
    shape = [1] if array_class == _OPAQUE else np.frombuffer(parts[1][1], f"{order}i4").tolist()
    num_arrays = math.prod(shape) if array_class in (_CELL, _STRUCT, _OBJECT) else int(array_class >= _FUNCTION)
    if not shape or min(shape) < 0 or num_arrays > max(len(parts), 1000):
        raise ValueError(f"an array claims the shape {shape}")
    if array_class in (_STRUCT, _OBJECT):  # one array for each field of each element
        (_, name_length), (_, names) = parts[num_data - 2 : num_data]
        num_arrays *= len(names) // max(struct.unpack(f"{order}i", name_length)[0], 1)
    if len(parts) != num_data + num_arrays or any(kind != _MATRIX for kind, _ in parts[num_data:]):
        raise ValueError(f"an array does not match its shape {shape}")
    for _, part in parts[num_data:]:
        _check_matrix(part, order, depth + 1)
