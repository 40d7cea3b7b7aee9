"""Small operations on tables of rows by classes."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._checks import row_blocks

Table = NDArray[np.float32]
Ids = NDArray[np.intp]

IMPOSSIBLE = -30.0  # the lowest log-probability; subnormal numbers make matrix products many times slower
RAREST = 1e-4  # the lowest share or chance of a class; 0 would rule it out whatever was said
_SAMPLE_CELLS = 500_000  # are enough to fit a few numbers on
_LEAD = 1.01  # enough to outlast rounding
_LINEAR_BELOW = 0.1  # smaller estimates of a probability are mostly noise


def _totals(table: Any) -> Any:
    return np.einsum("...k->...", table)[..., None]  # several times as fast as sum on short rows


def shares_of(table: Any) -> Table:
    """Scale each row to a sum of 1. A row of zeros stays."""
    return np.asarray(table / np.maximum(_totals(table), 1e-30), np.float32)


def below_the_top(logits: Any) -> Table:
    """A copy in which each row's largest is 0, and none is below ``IMPOSSIBLE``."""
    table = np.asarray(logits - logits.max(-1, keepdims=True), np.float32)
    return np.maximum(table, IMPOSSIBLE, out=table)


def softmax(logits: Any) -> Table:
    table = below_the_top(logits)
    np.exp(table, out=table)
    table /= _totals(table)
    return table


def log(probs: Any) -> Table:
    table = np.asarray(probs + np.float32(np.exp(IMPOSSIBLE)), np.float32)
    return np.log(table, out=table)


def log_share(estimate: Any) -> NDArray[Any]:
    """A logarithm, but linear near 0 and below."""
    return np.asarray(np.arcsinh(estimate / _LINEAR_BELOW))


def sharpen(probs: Table, sharpness: float) -> None:
    """Raise the probabilities to a power, and let each row sum to 1 again, in place."""
    for rows in row_blocks(*probs.shape):
        probs[rows] = softmax(sharpness * log(probs[rows]))


def clamp_checked(belief: Any, answers: Ids) -> Any:
    """Make a belief ``[n, ..., K]`` certain, in place, in the rows whose answer ``[n]`` is not -1."""
    rows = np.flatnonzero(answers >= 0)
    belief[rows] = 0
    belief[rows, ..., answers[rows]] = 1
    return belief


def put_first(belief: Table, labels: Ids) -> None:
    """Raise each row's label, unless it is -1, until it just leads its belief ``[n, K]``, in place."""
    rows = np.flatnonzero((labels >= 0) & (belief.argmax(1) != labels))
    table = belief[rows]
    table[np.arange(len(rows)), labels[rows]] = _LEAD * table.max(1)
    belief[rows] = shares_of(table)


def ramp(value: Any, start: float, end: float) -> Any:
    """0 up to ``start``, 1 from ``end`` on, and a straight line between them. It falls if ``end`` is the lower."""
    return np.clip((value - start) / (end - start), 0, 1)


def sparse(rows: Any, columns: Any, values: Any, shape: tuple[int, int]) -> Any:
    """A sparse table, in which the values of one cell are added up."""
    places = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    return scipy.sparse.csr_array((np.asarray(values, np.float32), places), shape=shape)


def as_dense(table: Any) -> NDArray[Any]:
    """A table, sparse or not, as an array."""
    if scipy.sparse.issparse(table):
        table = table.toarray()
    return np.asarray(table)


def sparse_above(table: Table, least: float) -> Any:
    """A sparse table of the cells above ``least``. It is quicker than SciPy's own conversion."""
    cells = np.flatnonzero(table > least)
    rows, columns = np.divmod(cells, table.shape[1])
    return sparse(rows, columns, table.ravel()[cells], table.shape)


def sample_of(rows: Any, width: int, cells: int = _SAMPLE_CELLS) -> Any:
    """Some evenly spaced rows, or row numbers, of a table that has ``width`` columns."""
    return rows[:: 1 + rows.shape[0] * width // cells]


def runs_of_rows(shape: tuple[int, int]) -> list[Ids]:
    """The numbers of all rows, a few hundred thousand cells at a time."""
    return [np.arange(block.start, block.stop) for block in row_blocks(*shape)]
