"""IRNet: iterative refinement."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, to_numpy
from pllkit._checks import check_number
from pllkit.candidates import CandidateSet, Ints, Rows
from pllkit.updaters._base import Updater


class IrnetUpdater(Updater):
    r"""Adds a non-candidate that beats every candidate by a margin, in every view.

    .. math:: \text{add } c = \arg\max_{j \notin S} s_j \text{ where } s_c > \max_{j \in S} s_j + \text{margin}

    ``observe`` and ``step`` also take probabilities with a leading axis of views, ``[V, ..., K]``; all views must
    then pass and agree on :math:`c`. The authors use two weak views. Begin observing once the model is fair: a label
    is added for good. It keeps 8 bytes a row.

    Args:
        candidates: The sets to start from.
        margin: For ordinary probabilities. For PiCO's flat prototype scores the authors use 0.008.
        swap: Also drop the row's least likely candidate under the first view.
        sync: Under ``torch.distributed``, send each observation to all ranks.

    References:
        Lian et al., "IRNet: Iterative Refinement Network for Noisy Partial Label Learning", 2022. The authors' code
        changes a set at once and gives the new label its score as confidence. Here it joins at ``step``, before the
        example's next visit, and wins its confidence at that visit's update.

    Example:
        >>> updater = IrnetUpdater(CandidateSet.from_lists([["a"], ["b"]]))
        >>> print(updater.step([[0.1, 0.9], [0.55, 0.45]]))
        round 1: 1 added, 0 removed, 2 rows observed, 1.50 candidates a row
    """

    _format = "pllkit.IrnetUpdater"

    def __init__(self, candidates: CandidateSet, *, margin: float = 0.2, swap: bool = False, sync: bool = True) -> None:
        super().__init__(candidates, {"margin": check_number("margin", margin, 0, 1), "swap": bool(swap)}, sync)
        self._begin_round()

    def _begin_round(self) -> None:
        self._arrays = {"moves": np.full((len(self._candidates), 2), -1, np.int32)}  # the label to add, and to drop

    def _read_probs(self, probs: Array, leading: tuple[int, ...]) -> NDArray[Any]:
        table = to_numpy(probs)
        read = super()._read_probs
        if table.ndim == len(leading) + 2 and len(table):
            return np.stack([read(view, leading) for view in table], 1)
        return read(table, leading)

    def _digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        views = probs if probs.ndim == 3 else probs[:, None]
        mask = self._candidates._rows.dense(rows)[:, None]
        off = np.where(mask, -np.inf, views)
        best = off.argmax(-1)
        leads = off.max(-1) > np.where(mask, views, -np.inf).max(-1) + self._settings["margin"]
        flagged = (leads & (best == best[:, :1])).all(-1)
        weakest = np.where(mask[:, 0], views[:, 0], np.inf).argmin(-1)
        return (np.where(flagged[:, None], np.stack([best[:, 0], weakest], 1), -1).astype(np.int32),)

    def _record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        self._arrays["moves"][rows] = digest[0]

    def _rewrite(self) -> tuple[Rows, int, int]:
        current = self._candidates._rows
        additions, weakest = self._arrays["moves"].T
        flagged = np.flatnonzero(additions >= 0)
        if self._settings["swap"]:
            current = current.keep(current.ids != weakest[current.owners()])
        return current.add(flagged, additions[flagged]), len(flagged), len(flagged) * self._settings["swap"]
