"""What this machine offers: its memory and its devices."""

import contextlib
import math
import os
import sys
from pathlib import Path
from typing import Any

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """The least of the machine's memory, the container's and the process's own limit, in bytes, as far as known."""
    limits = [math.inf]
    if sys.platform != "win32":
        import resource

        limits += [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def free_memory() -> float:
    """Bytes that this process can still take, as far as the system tells."""
    try:
        kilobytes = Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]
    except (OSError, IndexError):
        return memory_limit()
    return min(1024 * int(kilobytes), memory_limit())


def device_exists(device: Any) -> bool:
    import torch

    try:
        torch.empty(0, device=device)
    except (AssertionError, ImportError, RuntimeError, TypeError):  # torch's choice depends on how it was built
        return False
    return True


def check_device(device: Any) -> None:
    if device is not None and not device_exists(device):
        raise ValueError(f"device must be one that torch can use on this machine, got {device!r}.")


def cache_folder() -> Path:
    if chosen := os.environ.get("PLLKIT_CACHE"):
        return Path(chosen).expanduser()
    variable, usual = {"win32": ("LOCALAPPDATA", "~/AppData/Local"), "darwin": ("", "~/Library/Caches")}.get(
        sys.platform, ("XDG_CACHE_HOME", "~/.cache")
    )
    return Path(os.environ.get(variable) or usual).expanduser() / "pllkit"
