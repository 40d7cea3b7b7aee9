"""From candidates to one label a row."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit import estimator
from pllkit._checks import check_count, row_blocks
from pllkit.evaluation._figures import (
    Changes,
    alpha_of,
    annotators_of,
    changes_of,
    class_figures_of,
    confusions_of,
    copies_of,
    records,
)
from pllkit.evaluation._review import pick_rows
from pllkit.labels import Verdict, in_row_order, read_drawn


@dataclass(frozen=True, eq=False, repr=False)
class Resolution:
    """The result of :func:`resolve`.

    Example:
        >>> probs = np.array([[0.1, 0.9], [0.8, 0.2]])
        >>> Resolution(("cat", "dog"), probs, missing_prob=np.array([0.1, 0.0])).to_frame()
          label  probability runner_up  missing_probability  doubt suggestion
        0   dog          0.9       cat                  0.1    NaN       None
        1   cat          0.8       dog                  0.0    NaN       None
    """

    classes: tuple[Any, ...]
    """The class of each column of ``label_probs``."""
    label_probs: NDArray[np.float64]
    """The belief about each row's true label, ``[N, K]``."""
    missing_prob: NDArray[np.float64]
    """The probability that a row's true label is not among its candidates, ``[N]``. It is NaN in the unchecked rows
    where the data cannot show it."""
    _index: Any = None
    warnings: tuple[str, ...] = ()
    """What the result cannot vouch for, one sentence each."""
    missing_rate_supported: bool = True
    """False where the data cannot show which rows lack their true label."""
    estimated_accuracy: float | None = None
    """The share of the unchecked rows whose label is right, once rows drawn at random have been checked."""
    accuracy_interval: tuple[float, float] | None = None
    """A 95% interval for that share."""
    annotators: pd.DataFrame | None = None
    """Each ``annotator``, with their ``votes``, their estimated ``accuracy`` and its 95% interval from ``low`` to
    ``high``. ``by_chance`` is what their votes would score if cast blindly, and ``at_chance`` says that they have
    enough votes to show that they do no better."""
    review: NDArray[np.str_] | None = None
    """``"contested"``, ``"random"``, ``"useful"`` or ``""`` for each row, if a review was asked for. Earlier random
    rows keep their mark."""
    checked: NDArray[np.intp] | None = None
    """The class id of each checked row, and -1 for the others."""
    model: Any = None
    """The fitted :class:`~pllkit.estimator.PartialLabelClassifier`, for new rows. Without features there is none."""
    source: str = "people"
    """Who the labels were taken to be from: ``"people"``, ``"rules"`` or ``"model"``."""
    changes: Changes | None = None
    """How the labels differ from the majority vote or the first guess, and whether that was a gain."""
    class_figures: pd.DataFrame | None = None
    """For each ``class``, the ``rows`` that have its label. Once rows drawn at random have been checked, also its true
    ``share`` with a 95% interval from ``low`` to ``high``, the ``precision`` and ``recall`` of the unchecked rows'
    labels, and how many of those ``checked`` rows have that class."""
    alpha: float | None = None
    """Krippendorff's alpha of the votes; the ordinal one if the classes are ``ordered``."""
    annotator_confusions: pd.DataFrame | None = None
    """How many ``votes`` of each ``annotator`` on rows of a ``label`` went to the class ``taken_for``, and their
    ``share`` of that annotator's votes on such rows."""
    copies: tuple[tuple[Any, Any], ...] = ()
    """The pairs of annotators that nearly always vote alike."""
    unsure: dict[int, str] | None = None
    """By row number, the answers such as ``"?"``, which say that the person could not tell."""
    other: dict[int, str] | None = None
    """By row number, the answers such as ``"other"``, which say that the row is of none of the classes."""
    doubt: NDArray[np.float64] | None = None
    """The chance that each row's plain label is wrong, or for a set of several that the chosen one is. Sort by it to
    find wrong labels. It is NaN where there is nothing to hold a label against."""
    suggestions: NDArray[np.intp] | None = None
    """The class id that pllkit would change each row's label to, where the evidence is still lacking; else -1."""
    verdict: Verdict | None = None
    """Whether the suggestions were accepted or refused, and by which answers."""
    drawn: int = 0
    """The number of checked rows that were drawn at random."""
    seed: int = 0
    """The seed of the fit."""
    _blind_doubt: Any = None

    def __repr__(self) -> str:
        return f"Resolution(classes={self.classes!r})"

    def _figures(self) -> dict[str, Any]:
        return {
            "changes": self.changes and self.changes.to_dict(),
            "class_figures": records(self.class_figures),
            "alpha": self.alpha,
            "annotator_confusions": records(self.annotator_confusions),
            "copies": list(map(list, self.copies)),
            "unsure": len(self.unsure or ()),
            "other": len(self.other or ()),
            "suggestions": self.verdict and asdict(self.verdict),
        }

    @property
    def answered(self) -> NDArray[np.bool_]:
        """True for each row that was checked, also if it is of none of the classes."""
        answered = np.zeros(len(self.label_probs), bool) if self.checked is None else self.checked >= 0
        answered[list(self.other or ())] = True
        return answered

    @property
    def missing_rate(self) -> float:
        """The estimated share of rows whose true label is not among the candidates, or NaN if it cannot be told."""
        return float(self.missing_prob.mean())

    def to_frame(self, *, probabilities: bool = False) -> pd.DataFrame:
        """Return each row's ``label``, ``probability``, ``runner_up``, ``missing_probability``, ``doubt`` and
        ``suggestion``. A row that was answered ``other`` has no label.

        With a review, ``review`` and ``checked`` follow. With ``probabilities``, so does ``probability_of_cat`` and
        the like for each class. Rows are in the order given, and keep the index of a DataFrame of features.
        """
        nothing = np.full(len(self.label_probs), -1)
        names = np.array([*self.classes, None], object)
        columns = label_columns(np.array(self.classes, object if self.other else None), self.label_probs)
        for row in self.other or ():
            for column in columns.values():
                column[row] = None
        columns["missing_probability"] = self.missing_prob
        columns["doubt"] = np.nan if self.doubt is None else self.doubt
        columns["suggestion"] = names[nothing if self.suggestions is None else self.suggestions]
        if self.review is not None:
            columns["review"] = self.review
            columns["checked"] = names[nothing if self.checked is None else self.checked]
            for row, answer in ((self.unsure or {}) | (self.other or {})).items():
                columns["checked"][row] = answer
        if probabilities:
            columns |= probability_columns(self.classes, self.label_probs)
        return pd.DataFrame(columns, index=self._index)


