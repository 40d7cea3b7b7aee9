"""Finds which of a file's arrays is which, by its name or else by what it holds."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import scipy.sparse

from pllkit._checks import first_few
from pllkit.io._headers import CANDIDATE_NAMES, LABEL_NAMES, TRUTH_NAMES, bare
from pllkit.io._limits import MAX_VALUES, check_limit
from pllkit.io._request import ContentError, parsing
from pllkit.io._table import Unreadable

VOTES = {"votes", "answers", "annotations", "crowdlabels"}
COUNTS = {"votecounts", "counts"}
CANDIDATES = CANDIDATE_NAMES[0] | {"yp", "py", "partialy", "ypartial", "pltarget", "plabel", "candidatemask", "mask"}
FEATURES = {"x", "data", "features", "feature", "feat", "feats", "fea", "embeddings", "inputs", "instances"}
TRUTH = TRUTH_NAMES | LABEL_NAMES | {"labels", "targets", "logitlabels", "gt", "gnd"}
CLASSES = {"classes", "classnames", "labelnames", "targetnames"}

_PARTS = {"train": re.compile(r"^train(ing)?|train(ing)?$"), "test": re.compile(r"^test(ing)?|test(ing)?$")}
_SHORT_PARTS = {
    "train": re.compile(r"^tr[\W_]|[\W_]tr$|(?<=^[xy])tr$"),
    "test": re.compile(r"^te[\W_]|[\W_]te$|(?<=^[xy])te$"),
}
_FOLDS = re.compile(r"idx|index|indices|fold|split|^t[re]$|^val|val$")


def part_and_name(key: str) -> tuple[str, str]:
    """Split ``lost.train_p_target`` into ``("train", "ptarget")``. A key that names no part is of the training part."""
    *structs, last = key.lower().split(".")
    for part, pattern in _PARTS.items():
        if pattern.search(bare(last)):
            return part, pattern.sub("", bare(last), count=1)
        if _SHORT_PARTS[part].search(last):
            return part, bare(_SHORT_PARTS[part].sub("", last, count=1))
    return "test" if any(_PARTS["test"].fullmatch(name) for name in structs) else "train", bare(last)


def is_numeric(array: Any) -> bool:
    return (isinstance(array, np.ndarray) or scipy.sparse.issparse(array)) and array.dtype.kind in "biuf"


def is_matrix(array: Any) -> bool:
    return is_numeric(array) and array.ndim == 2 and min(array.shape) > 1


def is_mask(array: Any) -> bool:
    """Whether a matrix holds only 0/1 or only -1/+1."""
    if not is_matrix(array):
        return False
    values = array.data if scipy.sparse.issparse(array) else array
    rest = values != 1
    return bool(((values == 0) == rest).all() or ((values == -1) == rest).all())


def marks_along(mask: Any, axis: int) -> Any:
    return np.asarray((mask > 0).sum(axis)).ravel()


def is_one_hot(array: Any) -> bool:
    return is_mask(array) and any((marks_along(array, axis) == 1).all() for axis in (0, 1))


class Keys:
    """The arrays of a file that have not been given a role yet."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self.free = dict(arrays)
        self.listing = first_few([f"{key} {list(getattr(value, 'shape', ()))}" for key, value in arrays.items()], 20)
        for key, value in arrays.items():
            if scipy.sparse.issparse(value) and hasattr(value, "check_format"):
                check_limit(f"rows or columns in {key!r}", max(value.shape), MAX_VALUES // 8)
                with parsing(f"a valid sparse matrix in {key!r}"):
                    if (value.indptr[1:] < value.indptr[:-1]).any():  # SciPy skips this if the last one is 0 or less
                        raise ValueError("its pointers are out of order")
                    value.check_format(full_check=True)

    def asked(self, argument: str, name: str) -> str:
        """The key that ``argument`` names, whatever its case, with or without its struct."""
        found = (
            [name]
            if name in self.free
            else [key for key in self.free if f".{key}".lower().endswith(f".{name}".lower())]
        )
        if len(found) != 1:
            problem = "several keys are called" if found else "there is no key"
            raise ContentError(f"{problem} {name!r}; pass {argument}= with one of {self.listing}.")
        return found[0]

    def usual(self, argument: str, names: Collection[str], part: str = "train") -> str | None:
        return self._only(
            argument, [key for key in self.free if part_and_name(key) in {(part, name) for name in names}]
        )

    def fitting(self, argument: str, fits: Callable[[Any], bool]) -> str | None:
        """The one array of the training part that passes a test."""
        keys = [
            key for key in self.free if part_and_name(key)[0] == "train" and not _FOLDS.search(bare(key.split(".")[-1]))
        ]
        return self._only(argument, [key for key in keys if fits(self.free[key])])

    def take(self, key: str) -> Any:
        value = self.free.pop(key)
        if isinstance(value, Unreadable):
            raise ContentError(f"{key!r} {value.reason}.")
        return value

    @staticmethod
    def _only(argument: str, found: list[str]) -> str | None:
        if len(found) > 1:
            settle = f"{argument}= with the right one" if argument != "ignore" else "ignore= with the others"
            raise ContentError(f"the keys {first_few(found)} could each be the same thing; pass {settle}.")
        return found[0] if found else None
