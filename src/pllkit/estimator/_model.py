"""A model that is fitted, predicts and is saved, without scikit-learn."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from pllkit._checks import row_blocks
from pllkit._machine import check_device
from pllkit.encoders import _from_state
from pllkit.estimator._calibrate import calibrate_predictions
from pllkit.estimator._fitting import fit_table
from pllkit.estimator._inputs import on_the_host
from pllkit.estimator._labels import over_all_classes, read_labels, seed_of
from pllkit.estimator._options import Options
from pllkit.estimator._outcome import Outcome
from pllkit.estimator._saving import read_model, write_model

if TYPE_CHECKING:
    import torch

_TOLD = ("source", "class_shares", "otherwise", "ordered", "accept_suggestions")
_SAVED = (
    "_predictor", "_columns", "_sharpness", "_true_probs", "_true_classes", "missing_rate_", "model_weights_",
    "warnings_",
)  # fmt: skip
_RECORD = ("source_", "n_iter_", "converged_")


class Model:
    """All of :class:`PartialLabelClassifier` but its checks on the features, and scikit-learn's protocol.

    The commands use it, since their reader has checked the features, and importing scikit-learn would double the wait.
    """

    n_features_in_: int
    feature_names_in_: NDArray[Any]
    encoders_: dict[str, Any]

    def __init__(
        self,
        method: "str | Callable[..., torch.nn.Module]" = "auto",
        *,
        model: str = "auto",
        input_noise: float | None = None,
        epochs: int | None = None,
        method_params: Mapping[str, Any] | None = None,
        network: "Callable[[int], torch.nn.Module] | None" = None,
        views: "Callable[[torch.Tensor, Any], torch.Tensor] | None" = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        device: "str | torch.device | None" = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: bool = False,
        source: str | None = None,
        class_shares: Any = None,
        otherwise: Any = None,
        ordered: bool = False,
        accept_suggestions: bool = False,
    ) -> None:
        self.method = method
        self.model = model
        self.input_noise = input_noise
        self.epochs = epochs
        self.method_params = method_params
        self.network = network
        self.views = views
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self.source = source
        self.class_shares = class_shares
        self.otherwise = otherwise
        self.ordered = ordered
        self.accept_suggestions = accept_suggestions

    def _read_training_rows(self, X: Any) -> tuple[Any, dict[str, Any]]:
        """Return the table, and the attributes that describe its columns."""
        table = np.asarray(X)
        if len(table) < 2:
            raise ValueError(f"at least 2 rows are needed to learn from, got {len(table)}.")
        columns: dict[str, Any] = {"n_features_in_": table.shape[1]}
        if isinstance(X, pd.DataFrame):
            columns["feature_names_in_"] = X.columns.to_numpy(object)
        return table, columns

    def _read_new_rows(self, X: Any) -> Any:
        table = np.asarray(X)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(f"the rows have {table.shape[1]} features, but the model takes {self.n_features_in_}.")
        return table

    def _check_fitted(self) -> None:
        """The commands only ever hold a fitted model."""

    def _fit(self, X: Any, y: Any, checked: Any, drawn: Any, groups: Any) -> Outcome:
        options = Options.of(self)
        seed = seed_of(self.random_state)
        X = on_the_host(X)
        check_device(self.device)
        table = None
        num_rows = None
        columns: dict[str, Any] = {}
        if X is not None:
            table, columns = self._read_training_rows(X)
            num_rows = table.shape[0]
        told = {name: getattr(self, name) for name in _TOLD}
        labels = read_labels(y, X, num_rows, checked, drawn, told)
        outcome = fit_table(table, labels, groups, options, seed, self.verbose)

        for name in ("n_features_in_", "feature_names_in_", "encoders_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(columns)
        self._predictor = outcome.predictor
        self._given_classes = labels.targets.classes
        order = np.argsort(self._given_classes)
        self.classes_ = self._given_classes[order]
        self._columns = np.argsort(order)[labels.seen]

        estimate = outcome.estimate
        self._sharpness = calibrate_predictions(estimate, outcome.labels, outcome.judged)
        answers = labels.answers[outcome.judged.rows]
        known = np.flatnonzero(answers >= 0)
        self._true_probs = outcome.judged.held_out[known, answers[known]].astype(np.float64)  # for conformal sets
        self._true_classes = self._columns[answers[known]]
        self.label_probs_ = self._over_all_classes(estimate.belief)
        self.held_out_probs_ = self._over_all_classes(estimate.held_out)
        self.missing_rate_ = float(outcome.missing_probability().mean())
        self.model_weights_ = {name: weight for name, weight in estimate.weights.items() if weight}
        self.warnings_ = outcome.warnings
        self.source_ = labels.given.known.source
        self.n_iter_ = estimate.rounds
        self.converged_ = estimate.converged
        self.estimated_accuracy_ = outcome.accuracy and outcome.accuracy[0]
        self.accuracy_interval_ = outcome.accuracy and outcome.accuracy[1:]
        self.annotators_ = outcome.annotators
        return outcome

    def _over_all_classes(self, probs: NDArray[Any]) -> NDArray[Any]:
        return over_all_classes(probs, self._columns, len(self.classes_))

    def _predict_blocks(self, X: Any) -> Iterator[NDArray[np.float64]]:
        self._check_fitted()
        if not hasattr(self, "n_features_in_"):
            raise ValueError(
                "this model was fitted without features, so it cannot predict; label_probs_ has its labels."
            )
        table = self._read_new_rows(X)
        device = "cpu" if self.device is None else self.device
        for block in row_blocks(table.shape[0], 1, cells=4096):
            log_probs = self._predictor(table[block], device)
            yield self._over_all_classes(softmax(self._sharpness * log_probs, 1))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probability of each of ``classes_`` for each row of ``X``, ``[N, K]``."""
        return np.concatenate(list(self._predict_blocks(X)))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class of each row of ``X``."""
        likeliest = np.concatenate([probs.argmax(1) for probs in self._predict_blocks(X)])
        labels: NDArray[Any] = self.classes_[likeliest]
        return labels

    def save(self, path: str | os.PathLike[str], *, encoders: Mapping[str, Any] | None = None) -> None:
        """Write what prediction needs to one file of arrays and JSON, whole or not at all.

        ``label_probs_`` and ``held_out_probs_`` are left out, but the file does hold scaled features of training rows.

        Args:
            path: Any name.
            encoders: For ``pllkit predict``: the :mod:`~pllkit.encoders` whose vectors are the last columns of ``X``,
                in that order, each under the name of the column that it reads.
        """
        self._check_fitted()
        if not hasattr(self, "n_features_in_"):
            raise ValueError("this model was fitted without features, so it cannot predict, and has nothing to save.")
        if encoders is None:
            encoders = getattr(self, "encoders_", {})
        plain = (str, int, float, np.number, type(None))
        arguments = inspect.signature(type(self)).parameters
        params = {name: value for name, value in vars(self).items() if name in arguments and isinstance(value, plain)}
        shares = self.class_shares
        by_name = hasattr(shares, "items")
        if by_name:
            shares = shares.items()  # as pairs, since JSON would turn the names into text
        if shares is not None:
            shares = list(shares)
        annotators = None
        if self.annotators_ is not None:
            annotators = self.annotators_.map(_as_plain).to_dict("list")
        contents = {
            "params": params,
            "class_shares": [by_name, shares],
            "record": {name: getattr(self, name) for name in _RECORD},
            "classes": self.classes_.tolist(),
            "given_classes": self._given_classes.tolist(),
            "num_features": self.n_features_in_,
            "feature_names": list(getattr(self, "feature_names_in_", [])),
            "encoders": {column: encoder._state() for column, encoder in encoders.items()},
            "accuracy": [self.estimated_accuracy_, self.accuracy_interval_],
            "annotators": annotators,
        }
        write_model(path, contents | {name.strip("_"): getattr(self, name) for name in _SAVED})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what :meth:`save` wrote. No code in the file is run. ``encoders_`` has the encoders saved with it.

        The model predicts on the CPU until its ``device`` is set.
        """
        contents = read_model(path)
        try:
            model = cls(**contents["params"] | {"device": None})
            model.__dict__.update({name: contents[name.strip("_")] for name in _SAVED})
            model.__dict__.update({name: contents["record"][name] for name in _RECORD})
            by_name, shares = contents["class_shares"]
            model.class_shares = dict(shares) if by_name else shares
            model.classes_ = np.array(contents["classes"])
            model.n_features_in_ = contents["num_features"]
            model._given_classes = np.array(contents["given_classes"])
            model.estimated_accuracy_, interval = contents["accuracy"]
            model.accuracy_interval_ = interval and tuple(interval)
            model.annotators_ = contents["annotators"] and pd.DataFrame(contents["annotators"])
            model.encoders_ = {column: _from_state(*state) for column, state in contents["encoders"].items()}
            model.predict(np.zeros((1, model.n_features_in_)))  # shows whether the parts fit each other
            if contents["feature_names"]:
                model.feature_names_in_ = np.array(contents["feature_names"], object)
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{os.fspath(path)} is damaged or is not a saved pllkit model ({error!r}).") from error
        return model


def _as_plain(name: Any) -> Any:
    """An annotator may be named by anything, such as a UUID, and is then saved as text."""
    if isinstance(name, str | int | float | np.number):
        return name
    return str(name)
