"""Candidate label sets, and the votes, ranks or scores behind them."""

from pllkit.candidates._annotations import Annotations, Entries, Kind as Kind
from pllkit.candidates._parse import (
    Classes as Classes,
    Name as Name,
    SortedNames as SortedNames,
    as_list as as_list,
    known_classes as known_classes,
    parse_mask as parse_mask,
)
from pllkit.candidates._rows import Ints as Ints, Rows as Rows, id_type as id_type
from pllkit.candidates._set import CandidateSet, OnEmpty as OnEmpty

__all__ = ["Annotations", "CandidateSet", "Entries"]
