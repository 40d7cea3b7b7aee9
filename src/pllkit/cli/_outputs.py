"""Writes the commands' files, so that none costs another, and none costs anything that a person typed.

A file is replaced only if it is byte for byte as pllkit wrote it, what it was made from is still there, and the new one
has all its answers. To tell that, the cache keeps a receipt for each output. Any other file is kept beside the new one.
"""

import filecmp
import json
import os
import shutil
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

from pllkit._machine import cache_folder
from pllkit._storage import file_digest
from pllkit._writing import check_output_path, exit_on_sigterm


def report_path(options: Namespace) -> Path | None:
    return None if options.report is None else check_output_path(options.report, options.file, (".html", ".htm"))


def model_path(options: Namespace) -> Path | None:
    if options.save_model is None:
        return None
    path = check_output_path(options.save_model, options.file, (Path(options.save_model).suffix.lower(),))
    if any(path.resolve() == Path(other).expanduser().resolve() for other in (options.output, options.report) if other):
        raise ValueError(f"--save-model {options.save_model} is another output's name too; give each its own.")
    return path


class Outputs:
    """The files of one command, which are made from the file ``source`` and hold these ``answers``, one a row.

    Attributes:
        kept: The earlier files that were kept, by the name that each had.
    """

    def __init__(self, source: str, answers: Iterable[Any] = ()) -> None:
        self.source = Path(source).expanduser().resolve()
        given = (f"{row} {answer}" for row, answer in enumerate(answers) if answer is not None)
        self.receipt = {
            "source": str(self.source),
            "stamp": _stamp(self.source),
            "answers": [sha256(answer.encode(errors="replace")).hexdigest()[:12] for answer in given],
        }
        self.kept: dict[str, str] = {}

    def write(self, path: Any, writer: Callable[[Any], Any]) -> Any:
        """Call ``writer(path)``, which writes whole or not at all, and return its result."""
        target, spare = Path(path).expanduser(), None
        try:
            if target.is_file() and target.stat().st_size and not self._may_replace(target):
                names = (target.with_stem(f"{target.stem}_kept{f'_{n}' * (n > 1)}") for n in count(1))
                shutil.copy2(target, spare := next(name for name in names if not os.path.lexists(name)))
            result = writer(path)
        except BaseException:
            if spare and spare.exists() and (spare.stat().st_size < target.stat().st_size or _equal(spare, target)):
                spare.unlink()
            raise
        if spare and _equal(spare, target):
            spare.unlink()
        elif spare:
            self.kept[str(path)] = str(spare)
        with suppress(OSError, RuntimeError):  # without a cache, every earlier file is kept
            (receipt := _receipt_of(target)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            receipt.write_text(json.dumps(self.receipt))
        return result

    def write_all(self, writers: Mapping[Any, Callable[[Any], Any]]) -> dict[Any, Any]:
        """Write each file whose path is not ``None``, and return the results. A failure waits until all were tried."""
        results, failures = {}, {}
        with exit_on_sigterm():
            for path in filter(None, writers):
                try:
                    results[path] = self.write(path, writers[path])
                except (OSError, ValueError) as error:
                    failures[path] = error
        if failures:
            reasons = [f"{path} was not written: {_reason(error)}." for path, error in failures.items()]
            done = [f"Wrote {' and '.join(map(str, results))}."] if results else []
            raise OSError(" ".join(reasons + done + self.lines())) from next(iter(failures.values()))
        return results

    def lines(self) -> list[str]:
        return [
            f"The earlier {path} may hold what somebody typed, and was kept as {spare}"
            for path, spare in self.kept.items()
        ]

    def _may_replace(self, target: Path) -> bool:
        with suppress(OSError, RuntimeError, ValueError, LookupError):
            old = json.loads(_receipt_of(target).read_text())
            is_there = Path(old["source"]) == self.source or _stamp(Path(old["source"])) == old["stamp"]
            return is_there and set(old["answers"]) <= set(self.receipt["answers"])
        return False


def _receipt_of(path: Path) -> Path:
    return cache_folder() / "written" / file_digest(path).hex()


def _stamp(path: Path) -> str:
    return f"{path.stat().st_size} {path.stat().st_mtime_ns}"


def _equal(first: Path, second: Path) -> bool:
    return filecmp.cmp(first, second, shallow=False)


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")
