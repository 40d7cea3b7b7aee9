"""Checks on the path of any output, and a clean exit while it is being written."""

import os
import signal
import stat
import sys
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx", ".parquet")


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Let SIGTERM raise ``SystemExit``, so that a draft is removed. A program's own handler stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def check_output_path(
    path: str | os.PathLike[str], source: str | os.PathLike[str] | None, suffixes: Collection[str] = TABLE_SUFFIXES
) -> Path:
    """Refuse a path that cannot be written or that is the input under any name. Cheap, so call it before long work."""
    target = Path(path).expanduser()
    if (
        target.exists()
        and source is not None
        and (read := Path(source).expanduser()).exists()
        and target.samefile(read)
    ):
        raise ValueError(f"{path} is the input file, which is never overwritten; choose another name.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; give the name of a file.")
    if target.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: the name must end in one of {', '.join(suffixes)}.")
    if not target.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist.")
    probe = target.resolve().with_name(f".{uuid.uuid4().hex}.tmp")  # on Windows, tempfile would try names for hours
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise PermissionError(f"cannot write {path}: its folder is not writable ({error.strerror}).") from error
    if target.exists():
        _check_replaceable(path, target.resolve())
    return target


def _check_replaceable(path: str | os.PathLike[str], target: Path) -> None:
    """Replacing a file asks only its folder for leave, so the file's own state is checked here."""
    if not os.access(target, os.W_OK) or not target.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"cannot write {path}: the file is read-only. Choose another name, or allow writing.")
    for program, name in (("Excel", f"~${target.name}"), ("LibreOffice", f".~lock.{target.name}#")):
        if os.path.lexists(target.with_name(name)):
            raise PermissionError(
                f"cannot write {path}: it is open in {program}. Close it, or choose another name. If it is not open,"
                f" delete the hidden file {name} beside it."
            )
    try:
        open(target, "r+b").close()
    except OSError as error:  # Windows locks a file that is open
        raise PermissionError(
            f"cannot write {path}: it may be open in Excel or another program ({error.strerror}). Close it, or choose"
            " another name."
        ) from error
