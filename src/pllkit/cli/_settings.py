"""A review sheet remembers the flags that made it, so that the next round needs none."""

import json
from argparse import Namespace
from typing import Any

import numpy as np

from pllkit import io
from pllkit._storage import check_version
from pllkit.cli._arguments import READER_ARGUMENTS, TOLD_ARGUMENTS
from pllkit.cli._hints import as_words, command, flags_for

_VERSION = 2  # of review sheets; those of version 1 have no settings
SPELLING = ("delimiter", "encoding", "sheet")  # the sheet that we write may differ from the input in these
# No flag that names a file to write, since a sheet passes through other people's hands.
_REMEMBERED = (
    *(name for name in READER_ARGUMENTS if name not in (*SPELLING, "class_axis")),
    *TOLD_ARGUMENTS,
    "encoder",
    "groups",
    "seed",
)


def to_cell(options: Namespace, data: io.Data) -> str:
    given = {name: getattr(options, name) for name in _REMEMBERED if getattr(options, name) is not None}
    sets = data.candidates
    if len(np.unique(sets._rows.ids)) < sets.num_classes:  # an answer may name a class that no cell of the sheet does
        given.setdefault("classes", list(map(str, sets.classes)))
    return json.dumps({"version": _VERSION, **given}, ensure_ascii=False)


def restore(options: Namespace, file: str, **spelling: Any) -> list[str]:
    """Fill in, from the settings in ``file``, each flag that was not given. Return a note on those, if any."""
    cells = set(io.read_column(file, io.SETTINGS, **spelling)) - {""}
    if not cells:
        return []
    source = f"the column {io.SETTINGS!r} of {file}"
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
    if not restored:
        return []
    return [f"The sheet remembers {command(as_words(_as_flags(restored)))}"]


def _as_flags(settings: dict[str, Any]) -> dict[str, Any]:
    shown = dict(settings)
    for name, value in settings.items():
        if name == "parents" or value == []:
            shown[name] = True
        elif name == "where":
            shown[name] = tuple(value)
    return flags_for(shown)
