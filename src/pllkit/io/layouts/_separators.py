"""Cells in which a mark parts the names, and the commas that may instead belong to a name."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pllkit._checks import first_few
from pllkit.candidates import Ints
from pllkit.io._headers import spelling_key
from pllkit.io._limits import MAX_CLASSES
from pllkit.io._request import WHOLE, ContentError, Request
from pllkit.io._table import Place, marks_in
from pllkit.io.layouts._picks import Picks, encode, split_on

_STRAY = " \t\r\n;|,"
_COMMA_IN_BRACKETS = r"[(\[][^,()\[\]]+,[^()\[\]]*[)\]]"
_PIECE = re.compile(r"(?:\([^,()\[\]][^()\[\]]*\)|\[[^,()\[\]][^()\[\]]*\]|[^,])+")
_INNER_HASH = re.compile(r"(?<=[^\s#])#(?=[^\s#])")
_RARE_SEPARATORS = (";", "|", ",", "/", "+", "&", " or ", " ")


def split_at_commas(text: str) -> list[str]:
    """Split at the commas that are not within brackets.

    >>> split_at_commas("Shape,Bark (rough, not smooth)")
    ['Shape', 'Bark (rough, not smooth)']
    """
    return _PIECE.findall(text)


def _split_on_commas(cells: Any, numbers: Ints) -> Picks:
    if not marks_in(cells, "([") or not pc.any(pc.match_substring_regex(cells, _COMMA_IN_BRACKETS)).as_py():
        return split_on(cells, numbers, ",")
    lists = list(map(split_at_commas, cells.to_pylist()))
    names = pa.array([name for row in lists for name in row], pa.large_string())
    return encode(names, np.repeat(numbers, list(map(len, lists))))


def _split_on_hashes(picks: Picks, request: Request) -> Picks:
    """doccano parts names by ``#``. It is taken so where the parts recur, which those of ``C#`` and ``#1`` do not."""
    if not any("#" in spelling for spelling in picks.spellings):
        return picks
    known = set(map(spelling_key, request.classes or ()))
    groups = [[name] if spelling_key(name) in known else _INNER_HASH.split(name) for name in picks.spellings]
    known = known or {spelling_key(group[0]) for group in groups if len(group) == 1}
    joined = [group for group in groups if len(group) > 1]
    known |= {spelling_key(group[0]) for group in joined}
    if known.isdisjoint(spelling_key(name) for group in joined for name in group[1:]):
        return picks
    request.notes.append(
        f"Names were split at '#', as in {'#'.join(joined[0])!r:.60}; pass separator= if it is not so."
    )
    return picks.regroup(groups)


def _warn_of_rare_separators(picks: Picks, request: Request) -> None:
    """Several names that are made of other names show a separator that has to be asked for."""
    if request.classes or len(picks.spellings) > MAX_CLASSES:
        return
    names = set(map(spelling_key, picks.spellings))
    for mark in _RARE_SEPARATORS:
        joined = sorted(name for name in names if mark in name and names.issuperset(map(str.strip, name.split(mark))))
        if len(joined) > 1:
            request.warn(
                f"The names {first_few(joined)} were read as classes of their own. If they list several classes, pass"
                f" separator={mark!r}."
            )
            return


def split_plain(cells: Any, numbers: Ints, place: Place, request: Request) -> Picks:
    if request.separator is not None:
        picks = split_on(cells, numbers, request.separator)
        if request.separator == WHOLE:
            _warn_of_rare_separators(picks, request)
        return picks
    present = marks_in(cells, ";|\n\r,")
    if len(present) > 1:  # one at the end of a cell does not show which separator is in use
        cells = pc.ascii_trim(cells, _STRAY)
        present = marks_in(cells, ";|\n\r,")
    strong = [mark for mark in present if mark != ","]
    if not strong and not any("," in str(name) for name in request.classes or ()):
        picks = _split_on_commas(cells, numbers)
        if len(picks.rows) > len(numbers):
            return picks
        _warn_of_rare_separators(picks, request)
        return _split_on_hashes(picks, request)
    for mark in strong[1:]:
        cells = pc.replace_substring(cells, mark, strong[0])
    picks = split_on(cells, numbers, strong[0] if strong else ";")
    picks = picks._replace(spellings=[spelling.strip(_STRAY) for spelling in picks.spellings])
    return _settle_commas(picks, place, request) if "," in present else picks


def _settle_commas(picks: Picks, place: Place, request: Request) -> Picks:
    """Beside another separator, a comma belongs to a name unless every piece between the commas is a class."""
    alone = [spelling for spelling in picks.spellings if "," not in spelling]
    known = {_comma_key(str(name)): str(name) for name in request.classes or alone if name != ""}
    beside_others = np.bincount(picks.codes, np.bincount(picks.rows)[picks.rows] > 1, len(picks.spellings)) > 0
    commas_in_names = any(flag and "," in name for flag, name in zip(beside_others, picks.spellings, strict=True))
    longest = 1 + max((name.count(",") for name in known), default=0)
    groups, example = [], None
    for code, spelling in enumerate(picks.spellings):
        group = _known_runs(spelling, known, longest) if "," in spelling else None
        if group and len(group) > 1 and not request.classes:
            example = example or f"{spelling!r:.60}"
        unsure = "," in spelling and not (group or request.classes or commas_in_names)
        if unsure and any(_comma_key(piece) in known for piece in spelling.split(",")):
            raise ContentError(
                f"{place(picks.first_row(code))} holds {spelling!r:.60}, while other cells use another separator."
                " If it is one name, pass separator= with that other one; if not, pass classes=."
            )
        groups.append(group or [spelling])
    if example:
        request.warn(
            f"Separators are mixed, so cells were also split at commas, as in {example}. If the commas belong to the"
            " names, pass separator=."
        )
    return picks.regroup(groups)


def _comma_key(name: str) -> str:
    return ",".join(map(spelling_key, name.split(",")))


def _known_runs(text: str, known: dict[str, str], longest: int) -> list[str] | None:
    """Cut text at commas into known names, the longest first. ``None`` if some part is unknown."""
    pieces = [piece for piece in text.split(",") if piece.strip()]
    names, start = [], 0
    while start < len(pieces):
        ends = range(min(start + longest, len(pieces)), start, -1)
        end = next((end for end in ends if _comma_key(",".join(pieces[start:end])) in known), None)
        if end is None:
            return None
        names.append(pieces[start] if end == start + 1 else known[_comma_key(",".join(pieces[start:end]))])
        start = end
    return names
