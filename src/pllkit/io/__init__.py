"""Reads features and candidate sets from people's own files, and writes their rows back with results.

A file becomes a table (``formats/``), the table one long table of labels (``_layouts``), and that becomes
``Annotations`` (``_long``). ``_assemble`` leads the way. The reader guesses only where one reading alone fits.
"""

from pllkit._extras import needs_extra

with needs_extra("pllkit.io"):
    from pllkit.io._answers import (
        answers_in as answers_in,
        marks_in as marks_in,
        no_class_answers as no_class_answers,
        row_keys as row_keys,
        with_answers as with_answers,
        with_answers_of as with_answers_of,
    )
    from pllkit.io._data import Data, Rows as Rows
    from pllkit.io._journal import Change as Change, Journal as Journal
    from pllkit.io._names import spelling_key as spelling_key
    from pllkit.io._read import read
    from pllkit.io._rows import read_column as read_column, read_parents as read_parents, read_rows as read_rows
    from pllkit.io._sheet import MARKS as MARKS, SETTINGS as SETTINGS, WRITTEN as WRITTEN, answers_of as answers_of
    from pllkit.io._write import write
    from pllkit.io.formats import IMAGE as IMAGE, photos_in as photos_in

__all__ = ["Data", "read", "write"]
