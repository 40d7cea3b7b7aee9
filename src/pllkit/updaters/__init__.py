"""Objects that rewrite candidate sets between epochs. They need NumPy alone, and take any array type."""

from pllkit.updaters._base import UpdateReport
from pllkit.updaters._fredis import FredisUpdater

__all__ = ["FredisUpdater", "UpdateReport"]
