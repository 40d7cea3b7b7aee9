"""Cells that list names: split at a separator, printed as a list, or written out in free text."""

import re
from collections.abc import Callable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pllkit._checks import first_few
from pllkit.io._arguments import Layout
from pllkit.io._cells import categorical, printed_list, split_at_commas
from pllkit.io._errors import ContentError
from pllkit.io._long import relabelled, spellings, spread
from pllkit.io._names import spelling_key, value_key
from pllkit.io._table import Table

_SEPARATORS = re.compile(r"[;|\r\n]")
_USUAL_LISTS = [("", ";", ""), ("['", "', '", "']"), ('["', '", "', '"]')]  # how each starts, parts names, and ends
_PLAIN_NAME = r"[\pL\pN_ .-]+"
_RARE_SEPARATORS = ("#", "/", "+", "&", " or ", " ")
_DECORATION = " \t*_`\"'{}.!"
_LEAD = re.compile(r"#+ |\d{1,2}[.)] |[-•] |[*_\"' ]*(final )?(label|class|answer|category|topic|intent)[*_\"' ]*:")


def split_cells(entries: pd.DataFrame, table: Table, layout: Layout) -> pd.DataFrame:
    """Replace each cell by the names that it lists."""
    if layout.free_text:
        return _named_classes(entries, table, layout)
    known = set(map(spelling_key, layout.classes or ()))
    if (listed := _split_at_once(entries, layout)) is not None:
        return listed
    split = _splitter(spellings(entries), table, layout)

    is_from_r = any(re.match(r"c\(\d", cell) for cell in spellings(entries))
    unprinted: set[str] = set()

    def names_in(cell: str) -> list[str]:
        if known and spelling_key(cell) in known:
            return [cell]
        if is_from_r and (run := re.fullmatch(r"(\d{1,4}):(\d{1,4})", cell)):
            return list(map(str, range(int(run[1]), int(run[2]) + 1)))
        if (cell[0] in "[({'\"" or cell[-1] == ")") and (names := printed_list(cell)) is not None:
            return names
        names = split(cell)
        unprinted.update(names)
        return names

    entries = relabelled(entries, names_in, table.place)
    if not known:
        _refuse_compound_names(set(map(spelling_key, unprinted)) - {""}, layout)
    return entries


def _split_at_once(entries: pd.DataFrame, layout: Layout) -> pd.DataFrame | None:
    """Arrow splits a million cells in a moment, if all have one of the usual forms."""
    if layout.separator is not None or any(set(str(name)) & set(";[") for name in layout.classes or ()):
        return None
    cells = pa.array(spellings(entries), pa.large_string())
    for start, separator, end in _USUAL_LISTS:
        pattern = f"^{re.escape(start)}{_PLAIN_NAME}({re.escape(separator)}{_PLAIN_NAME})*{re.escape(end)}$"
        if not pc.all(pc.match_substring_regex(cells, pattern)).as_py():
            continue
        lists = pc.split_pattern(pc.utf8_trim(cells, start + end), separator)
        names = pc.dictionary_encode(lists.flatten())
        distinct = names.dictionary.to_pylist()
        if not (start or layout.classes):
            _refuse_compound_names(set(map(spelling_key, distinct)) - {""}, layout)
        parts = pd.DataFrame({"label": categorical(names.indices.to_numpy(), distinct)})
        return spread(entries, pc.list_parent_indices(lists).to_numpy(), parts)
    return None


def _splitter(cells: list[str], table: Table, layout: Layout) -> Callable[[str], list[str]]:
    """Commas separate names unless another mark does. Beside one, they do if the pieces are classes."""
    if layout.separator is not None:
        return lambda cell: cell.split(layout.separator)
    whole = "|".join(re.escape(str(name)) for name in layout.classes or () if "," in str(name))
    cells = [cell.strip(" ;|,") for cell in cells if cell[0] + cell[-1] not in ("[]", "{}", "''", '""')]
    if not any(map(_SEPARATORS.search, cells)):
        return lambda cell: split_at_commas(cell.strip(";|"), whole)
    if not any("," in cell for cell in cells):
        return _SEPARATORS.split
    known = layout.known or {value_key(name) for cell in cells for name in _SEPARATORS.split(cell)}

    def at_commas(name: str) -> list[str]:
        pieces = list(filter(str.strip, split_at_commas(name, whole)))
        are_known = [value_key(piece) in known for piece in pieces]
        if len(pieces) < 2 or layout.classes:
            return pieces
        if any(are_known) and not all(are_known):
            raise ValueError("while other cells use another separator. Pass separator= with that one, or classes=")
        if all(are_known):
            table.notes.warn("Separators are mixed. If the commas belong to the names, pass separator=.")
        return pieces if all(are_known) else [name]

    return lambda cell: [piece for name in _SEPARATORS.split(cell) for piece in at_commas(name)]


def _refuse_compound_names(names: set[str], layout: Layout) -> None:
    """Names that are made of other names show a separator or a decoration that has to be asked for."""
    for mark in _RARE_SEPARATORS if layout.separator is None else ():
        parts = {name: [part.strip() for part in name.split(mark)] for name in sorted(names) if mark in name}
        enough = any if mark == "#" else all  # doccano's mark is seldom within a name, and not at its end as in C#
        joined = [
            name for name in parts if all(parts[name]) and enough(part in names for part in parts[name][mark == "#" :])
        ]
        if len(joined) > 1 or (joined and mark == "#"):
            readings = {"they list several classes": {"separator": mark}, "not": {"separator": ";"}}
            raise ContentError(f"the names {first_few(joined)} are made of other names.", readings)
    dressed = sorted(name for name in names if name[-1] in ".*" or _LEAD.match(name))
    if dressed := [name for name in dressed if _undecorated(name) in names]:
        raise ContentError(
            f"the names {first_few(dressed)} are other names with some decoration. Pass classes= with the real ones,"
            " and free_text=True if the answers are written out."
        )


def _undecorated(line: str) -> str:
    line = spelling_key(line).lstrip("{ ")
    while lead := _LEAD.match(line):
        line = line[lead.end() :]
    return line.strip(_DECORATION)


def _named_classes(entries: pd.DataFrame, table: Table, layout: Layout) -> pd.DataFrame:
    """Anything beyond the first line may name a class only to rule it out. Ranks go on while the lines are classes."""

    def key(line: str) -> str:
        return re.sub(r"(?<=\w)[\s_\-\u2010\u2011]+", " ", _undecorated(line))

    classes = {key(str(name)): str(name) for name in layout.classes or ()}

    def classes_in(answer: str) -> list[str]:
        found = []
        for line in filter(str.strip, answer.splitlines()):
            if key(line) not in classes:
                break
            found.append(classes[key(line)])
        return found if layout.ranked else found[: len(set(found)) == 1]

    if lost := [answer for answer in spellings(entries) if not classes_in(answer)]:
        table.notes.warn(
            f"Answers whose first line is not a class are no vote: {entries['label'].isin(lost).sum():,} of"
            f" {len(entries):,}, such as {first_few([answer[:60] for answer in lost], 3)}."
        )
    return relabelled(entries, classes_in)
