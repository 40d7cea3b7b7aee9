"""Turns a missing optional dependency into advice on what to install."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(feature: str, extra: str = "tools") -> Iterator[None]:
    """Wrap the imports of a part of pllkit whose dependencies come with an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "pllkit").partition(".")[0] == "pllkit":
            raise
        raise ModuleNotFoundError(
            f"{feature} needs {error.name}, which comes with the '{extra}' extra."
            f' In a clone of pllkit, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
