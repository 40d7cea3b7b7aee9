"""Keeps vectors on disk, in one SQLite file for each model."""

import re
import sqlite3
import warnings
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from pllkit._machine import cache_folder
from pllkit.encoders._common import Vectors

_WAIT_SECONDS = 30  # for another process, whose writes each take milliseconds
_NOT_DAMAGE = re.compile("locked|is full|readonly|unable to open|I/O")
_KEYS_A_QUERY = 900  # an old SQLite takes at most 999 parameters


class Cache:
    """One model's vectors, by the digest of their item. A cache that fails warns once and then holds nothing.

    Each vector has a checksum, so damage costs only time, and no write needs to wait for the disk.
    """

    def __init__(self, model: str, *, enabled: bool) -> None:
        self._file, self._enabled = f"{model}.sqlite", enabled

    def get(self, keys: list[bytes]) -> dict[bytes, Vectors]:
        found = {}

        def read(database: sqlite3.Connection) -> None:
            for start in range(0, len(keys), _KEYS_A_QUERY):
                some = keys[start : start + _KEYS_A_QUERY]
                query = f"SELECT key, vector, checksum FROM vectors WHERE key IN ({','.join('?' * len(some))})"
                for key, vector, checksum in database.execute(query, some):
                    if isinstance(vector, bytes) and zlib.crc32(key + vector) == checksum:
                        found[key] = np.frombuffer(vector, "<f4")

        self._use(read)
        return found

    def put(self, pairs: Iterable[tuple[bytes, Vectors]]) -> None:
        encoded = [(key, vector.astype("<f4").tobytes()) for key, vector in pairs]
        rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in encoded]
        self._use(lambda database: database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows))

    def _use(self, action: Callable[[sqlite3.Connection], object]) -> None:
        if not self._enabled:
            return
        try:
            path = cache_folder() / "vectors" / self._file
            try:
                _transact(path, action)
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                if _NOT_DAMAGE.search(str(error)):
                    raise
                path.unlink(missing_ok=True)
                _transact(path, action)
        except (OSError, RuntimeError, sqlite3.Error) as error:  # RuntimeError: this user has no home folder
            self._enabled = False
            warnings.warn(
                f"Vectors are not being cached ({error}). Set PLLKIT_CACHE to a folder that can be written.",
                stacklevel=2,
            )


def _transact(path: Path, action: Callable[[sqlite3.Connection], object]) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # vectors give away much of their texts
    with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)")
        action(database)
