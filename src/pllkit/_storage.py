"""Atomic writes, and the versioned ``.npz`` archive in which candidate sets and updaters are stored."""

import hashlib
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of ``path`` only once it has been written whole."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        keep_mode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def keep_mode(old: Path, new: Path) -> None:
    """Give a file the permissions of the one that it replaces, if there is one and the drive has any."""
    with suppress(OSError):
        shutil.copymode(old, new)


def file_digest(path: Path) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def check_version(source: str, found: object, newest: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise ValueError(f"{source} is damaged: its format version is {found!r}.")
    if found > newest:
        raise ValueError(
            f"{source} has format version {found}, from a later pllkit; this one reads up to {newest}. Upgrade pllkit."
        )


def write_archive(file: IO[bytes], kind: str, version: int, header: Mapping[str, Any], arrays: Arrays) -> None:
    """Write named arrays and a JSON header. Nothing is pickled."""
    text = json.dumps({"format": kind, "version": version, **header})
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    np.savez(file, **members)


def read_archive(file: IO[bytes], source: str, kind: str, version: int) -> tuple[dict[str, Any], Arrays]:
    """Read what :func:`write_archive` wrote. The zip's checksums catch damage."""
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
        header = dict(json.loads(arrays.pop("header").tobytes()))
    except (
        zipfile.BadZipFile, zlib.error, EOFError, KeyError, MemoryError, OSError, RuntimeError, TypeError, ValueError,
    ) as error:  # fmt: skip
        raise ValueError(f"{source} is damaged or is not a saved {kind} ({error}).") from error
    if header.get("format") != kind:
        raise ValueError(f"{source} holds a {header.get('format')}, not a {kind}.")
    check_version(source, header.get("version"), version)
    return header, arrays
