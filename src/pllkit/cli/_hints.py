"""Spells the command that a user should run next, for their shell."""

import csv
import io
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def resolve_command(file: str, flags: Mapping[str, Any], output: Path) -> str:
    """A flag whose value is ``None`` or ``False`` is left out, and ``True`` gives the flag alone.

    A tuple repeats the flag for each of its values.
    """
    path = str(Path(file).expanduser())
    if path.startswith("-"):  # it would be taken for a flag
        path = os.path.join(os.curdir, path)
    return command(["pllkit", "resolve", path, *as_words({**flags, "-o": output})])


def flags_for(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that stand for keyword arguments. ``False`` becomes ``--no-name``."""
    flags: dict[str, Any] = {}
    for name, value in arguments.items():
        flag = name.replace("_", "-")
        if value is False:
            flags[f"--no-{flag}"] = True
        else:
            flags[f"--{flag}"] = value
    return flags


def as_words(flags: Mapping[str, Any]) -> list[str]:
    words = []
    for flag, value in flags.items():
        if isinstance(value, tuple):
            words += [word for one in value for word in as_words({flag: one})]
        elif value is True:
            words.append(flag)
        elif value is not None and value is not False:
            text = _as_one_word(value) if isinstance(value, list) else str(value)
            text = {"\t": r"\t", "\n": r"\n"}.get(text, text)
            if text.startswith("-"):
                words.append(f"{flag}={text}")
            else:
                words += [flag, text]
    return words


def command(words: Sequence[str]) -> str:
    if os.name == "nt":
        return subprocess.list2cmdline(words)
    return shlex.join(words)


def next_name(file: str) -> Path:
    """The first of ``name_2``, ``name_3``, ... that comes after ``file`` and is not taken."""
    path = Path(file).expanduser()
    stem = path.stem
    number = 1
    if numbered := re.fullmatch(r"(.+)_([1-9]\d?)", stem):
        stem = numbered[1]
        number = int(numbered[2])
    while os.path.lexists(path):
        number += 1
        path = path.with_stem(f"{stem}_{number}")
    return path


def _as_one_word(names: Sequence[str]) -> str:
    if len(names) == 1 and "," not in names[0]:
        return names[0]
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(names)
    return text.getvalue()
