"""Reads features and candidate sets from people's own files, and writes their rows back with results."""

from pllkit._extras import needs_extra

with needs_extra("pllkit.io"):
    from pllkit.io._blocks import (
        Block as Block,
        read_blocks as read_blocks,
        read_settings as read_settings,
        write_blocks as write_blocks,
    )
    from pllkit.io._data import Data
    from pllkit.io._headers import spelling_key as spelling_key
    from pllkit.io._read import read
    from pllkit.io._write import free_name as free_name, write
    from pllkit.io.layouts._results import SETTINGS as SETTINGS, answers_of as answers_of

__all__ = ["Data", "read", "write"]
