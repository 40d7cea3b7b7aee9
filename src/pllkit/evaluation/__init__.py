"""Resolving labels, comparing methods fairly, and plots."""

from pllkit._extras import needs_extra

with needs_extra("pllkit.evaluation"):
    from pllkit.evaluation._audit import Audit, audit
    from pllkit.evaluation._compare import compare
    from pllkit.evaluation._comparison import Comparison
    from pllkit.evaluation._plots import plot_ambiguity, plot_reliability, plot_thresholds
    from pllkit.evaluation._resolve import Resolution, resolve
    from pllkit.evaluation._search import Search

__all__ = [
    "Audit",
    "Comparison",
    "Resolution",
    "Search",
    "audit",
    "compare",
    "plot_ambiguity",
    "plot_reliability",
    "plot_thresholds",
    "resolve",
]
