"""What checked rows say about the rows like them."""

import numpy as np

from pllkit.labels._plan import Block, Plan
from pllkit.labels._space import FeatureSpace
from pllkit.labels._tables import Ids, Table, shares_of, softmax

_REACH = 3.0  # gamma of the kernel through which an answer speaks for the rows around it
_FAR_AWAY = 0.1  # how alike two rows with one label are wherever they lie; it mends a class that is often mistaken
_NOISES = np.array([0.1, 0.3, 1.0, 3.0, 10.0, 100.0])  # from errors that spread far to errors that are flukes
_MOST_ANSWERS = 2000  # the cost grows as their cube


def corrected(belief: Table, answers: Ids, space: FeatureSpace | None, plan: Plan) -> Table:
    """Where the belief about a checked row was wrong, it is likely to be wrong alike about similar rows.

    This is a Gaussian process on the errors. How far they spread is judged by leaving out one answer at a time.
    """
    rows = np.flatnonzero(answers >= 0)
    if not len(rows):
        return belief
    checked = Block(rows[:: 1 + len(rows) // _MOST_ANSWERS])
    believed = belief[checked.rows]
    anchors = None if space is None else space.vectors(checked)

    def likeness(block: Block) -> Table:
        same = belief[block.rows] @ believed.T
        if space is None or anchors is None:
            return _FAR_AWAY * same
        vectors = space.vectors(block)
        apart = np.square(vectors).sum(1)[:, None] + np.square(anchors).sum(1) - 2 * vectors @ anchors.T
        return np.asarray(np.exp(-_REACH * apart.clip(0, 10)) * (1 + same) / 2 + _FAR_AWAY * same)

    errors = (answers[checked.rows, None] == np.arange(belief.shape[1])) - believed
    spectrum, basis = np.linalg.eigh(likeness(checked).astype(np.float64))
    gains = 1 / (spectrum + _NOISES[:, None])
    solutions = basis @ (gains[..., None] * (basis.T @ errors))
    misses = np.square(solutions / (gains @ np.square(basis).T)[..., None]).sum((1, 2))
    solution = np.tensordot(softmax(-2 * misses), solutions, 1).astype(np.float32)
    mended = np.empty_like(belief)
    for block in plan.blocks:
        mended[block.rows] = shares_of((belief[block.rows] + likeness(block) @ solution).clip(1e-6))
    return mended
