"""The units of work in a comparison. Each trains on one split, in any process, and returns its scores."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from pllkit._checks import check_shape
from pllkit.estimator import DivergedError, Options, PartialLabelClassifier, fit_method
from pllkit.evaluation._search import describe
from pllkit.evaluation._splits import DataSet, Part, Probs, Split
from pllkit.evaluation._store import Record


@dataclass(frozen=True)
class Choice:
    """Fits estimators, and scores the one whose held-out predictions of the training rows are best by the rule."""

    estimators: Mapping[str, Any]
    """Each under a short description."""
    selection: str

    def run(self, label: str, data: DataSet, number: int) -> Record:
        split, start = data.split(number), time.process_time()
        chosen, model = self._select(split)
        seconds = time.process_time() - start
        recovered = None
        if hasattr(model, "label_probs_"):
            recovered = split.train.accuracy(_by_class_id(model.label_probs_, model, split))
        scores = _scores(split.test, _predict(model, split.test, split))
        return Record(label, number, chosen, *scores, recovered, seconds)

    def _select(self, split: Split) -> tuple[str, Any]:
        train, estimators = split.train, self.estimators
        if len(estimators) == 1:
            ((name, estimator),) = estimators.items()
            return name, _fit(estimator, train, split.seed)
        if all(isinstance(estimator, PartialLabelClassifier) for estimator in estimators.values()):
            models = ((name, _fit(estimator, train, split.seed)) for name, estimator in estimators.items())
            return max(models, key=lambda pair: self._rate_held_out(pair[1], split))
        rows = np.arange(len(train))
        inner, held = train.take(rows[rows % 5 > 0]), train.take(rows[::5])

        def rate(name: str) -> float:
            model = _fit(estimators[name], inner, split.seed)
            return held.rate(_predict(model, held, split), self.selection)

        name = max(estimators, key=rate)
        return name, _fit(estimators[name], train, split.seed)

    def _rate_held_out(self, model: Any, split: Split) -> float:
        return split.train.rate(_by_class_id(model.held_out_probs_, model, split), self.selection)


@dataclass(frozen=True)
class Draw:
    """Trains one network with one setting of a search, and scores its best checkpoint."""

    options: Options
    validation_rows: int
    selection: str

    def run(self, label: str, data: DataSet, number: int) -> Record:
        (train, test, seed, _), start = data.split(number), time.process_time()
        held, others = np.split(np.arange(len(train)), [self.validation_rows])
        validation, chosen = train.take(held), describe(self.options)

        def rate(log_probs: torch.Tensor) -> float:
            return validation.rate(log_probs.double().exp().numpy(), self.selection)

        rule = None if self.selection == "oracle" else rate  # as in PLENCH, true labels never stop a run early
        try:
            mask = np.asarray(train.candidates)
            fit = fit_method(train.features, mask, self.options, seed, lambda: None, [(others, held)], rule)
        except DivergedError:
            return Record(label, number, chosen, None, None, None, None, time.process_time() - start)
        seconds = time.process_time() - start
        scores = _scores(test, np.exp(fit.predictor(test.features)))
        return Record(label, number, chosen, *scores, None, seconds, rate(fit.held_out[held]))


def _fit(estimator: Any, part: Part, seed: int) -> Any:
    model = clone(estimator)
    model.set_params(**{name: seed for name in model.get_params() if name.split("__")[-1] == "random_state"})
    if part.annotations is not None and isinstance(model, PartialLabelClassifier):
        model.fit(part.features, part.annotations)
    elif has_fit_parameter(model, "annotations"):
        model.fit(part.features, part.candidates, annotations=part.annotations)
    else:
        model.fit(part.features, part.candidates)
    return model


def _predict(model: Any, part: Part, split: Split) -> Probs:
    probs = np.asarray(model.predict_proba(part.features), np.float64)
    check_shape(f"the result of {type(model).__name__}.predict_proba", probs.shape, (len(part), split.num_classes))
    return _by_class_id(probs, model, split)


def _by_class_id(probs: Probs, model: Any, split: Split) -> Probs:
    """A model that knows the classes by name has its columns in the order of its ``classes_``."""
    assert split.train.candidates is not None
    names = split.train.candidates.classes or ()
    columns = {name: column for column, name in enumerate(getattr(model, "classes_", ()))}
    if not names or columns.keys() != set(names):
        return probs
    return probs[:, [columns[name] for name in names]]


def _scores(test: Part, probs: Probs) -> tuple[float | None, float | None, float | None]:
    return test.covering_rate(probs), test.accuracy(probs), test.calibration_error(probs)
