"""From what the user knows of the labels to a model of it, over the classes that can be learnt."""

import difflib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.typing import NDArray

from pllkit._backend import to_numpy
from pllkit._checks import first_few, row_blocks
from pllkit.candidates import Annotations, CandidateSet
from pllkit.candidates._annotations import Entries
from pllkit.estimator._annotators import AnnotatorEvidence
from pllkit.estimator._counts import CountEvidence
from pllkit.estimator._evidence import Evidence, SetEvidence, sparse_table
from pllkit.estimator._memory import check_fits
from pllkit.estimator._targets import Targets, class_places, read_targets, read_votes


@dataclass
class Labels:
    """All that ``fit`` was told of the labels, checked.

    Attributes:
        seen: Which of the classes are ever a candidate or an answer. The others cannot be learnt.
        evidence: Over the seen classes.
        answers: Each row's checked label as a place among the seen classes, or -1.
        drawn: Which rows were drawn at random, checked or not.
    """

    targets: Targets
    seen: NDArray[np.bool_]
    evidence: Evidence
    answers: NDArray[np.intp]
    drawn: NDArray[np.bool_]
    annotators: tuple[Any, ...] | None


def read_labels(y: Any, num_rows: int | None, votes: Any, checked: Any, drawn: Any) -> Labels:
    targets = read_targets(y, num_rows)
    sets = targets.sets
    answers = read_checked(checked, targets.classes, len(sets))
    annotations = y if isinstance(y, Annotations) else None
    if votes is not None:
        if annotations is not None:
            raise ValueError("y is Annotations, which hold their own votes; leave out votes=.")
        annotations = Annotations.from_counts(read_votes(votes, targets.mask))

    seen = np.bincount(np.concatenate([sets._rows.ids, answers[answers >= 0]]), minlength=sets.num_classes) > 0
    if seen.sum() < 2:
        raise ValueError(f"y has only one class, {targets.classes[seen].tolist()[0]!r}; at least two are needed.")
    places, shape = np.cumsum(seen) - 1, (len(sets), int(seen.sum()))
    check_fits(*shape, copies=1 + (not seen.all() or checked is not None))
    with torch.inference_mode(False):  # its tensors take part in gradients, whatever mode the caller is in
        evidence = _evidence(sets, annotations, places, shape)
    annotators = annotations.annotators if annotations is not None else None
    answers = np.where(answers >= 0, places[answers], -1)
    return Labels(targets, seen, evidence, answers, read_drawn(drawn, len(sets)), annotators)


def _evidence(sets: CandidateSet, annotations: Annotations | None, places: Any, shape: tuple[int, int]) -> Evidence:
    if annotations is not None:
        entries = annotations._entries._replace(labels=places[annotations._entries.labels])
        if annotations.kind != "votes":
            ranks = sparse_table(
                entries.rows, entries.labels, (entries.sources.clip(max=99) + 1).astype(np.int8), shape
            )
            gaps = None if annotations.kind == "ranks" else sparse_table(*entries[:2], _gaps(entries), shape)
            return SetEvidence(ranks, gaps)
        if annotations.annotators is not None:
            check_fits(*shape, vote_pairs=min(len(entries.rows), len(annotations.annotators) * shape[1]))
            return AnnotatorEvidence(entries, shape, len(annotations.annotators))
        counts = sparse_table(entries.rows, entries.labels, entries.values, shape)
        if not (counts.data == 1).all():  # else they say no more than the sets
            return CountEvidence(counts)
    starts, ids, _ = sets._rows
    is_partial = np.repeat(sets.sizes < shape[1], sets.sizes)  # a row that lists every class says nothing
    ranks = scipy.sparse.csr_array((is_partial.astype(np.int8), places.astype(np.int32)[ids], starts.copy()), shape)
    ranks.eliminate_zeros()
    return SetEvidence(ranks)


def _gaps(entries: Entries) -> NDArray[np.float32]:
    """How far each score is below the best of its row. Positive scores may be probabilities, so take their logs."""
    scores = np.log(entries.values.clip(1e-6)) if (entries.values >= 0).all() else entries.values
    gaps = scores[np.arange(len(scores)) - entries.sources] - scores
    return np.asarray(gaps / (gaps[gaps > 0].mean() if gaps.any() else 1), np.float32)


def read_checked(checked: Any, classes: NDArray[Any], num_rows: int) -> NDArray[np.intp]:
    """Return the place of each row's checked label among the classes, or -1."""
    if checked is None:
        return np.full(num_rows, -1)
    labels = np.array(checked, object) if isinstance(checked, list | tuple) else to_numpy(checked)
    if labels.shape != (num_rows,) or labels.dtype == bool:
        raise ValueError(
            f"checked must hold a class for each of the {num_rows} rows, with -1 where nobody checked, but has"
            f" {labels.dtype} of shape {list(labels.shape)}."
        )
    codes, names = pd.factorize(labels)  # None and NaN get -1
    places = _places_of_answers(names.tolist(), classes, blanks=bool((codes < 0).any())) | {"": -1}
    for code, name in enumerate(names.tolist()):
        if name not in places:
            nearest = difflib.get_close_matches(str(name), map(str, classes.tolist()), 1, cutoff=0.4)
            hint = f"Did you mean {nearest[0]!r}?" if nearest and isinstance(name, str) else ""
            raise ValueError(
                f"checked has {name!r} in rows {first_few(np.flatnonzero(codes == code))}, which is not one of the"
                f" classes {first_few(classes, 10)}. {hint}".rstrip()
            )
    found: NDArray[np.intp] = np.array([*map(places.get, names.tolist()), -1], np.intp)[codes]
    return found


def _places_of_answers(answers: list[Any], classes: NDArray[Any], *, blanks: bool) -> dict[Any, int]:
    """Integers are ids, with -1 for no answer. Where classes are named by other integers, they may be those names."""
    by_name = class_places(classes) | {str(name): place for place, name in enumerate(classes.tolist())}
    by_id = {place: place for place in range(-1, len(classes))}
    if blanks or not by_id.keys() >= set(answers):
        return {-1: -1} | by_name
    if all(answer == -1 or answer in by_name for answer in answers) and any(
        by_name.get(answer, answer) != answer for answer in answers
    ):
        raise ValueError(
            f"checked holds {first_few(sorted(answers))}, which could be the ids of classes or their names"
            f" {first_few(classes)}. Give the names, with None where nobody checked, or as text."
        )
    return by_id


def read_drawn(drawn: Any, num_rows: int) -> NDArray[np.bool_]:
    marks = np.zeros(num_rows, bool) if drawn is None else to_numpy(drawn)
    if marks.shape != (num_rows,) or marks.dtype != bool:
        raise ValueError(
            f"drawn must hold True or False for each of the {num_rows} rows, such as review == 'random', but has"
            f" {marks.dtype} of shape {list(marks.shape)}."
        )
    return marks


def missing_probability(sets: CandidateSet, probs: NDArray[Any], order: Any = slice(None)) -> NDArray[np.float64]:
    """The probability that each row's true label is no candidate. ``order`` gives the class of each column."""
    blocks = row_blocks(*sets.shape)
    return np.concatenate([probs[rows].sum(1, np.float64, where=~sets[rows][:, order]) for rows in blocks]).clip(0, 1)
