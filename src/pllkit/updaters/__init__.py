"""Objects that rewrite candidate sets or soft labels between epochs. They take any array type."""

from pllkit.updaters._base import UpdateReport
from pllkit.updaters._fredis import FredisUpdater
from pllkit.updaters._irnet import IrnetUpdater
from pllkit.updaters._label import LabelReport, LabelUpdater
from pllkit.updaters._pop import PopUpdater
from pllkit.updaters._protocol import PADDING, Observer

__all__ = ["FredisUpdater", "IrnetUpdater", "LabelReport", "LabelUpdater", "PopUpdater", "UpdateReport"]
