"""Turns a missing optional dependency into advice on what to install."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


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


def on_first_use(package: str, feature: str, modules: Mapping[str, str], extra: str = "tools") -> Callable[[str], Any]:
    """A package's ``__getattr__``, which imports each name from its private module only once it is asked for."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with needs_extra(feature, extra):
            return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find
