"""Candidate label sets."""

from pllkit.candidates._set import CandidateSet

__all__ = ["CandidateSet"]
