"""The file of a saved model: arrays and JSON. Opening it runs no code, since it can name only the classes below."""

import dataclasses
import os
from typing import Any

import numpy as np

from pllkit._storage import Arrays, atomic_write, read_archive, write_archive
from pllkit.estimator._predictors import NetworkModel, ScaledPredictor, SharesPredictor
from pllkit.labels import CentreModel, Ensemble, FeatureScaler, Kernel, KernelModel, NeighbourModel

_KIND = "pllkit model"
_VERSION = 3
_PARTS: dict[str, type] = {
    "scaled": ScaledPredictor,
    "scaler": FeatureScaler,
    "ensemble": Ensemble,
    "ridge": KernelModel,
    "kernel": Kernel,
    "centres": CentreModel,
    "neighbours": NeighbourModel,
    "networks": NetworkModel,
    "shares": SharesPredictor,
}


def _fields(part: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(part)]


def _flatten(value: Any, arrays: Arrays) -> Any:
    """Return JSON values, in which every object has one key that says what it is. Arrays go to ``arrays``."""
    if isinstance(value, np.ndarray):
        twins = (name for name, kept in arrays.items() if kept.dtype == value.dtype and np.array_equal(kept, value))
        name = next(twins, f"array{len(arrays)}")  # several models hold the training rows
        arrays[name] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_flatten(item, arrays) for item in value]
    kinds = (kind for kind, part in _PARTS.items() if type(value) is part)
    if kind := next(kinds, getattr(value, "saved_as", None)):  # a part from an earlier release says what it is
        return {kind: {name: _flatten(getattr(value, name), arrays) for name in _fields(value)}}
    if isinstance(value, np.generic):
        return _flatten(value.item(), arrays)
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"this model holds a {type(value).__name__}, which cannot be saved as arrays and JSON. A network of your own"
        " is code. Pickle it, or fit a built-in model."
    )


def _rebuild(value: Any, arrays: Arrays, parts: dict[str, type]) -> Any:
    if isinstance(value, list):
        return [_rebuild(item, arrays, parts) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "tensor"):  # earlier versions told the two apart
        return arrays[content]
    if kind == "dict":
        return {key: _rebuild(item, arrays, parts) for key, item in content.items()}
    return parts[kind](**{name: _rebuild(item, arrays, parts) for name, item in content.items()})


def write_model(path: str | os.PathLike[str], contents: dict[str, Any]) -> None:
    arrays: Arrays = {}
    header = {"contents": _flatten(contents, arrays)}
    with atomic_write(path) as file:
        write_archive(file, _KIND, _VERSION, header, arrays)


def read_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    from pllkit._stored.estimator import ForestModel, upgrade_saved

    with open(path, "rb") as file:
        header, arrays = read_archive(file, os.fspath(path), _KIND, _VERSION)
    try:
        contents = _rebuild(header["contents"], arrays, _PARTS | {ForestModel.saved_as: ForestModel})
        return upgrade_saved(dict(contents), header["version"])
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{os.fspath(path)} is damaged or is not a saved {_KIND} ({error!r}).") from error
