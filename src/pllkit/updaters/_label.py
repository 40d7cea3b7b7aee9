"""Soft labels for the user's own cross-entropy, from votes, ranks, scores or sets."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._backend import Array, to_numpy
from pllkit._checks import check_flag, check_number
from pllkit._distributed import gather_rows, largest_of_ranks
from pllkit._storage import Arrays
from pllkit._stored import upgrade_label_updater
from pllkit.candidates import Annotations, CandidateSet, Ints
from pllkit.functional import read_constant, read_logits, soft_cross_entropy
from pllkit.labels import (
    Given,
    Ids,
    Known,
    Table,
    clamp_checked,
    in_row_order,
    read_aligned,
    read_drawn,
    read_known,
    runs_of_rows,
    shares_of,
)
from pllkit.updaters._lost import least_weights, say_lost
from pllkit.updaters._protocol import Observer
from pllkit.updaters._soft import Targets
from pllkit.updaters._teacher import Teacher
from pllkit.updaters._vectors import directions, read_all_features, read_features

_HELD_OUT = 3  # one checked row in this many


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
        return text + say_lost(self.lost)


@dataclass(frozen=True, eq=False)
class Annotator:
    """One annotator or rule, as the current labels see them."""

    name: Any
    votes: int
    accuracy: float
    _counts: Any = field(repr=False)  # sparse [true, vote], since thousands of dense tables would take gigabytes

    @property
    def confusions(self) -> Table:
        """``[K, K]``: the share of their votes on rows of each true class that went to each class."""
        return shares_of(self._counts.toarray())


class LabelUpdater(Observer[LabelReport]):
    """Rewrites soft labels between epochs, from the annotations and your network's predictions.

    Train with your own cross-entropy against ``targets[index]``, or with :meth:`cross_entropy`, and step after every
    epoch from the first. Class weights and balanced samplers are allowed for. The annotations are modelled as by
    :doc:`the default model </tables>`. A label leaves its set only as far as the surest predictions show that sets
    lack the true one. A single label, or one on which all votes agree, stays until they show errors that fall at
    random. A model's consistent errors show no such thing: to mend those, pass ``features``, and check some rows or
    accept the suggestions.

    A row on which nothing was said has a target of zeros, and so no loss, unless ``features``, ``otherwise`` or
    ``class_shares`` speak for it. The state is two float32 tables ``[N, K]``, and up to a kilobyte a row for vectors.
    Beyond 50 million cells the tables keep only each row's 16 likeliest classes, at 200 bytes a row in all.

    Args:
        annotations: :class:`~pllkit.Annotations`, or a :class:`~pllkit.CandidateSet`.
        source: ``"people"``, ``"rules"`` or ``"model"``. By default it is guessed, and ``source_`` says how.
        checked: The class that a person has confirmed for each row, by name or id, with -1 or ``None`` elsewhere.
        features: The rows' vectors from a pretrained encoder, ``[N, D]``. The targets then start as the
            default model's labels, and the vectors take the place of those that :meth:`observe` is shown.
        class_shares: Roughly how common each class is, as a sequence or as a mapping by name.
        otherwise: The likely class of a row on which nothing was said.
        ordered: The classes are a scale, in their order.
        accept_suggestions: Make the changes that the data cannot vouch for, unless checked rows refuse them.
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
    _version = 2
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
        accept_suggestions: bool = False,
        drawn: Any = None,
        sync: bool = True,
    ) -> None:
        if not isinstance(annotations, Annotations | CandidateSet):
            raise TypeError(f"annotations must be Annotations or a CandidateSet, got {type(annotations).__name__}.")
        super().__init__(_sets_of(annotations), {}, sync)
        num_rows, num_classes = annotations.shape
        if not num_rows or num_classes < 2:
            raise ValueError(f"annotations needs a row and two classes at least, got {num_rows} and {num_classes}.")
        classes = np.array(annotations.classes)
        self._told = {"source": source, "class_shares": class_shares, "otherwise": otherwise, "ordered": ordered}
        known = read_known(annotations, classes, np.ones(num_classes, bool), **self._told)
        self.source_ = known.source

        self._answers = read_aligned(checked, classes, self._candidates, features).ids
        self._drawn = None
        if drawn is not None:
            self._drawn = read_drawn(in_row_order(drawn, features), num_rows)
        self._held = _held_out(self._answers, self._drawn)
        taught = self._answers.copy()
        taught[self._held] = -1

        table = None
        if features is not None:
            table = read_all_features(features, num_rows)
        self._accept = check_flag("accept_suggestions", accept_suggestions)
        self._teacher = Teacher(Given(annotations, np.ones(num_classes, bool), known), taught, table, self._accept)
        self._fingerprint += _fingerprint(annotations, taught, known, table)
        self._targets = Targets(self._teacher.beliefs, self._teacher.speaks)
        self._least_weights = least_weights(self._candidates, self._follow_teacher())

    @property
    def targets(self) -> Targets:
        """``targets[index]`` is float32 ``[..., K]``, in the array type and on the device of ``index``."""
        return self._targets

    @property
    def label_probs(self) -> Table:
        """The belief about each row's true label, ``[N, K]``, with all answers in it.

        The network has seen these rows, so they are surer than they should be. A step's report measures them.
        """
        return np.asarray(clamp_checked(self._teacher.beliefs.read(np.arange(len(self._answers))), self._answers))

    @property
    def annotators(self) -> list[Annotator] | None:
        """Each annotator's votes, accuracy and confusions, or ``None`` where no voter has a name."""
        if (votes := self._teacher.given.votes) is None:
            return None
        posterior = self._teacher.posterior()
        seen = votes.tally(lambda rows: clamp_checked(posterior(rows), self._answers[rows]))
        found = []
        for number, (name, cast, accuracy) in enumerate(zip(votes.names, *votes.accuracies(seen), strict=True)):
            columns = np.flatnonzero(votes.annotator == number)
            cells = seen[columns].tocoo()
            places = cells.col, votes.label[columns][cells.row]
            counts = scipy.sparse.coo_array((cells.data, places), (votes.shape[1], votes.shape[1]))
            found.append(Annotator(name, int(cast), float(accuracy), counts))
        return found

    def cross_entropy(self, logits: Array, index: Array, weight: Array = None, label_smoothing: float = 0.0) -> Array:
        """Return the mean cross-entropy of ``logits`` ``[..., K]`` against the targets of the rows ``index`` ``[...]``.

        It takes torch, JAX or NumPy arrays, also under ``jax.jit``. Rows on which nothing was said count for nothing,
        and so does padding, which has a negative index. On all other rows it is torch's ``cross_entropy``, with the
        classes' ``weight`` ``[K]`` and ``label_smoothing``.

        Example:
            >>> updater = LabelUpdater(Annotations.from_matrix([[0, 0], [1, 1], [-1, -1]]))
            >>> updater.cross_entropy(torch.zeros(3, 2), torch.tensor([0, 2, -100]), label_smoothing=0.1)
            tensor(0.6931)
        """
        check_number("label_smoothing", label_smoothing, 0, 1, "[]")
        xp, logits = read_logits(logits)
        targets = read_constant(xp, "the targets of index", self._targets.padded(index), logits)
        counted = xp.cast(xp.sum(targets) > 0, logits)
        num_classes = logits.shape[-1]
        targets = (1 - label_smoothing) * targets + (label_smoothing / num_classes) * counted
        if weight is not None:
            targets = targets * read_constant(xp, "weight", weight, logits, (num_classes,))
        logits = xp.where(counted > 0, logits, 0)  # padding may hold NaN
        return soft_cross_entropy(logits, targets).sum() / xp.clip(counted.sum(), 1)

    def observe(self, probs: Array, index: Array, *, features: Array = None) -> None:
        """Note class probabilities ``[..., K]`` for the rows ``index`` ``[...]``, for the next :meth:`step`.

        ``features`` ``[..., D]`` are the batch's vectors before the last layer, and before any dropout. From them the
        step predicts each row without its own label, which finds more of the wrong ones.

        Of several probabilities for one row the last count. A row with NaN (a skipped mixed-precision step) is passed
        over, and so is padding: a row of zeros, or the index -100. A DataFrame's columns go by their names.
        A batch on a GPU is copied to the host.
        """
        table, rows, usable = self._read_batch(probs, index)
        vectors = None
        if features is not None and self._teacher.learns_vectors:
            vectors = directions(read_features(features, to_numpy(index).shape)[usable])
            self._teacher.vectors.check_width(vectors)
        self._take_in(table, rows, vectors)

    def _take_in(self, table: NDArray[Any], rows: Ints, vectors: Table | None = None) -> None:
        super()._take_in(table, rows)
        width = 0 if vectors is None else vectors.shape[1]
        if self._syncing():  # a rank that has run out of batches must learn what the others send
            width = largest_of_ranks(width)
        if not width:
            return
        if vectors is None:
            rows = rows[:0]
            vectors = np.zeros((0, width), np.float32)
        finite = np.isfinite(vectors).all(1)
        rows, vectors = self._of_all_ranks(lambda *columns: gather_rows(columns), rows[finite], vectors[finite])
        self._teacher.vectors.add(rows, vectors)

    def _digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        return self._teacher.predictions.pack(probs)

    def _record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        self._teacher.predictions.write(rows, *digest)
        self._teacher.predictions.present[rows] = True

    def _follow_teacher(self) -> NDArray[np.float64]:
        """Renew the targets, and note each row's likeliest label. Return the weight of each class in the targets."""
        self._targets.follow(self._teacher.beliefs, self._teacher.speaks)  # the user may hold on to it
        self._labels = np.zeros(len(self._answers), np.int32)
        weights = np.zeros(self._targets.shape[1])
        for rows in runs_of_rows(self._targets.shape):
            targets = self._targets[rows]
            self._labels[rows] = np.where(self._targets.speaks[rows], targets.argmax(1), -1)
            weights += targets.sum(0)
        return weights

    def _step(self, number: int, observed: int) -> LabelReport:
        before = self._labels
        self._teacher.renew(is_first=number == 1)
        weights = self._follow_teacher()
        changed = int((self._labels != before).sum())
        lost = self._names_of(weights < self._least_weights)
        right = self._teacher.beliefs.read(self._held).argmax(1) == self._answers[self._held]
        accuracy = None
        if len(right):
            accuracy = float(right.mean())
        return LabelReport(number, observed, changed, lost, accuracy, len(right))

    def grow(
        self, annotations: Annotations | CandidateSet, *, checked: Any = None, features: Array = None, drawn: Any = None
    ) -> None:
        """Take on more rows. The arguments are for all rows, with the new ones last.

        The earlier rows keep their targets and predictions, and whatever of their ``checked``, ``features`` and
        ``drawn`` is not given anew.
        """
        count = len(self._answers)
        sets = _sets_of(annotations)
        if not isinstance(sets, CandidateSet) or len(sets) < count or sets.take(slice(count)) != self._candidates:
            raise ValueError(
                f"annotations must begin with the {count:,} rows that the updater has, and keep its classes."
            )
        added = len(sets) - count
        if checked is None:
            names = (*sets.classes, None)  # an answer of -1 takes the last
            checked = [names[answer] for answer in self._answers] + [None] * added
        if drawn is None and self._drawn is not None:
            drawn = np.pad(self._drawn, (0, added))
        settings = {"accept_suggestions": self._accept, "sync": self.sync, **self._told}
        grown = LabelUpdater(annotations, checked=checked, features=features, drawn=drawn, **settings)
        grown._teacher.go_on_from(self._teacher)
        grown._observed[:count] = self._observed
        vars(self).update(vars(grown), _targets=self._targets, _history=self._history)
        self._follow_teacher()

    def state_dict(self) -> dict[str, Any]:
        """Return the targets, predictions and vectors, what was learnt and the history, as plain values and bytes."""
        self._arrays = self._teacher.state()
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore :meth:`state_dict` into an updater that was built with the same arguments."""
        self._arrays = self._teacher.state()
        super().load_state_dict(state)
        self._teacher.load(self._arrays)
        self._arrays = {}
        self._follow_teacher()

    def _arrays_to_load(self, version: int, settings: Mapping[str, Any], stored: Arrays) -> Arrays:
        return super()._arrays_to_load(version, settings, upgrade_label_updater(version, stored, self._arrays))


def _sets_of(annotations: Annotations | CandidateSet) -> CandidateSet:
    if isinstance(annotations, Annotations):
        return annotations.candidates
    return annotations


def _held_out(answers: Ids, drawn: NDArray[np.bool_] | None) -> Ids:
    """The checked rows that measure the targets, and do not teach them."""
    answered = np.flatnonzero(answers >= 0)
    if drawn is None:
        return answered[_HELD_OUT - 1 :: _HELD_OUT]
    return answered[drawn[answered]]


def _fingerprint(annotations: Annotations | CandidateSet, taught: Ids, known: Known, features: Any) -> str:
    """Of all that the targets rest on beside the sets. Features count by their shape: they may be encoded anew."""
    shape = None if features is None else features.shape
    digest = hashlib.sha256(f"{known.source} {known.otherwise} {known.scale is None} {shape}".encode())
    arrays = [taught, () if known.shares is None else known.shares.round(4), *getattr(annotations, "_entries", ())]
    for array in arrays:
        digest.update(np.ascontiguousarray(array, "<f4").data)
    return digest.hexdigest()
