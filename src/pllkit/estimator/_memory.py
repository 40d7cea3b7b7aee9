"""Refuses a job that cannot fit in memory, before it starts."""

import contextlib
import math
import os
import sys
from pathlib import Path

_GIGABYTE = 1e9
_TABLES, _VOTE_TABLES = 2, 8  # of float32: those of the result, and those that the model of annotators works with
_WORKING_BYTES = 0.5e9  # the sample and the blocks
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """The job needs more memory than there is."""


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


def check_fits(num_rows: int, num_classes: int, *, copies: int = 1, vote_pairs: int = 0) -> None:
    """``copies`` is how many results are held at once, and ``vote_pairs`` counts the annotators' classes."""
    per_class = 4 * (_TABLES * copies * num_rows + (vote_pairs and _VOTE_TABLES * (vote_pairs + num_classes)))
    needed, limit = per_class * num_classes + _WORKING_BYTES, memory_limit()
    if needed > limit:
        raise TooLargeError(
            f"{num_rows:,} rows of {num_classes:,} classes need about {needed / _GIGABYTE:,.1f} GB of memory, and there"
            f" are {limit / _GIGABYTE:,.1f} GB. Fit on a sample of the rows and predict the others, merge rare classes,"
            " or train a network with pllkit.nn, whose losses need no table of rows by classes."
        )