def label_columns(names: NDArray[Any], probs: NDArray[Any]) -> dict[str, Any]:
    best, second = np.concatenate([_best_two(probs[block]) for block in row_blocks(*probs.shape)]).T
    return {"label": names[best], "probability": probs.max(1).astype(np.float64), "runner_up": names[second]}


def probability_columns(names: Any, probs: NDArray[Any]) -> dict[str, Any]:
    return {f"probability_of_{name}": column for name, column in zip(names, probs.T.astype(np.float64), strict=True)}


def _best_two(probs: NDArray[Any]) -> NDArray[np.intp]:
    best = probs.argmax(1)
    return np.stack([best, np.where(best[:, None] == np.arange(probs.shape[1]), -1, probs).argmax(1)], 1)


def resolve(
    features: Any,
    candidates: Any,
    *,
    seed: int = 0,
    progress: bool = False,
    checked: Any = None,
    drawn: Any = None,
    review: int = 0,
    groups: Any = None,
    source: str | None = None,
    class_shares: Any = None,
    otherwise: Any = None,
    ordered: bool = False,
    accept_suggestions: bool = False,
) -> Resolution:
    """Find each row's likeliest label, and how likely it is that the candidates lack the true one.

    Both come from the row's candidates and a prediction by models that did not train on the row. A model that had
    seen the row would agree with its candidates, and flag nothing.

    Args:
        features: An array, DataFrame or sparse matrix, ``[N, D]``. NaN marks a missing value. With votes it may be
            ``None``.
        candidates: :class:`~pllkit.Annotations`, a :class:`~pllkit.CandidateSet`, or another form that
            :meth:`PartialLabelClassifier.fit <pllkit.estimator.PartialLabelClassifier.fit>` takes.
        seed: One seed gives one result.
        progress: Show a progress bar on standard error.
        checked: The class that a person has confirmed for each row, with -1 or ``None`` where nobody has. ``"?"``
            and ``"unsure"`` are kept, and are no answer. ``"other"`` is none of the classes, and counts as wrong. A
            pandas column goes by its index, so it may be sorted.
        drawn: True for each row that was drawn at random, such as ``earlier.review == "random"``.
        review: Mark this many more rows for a person to check. Up to 20 are contested, and settle the suggestions. Half
            of the rest are random, to measure the accuracy with, and half are useful to learn from.
        groups: A name for each row. Rows with one name are held out together.
        source: Who made the labels: ``"people"``, ``"rules"`` or ``"model"``. By default it is guessed.
        class_shares: Roughly how common each class is, as a sequence or as a mapping by name.
        otherwise: The likely class of a row on which nothing was said.
        ordered: The classes are a scale, in their order, so near misses are likelier than far ones.
        accept_suggestions: Take the suggestions without answers, unless checked rows refuse them.

    Example:
        >>> features = [[0.0], [0.1], [0.2], [0.3], [5.0], [5.1], [5.2], [5.3]]
        >>> rows = [["cat"], ["cat"], ["cat"], ["cat", "dog"], ["dog"], ["dog"], ["dog"], ["cat", "dog"]]
        >>> resolve(features, rows).to_frame()["label"].tolist()
        ['cat', 'cat', 'cat', 'cat', 'dog', 'dog', 'dog', 'dog']
    """
    kind = estimator.Model if features is None else estimator.PartialLabelClassifier
    model = kind(
        random_state=seed,
        verbose=progress,
        source=source,
        class_shares=class_shares,
        otherwise=otherwise,
        ordered=ordered,
        accept_suggestions=accept_suggestions,
    )
    return resolve_with(model, features, candidates, checked, drawn, groups, check_count("review", review, 0))


