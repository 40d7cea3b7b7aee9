"""Learning from candidate label sets."""

from pllkit.candidates import CandidateSet

__version__ = "0.1.0"
__all__ = ["CandidateSet"]
