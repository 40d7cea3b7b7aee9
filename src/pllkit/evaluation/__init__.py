"""Resolving labels, comparing methods fairly, and plots."""

from typing import TYPE_CHECKING

from pllkit._extras import needs_extra, on_first_use

with needs_extra("pllkit.evaluation"):
    from pllkit.evaluation._audit import Audit, audit, can_resolve, describe
    from pllkit.evaluation._figures import Changes, records
    from pllkit.evaluation._resolve import Resolution, label_columns, probability_columns, resolve, resolve_with
    from pllkit.evaluation._review import most_contested
    from pllkit.evaluation._rows import as_given
    from pllkit.labels import Verdict

if TYPE_CHECKING:
    from pllkit.evaluation._compare import compare
    from pllkit.evaluation._comparison import Comparison
    from pllkit.evaluation._plots import plot_ambiguity, plot_reliability, plot_thresholds
    from pllkit.evaluation._search import Search
else:  # these need torch, scikit-learn or matplotlib
    _MODULES = {"compare": "_compare", "Comparison": "_comparison", "Search": "_search"}
    _MODULES |= dict.fromkeys(["plot_ambiguity", "plot_reliability", "plot_thresholds"], "_plots")
    __getattr__ = on_first_use(__name__, "pllkit.evaluation", _MODULES)

__all__ = [
    "Audit",
    "Changes",
    "Comparison",
    "Resolution",
    "Search",
    "Verdict",
    "audit",
    "compare",
    "plot_ambiguity",
    "plot_reliability",
    "plot_thresholds",
    "resolve",
]
