"""A module whose state follows ``.to(device)`` and checkpoints, but not casts or DDP's broadcasts."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Self

from pllkit._checks import first_few
from pllkit._storage import check_version
from pllkit.nn._stores import Store

_VERSION = 1


def target_device(convert: Callable[[Tensor], Tensor], current: torch.device) -> torch.device:
    """Where the function that ``Module._apply`` hands round would move a tensor."""
    return convert(torch.empty(0, device=current)).device


def stamp_version(destination: dict[str, Any], prefix: str) -> None:
    destination[f"{prefix}format_version"] = torch.tensor(_VERSION)


def check_checkpoint(
    module: torch.nn.Module,
    given: dict[str, Any],
    entries: Mapping[str, tuple[Any, tuple[float, float] | None]],
    prefix: str,
) -> None:
    """Refuse a checkpoint unless it has just the keys of ``entries``, with their shapes and within their bounds."""
    source = f"the checkpoint of {type(module).__name__}"
    version = given.pop(f"{prefix}format_version", None)
    check_version(source, version.tolist() if isinstance(version, Tensor) else version, _VERSION)
    if given.keys() != entries.keys():
        raise ValueError(
            f"{source} lacks {first_few(sorted(entries.keys() - given.keys()))} and has no use for"
            f" {first_few(sorted(given.keys() - entries.keys()))}; it is damaged, or from another method or settings."
        )
    for key, (tensor, bounds) in entries.items():
        value = given[key]
        if not isinstance(tensor, Tensor):
            continue
        if not isinstance(value, Tensor) or value.is_floating_point() != tensor.is_floating_point():
            raise ValueError(f"{source} is damaged: {key} is not a tensor like {tensor.dtype}.")
        if value.shape != tensor.shape:
            raise ValueError(
                f"{source} is of another size: {key} has shape {list(value.shape)}, expected"
                f" {list(tensor.shape)}. It was saved for other data or other settings."
            )
        low, high = bounds or (-math.inf, math.inf)
        if value.numel() and not value.is_meta and not (low <= value.min().item() and value.max().item() <= high):
            raise ValueError(f"{source} is damaged: {key} holds NaN or values outside [{low:g}, {high:g}].")


class Stateful(torch.nn.Module):
    """Owns the :class:`Store` objects among its attributes.

    They are not buffers: ``half()`` would round those, and DistributedDataParallel would overwrite them with
    rank 0's on every forward pass. A checkpoint is checked whole before any of it is loaded.
    """

    def _stores(self) -> dict[str, Store]:
        return {name.lstrip("_"): value for name, value in vars(self).items() if isinstance(value, Store)}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for store in self._stores().values():
            store.move(target_device(fn, store.device))
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _entries(self, prefix: str) -> dict[str, tuple[Tensor, tuple[float, float]]]:
        """Each saved tensor and the range of its values, by checkpoint key."""
        return {
            f"{prefix}{name}.{part}": (tensor, store.bounds(part))
            for name, store in self._stores().items()
            for part, tensor in store.saved().items()
        }

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        entries = self._entries(prefix)
        if entries:
            stamp_version(destination, prefix)
            destination.update({key: tensor.clone() for key, (tensor, _) in entries.items()})

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        entries = self._entries(prefix)
        given = [key for key in state_dict if key.startswith(prefix)]
        if not entries:
            unexpected_keys.extend(given)
        elif not given:  # weights alone, which strict=False allows
            missing_keys.extend([f"{prefix}format_version", *entries])
        else:
            check_checkpoint(self, {key: state_dict[key] for key in given}, entries, prefix)
            with torch.no_grad():
                for key, (tensor, _) in entries.items():
                    tensor.copy_(state_dict[key])
