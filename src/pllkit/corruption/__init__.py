"""Make candidate sets from clean labels, as the papers' benchmarks do.

Each generator takes integer ``labels`` of shape ``[N]`` and a ``seed`` (an int or a ``numpy.random.Generator``),
touches no global random state, and returns a :class:`~pllkit.CandidateSet`. ``a | b`` mixes kinds of noise.
None holds a dense ``N x K`` table. :func:`long_tailed` comes before them: it returns the rows to keep.
"""

from pllkit.corruption._dependent import class_dependent, hierarchical, instance_dependent
from pllkit.corruption._long_tail import long_tailed
from pllkit.corruption._random import flip, uniform, unreliable

__all__ = ["class_dependent", "flip", "hierarchical", "instance_dependent", "long_tailed", "uniform", "unreliable"]
