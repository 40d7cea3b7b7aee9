"""From annotations and what the user knows of them to their model."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit.candidates import Annotations, CandidateSet
from pllkit.labels._base import Known, LabelModel, Source
from pllkit.labels._counts import Counts, in_votes
from pllkit.labels._guesses import Guesses, strengths, with_confidence
from pllkit.labels._people import People
from pllkit.labels._ratings import GradeCounts, Raters
from pllkit.labels._rules import Rules
from pllkit.labels._sets import Sets
from pllkit.labels._tables import sparse
from pllkit.labels._votes import TELLING, Votes

_NEARLY_ALL, _SOME = 0.8, 0.1
_NEXT_GRADE = 0.1  # on a scale, a label also names the classes beside it with this weight


def guess_source(labels: Annotations | CandidateSet) -> Source:
    """Ranks and scores are from a model, and all else is from people, unless it looks like rules.

    It does if nearly all annotators name one class only, or if some do and some rows have no vote.
    """
    if isinstance(labels, CandidateSet) or labels.annotators is None:
        return "people" if isinstance(labels, CandidateSet) or labels.kind == "votes" else "model"
    entries = labels._entries
    answers = sparse(entries.sources, entries.labels, entries.values, (len(labels.annotators), labels.shape[1]))
    one_sided = (np.diff(answers.indptr) == 1)[answers.sum(1) >= TELLING[0]]
    all_rows_voted = np.bincount(entries.rows, minlength=len(labels)).all()
    return "rules" if one_sided.sum() > (_NEARLY_ALL if all_rows_voted else _SOME) * len(one_sided) else "people"


def model_of(labels: Annotations | CandidateSet, seen: NDArray[np.bool_], known: Known) -> LabelModel:
    """The model of these labels, over the classes that are ``seen``."""
    places, shape = (np.cumsum(seen) - 1).astype(np.int32), (len(labels), int(seen.sum()))

    def of_sets(said: Any) -> LabelModel:
        if known.scale is not None:
            next_to = (np.abs(known.scale - known.scale[:, None]) == 1).astype(np.float32)
            said = said @ scipy.sparse.csr_array(np.eye(shape[1], dtype=np.float32) + _NEXT_GRADE * next_to)
        return Guesses(said, known) if known.source == "model" else Sets(said, known)

    if isinstance(labels, CandidateSet):
        starts, ids, _ = labels._rows
        is_partial = np.repeat(labels.sizes < shape[1], labels.sizes)  # a row that lists every class says nothing
        said = scipy.sparse.csr_array((is_partial.astype(np.float32), places[ids], starts.copy()), shape)
        said.eliminate_zeros()
        return of_sets(said)
    entries = labels._entries._replace(labels=places[labels._entries.labels])
    if labels.kind != "votes":
        model = of_sets(sparse(*entries[:2], strengths(entries, labels.kind == "scores"), shape))
        is_single = labels.kind == "scores" and not entries.sources.any() and known.scale is None
        return with_confidence(model) if is_single and isinstance(model, Guesses) else model
    if labels.annotators is not None:
        votes = Votes(entries, shape, labels.annotators)
        return (Rules if known.source == "rules" else People if known.scale is None else Raters)(votes, known)
    counts = sparse(*entries[:2], entries.values, shape)
    counts.data = in_votes(counts.data, shape[0])
    return (
        of_sets(counts) if (counts.data == 1).all() else (Counts if known.scale is None else GradeCounts)(counts, known)
    )
