"""The data of a comparison, and its training and test parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from pllkit import metrics
from pllkit._backend import to_numpy
from pllkit._checks import first_few
from pllkit.candidates import Annotations, CandidateSet
from pllkit.estimator import SetsWithClasses, input_checks, on_the_host, read_targets
from pllkit.labels import class_places

Probs = NDArray[np.float64]
ARGUMENTS = ("features", "candidates", "truth", "test_features", "test_candidates", "test_truth")


@dataclass(frozen=True)
class Part:
    """Some rows of the data. ``truth`` is -1 where it is unknown. A test part may have no candidates."""

    features: Any
    candidates: CandidateSet | None
    truth: NDArray[np.intp]
    annotations: Annotations | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: NDArray[np.intp]) -> "Part":
        return Part(
            self.features[rows],
            None if self.candidates is None else self.candidates.take(rows),
            self.truth[rows],
            None if self.annotations is None else self.annotations.take(rows),
        )

    @property
    def has_truth(self) -> bool:
        return bool((self.truth >= 0).any())

    def accuracy(self, probs: Probs) -> float | None:
        return float((probs.argmax(1) == self.truth)[self.truth >= 0].mean()) if self.has_truth else None

    def covering_rate(self, probs: Probs) -> float | None:
        return None if self.candidates is None else metrics.covering_rate(probs, self.candidates)

    def calibration_error(self, probs: Probs) -> float | None:
        known = self.truth >= 0
        return metrics.expected_calibration_error(probs[known], self.truth[known]) if self.has_truth else None

    def rate(self, probs: Probs, selection: str) -> float:
        if selection == "oracle":
            return self.accuracy(probs) or 0.0
        if selection == "covering_rate":
            return self.covering_rate(probs) or 0.0
        return metrics.approximated_accuracy(np.log(probs.clip(1e-300)), self.candidates)


class Split(NamedTuple):
    train: Part
    """Its rows are shuffled."""
    test: Part
    seed: int
    """Of the models."""
    num_classes: int


@dataclass(frozen=True)
class DataSet:
    """Either ``test`` is fixed, or each split tests on ``cut`` random rows."""

    rows: Part
    test: Part | None
    cut: int
    seed: int
    num_classes: int
    scored_by_truth: bool

    def __sizeof__(self) -> int:
        """Roughly. joblib sends an argument to a Dask cluster only once if it is large, and else with every run."""
        return 8 * int(self.rows.features.size)

    def shuffle(self, number: int) -> tuple[NDArray[np.intp], int]:
        """The order of the rows in a split, with the test rows first, and the seed of its models."""
        rng = np.random.default_rng([self.seed, number])
        return rng.permutation(len(self.rows)), int(rng.integers(2**31))

    def split(self, number: int) -> Split:
        order, seed = self.shuffle(number)
        test = self.rows.take(order[: self.cut]) if self.test is None else self.test
        return Split(self.rows.take(order[self.cut :]), test, seed, self.num_classes)


def arguments_of(data: Any) -> dict[str, Any]:
    """Read one of several data sets: a dict of ``compare``'s arguments, or the result of ``io.read``."""
    if isinstance(data, Mapping):
        if unknown := [name for name in data if name not in ARGUMENTS]:
            raise ValueError(f"a data set has the keys {unknown}, but may have only {list(ARGUMENTS)}.")
        return dict(data)
    if not hasattr(data, "candidates") or not hasattr(data, "features"):
        raise TypeError(
            f"a data set must be the result of pllkit.io.read, or a dict with the keys {list(ARGUMENTS)}, got"
            f" {type(data).__name__}."
        )
    arguments = {name: getattr(data, name, None) for name in ARGUMENTS}
    if getattr(data, "annotations", None) is not None:
        arguments["candidates"] = data.annotations
    if arguments["test_truth"] is None:  # nothing to score the file's test part by
        arguments["test_features"] = None
    return arguments


