"""Stamps a module's checkpoints with a version, and checks them before they are loaded."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pllkit._checks import first_few
from pllkit._storage import check_version
from pllkit._stored import upgrade_own_keys

_VERSION = 3


class Entry(NamedTuple):
    """What a module holds under a key, and the range of sound values there."""

    tensor: Any
    bounds: tuple[float, float] = (-math.inf, math.inf)


def check_entries(source: str, given: Mapping[str, Any], entries: Mapping[str, Entry]) -> None:
    """Refuse a checkpoint unless it has just the keys of ``entries``, with their shapes and within their bounds."""
    if given.keys() != entries.keys():
        raise ValueError(
            f"{source} lacks {first_few(sorted(entries.keys() - given.keys()))} and has no use for"
            f" {first_few(sorted(given.keys() - entries.keys()))}; it is damaged, or from another method or settings."
        )
    for key, (tensor, (low, high)) in entries.items():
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
        if not value.numel() or value.is_meta or (low <= value.min().item() and value.max().item() <= high):
            continue
        if low == high:
            raise ValueError(f"{source} is of another size: {key} is {value.item()}, expected {low}.")
        raise ValueError(f"{source} is damaged: {key} holds NaN or values outside [{low:g}, {high:g}].")


class Versioned(torch.nn.Module):
    """A module that loads some keys of its checkpoint itself, and leaves to torch whatever a subclass adds."""

    @property
    def format_version(self) -> Tensor:
        """:meta private:"""
        return torch.tensor(_VERSION, device="cpu")

    def _kept_keys(self) -> list[str]:
        """The keys that ``_load_kept`` takes, without a prefix."""
        raise NotImplementedError

    def _load_kept(self, source: str, given: dict[str, Any], version: int, assign: bool) -> None:
        raise NotImplementedError

    def _own_keys(self) -> list[str]:
        """The keys of a subclass's parameters, buffers and extra state."""
        own: dict[str, Any] = {}
        super()._save_to_state_dict(own, "", keep_vars=True)
        return list(own)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        if self._kept_keys() or self._own_keys():
            destination[f"{prefix}format_version"] = self.format_version
        super()._save_to_state_dict(destination, prefix, keep_vars)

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
        source, kept, own = f"the checkpoint of {type(self).__name__}", self._kept_keys(), self._own_keys()
        given = {key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)}
        for_torch = {
            key: given.pop(key)
            for key in list(given)
            if key not in kept and (key in own or key.partition(".")[0] in self._modules)
        }
        version: Any = None if kept else 1  # version 1 left a module with no state unstamped
        if "format_version" in given and (kept or own):
            stamp = given.pop("format_version")
            version = stamp.tolist() if isinstance(stamp, Tensor) else stamp
            check_version(source, version, _VERSION)
        if not kept:
            for_torch |= given  # which reports them as unexpected
        elif not given and version is None:  # weights alone, which strict=False allows
            missing_keys.extend(prefix + key for key in ["format_version", *kept])
        else:
            check_version(source, version, _VERSION)
            self._load_kept(source, given, version, local_metadata.get("assign_to_params_buffers", False))

        missing: list[str] = []
        for_torch = {prefix + key: value for key, value in for_torch.items()}
        super()._load_from_state_dict(for_torch, prefix, local_metadata, strict, missing, unexpected_keys, error_msgs)
        missing_keys.extend(upgrade_own_keys(source, version, missing))
