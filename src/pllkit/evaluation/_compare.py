"""Runs several methods on the same splits and seeds."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_array, has_fit_parameter
from tqdm.auto import tqdm

from pllkit import metrics
from pllkit._backend import to_numpy
from pllkit._checks import check_choice, check_count, check_number, check_shape, first_few
from pllkit.candidates import CandidateSet
from pllkit.estimator import PartialLabelClassifier
from pllkit.estimator._inputs import TABLE
from pllkit.estimator._options import SETTINGS
from pllkit.estimator._targets import Targets, class_places, read_targets, read_votes
from pllkit.evaluation._comparison import Comparison
from pllkit.evaluation._store import Record, Store, fingerprint
from pllkit.methods import names as method_names

Probs = NDArray[np.float64]
SELECTIONS = ("covering_rate", "approximated_accuracy", "oracle")


@dataclass(frozen=True)
class Part:
    """Some rows of the data. ``truth`` is -1 where it is unknown."""

    features: Any
    candidates: CandidateSet
    truth: NDArray[np.intp]
    votes: NDArray[Any] | None

    def take(self, rows: NDArray[np.intp]) -> "Part":
        votes = None if self.votes is None else self.votes[rows]
        return Part(self.features[rows], self.candidates.take(rows), self.truth[rows], votes)

    def accuracy(self, probs: Probs) -> float | None:
        known = self.truth >= 0
        return float((probs.argmax(1) == self.truth)[known].mean()) if known.any() else None

    def calibration_error(self, probs: Probs) -> float | None:
        known = self.truth >= 0
        return metrics.expected_calibration_error(probs[known], self.truth[known]) if known.any() else None

    def rate(self, probs: Probs, selection: str) -> float:
        if selection == "oracle":
            return self.accuracy(probs) or 0.0
        if selection == "covering_rate":
            return metrics.covering_rate(probs, self.candidates)
        return metrics.approximated_accuracy(np.log(probs.clip(1e-300)), self.candidates)

    def fit(self, estimator: Any, seed: int) -> Any:
        model = clone(estimator)
        model.set_params(**{name: seed for name in model.get_params() if name.split("__")[-1] == "random_state"})
        extra = {"votes": self.votes} if self.votes is not None and has_fit_parameter(model, "votes") else {}
        model.fit(self.features, self.candidates, **extra)
        return model

    def predict(self, model: Any) -> Probs:
        probs = np.asarray(model.predict_proba(self.features), np.float64)
        check_shape(f"the result of {type(model).__name__}.predict_proba", probs.shape, self.candidates.shape)
        return probs


def _read_data(features: Any, candidates: Any, truth: Any, votes: Any) -> Part:
    if features is None:
        raise ValueError("features is None, but a method needs features to learn from.")
    table = check_array(features, input_name="features", **TABLE)
    targets = read_targets(candidates, table.shape[0])
    sets = CandidateSet(targets.mask, targets.classes.tolist() if targets.classes.dtype.kind in "UO" else None)
    ids = np.full(len(sets), -1) if truth is None else _read_truth(truth, targets)
    return Part(table, sets, ids, None if votes is None else read_votes(votes, targets.mask))


def _read_truth(truth: Any, targets: Targets) -> NDArray[np.intp]:
    labels, num_rows = to_numpy(truth), len(targets.mask)
    if labels.shape != (num_rows,):
        raise ValueError(f"truth has shape {list(labels.shape)}, expected one label for each of the {num_rows} rows.")
    places = {-1: -1} | class_places(targets.classes)
    unknown = [label for label in labels.tolist() if label not in places]
    if unknown:
        raise ValueError(
            f"truth has unknown classes {first_few(list(dict.fromkeys(unknown)))}; the classes are"
            f" {first_few(targets.classes, 10)}, and -1 marks a row whose true label is not known."
        )
    return np.array([places[label] for label in labels.tolist()], np.intp)


def _read_methods(methods: Any) -> dict[str, Any]:
    if not isinstance(methods, Mapping):
        names = [methods] if isinstance(methods, str) or not isinstance(methods, Iterable) else list(methods)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("methods must list names; give estimators in a dict, such as {'mine': estimator}.")
        if len(set(names)) < len(names):
            raise ValueError(f"methods names a method twice: {first_few(names, 30)}.")
        methods = {name: name for name in names}
    if not methods or not all(isinstance(label, str) for label in methods):
        raise ValueError(f"methods must have one or more names, all text, got {list(methods)}.")
    return dict(methods)


def _alternatives(method: Any, epochs: int | None) -> dict[str, Any]:
    """The estimators among which the selection rule chooses, each under a short description."""
    if isinstance(method, str):
        check_choice("each method", method, ["auto", *method_names()])
        if method == "auto":
            return {"auto": PartialLabelClassifier(epochs=epochs)}
        return {
            str(setting): PartialLabelClassifier(
                method, model=setting.kind, input_noise=setting.input_noise, epochs=epochs
            )
            for setting in SETTINGS
        }
    estimators = list(method) if isinstance(method, (list, tuple)) else [method]
    if not estimators or not all(hasattr(one, "get_params") and hasattr(one, "predict_proba") for one in estimators):
        raise TypeError(f"a method must be a name, or estimators with predict_proba, got {method!r:.80}.")
    return {f"{place}: {' '.join(repr(one).split())}": one for place, one in enumerate(estimators)}


def _select(alternatives: dict[str, Any], train: Part, selection: str, seed: int) -> tuple[str, Any]:
    """Return the fitted alternative whose held-out predictions of the training rows are best by the rule."""
    if len(alternatives) == 1:
        ((name, estimator),) = alternatives.items()
        return name, train.fit(estimator, seed)
    if all(isinstance(estimator, PartialLabelClassifier) for estimator in alternatives.values()):
        models = ((name, train.fit(estimator, seed)) for name, estimator in alternatives.items())
        return max(models, key=lambda pair: train.rate(pair[1].held_out_probs_, selection))
    rows = np.arange(len(train.candidates))  # already shuffled
    inner, held = train.take(rows[rows % 5 > 0]), train.take(rows[::5])
    name = max(alternatives, key=lambda name: held.rate(held.predict(inner.fit(alternatives[name], seed)), selection))
    return name, train.fit(alternatives[name], seed)


def compare(
    features: Any,
    candidates: Any,
    methods: Iterable[str] | Mapping[str, Any] = ("auto", "proden", "cc"),
    *,
    truth: Any = None,
    votes: Any = None,
    splits: int = 10,
    test_size: float = 0.2,
    selection: str = "covering_rate",
    epochs: int | None = None,
    seed: int = 0,
    store: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Comparison:
    """Train each method on the same random splits with the same seeds, and score it on the rows left out.

    Args:
        features: An array, DataFrame or sparse matrix, ``[N, D]``.
        candidates: A :class:`~pllkit.CandidateSet`, or another form that the estimator takes.
        methods: Names for ``method=`` of :class:`~pllkit.estimator.PartialLabelClassifier`, or a dict from your own
            names to such a name, an estimator, or a list of estimators to select from. An estimator is fitted on a
            ``CandidateSet``, and its ``random_state`` is replaced. The others are tested against the first.
        truth: The true class of each row, by name or id, with -1 where unknown. The table then shows accuracy in place
            of the covering rate. No method sees them.
        votes: How many votes each class got, ``[N, K]``, for the estimators that take them.
        splits: The number of splits. More splits extend the earlier ones.
        test_size: The share of the rows that a split tests on.
        selection: How a method's setting is chosen, on held-out training rows: by ``"covering_rate"``, by
            ``"approximated_accuracy"``, or by their true labels with ``"oracle"``.
        epochs: One budget for the methods given by name.
        seed: Of the splits and the models.
        store: A JSON file that keeps each finished run. A later call with the same data and settings reuses them.
            It does not notice a change in code.
        progress: Show a progress bar on standard error.

    Example:
        >>> from sklearn.datasets import make_blobs
        >>> from pllkit.corruption import flip
        >>> x, y = make_blobs(200, centers=3, cluster_std=0.3, random_state=1)
        >>> result = compare(x, flip(y, 3, flip_rate=0.3, seed=0), ["proden", "cc"], truth=y, splits=2, epochs=20)
        >>> result.to_frame()[["method", "mean"]]
           method  mean
        0  proden   1.0
        1      cc   1.0
    """
    check_choice("selection", selection, SELECTIONS)
    splits, seed = check_count("splits", splits), check_count("seed", seed, 0)
    test_size = check_number("test_size", test_size, 0, 1, "()")
    epochs = None if epochs is None else check_count("epochs", epochs)
    methods = _read_methods(methods)
    alternatives = {label: _alternatives(method, epochs) for label, method in methods.items()}
    data = _read_data(features, candidates, truth, votes)
    if selection == "oracle" and truth is None:
        raise ValueError("selection='oracle' chooses by true labels; pass truth=, or use 'covering_rate'.")
    num_rows = len(data.candidates)
    cut = round(test_size * num_rows)
    if not 1 <= cut <= num_rows - 2:
        raise ValueError(
            f"test_size={test_size} of {num_rows} rows leaves {cut} to test and {num_rows - cut} to train."
        )

    def shuffle(split: int) -> tuple[NDArray[np.intp], int]:
        rng = np.random.default_rng([seed, split])
        return rng.permutation(num_rows), int(rng.integers(2**31))

    if truth is not None and any((data.truth[shuffle(split)[0][:cut]] < 0).all() for split in range(splits)):
        raise ValueError(
            f"truth is known for {(data.truth >= 0).sum()} of {num_rows} rows, so some split has none to test on;"
            " leave truth out to compare by covering rate."
        )
    shared = fingerprint([data.features, data.candidates.to_numpy(), data.truth, data.votes, cut, selection, seed])
    finished, records = Store(store), []
    with tqdm(total=splits * len(methods), desc="comparing", unit="run", leave=False, disable=not progress) as bar:
        for split in range(splits):
            order, model_seed = shuffle(split)
            test, train = data.take(order[:cut]), data.take(order[cut:])
            for label, method in methods.items():
                key = fingerprint([shared, split, label, method, epochs if isinstance(method, str) else None])
                if key not in finished.records:
                    start = time.process_time()
                    chosen, model = _select(alternatives[label], train, selection, model_seed)
                    finished.add(key, _score(label, split, chosen, model, train, test, time.process_time() - start))
                records.append(asdict(finished.records[key]))
                bar.update()
    runs = pd.DataFrame(records).dropna(axis=1, how="all")
    return Comparison(runs, "covering_rate" if truth is None else "accuracy", selection, cut / num_rows)


def _score(label: str, split: int, chosen: str, model: Any, train: Part, test: Part, seconds: float) -> Record:
    probs = test.predict(model)
    recovered = train.accuracy(model.label_probs_) if hasattr(model, "label_probs_") else None
    scores = test.rate(probs, "covering_rate"), test.accuracy(probs), test.calibration_error(probs), recovered
    return Record(label, split, chosen, *scores, seconds)
