"""The plain labels, which a user would take without pllkit: the majority vote or the first guess."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from pllkit._checks import row_blocks
from pllkit.candidates import Annotations, CandidateSet
from pllkit.labels import Ids, Table


def first_choices(given: Annotations | CandidateSet) -> Any:
    """Sparse ``[N, K]``: the classes that lead in each row. All of a set's do, unless it has every class."""
    if isinstance(given, CandidateSet):
        rows, labels = given._rows.owners(), given._rows.ids
        leads = given.sizes[rows] < given.num_classes
    elif given.kind == "votes":
        counts = given._counts().tocoo()
        rows, labels, leads = counts.row, counts.col, counts.data == counts.max(1).toarray().ravel()[counts.row]
    else:
        rows, labels, leads = given._entries.rows, given._entries.labels, given._entries.sources == 0
    return scipy.sparse.csr_array((np.ones(leads.sum(), bool), (rows[leads], labels[leads])), given.shape)


def plain_labels(firsts: Any, belief: Table) -> Ids:
    """Each row's leading class, or -1 where nothing was said. The belief breaks a tie, which so counts as no change."""
    blocks = row_blocks(*belief.shape)
    labels = np.concatenate([np.where(firsts[rows].toarray(), belief[rows], -1).argmax(1) for rows in blocks])
    return np.where(np.diff(firsts.indptr) > 0, labels, -1)


def is_clearly_more(count: int, other: int) -> bool:
    """Of the rows in which only one of two labellings is right: whether the first leads by over a standard error."""
    return count - other > math.sqrt(count + other)


def put_first(belief: Table, labels: Ids) -> None:
    """Let each row's label, unless it is -1, swap its probability with the likeliest class, in place."""
    rows = np.flatnonzero(labels >= 0)
    best, labels = belief.argmax(1)[rows], labels[rows]
    belief[rows, best], belief[rows, labels] = belief[rows, labels], belief[rows, best]
