"""Reads features and candidate sets from people's own files, and writes their rows back with results.

A file becomes a table (``formats/``), the table one long table of labels (``_layouts``), and that becomes
``Annotations`` (``_long``). ``_assemble`` leads the way. The reader guesses only where one reading alone fits.
"""

from pllkit._extras import needs_extra

with needs_extra("pllkit.io"):
    from pllkit.io._answers import answers_in, marks_in, no_class_answers, row_keys, with_answers, with_answers_of
    from pllkit.io._data import Data, Rows
    from pllkit.io._journal import Change, Journal
    from pllkit.io._names import spelling_key
    from pllkit.io._read import read
    from pllkit.io._rows import read_column, read_parents, read_rows
    from pllkit.io._sheet import MARKS, SETTINGS, WRITTEN, answers_of
    from pllkit.io._write import write
    from pllkit.io.formats import IMAGE, photos_in

__all__ = ["Data", "read", "write"]
