"""Which of the first rows of a sheet or a CSV file are its header."""

import statistics
from collections.abc import Sequence

from pllkit._checks import first_few
from pllkit.io._cells import spell
from pllkit.io._errors import ContentError
from pllkit.io._names import MISSING, bare, holds_wanted, value_key
from pllkit.io._numbers import is_number
from pllkit.io._table import HEAD_ROWS, Table

_MOST_HEADERS = 3  # below the first


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The place of the header among the first rows, below any title or export details."""
    counts = [sum(1 for cell in row if cell.strip()) for row in rows]
    if not any(counts):
        raise ContentError("it is empty.")
    # A header is as full as the usual row, but for an unnamed index. A title is not, unless there is one column.
    usual = statistics.median_high(filter(None, counts))
    full = [place for place, row in enumerate(rows) if counts[place] and counts[place] + (not row[0].strip()) >= usual]
    last = len(rows) if wanted else full[0] + 1 + 5 * (usual == 1)  # further down, a usual name is a value
    named = [place for place, row in enumerate(rows[:last]) if holds_wanted(row, wanted)]
    return max(named, key=lambda place: counts[place] + (not rows[place][0].strip()), default=full[0])


def below_the_headers(table: Table) -> Table:
    """Skip first rows without numbers, in which two cells stand over a number, repeat the name or hold an object."""
    names = list(map(str, table.frame.columns))
    if any(is_number(name) and not name.strip().isdecimal() for name in names[:HEAD_ROWS]) and len(table):
        numbers_below = [is_number(spell(cell)) for cell in table.frame.iloc[0]]
        if numbers_below == list(map(is_number, names)):
            raise ContentError(f"the first row, {first_few(names, 12)}, looks like data. Add a header.")
    count = 0
    while count < min(_MOST_HEADERS, len(table) - 2) and len(names) < HEAD_ROWS:
        cells = list(map(spell, table.frame.iloc[count]))
        lower = list(map(spell, table.frame.iloc[-1]))
        if any(map(is_number, cells)) or sum(map(_is_like_a_name, cells, names, lower)) < 2:
            break
        where = table.place(count).capitalize()
        table.notes.warn(f"{where} was skipped as a further header: {first_few(cells, 4):.200}.")
        count += 1
    return table.take(range(count, len(table))) if count else table


def _is_like_a_name(cell: str, name: str, lower: str) -> bool:
    if value_key(cell) in MISSING:
        return False
    return is_number(lower) or bare(cell) == bare(name) or (cell.startswith("{") and not lower.startswith("{"))
