"""Refuses a job that cannot fit in memory, before it starts."""

from pllkit._machine import memory_limit

_TABLES = 4  # of float32: the belief, the held-out predictions, and two second opinions on single labels
_WORKING_BYTES = 0.5e9  # the sample and the blocks


class TooLargeError(MemoryError, ValueError):
    """The job needs more memory than there is."""


def check_fits(num_rows: int, num_classes: int, *, copies: int = 1) -> None:
    """``copies`` is how many results are held at once."""
    needed = 4 * _TABLES * copies * num_rows * num_classes + _WORKING_BYTES
    limit = memory_limit()
    if needed > limit:
        raise TooLargeError(
            f"{num_rows:,} rows of {num_classes:,} classes need about {needed / 1e9:,.1f} GB of memory, and there"
            f" are {limit / 1e9:,.1f} GB. Fit on a sample of the rows and predict the others, merge rare classes,"
            " or train a network with pllkit.nn, whose losses need no table of rows by classes."
        )
