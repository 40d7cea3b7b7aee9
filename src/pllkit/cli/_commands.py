"""Each command returns its result as text and as JSON values."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from pllkit import io
from pllkit.cli import _compare
from pllkit.cli._predict import predict
from pllkit.cli._propose import run as propose
from pllkit.cli._reading import encode, has_features, no_features_error, read_labels
from pllkit.cli._resolve import inspect, resolve

__all__ = ["compare", "inspect", "predict", "propose", "resolve"]


def compare(options: Namespace) -> tuple[str, dict[str, Any]]:
    if options.checked is not None:
        raise ValueError("compare trains on the candidates alone; pass such a column as --truth, to score with.")
    return _compare.run(options, _read_with_features)


def _read_with_features(options: Namespace) -> io.Data:
    data = read_labels(options)
    if not has_features(data):
        raise no_features_error(options, "compare")
    return replace(data, features=np.asarray(encode(options, data).features))
