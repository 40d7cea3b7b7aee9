"""Candidate label sets, and the votes, ranks or scores behind them."""

from pllkit.candidates._annotations import Annotations, Entries
from pllkit.candidates._set import CandidateSet

__all__ = ["Annotations", "CandidateSet", "Entries"]
