"""All that ``fit`` is told of the labels, over the classes that can be learnt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_count, row_blocks
from pllkit.candidates import Annotations, CandidateSet
from pllkit.estimator._memory import check_fits
from pllkit.estimator._targets import Targets, read_targets, read_votes
from pllkit.labels import Ids, Known, LabelModel, model_of, place_of, read_checked, read_drawn, read_known

_DOUBLE_CELLS = 20_000_000


@dataclass
class Labels:
    """The labels, checked.

    Attributes:
        seen: Which of the classes are ever a candidate or an answer. The others cannot be learnt.
        answers: Each row's checked label as a place among the seen classes, or -1.
        drawn: Which rows were drawn at random, checked or not.
        guessed: Whether the source had to be guessed.
        only_corrections: Whether the answers were given only where the label was wrong.
    """

    targets: Targets
    given: Annotations | CandidateSet
    seen: NDArray[np.bool_]
    known: Known
    answers: Ids
    drawn: NDArray[np.bool_]
    guessed: bool
    only_corrections: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.answers), int(self.seen.sum())

    def model(self) -> LabelModel:
        """A new model of the annotations, which has learnt nothing yet."""
        return model_of(self.given, self.seen, self.known)

    def with_updater(self, params: Mapping[str, Any], network: Any, rows: Ids) -> Any:
        """The method ``label_updater`` on some rows. It alone can be told all this, and not just the sets."""
        from pllkit import methods  # which needs torch, as votes alone do not

        given, known = self.given.take(rows), self.known
        given = given._of_classes(self.seen) if isinstance(given, Annotations) else CandidateSet(given[:][:, self.seen])
        told: dict[str, Any] = {"source": known.source, "class_shares": known.shares, "otherwise": known.otherwise}
        told |= {"ordered": known.scale is not None, "checked": self.answers[rows], "drawn": np.zeros(len(rows), bool)}
        return methods.get("label_updater")(network, given, **told | dict(params))


def over_all_classes(probs: NDArray[Any], columns: Ids, num_classes: int) -> NDArray[Any]:
    """Put the columns of the classes that were learnt in their places. A large table stays in float32."""
    dtype = np.float64 if probs.size <= _DOUBLE_CELLS else probs.dtype
    if np.array_equal(columns, np.arange(num_classes)):
        table = probs.astype(dtype, copy=False)
    else:
        table = np.zeros((len(probs), num_classes), dtype)
        table[:, columns] = probs
    table /= table.sum(1, keepdims=True)
    return table


def seed_of(state: Any) -> int:
    """From ``random_state``, in any of its forms."""
    if not isinstance(state, np.random.RandomState | np.random.Generator | None):
        check_count("random_state", state, 0)
    rng = np.random.default_rng(state.randint(2**31) if isinstance(state, np.random.RandomState) else state)
    return int(rng.integers(2**31))


def read_labels(y: Any, num_rows: int | None, votes: Any, checked: Any, drawn: Any, told: Mapping[str, Any]) -> Labels:
    targets = read_targets(y, num_rows)
    sets, classes = targets.sets, targets.classes
    if not len(sets):
        raise ValueError("y has no rows, so there is nothing to learn from.")
    answers = read_checked(checked, classes, len(sets))
    given = y if isinstance(y, Annotations) else sets
    if votes is not None:
        if isinstance(y, Annotations):
            raise ValueError("y is Annotations, which hold their own votes; leave out votes=.")
        given = Annotations.from_counts(read_votes(votes, targets.mask))

    seen = np.bincount(np.concatenate([sets._rows.ids, answers[answers >= 0]]), minlength=sets.num_classes) > 0
    if told["otherwise"] is not None:
        seen[place_of("otherwise", told["otherwise"], classes)] = True
    if seen.sum() < 2:
        raise ValueError(f"y has only one class, {classes[seen].tolist()[0]!r}; at least two are needed.")
    check_fits(len(sets), int(seen.sum()), copies=1 + (not seen.all() or checked is not None))
    answers = np.where(answers >= 0, (np.cumsum(seen) - 1)[answers], -1)
    known = read_known(given, classes, seen, **told)
    return Labels(targets, given, seen, known, answers, read_drawn(drawn, len(sets)), told["source"] is None)


def missing_probability(sets: CandidateSet, probs: NDArray[Any], order: Any = slice(None)) -> NDArray[np.float64]:
    """The probability that each row's true label is no candidate. ``order`` gives the class of each column."""
    blocks = row_blocks(*sets.shape)
    return np.concatenate([probs[rows].sum(1, np.float64, where=~sets[rows][:, order]) for rows in blocks]).clip(0, 1)
