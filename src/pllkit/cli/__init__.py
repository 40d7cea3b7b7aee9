"""The ``pllkit`` command."""

from pllkit.cli._main import main

__all__ = ["main"]
