"""Checks on the estimator's inputs, and how they reach a network of the user's own."""

import sys
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from pllkit._backend import to_numpy
from pllkit.labels import FeatureScaler, Scale, Table, as_dense

TABLE = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
_IMAGES = {"allow_nd": True, "dtype": "numeric"}


def input_checks(inputs: Any, images: object) -> dict[str, Any]:
    """The arguments with which scikit-learn should validate a table or, if ``images`` is set, an array of images."""
    dimensions = getattr(inputs, "ndim", 2)
    if isinstance(inputs, list | tuple) and inputs:
        dimensions = np.ndim(inputs[0]) + 1
    if dimensions <= 2:
        return TABLE
    if images is None or images is False:
        raise ValueError(
            f"the inputs have {dimensions} dimensions, but the built-in models take a table [N, D]. Flatten them, or"
            " name a method and pass a network= that takes images."
        )
    return _IMAGES


def on_the_host(inputs: Any) -> Any:
    """A tensor on any device as an array. Anything else stays as it is."""
    if is_of_torch(inputs, "Tensor"):
        return to_numpy(inputs)
    return inputs


def is_of_torch(value: Any, kind: str) -> bool:
    """Whether it is a ``"Tensor"`` or an ``"nn.Module"``. It is neither if nobody has imported torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, attrgetter(kind)(torch))


@dataclass(frozen=True)
class Images:
    """Passes images on as they are, in float32. Bytes are divided by 255."""

    shape: tuple[int, ...]

    def __call__(self, images: Any) -> Table:
        if images.shape[1:] != self.shape:
            raise ValueError(f"X has rows of shape {list(images.shape[1:])}, but the model takes {list(self.shape)}.")
        inputs = np.array(images, np.float32)
        if images.dtype == np.uint8:
            inputs /= 255
        return inputs


class Standardised:
    """Gives each column mean 0 and deviation 1, and a missing value the mean. The table keeps its width."""

    def __init__(self, table: Any) -> None:
        from sklearn.preprocessing import StandardScaler  # slow to import, and the default model does without

        self.scaler = StandardScaler().set_output(transform="default")
        with np.errstate(invalid="ignore", divide="ignore"):  # a column may be empty
            self.scaler.fit(as_dense(table))

    def __call__(self, table: Any) -> Table:
        return np.asarray(np.nan_to_num(self.scaler.transform(as_dense(table))), np.float32)


@dataclass(frozen=True)
class Scaled:
    """One of the forms that the built-in networks read."""

    scaler: FeatureScaler
    scale: Scale

    def __call__(self, table: Any) -> Table:
        return self.scaler(table)[self.scale]
