"""Upgrades what earlier releases stored, one function a format. Only loading calls it."""

from pllkit._stored.encoders import as_in_recipe_1, upgrade_encoder
from pllkit._stored.states import upgrade_label_updater, upgrade_module, upgrade_own_keys

__all__ = ["as_in_recipe_1", "upgrade_encoder", "upgrade_label_updater", "upgrade_module", "upgrade_own_keys"]
