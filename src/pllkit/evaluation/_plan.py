"""From the methods of a comparison to its trials, each with the key under which the store keeps it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pllkit._checks import check_choice, first_few
from pllkit.estimator import Options, PartialLabelClassifier
from pllkit.evaluation._fingerprint import fingerprint
from pllkit.evaluation._search import Search, draw, validation_count
from pllkit.evaluation._splits import DataSet
from pllkit.evaluation._trials import Choice, Draw
from pllkit.methods import names as method_names


class Planned(NamedTuple):
    data_name: str
    label: str
    split: int
    trial: Choice | Draw
    key: str


def read_methods(methods: Any) -> dict[str, Any]:
    """Each method under its label in the table."""
    if not isinstance(methods, Mapping):
        given = [methods] if isinstance(methods, str) or not isinstance(methods, Iterable) else list(methods)
        if not all(isinstance(method, str | type) for method in given):
            raise TypeError("methods must list names or classes; give others in a dict, such as {'mine': estimator}.")
        labels = [method if isinstance(method, str) else method.__name__ for method in given]
        if len(set(labels)) < len(labels):
            raise ValueError(f"methods names a method twice: {first_few(labels, 50)}.")
        methods = dict(zip(labels, given, strict=True))
    if not methods or not all(isinstance(label, str) for label in methods):
        raise ValueError(f"methods must have one or more names, all text, got {list(methods)}.")
    return dict(methods)


def is_trained_here(method: Any) -> bool:
    """Whether it is a value for the estimator's ``method=``, and not an estimator or a list of them."""
    return isinstance(method, str) or (callable(method) and not hasattr(method, "get_params"))


@dataclass(frozen=True)
class Protocol:
    """What all methods of a comparison share."""

    training: Mapping[str, Any]
    """Arguments for the estimator of each named method."""
    search: Search | None
    selection: str
    splits: int

    def contender(self, method: Any) -> Choice | Options:
        """The estimators to choose among, or the options that a search completes."""
        if not is_trained_here(method):
            given = list(method) if isinstance(method, list | tuple) else [method]
            if not given or not all(map(_is_estimator, given)):
                raise TypeError(
                    f"a method must be a name, the class of a method or a loss, or estimators with predict_proba, got"
                    f" {method!r:.80}."
                )
            described = {f"{place}: {' '.join(repr(one).split())}": one for place, one in enumerate(given)}
            return Choice(described, self.selection)
        if isinstance(method, str):
            check_choice("each method", method, ["auto", *method_names()])
        if method == "auto":
            return Choice({"auto": PartialLabelClassifier()}, self.selection)
        options = Options(method, **self.training)
        if self.search is not None:
            return options
        estimators = {str(one): PartialLabelClassifier(**vars(options.only(one))) for one in options.settings()}
        return Choice(estimators, self.selection)

    def plan(self, name: str, data: DataSet, methods: Mapping[str, Any]) -> Iterator[Planned]:
        """Every trial on one data set, split after split."""
        rows = data.rows
        contenders = {label: self.contender(method) for label, method in methods.items()}
        arrays = [rows.features, np.asarray(rows.candidates), rows.truth]
        shared = fingerprint([*arrays, rows.annotations, data.test, data.cut, self.selection, data.seed])
        for split in range(self.splits):
            for label, contender in contenders.items():
                for trial in self._trials(contender, data, split):
                    key = fingerprint([shared, split, label, _deciding(trial)])
                    yield Planned(name, label, split, trial, key)

    def _trials(self, contender: Choice | Options, data: DataSet, split: int) -> list[Choice | Draw]:
        if isinstance(contender, Choice):
            return [contender]
        assert self.search is not None
        num_rows, (_, seed) = len(data.rows) - data.cut, data.shuffle(split)
        held = validation_count(self.search, num_rows)
        drawn = (draw(self.search, contender, num_rows - held, seed, number) for number in range(self.search.settings))
        return [Draw(options, held, self.selection) for options in drawn]


def _deciding(trial: Choice | Draw) -> Any:
    """A trial without the descriptions of its estimators, which may hold memory addresses."""
    return list(trial.estimators.values()) if isinstance(trial, Choice) else trial


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and hasattr(value, "predict_proba") and not isinstance(value, type)
