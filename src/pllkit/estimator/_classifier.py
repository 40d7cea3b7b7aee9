"""The scikit-learn face of the estimator."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm
from typing_extensions import Self

from pllkit._checks import check_count, row_blocks
from pllkit._storage import check_version
from pllkit.estimator._blend import Blend
from pllkit.estimator._evidence import Evidence, SetEvidence, VoteEvidence
from pllkit.estimator._features import FeatureScaler
from pllkit.estimator._folds import random_folds
from pllkit.estimator._inputs import input_checks
from pllkit.estimator._named import fit_method
from pllkit.estimator._networks import ScaledPredictor, Setting
from pllkit.estimator._options import Options
from pllkit.estimator._recipe import Problem, blend_ticks, fit_blend
from pllkit.estimator._targets import read_targets, read_votes

_VERSION = 2
_ARGUMENTS_SINCE_2 = ("network", "views", "learning_rate", "weight_decay", "batch_size", "device")
_METHOD_FOLDS = 5
_BLENDED = [Setting("linear", "standard", 0.7), Setting("mlp", "standard", 0.2), Setting("mlp", "rank", 0.3)]


class Fit(NamedTuple):
    predictor: Callable[[Any], torch.Tensor]
    """From validated raw rows to log-probabilities."""
    weights: dict[str, float]
    held_out: torch.Tensor
    posterior: torch.Tensor


class PartialLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier for feature tables and embeddings whose rows have candidate labels.

    It imputes and scales the features itself, and makes every choice by held-out candidates. It leaves global
    random state alone.

    Args:
        method: ``"auto"`` blends ridge, kernel, neighbour, network and forest models, and learns how often the true
            label is missing. Any of :func:`pllkit.methods.names` trains networks with that method alone: see
            :doc:`/comparing`. So does a subclass of :class:`~pllkit.methods.Method`, or a class or function that
            makes a loss with the protocol of :mod:`pllkit.nn`, which is given ``num_examples`` and ``num_classes``
            if it takes them.
        model: ``"linear"`` or ``"mlp"`` predicts with that kind of network alone.
        input_noise: The deviation of the Gaussian noise that regularises a network, in units of the scaled features.
            By default two strengths are tried for each kind.
        epochs: Passes of each network over its rows. By default enough for 600 steps, from 10 to 200.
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
        device: Where a named method trains, such as ``"cuda"``; by default the CPU.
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
        network: Callable[[int], torch.nn.Module] | None = None,
        views: Callable[[torch.Tensor, Any], torch.Tensor] | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        device: str | torch.device | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: bool = False,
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

    def _blended_settings(self) -> list[Setting]:
        settings = [setting for setting in _BLENDED if self.model in ("auto", setting.kind)]
        if self.input_noise is None:
            return settings
        return list(dict.fromkeys(replace(setting, input_noise=self.input_noise) for setting in settings))

    def fit(self, X: Any, y: Any, *, votes: Any = None) -> Self:
        """Learn from the features ``X`` and their candidates ``y``.

        Args:
            X: An array, DataFrame or sparse matrix, ``[N, D]``. NaN marks a missing value. With ``network``, it
                may be an array of images ``[N, ...]``.
            y: A :class:`~pllkit.CandidateSet`, one list of classes a row, a 0/1 mask ``[N, K]``, or one label a row.
            votes: How many votes each class got, ``[N, K]``, in the order of ``classes_``. With a named method they
                shape ``label_probs_`` only.
        """
        options = Options.of(self)
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            check_count("random_state", self.random_state, 0)
        inputs = PartialLabelClassifier()  # notes the width and names, so that a failed fit leaves self as it was
        table = validate_data(inputs, X, ensure_min_samples=2, **input_checks(X, self.network))
        targets = read_targets(y, table.shape[0])
        counts = None if votes is None else read_votes(votes, targets.mask)
        seen = targets.mask.sum(0) > 0  # a class that is never a candidate cannot be learnt
        if seen.sum() < 2:
            raise ValueError(f"y has only one class, {targets.classes[seen].tolist()[0]!r}; at least two are needed.")

        state = self.random_state
        rng = np.random.default_rng(state.randint(2**31) if isinstance(state, np.random.RandomState) else state)
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            fit = self._train(options, table, targets.mask[:, seen], None if counts is None else counts[:, seen], rng)

        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({name: value for name, value in vars(inputs).items() if name.endswith("_in_")})
        self._predictor, self._seen = fit.predictor, seen
        self.classes_ = targets.classes
        self.label_probs_ = self._over_all_classes(fit.posterior)
        self.held_out_probs_ = self._over_all_classes(fit.held_out.double().exp())
        self.missing_rate_ = float(self.label_probs_.sum(1, where=~targets.mask).mean())
        self.model_weights_ = dict(fit.weights)
        return self

    def _train(
        self,
        options: Options,
        table: Any,
        mask: NDArray[Any],
        counts: NDArray[Any] | None,
        rng: np.random.Generator,
    ) -> Fit:
        sets, seed = torch.tensor(np.ascontiguousarray(mask)), int(rng.integers(2**31))
        evidence: Evidence = SetEvidence(sets)
        if counts is not None and not np.isin(counts, (0, 1)).all():  # else they say no more than the sets
            evidence = VoteEvidence(torch.tensor(np.ascontiguousarray(counts)))
        if self.method == "auto":
            scaler, settings = FeatureScaler(table, seed), self._blended_settings()
            with self._progress_bar(blend_ticks(settings)) as bar:
                problem = Problem(scaler(table, torch.float32), sets, evidence, self.epochs, rng, bar.update)
                fit = fit_blend(problem, settings, networks_only=self.model != "auto")
            return Fit(ScaledPredictor(scaler, fit.ensemble), fit.ensemble.weights, fit.held_out, fit.posterior)

        folds = random_folds(len(mask), _METHOD_FOLDS, seed)
        with self._progress_bar(len(options.settings()) * len(folds)) as bar:
            predictor, name, held_out = fit_method(table, mask, options, seed, bar.update, folds)
        blend = Blend(evidence, rng)  # calibrates the posterior; the predictions stay the method's own
        blend.fit({name: held_out})
        return Fit(predictor, {name: 1.0}, held_out, blend.posterior)

    def _progress_bar(self, total: int) -> Any:
        return tqdm(total=total, desc="fitting", leave=False, disable=not self.verbose)

    def _over_all_classes(self, probs: torch.Tensor) -> NDArray[np.float64]:
        table = np.zeros((len(probs), len(self._seen)))
        table[:, self._seen] = probs.numpy()
        table /= table.sum(1, keepdims=True)
        return table

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probability of each of ``classes_`` for each row of ``X``, ``[N, K]``."""
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, **input_checks(X, self.network))
        blocks = row_blocks(table.shape[0], 1, cells=4096)
        log_probs = [self._predictor(table[block]) for block in blocks]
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
        version = state.pop("_format_version", None)
        check_version("the pickled PartialLabelClassifier", version, _VERSION)
        if version == 1:
            state |= dict.fromkeys(_ARGUMENTS_SINCE_2)
            if "_ensemble" in state:
                state["_predictor"] = ScaledPredictor(state.pop("_scaler"), state.pop("_ensemble"))
        super().__setstate__(state)
