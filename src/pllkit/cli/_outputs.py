"""Writes the commands' files, so that none costs another, and none costs anything that a person typed.

A file is replaced only if it bears pllkit's seal, and is otherwise kept beside the new one. The seal is the fraction of
a second in the file's time of change, set to a digest of its bytes. Any save breaks it, and nothing needs to be stored.
The seal of a table also covers the paths that it was made from, since another input may lack its answers.
"""

import os
import shutil
import uuid
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any

from pllkit._storage import file_digest, keep_mode
from pllkit._writing import TABLE_SUFFIXES, check_output_path, exit_on_sigterm

_SECOND = 10**9
_TICK = 100  # nanoseconds, the finest time that Windows keeps


def report_path(options: Namespace) -> Path | None:
    if options.report is None:
        return None
    return check_output_path(options.report, options.file, (".html", ".htm"))


def model_path(options: Namespace) -> Path | None:
    if options.save_model is None:
        return None
    path = check_output_path(options.save_model, options.file, (Path(options.save_model).suffix.lower(),))
    if any(path.resolve() == Path(other).expanduser().resolve() for other in (options.output, options.report) if other):
        raise ValueError(f"--save-model {options.save_model} is another output's name too; give each its own.")
    return path


class Outputs:
    """The files of one command, which are made from the files ``sources``.

    Attributes:
        kept: The earlier files that were kept, by the name that each had.
    """

    def __init__(self, *sources: str | Path | None) -> None:
        self.kept: dict[str, str] = {}
        self._sources = b"\0".join(bytes(Path(source).expanduser().resolve()) for source in sources if source)
        self._written: set[bytes] = set()  # digests, since some disks round times and so lose the seal

    def write(self, path: Any, writer: Callable[[Any], Any]) -> Any:
        """Let ``writer`` write a draft, put that in the place of ``path``, and return the writer's result."""
        suffix = Path(path).suffix.lower()
        target = Path(path).expanduser().resolve()
        draft = target.with_name(f".{uuid.uuid4().hex}{suffix}")
        try:
            result = writer(draft)
            digest = file_digest(draft)
            self._written.add(digest)
            with suppress(OSError):  # without a seal, the next command keeps a copy
                sealed = (int(draft.stat().st_mtime) - 1) * _SECOND + self._seal(digest, suffix)
                os.utime(draft, ns=(sealed, sealed))
            check_output_path(path, None, (suffix,))  # it may have been opened meanwhile
            spare = _swap(draft, target)
        finally:
            draft.unlink(missing_ok=True)
        if spare and self._is_untouched(spare, suffix):  # judged only now, so that a save during the write counts
            spare.unlink()
        elif spare:
            if not Path(path).is_symlink():
                spare = Path(path).with_name(spare.name)  # as the user spelt the folder
            self.kept[str(path)] = str(spare)
        return result

    def write_all(self, writers: Mapping[Any, Callable[[Any], Any]]) -> dict[Any, Any]:
        """Write each file whose path is not ``None``, and return the results. A failure waits until all were tried."""
        results = {}
        failures = {}
        with exit_on_sigterm():
            for path in filter(None, writers):
                try:
                    results[path] = self.write(path, writers[path])
                except (OSError, ValueError) as error:
                    failures[path] = error
        if failures:
            reasons = [f"{path} was not written: {_reason(error)}." for path, error in failures.items()]
            if results:
                reasons.append(f"Wrote {' and '.join(map(str, results))}.")
            raise OSError(" ".join(reasons + self.lines())) from next(iter(failures.values()))
        return results

    def lines(self) -> list[str]:
        return [
            f"The earlier {path} may hold what somebody typed, and was kept as {spare}"
            for path, spare in self.kept.items()
        ]

    def _seal(self, digest: bytes, suffix: str) -> int:
        sources = self._sources if suffix in TABLE_SUFFIXES else b""
        return int.from_bytes(sha256(digest + sources).digest()) % (_SECOND // _TICK) * _TICK

    def _is_untouched(self, path: Path, suffix: str) -> bool:
        digest = file_digest(path)
        is_sealed = path.stat().st_mtime_ns % _SECOND == self._seal(digest, suffix)
        return is_sealed or digest in self._written or not path.stat().st_size


def _swap(draft: Path, target: Path) -> Path | None:
    """Move the draft to the target's place, and return where the earlier file went, if there was one."""
    if not target.exists():
        os.replace(draft, target)
        return None
    endings = chain(["_kept"], (f"_kept_{number}" for number in count(2)))
    names = (target.with_stem(target.stem + ending) for ending in endings)
    spare = next(name for name in names if not os.path.lexists(name))
    keep_mode(target, draft)
    try:
        os.link(target, spare)  # so the target is never absent, whenever the process is killed
    except OSError:  # some drives have no links
        shutil.copyfile(target, spare)
    try:
        os.replace(draft, target)
    except OSError:
        spare.unlink()
        raise
    return spare


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")
