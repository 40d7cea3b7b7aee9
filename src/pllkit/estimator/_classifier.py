"""The scikit-learn face of the estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pllkit._storage import check_version
from pllkit._stored.estimator import upgrade_pickled
from pllkit.candidates import CandidateSet, Rows
from pllkit.estimator._calibrate import conformal_threshold, fewest_checked
from pllkit.estimator._inputs import input_checks, on_the_host
from pllkit.estimator._model import Model
from pllkit.estimator._targets import read_targets

_VERSION = 4


class PartialLabelClassifier(Model, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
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
                are not each other's neighbours. Exact copies are found unaided, and so are most near copies.
        """
        self._fit(X, y, checked, drawn, groups)
        return self

    def _read_training_rows(self, X: Any) -> tuple[Any, dict[str, Any]]:
        noted = PartialLabelClassifier()  # and not self, which a failed fit must leave as it was
        table = validate_data(noted, X, ensure_min_samples=2, **input_checks(X, self.network))
        return table, {name: value for name, value in vars(noted).items() if name.endswith("_in_")}

    def _read_new_rows(self, X: Any) -> Any:
        return validate_data(self, on_the_host(X), reset=False, **input_checks(X, self.network))

    def _check_fitted(self) -> None:
        check_is_fitted(self)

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
        self._check_fitted()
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
