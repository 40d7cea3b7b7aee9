"""Reads features and candidate sets from people's own files, and writes their rows back with results."""

from pllkit._extras import needs_extra

with needs_extra("pllkit.io"):
    from pllkit.io._data import Data
    from pllkit.io._read import read
    from pllkit.io._write import write

__all__ = ["Data", "read", "write"]
