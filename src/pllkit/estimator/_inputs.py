"""Checks on the estimator's inputs, and how they reach a network of the user's own."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import torch
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from pllkit._backend import to_numpy
from pllkit._machine import device_exists
from pllkit.labels import FeatureScaler, Scale

TABLE = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
_IMAGES = {"allow_nd": True, "dtype": "numeric"}


def input_checks(inputs: Any, images: object) -> dict[str, Any]:
    """The arguments with which scikit-learn should validate a table or, if ``images`` is set, an array of images."""
    first = inputs[0] if isinstance(inputs, list | tuple) and inputs else None
    dimensions = getattr(inputs, "ndim", 2) if first is None else np.ndim(first) + 1
    if dimensions <= 2:
        return TABLE
    if images is None or images is False:
        raise ValueError(
            f"the inputs have {dimensions} dimensions, but the built-in models take a table [N, D]. Flatten them, or"
            " name a method and pass a network= that takes images."
        )
    return _IMAGES


def usable_device(device: Any) -> torch.device:
    """A stored model may name a device that this machine lacks."""
    return torch.device(device if device is not None and device_exists(device) else "cpu")


def on_the_host(inputs: Any) -> Any:
    """A tensor on any device as an array. Anything else stays as it is."""
    return to_numpy(inputs) if isinstance(inputs, Tensor) else inputs


def host_by_default() -> AbstractContextManager[Any]:
    """Undo ``torch.set_default_device``, since the estimator says where each tensor goes that is not for the host."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


@dataclass(frozen=True)
class Images:
    """Passes images on as they are, in float32. Bytes are divided by 255."""

    shape: tuple[int, ...]

    def __call__(self, images: Any) -> Tensor:
        if images.shape[1:] != self.shape:
            raise ValueError(f"X has rows of shape {list(images.shape[1:])}, but the model takes {list(self.shape)}.")
        inputs = torch.from_numpy(np.array(images, np.float32))
        return inputs.div_(255) if images.dtype == np.uint8 else inputs


class Standardised:
    """Gives each column mean 0 and deviation 1, and a missing value the mean. The table keeps its width."""

    def __init__(self, table: Any) -> None:
        self.scaler = StandardScaler().set_output(transform="default")
        with np.errstate(invalid="ignore", divide="ignore"):  # a column may be empty
            self.scaler.fit(_dense(table))

    def __call__(self, table: Any) -> Tensor:
        return torch.from_numpy(np.nan_to_num(self.scaler.transform(_dense(table))).astype(np.float32))


@dataclass(frozen=True)
class Scaled:
    """One of the forms that the built-in networks read."""

    scaler: FeatureScaler
    scale: Scale

    def __call__(self, table: Any) -> Tensor:
        return torch.from_numpy(self.scaler(table)[self.scale])


def _dense(table: Any) -> Any:
    return table.toarray() if scipy.sparse.issparse(table) else table
