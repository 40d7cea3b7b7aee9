"""The states of modules and updaters."""

import warnings
from collections.abc import Mapping
from typing import Any

from pllkit._checks import first_few

_LONG_AGO = 10**6
_NEW_IN_3 = {"least_rate.values": 0, "mean_size.values": 0, "passes.values": _LONG_AGO, "updates": _LONG_AGO}


def upgrade_label_updater(version: int, stored: Mapping[str, Any], fresh: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 of ``LabelUpdater`` left out all that follows from the arguments, which a ``fresh`` one has."""
    return {**fresh, **stored} if version == 1 else dict(stored)


def upgrade_module(version: int, stored: Mapping[str, Any], held: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the keys that a module's state lacked at its ``version``. ``held`` has the module's present tensors."""
    added: dict[str, Any] = {}
    if version < 2:  # a sparse table's number of classes
        added |= {key: tensor for key, tensor in held.items() if key.endswith(".num_classes")}
    if version < 3:  # what was not kept then starts from nothing, but a warm-up counts as over
        added |= {key: held[key].new_full((), value, device="cpu") for key, value in _NEW_IN_3.items() if key in held}
    return added | dict(stored)


def upgrade_own_keys(source: str, version: int | None, missing: list[str]) -> list[str]:
    """Return which of the ``missing`` parameters and buffers of a user's subclass a state should have had."""
    if version != 1 or not missing:
        return missing
    problem = f"{source} lacks {first_few(missing)}, which pllkit did not save in format version 1."
    warnings.warn(f"{problem} They keep their present values.", stacklevel=3)
    return []
