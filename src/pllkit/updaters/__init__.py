"""Objects that rewrite candidate sets between epochs. They need NumPy alone, and take any array type."""

from pllkit.updaters._base import UpdateReport
from pllkit.updaters._fredis import FredisUpdater
from pllkit.updaters._irnet import IrnetUpdater
from pllkit.updaters._pop import PopUpdater

__all__ = ["FredisUpdater", "IrnetUpdater", "PopUpdater", "UpdateReport"]
