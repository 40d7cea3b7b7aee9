"""From candidates to one label a row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit.estimator import PartialLabelClassifier
from pllkit.estimator._targets import read_targets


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

    @property
    def missing_rate(self) -> float:
        """The estimated share of rows whose true label is not among the candidates."""
        return float(self.missing_prob.mean())

    def to_frame(self) -> pd.DataFrame:
        """Return each row's ``label``, ``probability``, ``runner_up`` and ``missing_probability``.

        Rows are in the order given, and keep the index of a DataFrame of features.
        """
        names, ranked = np.array(self.classes), np.argsort(-self.label_probs, 1, kind="stable")
        columns = {
            "label": names[ranked[:, 0]],
            "probability": self.label_probs.max(1),
            "runner_up": names[ranked[:, 1]],
            "missing_probability": self.missing_prob,
        }
        return pd.DataFrame(columns, index=self._index)


def resolve(features: Any, candidates: Any, *, votes: Any = None, seed: int = 0, progress: bool = False) -> Resolution:
    """Find each row's likeliest label, and how likely it is that the candidates lack the true one.

    Both come from the row's candidates and a prediction by models that did not train on the row. A model that had
    seen the row would agree with its candidates, and flag nothing.

    Args:
        features: An array, DataFrame or sparse matrix, ``[N, D]``. NaN marks a missing value.
        candidates: A :class:`~pllkit.CandidateSet`, or another form that
            :meth:`PartialLabelClassifier.fit <pllkit.estimator.PartialLabelClassifier.fit>` takes.
        votes: How many votes each class got, ``[N, K]``.
        seed: One seed gives one result.
        progress: Show a progress bar on standard error.

    Example:
        >>> features = [[0.0], [0.1], [0.2], [0.3], [5.0], [5.1], [5.2], [5.3]]
        >>> rows = [["cat"], ["cat"], ["cat"], ["cat", "dog"], ["dog"], ["dog"], ["dog"], ["cat", "dog"]]
        >>> resolve(features, rows).to_frame()["label"].tolist()
        ['cat', 'cat', 'cat', 'cat', 'dog', 'dog', 'dog', 'dog']
    """
    if features is None:
        raise ValueError("features is None, but labels are resolved by comparing the features of rows.")
    model = PartialLabelClassifier(random_state=seed, verbose=progress).fit(features, candidates, votes=votes)
    probs = model.label_probs_
    missing = probs.sum(1, where=~read_targets(candidates, len(probs)).mask).clip(0, 1)
    index = features.index if isinstance(features, pd.DataFrame) else None
    return Resolution(tuple(model.classes_.tolist()), probs, missing, index)
