"""The scikit-learn face of the estimator."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pllkit import encoders as _encoders
from pllkit._checks import row_blocks
from pllkit._machine import check_device
from pllkit._storage import check_version
from pllkit._stored.estimator import upgrade_pickled
from pllkit.candidates import CandidateSet, Rows
from pllkit.estimator._calibrate import calibrate_predictions, conformal_threshold, fewest_checked
from pllkit.estimator._fitting import fit_table
from pllkit.estimator._inputs import input_checks, on_the_host
from pllkit.estimator._labels import over_all_classes, read_labels, seed_of
from pllkit.estimator._options import Options
from pllkit.estimator._outcome import Outcome
from pllkit.estimator._saving import read_model, write_model
from pllkit.estimator._targets import read_targets

if TYPE_CHECKING:
    import torch

_VERSION = 4
_TOLD = ("source", "class_shares", "otherwise", "ordered", "accept_suggestions")
_SAVED = (
    "_predictor", "_columns", "_sharpness", "_true_probs", "_true_classes", "missing_rate_", "model_weights_",
    "warnings_",
)  # fmt: skip
_RECORD = ("source_", "n_iter_", "converged_")


class PartialLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier for feature tables and embeddings whose rows have candidate labels.

    It imputes and scales the features itself, and makes every choice by held-out candidates. It leaves global
    random state alone.

    Args:
        method: ``"auto"`` blends kernel, centre and neighbour models with a model of the annotations: see
            :doc:`/tables`. Any of :func:`pllkit.methods.names` trains networks with that method alone: see
            :doc:`/comparing`. So does a subclass of :class:`~pllkit.methods.Method`, or a class or function that
            makes a loss with the protocol of :mod:`pllkit.nn`, which is given ``num_examples`` and ``num_classes``
            if it takes them.
        model: ``"linear"`` or ``"mlp"`` predicts with that kind of network alone.
        input_noise: The deviation of the Gaussian noise that regularises a network, in units of the scaled features.
            By default two strengths are tried for each kind.
        epochs: Passes of each network over its rows. By default enough for 600 steps, from 10 to 200. Like
            ``input_noise``, it needs a named method or a ``model``.
        method_params: The method's settings, such as ``{"leverage": 2.0}``.
        network: For a named method, a function from the number of classes to a new torch module that gives logits.
            ``X`` may then be an array of images, which reach it as they are, with bytes divided by 255. A table
            reaches it standardised.
        views: For a named method, ``views(inputs, strength)`` makes a ``"weak"`` or a ``"strong"`` random view of a
            batch. By default a view adds Gaussian noise.
        learning_rate: The peak of Adam's rate, for a named method. By default 0.01, or 0.001 with ``network``.
        weight_decay: Adam's L2 penalty on the weights, for a named method. By default there is none, but the
            built-in MLP has AdamW's decay of 0.2.
        batch_size: Rows in a step of a named method; by default 128.
        device: Where networks train and predict, such as ``"cuda"``. The default model works on the CPU.
        random_state: An integer makes the fit repeatable.
        verbose: Show a progress bar on standard error.
        source: Who made the labels: ``"people"``, ``"rules"`` or ``"model"``, which also stands for several models that
            vote. By default it is guessed from the shape of the annotations.
        class_shares: Roughly how common each class is: numbers in the order of ``y``'s classes, or a mapping by name.
        otherwise: The likely class of a row on which nothing was said. By default such a row follows its features.
        ordered: The classes are a scale, in the order of ``y``'s classes, so near misses are likelier than far ones.
        accept_suggestions: Make the changes that the data cannot vouch for, unless checked rows refuse them.

    Attributes:
        classes_: The class of each column of the probabilities, sorted, as scikit-learn's scorers expect.
        label_probs_: The belief about each training row's true label, ``[N, K]``, from its annotations and its
            held-out prediction. Above 20 million cells, this table and the next are in float32.
        held_out_probs_: Each training row's probabilities from its features alone, by models that did not train on
            it, ``[N, K]``.
        missing_rate_: The estimated share of training rows whose true label is not a candidate, or NaN if the data
            cannot show it.
        model_weights_: The models in use by name, each with its weight in the sum of log-probabilities.
        source_: The source that the labels were taken to have.
        n_iter_: The rounds in which the labels were settled.
        converged_: Whether they had stopped changing. Large data gets few rounds, and often ends a little before that.
        warnings_: What this fit cannot vouch for, as a list of sentences.
        annotators_: A DataFrame of each ``annotator``, their ``votes`` and their estimated ``accuracy``, or ``None``.
        estimated_accuracy_: The share of the unchecked rows whose likeliest label is right, judging by the checked
            rows that were ``drawn``. Without such rows it is ``None``.
        accuracy_interval_: A 95% interval for that share, or ``None``.
        n_features_in_: The number of features.
        feature_names_in_: Their names, if ``X`` had any.

    Example:
        >>> x = [[0.0], [0.1], [0.2], [0.3], [5.0], [5.1], [5.2], [5.3]]
        >>> y = [["cat"], ["cat", "dog"], ["cat"], ["cat", "fox"], ["dog"], ["dog", "fox"], ["dog"], ["cat", "dog"]]
        >>> model = PartialLabelClassifier(random_state=0).fit(x, y)
        >>> model.predict([[0.15], [5.15]]).tolist()
        ['cat', 'dog']
    """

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

    def fit(self, X: Any, y: Any, *, checked: Any = None, drawn: Any = None, groups: Any = None) -> Self:
        """Learn from the features ``X`` and their candidates ``y``.

        Args:
            X: An array, DataFrame or sparse matrix, ``[N, D]``. NaN marks a missing value. With ``network``, it
                may be an array of images ``[N, ...]``. ``None`` settles the labels from ``y`` alone.
            y: :class:`~pllkit.Annotations`, a :class:`~pllkit.CandidateSet`, one list of classes a row, a 0/1 mask
                ``[N, K]``, or one label a row. Named methods but ``label_updater`` train on the sets alone.
            checked: The class that a person has confirmed for each row, by name or id, with -1, ``None`` or ``""``
                where nobody has. It is never overruled, and need not be a candidate. ``"?"`` and ``"unsure"`` are no
                answer, and ``"other"`` is none of the classes. A pandas column goes by its index.
            drawn: True for each row that was drawn at random for checking. The answers in these rows give
                ``estimated_accuracy_`` and calibrate the probabilities.
            groups: A name for each row. Rows with one name, such as frames of one scene, are held out together, and
                are not each other's neighbours. Exact copies are found unaided.
        """
        self._fit(X, y, checked, drawn, groups)
        return self

    def _fit(self, X: Any, y: Any, checked: Any, drawn: Any, groups: Any) -> Outcome:
        options = Options.of(self)
        seed = seed_of(self.random_state)
        X = on_the_host(X)
        check_device(self.device)
        inputs = PartialLabelClassifier()  # notes the width and names, so that a failed fit leaves self as it was
        table = None
        num_rows = None
        if X is not None:
            table = validate_data(inputs, X, ensure_min_samples=2, **input_checks(X, self.network))
            num_rows = table.shape[0]
        told = {name: getattr(self, name) for name in _TOLD}
        labels = read_labels(y, X, num_rows, checked, drawn, told)
        outcome, predictor, weights = fit_table(table, labels, groups, options, seed, self.verbose)

        for name in ("n_features_in_", "feature_names_in_", "encoders_"):
            self.__dict__.pop(name, None)
        self.__dict__.update({name: value for name, value in vars(inputs).items() if name.endswith("_in_")})
        self._predictor = predictor
        self._given_classes = labels.targets.classes
        order = np.argsort(self._given_classes)
        self.classes_ = self._given_classes[order]
        self._columns = np.argsort(order)[labels.seen]

        estimate = outcome.estimate
        calibration = calibrate_predictions(estimate, outcome.labels, outcome.judged)
        self._sharpness = calibration.sharpness
        self._true_probs = calibration.true_probs
        self._true_classes = self._columns[calibration.true_classes]
        self.label_probs_ = self._over_all_classes(estimate.belief)
        self.held_out_probs_ = self._over_all_classes(estimate.held_out)
        self.missing_rate_ = float(outcome.missing_probability().mean())
        self.model_weights_ = dict(weights)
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
        check_is_fitted(self)
        if not hasattr(self, "n_features_in_"):
            raise ValueError(
                "this model was fitted without features, so it cannot predict; label_probs_ has its labels."
            )
        table = validate_data(self, on_the_host(X), reset=False, **input_checks(X, self.network))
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

    def predict_set(self, X: Any, coverage: float = 0.9, *, by_class: bool = False) -> CandidateSet:
        """Return for each row of ``X`` a set of classes. At least the share ``coverage`` of them hold the true one.

        The sets are conformal: they take every class that is as likely as the held-out models found the answers of
        most checked rows, and always the likeliest. They go by the rows that were ``drawn``, or by all checked rows if
        none was. Those must have been picked at random, and ``X`` must be like them. The sets allow for the luck of
        that draw, and so hold their coverage for nine models in ten; for 0.9 that takes 22 checked rows.

        With ``by_class`` the coverage holds for the rows of each class, also a rare one. A class with too few checked
        rows is then in every set.

        References:
            Vovk, "Conditional validity of inductive conformal predictors", ACML 2012.
        """
        check_is_fitted(self)
        if len(self._true_probs) < fewest_checked(coverage):
            raise ValueError(
                f"a coverage of {coverage} needs at least {fewest_checked(coverage)} checked rows to judge by, and the"
                f" model has {len(self._true_probs)}. Fit it again with more in checked=."
            )
        least: Any = conformal_threshold(self._true_probs, coverage)
        if by_class:
            if self._true_classes is None:
                raise ValueError("this model is from an earlier pllkit, and lacks what by_class needs. Fit it again.")
            of_classes = (self._true_probs[self._true_classes == column] for column in range(len(self.classes_)))
            least = np.array([conformal_threshold(probs, coverage) for probs in of_classes])
        masks = (probs >= np.minimum(least, probs.max(1, keepdims=True)) for probs in self._predict_blocks(X))
        names = self.classes_.tolist()
        if not all(isinstance(name, str) or type(name) is int for name in names):
            names = [str(name) for name in names]
        return CandidateSet._from_rows(Rows.from_masks(masks, len(names)), tuple(names))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the covering rate: the share of rows whose predicted class is a candidate.

        ``y`` takes the forms that :meth:`fit` does. With one label a row this is accuracy.
        """
        likeliest = self.predict_proba(X).argmax(1)
        mask = read_targets(y, len(likeliest)).aligned(self._given_classes)  # a bare mask has the columns of fit's y
        if not np.array_equal(self._given_classes, self.classes_):
            mask = mask[:, np.argsort(self._given_classes)]
        return float(np.average(mask[np.arange(len(mask)), likeliest], weights=sample_weight))

    def save(self, path: str | os.PathLike[str], *, encoders: Mapping[str, Any] | None = None) -> None:
        """Write what prediction needs to one file of arrays and JSON, whole or not at all.

        ``label_probs_`` and ``held_out_probs_`` are left out, but the file does hold scaled features of training rows.

        Args:
            path: Any name.
            encoders: For ``pllkit predict``: the :mod:`~pllkit.encoders` whose vectors are the last columns of ``X``,
                in that order, each under the name of the column that it reads.
        """
        check_is_fitted(self)
        if not hasattr(self, "n_features_in_"):
            raise ValueError("this model was fitted without features, so it cannot predict, and has nothing to save.")
        if encoders is None:
            encoders = getattr(self, "encoders_", {})
        plain = (str, int, float, np.number, type(None))
        params = {name: value for name, value in self.get_params(deep=False).items() if isinstance(value, plain)}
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
            model.encoders_ = {column: _encoders._from_state(*state) for column, state in contents["encoders"].items()}
            model.predict(np.zeros((1, model.n_features_in_)))  # shows whether the parts fit each other
            if contents["feature_names"]:
                model.feature_names_in_ = np.array(contents["feature_names"], object)
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{os.fspath(path)} is damaged or is not a saved pllkit model ({error!r}).") from error
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": _VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", None)
        check_version("the pickled PartialLabelClassifier", version, _VERSION)
        super().__setstate__(upgrade_pickled(state, version))


def _as_plain(name: Any) -> Any:
    """An annotator may be named by anything, such as a UUID, and is then saved as text."""
    if isinstance(name, str | int | float | np.number):
        return name
    return str(name)
