"""The scikit-learn face of the estimator."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm
from typing_extensions import Self

from pllkit._checks import check_choice, check_count, check_number, row_blocks
from pllkit._storage import check_version
from pllkit.estimator._evidence import Evidence, SetEvidence, VoteEvidence
from pllkit.estimator._features import FeatureScaler
from pllkit.estimator._methods import METHODS, Entry
from pllkit.estimator._recipe import Fit, Problem, blend_ticks, fit_blend, fit_method
from pllkit.estimator._targets import read_targets, read_votes
from pllkit.estimator._training import Setting

_VERSION = 1
TABLE = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}

SETTINGS = [
    Setting("linear", "standard", 0.5),
    Setting("linear", "standard", 1.0),
    Setting("mlp", "rank", 0.2),
    Setting("mlp", "rank", 0.5),
]
_BLENDED = [Setting("linear", "standard", 0.7), Setting("mlp", "standard", 0.2), Setting("mlp", "rank", 0.3)]


class PartialLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier for feature tables and embeddings whose rows have candidate labels.

    It imputes and scales the features itself, and makes every choice by held-out candidates. It trains on the CPU,
    and leaves global random state alone.

    Args:
        method: ``"auto"`` blends ridge, kernel, neighbour, network and forest models, and learns how often the true
            label is missing. Any other name trains networks with that method alone: see :doc:`/tables`. A class or
            function that makes a loss with the protocol of :mod:`pllkit.nn` works too; it is given ``num_examples``
            and ``num_classes`` if it takes them.
        model: ``"linear"`` or ``"mlp"`` predicts with that kind of network alone.
        input_noise: The deviation of the Gaussian noise that regularises a network, in units of the scaled features.
            By default two strengths are tried for each kind.
        epochs: Passes of each network over its rows. By default enough for 600 steps, from 10 to 200.
        method_params: Arguments for the method's loss, teacher or updater, such as ``{"leverage": 2.0}``.
        random_state: An integer makes the fit repeatable.
        verbose: Show a progress bar on standard error.

    Attributes:
        classes_: The class of each column of the probabilities.
        label_probs_: The belief about each training row's true label, ``[N, K]``, from its candidates, its
            held-out prediction and, with ``method="auto"``, its neighbours.
        held_out_probs_: Each training row's probabilities from its features alone, by models that did not train on
            it, ``[N, K]``.
        missing_rate_: The estimated share of training rows whose true label is not a candidate.
        model_weights_: The models in use by name, each with its weight in the sum of log-probabilities.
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
        method: str | Callable[..., torch.nn.Module] = "auto",
        *,
        model: str = "auto",
        input_noise: float | None = None,
        epochs: int | None = None,
        method_params: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.model = model
        self.input_noise = input_noise
        self.epochs = epochs
        self.method_params = method_params
        self.random_state = random_state
        self.verbose = verbose

    def _check_params(self) -> None:
        if isinstance(self.method, torch.nn.Module):
            raise TypeError(f"method must make a loss, not be one: pass {type(self.method).__name__}, not an instance.")
        if not callable(self.method):
            check_choice("method", self.method, ["auto", *METHODS])
        check_choice("model", self.model, ["auto", "linear", "mlp"])
        if self.input_noise is not None:
            check_number("input_noise", self.input_noise)
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        if not isinstance(self.method_params, Mapping | None):
            raise TypeError(f"method_params must be a dict, got {type(self.method_params).__name__}.")
        if self.method_params and self.method == "auto":
            raise ValueError("method='auto' takes no method_params; name the method that they are for.")
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            check_count("random_state", self.random_state, 0)

    def _settings(self) -> list[Setting]:
        settings = _BLENDED if self.method == "auto" else SETTINGS
        settings = [setting for setting in settings if self.model in ("auto", setting.kind)]
        if self.input_noise is None:
            return settings
        return list(dict.fromkeys(replace(setting, input_noise=self.input_noise) for setting in settings))

    def fit(self, X: Any, y: Any, *, votes: Any = None) -> Self:
        """Learn from the features ``X`` and their candidates ``y``.

        Args:
            X: An array, DataFrame or sparse matrix, ``[N, D]``. NaN marks a missing value.
            y: A :class:`~pllkit.CandidateSet`, one list of classes a row, a 0/1 mask ``[N, K]``, or one label a row.
            votes: How many votes each class got, ``[N, K]``, in the order of ``classes_``. With a named method they
                shape ``label_probs_`` only.
        """
        self._check_params()
        inputs = PartialLabelClassifier()  # notes the width and names, so that a failed fit leaves self as it was
        table = validate_data(inputs, X, ensure_min_samples=2, **TABLE)
        targets = read_targets(y, table.shape[0])
        counts = None if votes is None else read_votes(votes, targets.mask)
        seen = targets.mask.sum(0) > 0  # a class that is never a candidate cannot be learnt
        if seen.sum() < 2:
            raise ValueError(f"y has only one class, {targets.classes[seen].tolist()[0]!r}; at least two are needed.")

        state = self.random_state
        rng = np.random.default_rng(state.randint(2**31) if isinstance(state, np.random.RandomState) else state)
        scaler = FeatureScaler(table, int(rng.integers(2**31)))
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            fit = self._train(scaler, table, targets.mask[:, seen], None if counts is None else counts[:, seen], rng)

        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({name: value for name, value in vars(inputs).items() if name.endswith("_in_")})
        self._scaler, self._ensemble, self._seen = scaler, fit.ensemble, seen
        self.classes_ = targets.classes
        self.label_probs_ = self._over_all_classes(fit.posterior)
        self.held_out_probs_ = self._over_all_classes(fit.held_out.double().exp())
        self.missing_rate_ = float(self.label_probs_.sum(1, where=~targets.mask).mean())
        self.model_weights_ = dict(fit.ensemble.weights)
        return self

    def _train(
        self,
        scaler: FeatureScaler,
        table: Any,
        mask: NDArray[Any],
        counts: NDArray[Any] | None,
        rng: np.random.Generator,
    ) -> Fit:
        sets, settings = torch.tensor(np.ascontiguousarray(mask)), self._settings()
        evidence: Evidence = SetEvidence(sets)
        if counts is not None and not np.isin(counts, (0, 1)).all():  # else they say no more than the sets
            evidence = VoteEvidence(torch.tensor(np.ascontiguousarray(counts)))
        total = blend_ticks(settings) if self.method == "auto" else len(settings)
        with tqdm(total=total, desc="fitting", leave=False, disable=not self.verbose) as bar:
            problem = Problem(scaler(table, torch.float32), sets, evidence, self.epochs, rng, bar.update)
            if self.method == "auto":
                return fit_blend(problem, settings, networks_only=self.model != "auto")
            entry = METHODS[self.method] if isinstance(self.method, str) else Entry(self.method)
            return fit_method(problem, settings, partial(entry.build, params=self.method_params or {}))

    def _over_all_classes(self, probs: torch.Tensor) -> NDArray[np.float64]:
        table = np.zeros((len(probs), len(self._seen)))
        table[:, self._seen] = probs.numpy()
        table /= table.sum(1, keepdims=True)
        return table

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probability of each of ``classes_`` for each row of ``X``, ``[N, K]``."""
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, **TABLE)
        blocks = row_blocks(table.shape[0], 1, cells=4096)
        log_probs = [self._ensemble(self._scaler(table[block], torch.float64)) for block in blocks]
        return self._over_all_classes(torch.cat(log_probs).exp())

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class of each row of ``X``."""
        likeliest = self.predict_proba(X).argmax(1)
        labels: NDArray[Any] = self.classes_[likeliest]
        return labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the covering rate: the share of rows whose predicted class is a candidate.

        ``y`` takes the forms that :meth:`fit` does. With one label a row this is accuracy.
        """
        likeliest = self.predict_proba(X).argmax(1)
        mask = read_targets(y, len(likeliest)).aligned(self.classes_)
        return float(np.average(mask[np.arange(len(mask)), likeliest], weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": _VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_version("the pickled PartialLabelClassifier", state.pop("_format_version", None), _VERSION)
        super().__setstate__(state)
