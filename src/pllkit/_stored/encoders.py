"""Saved encoders. Their vectors must stay as they were, since a saved model rests on them."""

from collections.abc import Mapping
from typing import Any


def upgrade_encoder(values: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 has neither the names of the model's files, nor its settings, nor a recipe."""
    return {"names": None, "settings": None, "recipe": 1} | dict(values)


def as_in_recipe_1(model: Any, has_modules: bool) -> None:
    """Make a model of sentence-transformers ignore the settings that pllkit 0.2 ignored."""
    import torch

    model.truncate_dim = None
    model.default_prompt_name = None
    for name, module in model.named_children():
        if type(module).__name__ == "Normalize":
            setattr(model, name, torch.nn.Identity())
        module.use_residual = False
    if not has_modules:
        model[1].pooling_mode = "mean"