def resolve_with(
    model: Any, features: Any, candidates: Any, checked: Any, drawn: Any, groups: Any, review: int
) -> Resolution:
    """:func:`resolve`, by a model that has been given the other arguments."""
    seed = model.random_state
    outcome = model._fit(features, candidates, checked, drawn, groups)
    labels = outcome.labels
    probs = outcome.label_probs()
    marks = None
    if review:
        looked_at = labels.answered
        looked_at[list(labels.unsure)] = True
        earlier = read_drawn(in_row_order(drawn, features, candidates), len(probs))
        earlier = earlier & (earlier & looked_at).any()  # skipped rows stay due, unless the whole draw was dropped
        marks = np.where(earlier, "random", "").astype("U9")
        picked = pick_rows(review, features, 1.0 - probs.max(1), outcome.suggestions, looked_at | earlier, seed)
        for mark, rows in picked.items():
            marks[rows] = mark
    return Resolution(
        tuple(labels.targets.classes.tolist()),
        probs,
        outcome.missing_probability(),
        features.index if isinstance(features, pd.DataFrame) else None,
        warnings=tuple(outcome.warnings),
        missing_rate_supported=outcome.verifiable,
        estimated_accuracy=outcome.accuracy and outcome.accuracy[0],
        accuracy_interval=outcome.accuracy and outcome.accuracy[1:],
        annotators=annotators_of(outcome),
        review=marks,
        checked=labels.class_ids(labels.answers),
        model=None if features is None else model,
        source=labels.given.known.source,
        changes=changes_of(outcome),
        class_figures=class_figures_of(outcome),
        alpha=alpha_of(outcome),
        annotator_confusions=confusions_of(outcome),
        copies=copies_of(outcome),
        unsure=labels.unsure,
        other=labels.other,
        doubt=outcome.estimate.doubt.astype(np.float64),
        suggestions=labels.class_ids(outcome.suggestions),
        verdict=outcome.verdict,
        drawn=int((labels.drawn & labels.answered).sum()),
        seed=seed,
        _blind_doubt=outcome.blind_doubt,
    )
