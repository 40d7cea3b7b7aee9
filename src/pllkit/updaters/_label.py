"""Soft labels for the user's own cross-entropy, from votes, ranks, scores or sets."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, to_numpy
from pllkit._checks import first_few
from pllkit._storage import Arrays
from pllkit.candidates import Annotations, CandidateSet, Ints
from pllkit.labels import (
    Ids,
    Known,
    People,
    Rules,
    Table,
    impose,
    in_row_order,
    model_of,
    read_checked,
    read_drawn,
    read_known,
    runs_of_rows,
    shares_of,
)
from pllkit.updaters._protocol import Observer
from pllkit.updaters._soft import SoftTable, Targets
from pllkit.updaters._teacher import Teacher

_HELD_OUT = 3  # one checked row in this many
_LOST = 0.25  # of the weight that a class had at first


@dataclass(frozen=True)
class LabelReport:
    """What one step of a :class:`LabelUpdater` did.

    Example:
        >>> print(LabelReport(round=3, observed=1000, changed=12, lost=("owl",), accuracy=0.8, held_out=40))
        round 3: 12 labels changed, 1000 rows observed, 80.0% of 40 held-out checked rows right; losing ['owl']
    """

    round: int
    """The number of the step, from 1."""
    observed: int
    """Rows observed since the step before."""
    changed: int
    """Rows whose likeliest label changed."""
    lost: tuple[Any, ...]
    """The classes that have under a quarter of the weight in the targets that they began with."""
    accuracy: float | None
    """The share of the held-out checked rows whose likeliest label is right, or ``None`` if there are none."""
    held_out: int
    """The number of those rows."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "lost", tuple(self.lost))  # a checkpoint has a list

    def __str__(self) -> str:
        text = f"round {self.round}: {self.changed} labels changed, {self.observed} rows observed"
        if self.accuracy is not None:
            text += f", {self.accuracy:.1%} of {self.held_out} held-out checked rows right"
        return text + (f"; losing {first_few(self.lost)}" if self.lost else "")


class Annotator(NamedTuple):
    """One annotator or rule, as the current labels see them."""

    name: Any
    votes: int
    accuracy: float
    confusions: Table
    """``[K, K]``: the share of their votes on rows of each true class that went to each class."""


