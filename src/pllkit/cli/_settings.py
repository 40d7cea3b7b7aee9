"""A review sheet remembers the flags that made it, so that the next round needs none."""

import json
from argparse import Namespace
from typing import Any

from pllkit import io
from pllkit._storage import check_version
from pllkit.cli._arguments import READER_ARGUMENTS, TOLD_ARGUMENTS
from pllkit.cli._hints import as_words, command
from pllkit.cli._reading import say

_VERSION = 2  # of review sheets; those of version 1 have no settings
_OF_THE_INPUT_ALONE = ("delimiter", "encoding", "sheet", "class_axis")  # the sheet that we write may differ in these
# No flag that names a file to write, since a sheet passes through other people's hands.
_REMEMBERED = (
    *(name for name in READER_ARGUMENTS if name not in _OF_THE_INPUT_ALONE),
    *TOLD_ARGUMENTS,
    "encoder",
    "groups",
    "seed",
)


def to_cell(options: Namespace) -> str:
    given = {name: getattr(options, name) for name in _REMEMBERED if getattr(options, name) is not None}
    return json.dumps({"version": _VERSION, **given}, ensure_ascii=False)


def restore(options: Namespace) -> None:
    """Fill in, from the settings in ``options.file``, each flag that was not given."""
    spelling = {name: getattr(options, name) for name in ("delimiter", "encoding", "sheet")}
    cells = set(io.read_column(options.file, io.SETTINGS, **spelling)) - {""}
    if not cells:
        return
    source = f"the column {io.SETTINGS!r} of {options.file}"
    try:
        (stored,) = map(json.loads, cells)
        version = stored.pop("version")
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(
            f"{source} was edited, or holds the settings of several sheets. Delete it, and pass the flags yourself."
        ) from None
    check_version(source, version, _VERSION)
    restored = {name: stored[name] for name in _REMEMBERED if name in stored and getattr(options, name) is None}
    vars(options).update(restored)
    if restored:
        say(options, [f"The sheet remembers {command(as_words(_as_flags(restored)))}"])


def _as_flags(settings: dict[str, Any]) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    for name, value in settings.items():
        flag = name.replace("_", "-")
        if name == "parents" or value == []:
            flags[f"--{flag}"] = True
        elif value is False:
            flags[f"--no-{flag}"] = True
        else:
            flags[f"--{flag}"] = tuple(value) if name == "where" else value
    return flags
