"""A module whose state follows ``.to(device)`` and checkpoints, but not casts or DDP's broadcasts."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from pllkit._stored import upgrade_module
from pllkit.nn._checkpoints import Entry, Versioned, check_entries
from pllkit.nn._stores import Store


def target_device(convert: Callable[[Tensor], Tensor], current: torch.device) -> torch.device:
    """Where the function that ``Module._apply`` hands round would move a tensor."""
    return convert(torch.empty(0, device=current)).device


class Stateful(Versioned):
    """Owns the :class:`Store` objects among its attributes.

    They are not buffers: ``half()`` would round those, and DistributedDataParallel would overwrite them with
    rank 0's on every forward pass. A checkpoint of them is checked whole before any of it is loaded.
    """

    def _stores(self) -> dict[str, Store]:
        return {name.lstrip("_"): value for name, value in vars(self).items() if isinstance(value, Store)}

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Make each checkpoint key a path of attributes, as ``torch.distributed.checkpoint`` expects."""
            try:
                return super().__getattr__(name)
            except AttributeError:
                if name not in self._stores():
                    raise
                return SimpleNamespace(**self._stores()[name].saved())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for store in self._stores().values():
            store.move(target_device(fn, store.device))
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _entries(self) -> dict[str, Entry]:
        """Each saved tensor and the range of its values, by checkpoint key."""
        return {
            f"{name}.{part}": Entry(tensor, store.bounds(part))
            for name, store in self._stores().items()
            for part, tensor in store.saved().items()
        }

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + key: entry.tensor.clone() for key, entry in self._entries().items()})

    def _kept_keys(self) -> list[str]:
        return list(self._entries())

    def _load_kept(self, source: str, given: dict[str, Any], version: int, assign: bool) -> None:
        entries = self._entries()
        given = upgrade_module(version, given, {key: entry.tensor for key, entry in entries.items()})
        check_entries(source, given, entries)
        self._check_meaning(source, given)
        for name, store in self._stores().items():
            store.load(source, {part: given[f"{name}.{part}"] for part in store.saved()}, assign)

    def _check_meaning(self, source: str, given: dict[str, Tensor]) -> None:
        """Refuse a checkpoint that has the right keys, shapes and bounds, and still cannot be this module's."""
