"""Which rows must be held out together: copies of a row, and the user's groups."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from pllkit._backend import to_numpy
from pllkit._checks import first_few, row_blocks
from pllkit.labels import Ids, as_dense, sample_of


def read_groups(groups: Any, num_rows: int) -> Ids:
    names = to_numpy(groups)
    if names.shape != (num_rows,):
        raise ValueError(f"groups has shape {list(names.shape)}, expected one name for each of the {num_rows} rows.")
    ids: Ids = pd.factorize(names)[0]
    if (ids < 0).any():
        raise ValueError(f"groups is blank in rows {first_few(np.flatnonzero(ids < 0))}; give each a group of its own.")
    if not ids.any():
        raise ValueError("groups puts every row in one group, so none could be held out; give two groups or more.")
    return ids


def held_together(copies: Ids, groups: Any) -> Ids:
    """Number the rows so that copies, and rows of one group, share a number, unless nothing could then be held out."""
    without_copies = np.arange(len(copies))
    together = copies
    if groups is not None:
        without_copies = read_groups(groups, len(copies))
        together = join_groups(copies, without_copies)
    if (together == together[0]).all():
        return without_copies
    return together


def find_copies(table: Any, candidates: Any) -> Ids:
    """Number the rows so that copies, which have the same features and candidates, share a number.

    Rows of a few discrete values are equal by chance, and are no copies: held out together, they could not be learnt.
    """
    keys = np.empty(table.shape[0], np.int64)
    for block in row_blocks(len(keys), int(np.prod(table.shape[1:]))):
        keys[block] = [hash(row.tobytes()) for row in _flat(table[block])]
    repeated = np.flatnonzero(pd.Series(keys).duplicated(keep=False))
    ids = np.arange(len(keys))
    if not len(repeated):
        return ids
    sample = _flat(sample_of(table, width=100))  # a value's frequency needs many rows, however wide they are
    copies = []
    marks = []
    for block in row_blocks(len(repeated), max(int(np.prod(table.shape[1:])), candidates.num_classes), 1 << 23):
        rows = repeated[block]
        rows = rows[_log_chance(_flat(table[rows]), sample) + np.log(len(keys)) < 0]
        copies += rows.tolist()
        marks += [hash((key, mask.tobytes())) for key, mask in zip(keys[rows], candidates[rows], strict=True)]
    ids[copies] = len(keys) + pd.factorize(np.array(marks, np.int64))[0]
    return ids


def _flat(rows: Any) -> NDArray[Any]:
    return as_dense(rows).reshape(rows.shape[0], -1)


def _log_chance(rows: NDArray[Any], sample: Any) -> NDArray[np.float64]:
    """The log-probability of each row, were the columns independent."""
    total = np.zeros(len(rows))
    for cells, column in zip(rows.T, np.sort(sample, axis=0).T, strict=True):
        equal = np.searchsorted(column, cells, "right") - np.searchsorted(column, cells, "left")
        total += np.log(equal.clip(1) / len(column))
    return total


def join_groups(first: Ids, second: Ids) -> Ids:
    """Number the rows so that those which share a number in either array share one."""
    second = first.max() + 1 + second
    return linked_groups(first, second, second.max() + 1)[first]


def linked_groups(first: Ids, second: Ids, count: int) -> Ids:
    """Number ``count`` items so that ``first[i]`` and ``second[i]`` share a number."""
    links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    numbers: Ids = connected_components(links, directed=False)[1]
    return numbers
