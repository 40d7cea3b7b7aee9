"""All that ``fit`` is told of the labels, over the classes that can be learnt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_count, check_flag, row_blocks
from pllkit.candidates import Annotations, CandidateSet
from pllkit.estimator._memory import check_fits
from pllkit.estimator._targets import SetsWithClasses, read_targets
from pllkit.labels import Given, Ids, in_row_order, place_of, read_aligned, read_drawn, read_known

_DOUBLE_CELLS = 20_000_000


@dataclass
class Labels:
    """The labels, checked.

    Attributes:
        annotations: As they came, and ``given`` over the seen classes.
        seen: Which of the classes are ever a candidate or an answer. The others cannot be learnt.
        answers: Each row's checked label as a place among the seen classes, or -1.
        other: By row, the answers which say that it is of none of the classes. ``unsure`` has those that cannot tell.
        drawn: Which rows were drawn at random, checked or not.
        guessed: Whether the source had to be guessed.
    """

    targets: SetsWithClasses
    annotations: Annotations | CandidateSet
    given: Given
    seen: NDArray[np.bool_]
    answers: Ids
    other: dict[int, str]
    unsure: dict[int, str]
    drawn: NDArray[np.bool_]
    guessed: bool
    accept_suggestions: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.given.shape

    @property
    def answered(self) -> NDArray[np.bool_]:
        answered = self.answers >= 0
        answered[list(self.other)] = True
        return answered

    def class_ids(self, places: Ids) -> Ids:
        """From places among the seen classes to ids among all. -1 stays."""
        return np.append(np.flatnonzero(self.seen), -1)[places]

    def with_updater(self, params: Mapping[str, Any], network: Any, rows: Ids) -> Any:
        """The method ``label_updater`` on some rows. It alone can be told all this, and not just the sets."""
        from pllkit import methods  # which needs torch, as votes alone do not

        given = self.annotations.take(rows)
        known = self.given.known
        if isinstance(given, Annotations):
            given = given._of_classes(self.seen)
        else:
            given = CandidateSet(given.to_numpy()[:, self.seen])
        told = {
            "source": known.source,
            "class_shares": known.shares,
            "otherwise": known.otherwise,
            "ordered": known.scale is not None,
            "checked": self.answers[rows],
            "drawn": np.zeros(len(rows), bool),
        }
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
    if isinstance(state, np.random.RandomState):
        state = state.randint(2**31)
    return int(np.random.default_rng(state).integers(2**31))


def read_labels(
    y: Any, features: Any, num_rows: int | None, checked: Any, drawn: Any, told: Mapping[str, Any]
) -> Labels:
    """``features`` only lend their pandas index, if they have one. ``told`` has the estimator's arguments."""
    told = dict(told)
    accept_suggestions = check_flag("accept_suggestions", told.pop("accept_suggestions"))
    targets = read_targets(y, num_rows)
    sets = targets.sets
    classes = targets.classes
    if not len(sets):
        raise ValueError("y has no rows, so there is nothing to learn from.")
    answers, other, unsure = read_aligned(checked, classes, sets, features, y)
    drawn = read_drawn(in_row_order(drawn, features, y), len(sets))
    annotations = y if isinstance(y, Annotations) else sets

    seen = np.bincount(np.concatenate([sets._rows.ids, answers[answers >= 0]]), minlength=sets.num_classes) > 0
    if told["otherwise"] is not None:
        seen[place_of("otherwise", told["otherwise"], classes)] = True
    if seen.sum() < 2:
        raise ValueError(f"y has only one class, {classes[seen].tolist()[0]!r}; at least two are needed.")
    check_fits(len(sets), int(seen.sum()), copies=1 + (not seen.all() or checked is not None))
    answers = np.where(answers >= 0, (np.cumsum(seen) - 1)[answers], -1)
    given = Given(annotations, seen, read_known(annotations, classes, seen, **told))
    guessed = told["source"] is None
    return Labels(targets, annotations, given, seen, answers, other, unsure, drawn, guessed, accept_suggestions)


def missing_probability(sets: CandidateSet, belief: NDArray[Any], seen: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The probability that each row's true label is no candidate, by a belief over the ``seen`` classes."""
    blocks = row_blocks(*sets.shape)
    return np.concatenate([belief[rows].sum(1, np.float64, where=~sets[rows][:, seen]) for rows in blocks]).clip(0, 1)