def read_data_set(given: Mapping[str, Any], test_size: float, splits: int, seed: int, *, images: bool) -> DataSet:
    """Check the arguments of one data set. With ``images``, its features need not be a table."""
    features, candidates, truth, test_features, test_candidates, test_truth = map(given.get, ARGUMENTS)
    if features is None:
        raise ValueError("features is None, but a method needs features to learn from.")
    if candidates is None:
        raise ValueError("candidates is None; give the candidate sets of the rows of features.")
    inputs = check_array(on_the_host(features), input_name="features", **input_checks(features, images))
    annotations = candidates if isinstance(candidates, Annotations) else None
    targets = read_targets(candidates, inputs.shape[0])
    num_rows, num_classes = targets.mask.shape
    sets = CandidateSet(targets.mask, targets.classes.tolist() if targets.classes.dtype.kind in "UO" else None)
    rows = Part(inputs, sets, _read_truth("truth", truth, targets, num_rows), annotations)

    if test_features is not None:
        test = _read_test(rows, targets, _in_order_of(features, test_features), test_candidates, test_truth, images)
        return DataSet(rows, test, 0, seed, num_classes, test.has_truth)
    if test_truth is not None or test_candidates is not None:
        raise ValueError("test_truth and test_candidates describe the rows of test_features, which is None.")
    cut = round(test_size * num_rows)
    if not 1 <= cut <= num_rows - 2:
        raise ValueError(
            f"test_size={test_size} of {num_rows} rows leaves {cut} to test and {num_rows - cut} to train."
        )
    data = DataSet(rows, None, cut, seed, num_classes, truth is not None)
    if truth is not None and any((rows.truth[data.shuffle(split)[0][:cut]] < 0).all() for split in range(splits)):
        raise ValueError(
            f"truth is known for {(rows.truth >= 0).sum()} of {num_rows} rows, so some split has none to test on;"
            " leave truth out to compare by covering rate."
        )
    return data


def _in_order_of(features: Any, test_features: Any) -> Any:
    """Match the columns of two DataFrames by name."""
    ours, theirs = (list(getattr(table, "columns", ())) for table in (features, test_features))
    if not (ours and theirs) or ours == theirs:
        return test_features
    if absent := [name for name in ours if name not in theirs]:
        raise ValueError(f"test_features lacks the columns {first_few(absent)}; give it those of features.")
    return test_features[ours]


def _read_test(rows: Part, targets: SetsWithClasses, features: Any, candidates: Any, truth: Any, images: bool) -> Part:
    inputs = check_array(on_the_host(features), input_name="test_features", **input_checks(features, images))
    if inputs.shape[1:] != rows.features.shape[1:]:
        raise ValueError(
            f"test_features has rows of shape {list(inputs.shape[1:])}, but those of features have"
            f" {list(rows.features.shape[1:])}."
        )
    test = Part(inputs, None, _read_truth("test_truth", truth, targets, inputs.shape[0]))
    if candidates is not None:
        return replace(test, candidates=CandidateSet(read_targets(candidates, len(test)).aligned(targets.classes)))
    if not test.has_truth:
        raise ValueError("test_features has no labels to be scored by; pass test_truth or test_candidates.")
    return test


def _read_truth(name: str, truth: Any, targets: SetsWithClasses, num_rows: int) -> NDArray[np.intp]:
    if truth is None:
        return np.full(num_rows, -1)
    labels = to_numpy(truth)
    if labels.shape != (num_rows,):
        raise ValueError(f"{name} has shape {list(labels.shape)}, expected one label for each of the {num_rows} rows.")
    places = {-1: -1} | class_places(targets.classes)
    unknown = [label for label in labels.tolist() if label not in places]
    if unknown:
        raise ValueError(
            f"{name} has unknown classes {first_few(list(dict.fromkeys(unknown)))}; the classes are"
            f" {first_few(targets.classes, 10)}, and -1 marks a row whose true label is not known."
        )
    return np.array([places[label] for label in labels.tolist()], np.intp)