class LabelUpdater(Observer[LabelReport]):
    """Rewrites soft labels between epochs, from the annotations and your network's predictions.

    Train with your own cross-entropy against ``targets[index]``. The annotations are modelled as by
    :doc:`the default model </tables>`. Predictions count in full beside people's votes, rules and sets. They change
    none of a model's guesses, since a network that learns those only confirms them: pass ``features`` to mend
    them.

    A row on which nothing was said has a target of zeros, and so no loss, unless ``features``, ``otherwise`` or
    ``class_shares`` speak for it. The state is two float32 tables ``[N, K]``. Beyond 50 million cells they keep only
    each row's 16 likeliest classes, at 200 bytes a row in all.

    Args:
        annotations: :class:`~pllkit.Annotations`, or a :class:`~pllkit.CandidateSet`.
        source: ``"people"``, ``"rules"`` or ``"model"``. By default it is guessed, and ``source_`` says how.
        checked: The class that a person has confirmed for each row, by name or id, with -1 or ``None`` elsewhere.
        features: The rows' vectors from a pretrained encoder, ``[N, D]``. With them the labels are first settled as
            for a file, by centres and neighbours, which takes a few dense tables.
        class_shares: Roughly how common each class is, as a sequence or as a mapping by name.
        otherwise: The likely class of a row on which nothing was said.
        ordered: The classes are a scale, in their order.
        drawn: True for each row whose answer is held out of the targets, to measure them. By default that is every
            third checked row.
        sync: Under ``torch.distributed``, send each observation to all ranks.

    Example:
        >>> updater = LabelUpdater(Annotations.from_counts([[9, 1], [1, 9], [1, 1]]))
        >>> updater.targets[torch.tensor([0, 1])].argmax(1)
        tensor([0, 1])
        >>> print(updater.step([[0.8, 0.2], [0.2, 0.8], [0.1, 0.9]]))
        round 1: 1 labels changed, 3 rows observed
    """

    _format = "pllkit.LabelUpdater"
    _report = LabelReport

    def __init__(
        self,
        annotations: Annotations | CandidateSet,
        *,
        source: str | None = None,
        checked: Any = None,
        features: Array = None,
        class_shares: Any = None,
        otherwise: Any = None,
        ordered: bool = False,
        drawn: Any = None,
        sync: bool = True,
    ) -> None:
        if not isinstance(annotations, Annotations | CandidateSet):
            raise TypeError(f"annotations must be Annotations or a CandidateSet, got {type(annotations).__name__}.")
        super().__init__(annotations.candidates if isinstance(annotations, Annotations) else annotations, {}, sync)
        (num_rows, width), classes = annotations.shape, np.array(annotations.classes)
        if not num_rows or width < 2:
            raise ValueError(f"annotations needs a row and two classes at least, got {num_rows} and {width}.")
        self._told = {"source": source, "class_shares": class_shares, "otherwise": otherwise, "ordered": ordered}
        known = read_known(annotations, classes, np.ones(width, bool), **self._told)
        self.source_ = known.source
        self._answers = read_checked(in_row_order("checked", checked, features), classes, num_rows)
        self._held = _held_out(self._answers, in_row_order("drawn", drawn, features))
        self._taught = self._answers.copy()
        self._taught[self._held] = -1
        self._teacher = Teacher(partial(model_of, annotations, np.ones(width, bool), known), features, self._taught)
        self._fingerprint += _fingerprint(annotations, self._taught, known, features)

        self._beliefs, self._predictions = SoftTable(num_rows, width), SoftTable(num_rows, width)
        self._predicted, self._labels = np.zeros(num_rows, bool), np.zeros(num_rows, np.int32)
        self._targets = Targets(self._beliefs, (self._teacher.speaks | (self._taught >= 0)).astype(np.float32))
        self._first_totals = self._rewrite(learn=False)

    @property
    def targets(self) -> Targets:
        """``targets[index]`` is float32 ``[..., K]``, in the array type and on the device of ``index``."""
        return self._targets

    @property
    def label_probs(self) -> Table:
        """The belief about each row's true label, ``[N, K]``, with all answers in it.

        The network has seen these rows, so they are surer than they should be. A step's report measures them.
        """
        return np.asarray(impose(self._beliefs.read(np.arange(len(self._labels))), self._answers))

    @property
    def annotators(self) -> list[Annotator] | None:
        """Each annotator's votes, accuracy and confusions, or ``None`` where no voter has a name."""
        if not isinstance(model := self._teacher.source, People | Rules):
            return None
        votes, width = model.votes, model.shape[1]
        seen = votes.tally(lambda rows: impose(model.posterior(rows, self._logits(rows)), self._answers[rows]))
        found = []
        for number, (name, cast, accuracy) in enumerate(zip(votes.names, *votes.accuracies(seen), strict=True)):
            columns, confusions = np.flatnonzero(votes.annotator == number), np.zeros((width, width))
            confusions[:, votes.label[columns]] = seen[columns].toarray().T
            found.append(Annotator(name, int(cast), float(accuracy), shares_of(confusions)))
        return found

    def _digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        return self._predictions.pack(probs)

    def _record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        self._predictions.write(rows, *digest)
        self._predicted[rows] = True

    def _logits(self, rows: Ids) -> Table:
        return self._teacher.logits(self._predictions.read(rows), self._predicted[rows])

    def _rewrite(self, learn: bool) -> NDArray[np.float64]:
        """Renew every row's target from its last prediction. Return the weight of each class in the targets."""
        totals = np.zeros(self._beliefs.shape[1])
        if learn:
            for rows in runs_of_rows(self._beliefs.shape):
                self._teacher.observe(rows, self._predictions.read(rows), self._predicted[rows], self._taught[rows])
            self._teacher.model.update()
        for rows in runs_of_rows(self._beliefs.shape):
            belief = impose(self._teacher.belief(rows, self._logits(rows)), self._taught[rows])
            self._beliefs.write(rows, *self._beliefs.pack(belief))
            self._labels[rows] = belief.argmax(1)
            totals += self._targets.weights[rows] @ belief
        return totals

    def _step(self, number: int, observed: int) -> LabelReport:
        before = self._labels.copy()
        lost = np.flatnonzero(self._rewrite(learn=True) < _LOST * self._first_totals)
        changed = int(((self._labels != before) & (self._targets.weights > 0)).sum())
        right = self._labels[self._held] == self._answers[self._held]
        names = tuple(self._candidates.classes[place] for place in lost)
        return LabelReport(number, observed, changed, names, float(right.mean()) if len(right) else None, len(right))

    def grow(
        self, annotations: Annotations | CandidateSet, *, checked: Any = None, features: Array = None, drawn: Any = None
    ) -> None:
        """Take on more rows. The arguments are for all rows, with the new ones last. Earlier predictions stay."""
        grown = LabelUpdater(annotations, checked=checked, features=features, drawn=drawn, sync=self.sync, **self._told)
        count = len(self._labels)
        if len(annotations) < count or grown._candidates.take(slice(count)) != self._candidates:
            raise ValueError(
                f"annotations must begin with the {count:,} rows that the updater has, and keep its classes."
            )
        for rows in runs_of_rows(self._beliefs.shape):
            grown._predictions.write(rows, *grown._predictions.pack(self._predictions.read(rows)))
        grown._predicted[:count], grown._observed[:count] = self._predicted, self._observed
        grown._rewrite(learn=True)
        vars(self._targets).update(vars(grown._targets))  # the user may hold on to it
        vars(self).update(vars(grown), _targets=self._targets, _history=self._history)

    def _tables(self) -> Arrays:
        tables = {"beliefs": self._beliefs, "predictions": self._predictions}
        arrays = {f"{name}.{part}": array for name, table in tables.items() for part, array in table.arrays.items()}
        return arrays | {"predicted": self._predicted, "labels": self._labels}

    def state_dict(self) -> dict[str, Any]:
        """Return the targets, the predictions, what was learnt and the history, as plain values and bytes."""
        self._arrays = self._tables() | self._teacher.state()
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore :meth:`state_dict` into an updater that was built with the same arguments."""
        self._arrays = self._tables() | self._teacher.state()
        super().load_state_dict(state)
        for name, array in self._tables().items():
            array[:] = self._arrays.pop(name)
        self._teacher.load(self._arrays)


def _held_out(answers: Ids, drawn: Any) -> Ids:
    """The checked rows that measure the targets, and do not teach them."""
    answered = np.flatnonzero(answers >= 0)
    return (
        answered[_HELD_OUT - 1 :: _HELD_OUT] if drawn is None else answered[read_drawn(drawn, len(answers))[answered]]
    )


def _fingerprint(annotations: Annotations | CandidateSet, taught: Ids, known: Known, features: Any) -> str:
    """Of all that the targets rest on beside the sets. Features count by their shape: they may be encoded anew."""
    shape = None if features is None else to_numpy(features).shape
    digest = hashlib.sha256(f"{known.source} {known.otherwise} {known.scale is None} {shape}".encode())
    arrays = [taught, () if known.shares is None else known.shares.round(4), *getattr(annotations, "_entries", ())]
    for array in arrays:
        digest.update(np.ascontiguousarray(array, "<f4").data)
    return digest.hexdigest()
