"""Keeps state equal across the processes of a ``torch.distributed`` job. Imports torch only inside one."""

import math
import sys
import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from pllkit._backend import Array

_HOST_GROUPS: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


def in_distributed_job() -> bool:
    dist = sys.modules.get("torch.distributed")
    return dist is not None and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


def _job_timeout() -> timedelta | None:
    """The timeout that the job was started with, or None if this torch does not tell. It has no public way to ask."""
    import torch.distributed as dist

    world: Any = dist.group.WORLD
    try:
        timeout: timedelta = world._get_backend(world._device_types[0]).options._timeout
    except (AttributeError, IndexError, RuntimeError):
        return None
    return timeout


def _host_group() -> Any:
    """A group that carries CPU tensors. Under NCCL that takes a gloo group beside it, made on first use."""
    import torch.distributed as dist

    if "cpu:" in dist.get_backend_config():
        return None
    if dist.group.WORLD not in _HOST_GROUPS:
        _HOST_GROUPS[dist.group.WORLD] = dist.new_group(backend="gloo", timeout=_job_timeout())
    return _HOST_GROUPS[dist.group.WORLD]


def _all_gather(tensor: Array) -> list[Array]:
    import torch
    import torch.distributed as dist

    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor, group=_host_group() if tensor.is_cpu else None)
    return parts


def largest_of_ranks(number: int) -> int:
    import torch

    return max(int(part) for part in _all_gather(torch.tensor([number])))


def gather_rows(columns: Sequence[Array]) -> list[Array]:
    """Join every rank's rows, in rank order. The tensors share their first dimension, which may differ by rank.

    Row counts travel between hosts, so no GPU is waited for. The rows travel as one block of bytes.
    """
    import torch

    count = len(columns[0])
    counts = [int(part) for part in _all_gather(torch.tensor([count]))]
    if not any(counts):
        return list(columns)
    widths = [math.prod(column.shape[1:]) * column.element_size() for column in columns]
    block = columns[0].new_zeros((max(counts), sum(widths)), dtype=torch.uint8)
    if count:
        for part, column in zip(block[:count].split(widths, 1), columns, strict=True):
            part.copy_(column.new_empty(column.numel()).copy_(column.reshape(-1)).view(torch.uint8).view(count, -1))
    joined: Array = torch.cat([part[:size] for part, size in zip(_all_gather(block), counts, strict=True)])
    return [
        part.flatten().clone().view(column.dtype).view(-1, *column.shape[1:])
        for part, column in zip(joined.split(widths, 1), columns, strict=True)
    ]


class Synced:
    """Something whose writes reach every rank.

    It follows the protocol of ``torch.distributed.algorithms.Join``, for ranks with different numbers of batches.
    """

    sync: bool

    def _syncing(self) -> bool:
        return self.sync and in_distributed_job()

    def _gather(self, *columns: Array) -> Sequence[Array]:
        if not self._syncing():
            return columns
        if hasattr(self, "_join_config"):
            from torch.distributed.algorithms.join import Join

            Join.notify_join_context(self)  # type: ignore[arg-type]
        return gather_rows(columns)

    def _write_nothing(self) -> None:
        """Take part in one exchange, with no rows of our own."""

    def join_hook(self, **options: Any) -> Any:
        """:meta private:"""
        from torch.distributed.algorithms.join import JoinHook

        owner = self

        class Shadow(JoinHook):
            def main_hook(self) -> None:
                config = vars(owner).pop("_join_config")  # a rank that has finished must not announce itself
                try:
                    owner._write_nothing()
                finally:
                    vars(owner)["_join_config"] = config

        return Shadow()

    @property
    def join_device(self) -> Any:
        """:meta private:"""
        import torch

        return torch.device("cpu" if _host_group() is None else "cuda")

    @property
    def join_process_group(self) -> Any:
        """:meta private:"""
        import torch.distributed as dist

        return dist.group.WORLD
