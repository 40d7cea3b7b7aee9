"""Candidate label sets, and the votes, ranks or scores behind them."""

from pllkit.candidates._annotations import Annotations, Entries, Kind
from pllkit.candidates._parse import Classes, Name, SortedNames, as_list, known_classes, parse_mask
from pllkit.candidates._rows import Ints, Rows, id_type
from pllkit.candidates._set import CandidateSet, OnEmpty

__all__ = ["Annotations", "CandidateSet", "Entries"]
