"""Finds rows that are near copies of each other, with the same several candidates.

Frames of one scene and edits of one text are often labelled once for all. Such rows would confirm each other's false
candidates, so they must be held out together.
"""

import numpy as np
from numpy.typing import NDArray

from pllkit.candidates import CandidateSet
from pllkit.estimator._folds import linked_groups
from pllkit.labels import FOLDS, Ids, Job, Table

# A row's copies are nearer than this share of the way to its next neighbour. With 0.7, noisy copies of the digits
# were often missed.
_GAP = 0.8
_LEAST_COLUMNS = 8  # in fewer, such gaps come by chance
_LEAST_SHARE = 0.25  # of the rows; some have such a gap by chance, even in data without copies
# Where fewer of the copies have the same candidates, each was labelled anew, and they are evidence for each other.
_SAME_CANDIDATES = 0.9


def find_near_copies(job: Job, sets: CandidateSet) -> Ids | None:
    """Number the rows so that near copies share a number, or return ``None`` if they need no holding together."""
    space = job.space
    if space is None or not space.is_searchable:
        return None
    # Flags are left out: rows of one category are near each other, but are no copies.
    measured = np.count_nonzero(np.diff(space.scaler.quantiles, axis=0), axis=0) > 2
    if measured.sum() < _LEAST_COLUMNS:
        return None
    vectors = space.all_rows["even"][:, measured]
    mask = sets.to_numpy()
    # Close rows with one label may be a clean cluster. To hold it out whole would overrule it without evidence.
    is_open = mask.sum(1) > 1

    pairs = []
    for block in job.plan.blocks:
        open_rows = block.rows[is_open[block.rows]]
        nearest = space.nearest(block)[is_open[block.rows]]
        counts = _count_before_gap(_distances(vectors, open_rows, nearest))
        rows, places = np.nonzero(np.arange(nearest.shape[1]) < counts[:, None])
        pairs.append((open_rows[rows], nearest[rows, places], places))
    rows, copies, places = np.hstack(pairs)

    packed = np.packbits(mask, axis=1)
    is_same = (packed[rows] == packed[copies]).all(1)
    is_nearest = places == 0
    if is_nearest.sum() < _LEAST_SHARE * len(sets) or is_same[is_nearest].mean() < _SAME_CANDIDATES:
        return None
    rows = rows[is_same]
    copies = copies[is_same]

    # A small, tight class looks like one row's copies. Held out whole, it could not be learnt.
    sizes = 1 + np.bincount(rows, minlength=len(sets))
    kept = (FOLDS * sizes <= _rows_of_rarest_candidate(mask))[rows]
    return linked_groups(rows[kept], copies[kept], len(sets))


def _distances(vectors: Table, rows: Ids, nearest: Ids) -> Table:
    """From each of the rows to each of its neighbours, ``[n, NEIGHBOURS]``, with NaN where it has none."""
    own = vectors[rows]
    distances = np.column_stack([np.linalg.norm(own - vectors[column], axis=1) for column in nearest.T])
    return np.where(nearest >= 0, distances, np.nan)


def _count_before_gap(distances: Table) -> Ids:
    """How many neighbours of each row lie before its last wide gap. Equal rows alone are not near copies."""
    before = np.maximum.accumulate(distances, axis=1)[:, :-1]
    after = np.fmin.accumulate(distances[:, ::-1], axis=1)[:, ::-1][:, 1:]
    is_gap = (before > 0) & (before < _GAP * after)
    return np.asarray((is_gap * np.arange(1, distances.shape[1])).max(1, initial=0))


def _rows_of_rarest_candidate(mask: NDArray[np.bool_]) -> Ids:
    """For each row, how many rows list the rarest of its candidates."""
    listed = np.broadcast_to(mask.sum(0), mask.shape)
    return np.asarray(listed.min(1, where=mask, initial=len(mask)))
