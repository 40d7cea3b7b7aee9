"""From candidates to one label a row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit._checks import check_count, row_blocks
from pllkit.estimator import PartialLabelClassifier
from pllkit.estimator._labels import missing_probability
from pllkit.estimator._targets import read_targets
from pllkit.evaluation._review import pick_rows
from pllkit.labels import read_checked, read_drawn


@dataclass(frozen=True, eq=False)
class Resolution:
    """The result of :func:`resolve`.

    Example:
        >>> probs = np.array([[0.1, 0.9], [0.8, 0.2]])
        >>> Resolution(("cat", "dog"), probs, missing_prob=np.array([0.1, 0.0])).to_frame()
          label  probability runner_up  missing_probability
        0   dog          0.9       cat                  0.1
        1   cat          0.8       dog                  0.0
    """

    classes: tuple[Any, ...]
    """The class of each column of ``label_probs``."""
    label_probs: NDArray[np.float64] = field(repr=False)
    """The belief about each row's true label, ``[N, K]``."""
    missing_prob: NDArray[np.float64] = field(repr=False)
    """The probability that a row's true label is not among its candidates, ``[N]``."""
    _index: Any = field(default=None, repr=False)
    warnings: tuple[str, ...] = field(default=(), repr=False)
    """What the result cannot vouch for, one sentence each."""
    missing_rate_supported: bool = field(default=True, repr=False)
    """False where the data cannot show which rows lack their true label, so that ``missing_prob`` is a guess."""
    estimated_accuracy: float | None = field(default=None, repr=False)
    """The share of the unchecked rows whose label is right, once rows drawn at random have been checked."""
    accuracy_interval: tuple[float, float] | None = field(default=None, repr=False)
    """A 95% interval for that share."""
    annotators: pd.DataFrame | None = field(default=None, repr=False)
    """Each ``annotator``, with their ``votes`` and their estimated ``accuracy``."""
    review: NDArray[np.str_] | None = field(default=None, repr=False)
    """``"random"``, ``"useful"`` or ``""`` for each row, if a review was asked for. Earlier random rows keep theirs."""
    checked: NDArray[np.intp] | None = field(default=None, repr=False)
    """The class id of each checked row, and -1 for the others."""
    model: PartialLabelClassifier | None = field(default=None, repr=False)
    """The fitted model, for new rows."""
    source: str = field(default="people", repr=False)
    """Who the labels were taken to be from: ``"people"``, ``"rules"`` or ``"model"``."""

    @property
    def missing_rate(self) -> float:
        """The estimated share of rows whose true label is not among the candidates."""
        return float(self.missing_prob.mean())

    def to_frame(self) -> pd.DataFrame:
        """Return each row's ``label``, ``probability``, ``runner_up`` and ``missing_probability``.

        With a review, ``review`` and ``checked`` follow. Rows are in the order given, and keep the index of a
        DataFrame of features.
        """
        columns = label_columns(np.array(self.classes), self.label_probs) | {"missing_probability": self.missing_prob}
        if self.review is not None:
            answers = np.full(len(self.review), -1) if self.checked is None else self.checked
            columns |= {"review": self.review, "checked": np.array([*self.classes, None], object)[answers]}
        return pd.DataFrame(columns, index=self._index)


def label_columns(names: NDArray[Any], probs: NDArray[Any]) -> dict[str, Any]:
    best, second = np.concatenate([_best_two(probs[block]) for block in row_blocks(*probs.shape)]).T
    return {"label": names[best], "probability": probs.max(1).astype(np.float64), "runner_up": names[second]}


def _best_two(probs: NDArray[Any]) -> NDArray[np.intp]:
    best = probs.argmax(1)
    return np.stack([best, np.where(best[:, None] == np.arange(probs.shape[1]), -1, probs).argmax(1)], 1)


def resolve(
    features: Any,
    candidates: Any,
    *,
    votes: Any = None,
    seed: int = 0,
    progress: bool = False,
    checked: Any = None,
    drawn: Any = None,
    review: int = 0,
    groups: Any = None,
    device: Any = None,
    source: str | None = None,
    class_shares: Any = None,
    otherwise: Any = None,
    ordered: bool = False,
) -> Resolution:
    """Find each row's likeliest label, and how likely it is that the candidates lack the true one.

    Both come from the row's candidates and a prediction by models that did not train on the row. A model that had
    seen the row would agree with its candidates, and flag nothing.

    Args:
        features: An array, DataFrame or sparse matrix, ``[N, D]``. NaN marks a missing value. With votes it may be
            ``None``.
        candidates: :class:`~pllkit.Annotations`, a :class:`~pllkit.CandidateSet`, or another form that
            :meth:`PartialLabelClassifier.fit <pllkit.estimator.PartialLabelClassifier.fit>` takes.
        votes: How many votes each class got, ``[N, K]``.
        seed: One seed gives one result.
        progress: Show a progress bar on standard error.
        checked: The class that a person has confirmed for each row, with -1 or ``None`` where nobody has.
        drawn: True for each row that was drawn at random, such as ``earlier.review == "random"``.
        review: Mark this many more rows for a person to check: half at random, to measure the accuracy with, and
            half that are useful to learn from.
        groups: A name for each row. Rows with one name are held out together.
        device: Where to fit, such as ``"cuda"``.
        source: Who made the labels: ``"people"``, ``"rules"`` or ``"model"``. By default it is guessed.
        class_shares: Roughly how common each class is, as a sequence or as a mapping by name.
        otherwise: The likely class of a row on which nothing was said.
        ordered: The classes are a scale, in their order, so near misses are likelier than far ones.

    Example:
        >>> features = [[0.0], [0.1], [0.2], [0.3], [5.0], [5.1], [5.2], [5.3]]
        >>> rows = [["cat"], ["cat"], ["cat"], ["cat", "dog"], ["dog"], ["dog"], ["dog"], ["cat", "dog"]]
        >>> resolve(features, rows).to_frame()["label"].tolist()
        ['cat', 'cat', 'cat', 'cat', 'dog', 'dog', 'dog', 'dog']
    """
    check_count("review", review, 0)
    told: dict[str, Any] = {"source": source, "class_shares": class_shares, "otherwise": otherwise, "ordered": ordered}
    model = PartialLabelClassifier(random_state=seed, verbose=progress, device=device, **told)
    probs = model.fit(features, candidates, votes=votes, checked=checked, drawn=drawn, groups=groups).label_probs_
    answers, marks = read_checked(checked, model.classes_, len(probs)), None
    if review:
        earlier, answered = read_drawn(drawn, len(probs)), answers >= 0
        earlier = earlier & (earlier & answered).any()  # skipped rows stay due, unless the whole draw was dropped
        marks = np.where(earlier, "random", "")
        useful, random = pick_rows(review, features, 1.0 - probs.max(1), answered | earlier, seed)
        marks[useful], marks[random] = "useful", "random"
    return Resolution(
        tuple(model.classes_.tolist()),
        probs,
        missing_probability(read_targets(candidates, len(probs)).sets, probs),
        features.index if isinstance(features, pd.DataFrame) else None,
        tuple(model.warnings_),
        model._verifiable,
        model.estimated_accuracy_,
        model.accuracy_interval_,
        model.annotators_,
        marks,
        answers,
        model,
        model.source_,
    )
