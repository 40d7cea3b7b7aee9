"""POP: progressive purification."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, backend_of
from pllkit._checks import check_count, check_index, check_number
from pllkit.candidates import CandidateSet, Ints, Rows
from pllkit.functional import normalise_, restrict_
from pllkit.updaters._base import Updater


class PopUpdater(Updater):
    r"""Removes the candidates whose confidence stays far below the row's best. It never adds one.

    Observe :func:`~pllkit.functional.candidate_posterior` in every batch, and call ``step`` after every epoch. Each
    ``window`` steps, once ``warmup_epochs`` have passed, it takes the mean :math:`h` of the last ``window`` epochs and

    .. math:: \text{removes } j \text{ where } h_j / \max_k h_k < \theta

    The whole method is this and :class:`~pllkit.nn.ProdenLoss`. It keeps ``4 * window`` bytes per candidate.

    Args:
        candidates: The sets to start from.
        remove_threshold: :math:`\theta`. The authors' 0.001, with their window of 5, removes next to nothing in a
            short run.
        threshold_growth: While :math:`\theta < 0.4`, it grows by this share after a purification that removes
            fewer than ``N * K / 10,000`` labels.
        window: Epochs between purifications.
        warmup_epochs: Epochs before the first.
        sync: Under ``torch.distributed``, send each observation to all ranks.

    References:
        Xu et al., "Progressive Purification for Instance-Dependent Partial Label Learning", ICML 2023. The rule is
        that of the authors' code. That code also resets the loss's confidence to :math:`h`. Here the loss keeps its
        latest, renormalised on the new set; to reset it, give its ``update`` the logarithm of :meth:`confidence`.

    Example:
        >>> updater = PopUpdater(CandidateSet.from_lists([["a", "b", "c"]]), window=1, warmup_epochs=0)
        >>> print(updater.step([[0.7, 0.2999, 0.0001]]))
        round 1: 0 added, 1 removed, 1 rows observed, 2.00 candidates a row; losing ['c']
    """

    _format = "pllkit.PopUpdater"

    def __init__(
        self,
        candidates: CandidateSet,
        *,
        remove_threshold: float = 0.01,
        threshold_growth: float = 0.001,
        window: int = 2,
        warmup_epochs: int = 20,
        sync: bool = True,
    ) -> None:
        settings = {
            "remove_threshold": check_number("remove_threshold", remove_threshold, 0, 1, "[]"),
            "threshold_growth": check_number("threshold_growth", threshold_growth, 0, 1, "[]"),
            "window": check_count("window", window),
            "warmup_epochs": check_count("warmup_epochs", warmup_epochs, 0),
        }
        super().__init__(candidates, settings, sync)
        self._arrays = {"confidence": np.zeros((window, len(candidates._rows.ids)), np.float32)}  # a ring of epochs

    @property
    def remove_threshold(self) -> float:
        """The threshold that the next purification will use."""
        return float(self._settings["remove_threshold"])

    def confidence(self, index: Array) -> NDArray[np.float32]:
        """Return :math:`h` for the rows ``index``, normalised on their current sets, shape ``[..., K]``."""
        rows = check_index(index, len(self._candidates))
        current = self._candidates._rows
        mask = current.dense(rows.reshape(-1))
        _, places = current.locate(rows.reshape(-1))
        mean = np.zeros(mask.shape, np.float32)
        mean[mask] = self._arrays["confidence"][:, places].sum(0)
        weights: NDArray[np.float32] = restrict_(backend_of(mean), mean, mask.astype(np.float32))
        return weights.reshape(*rows.shape, current.width)

    def _begin_round(self) -> None:
        ring = self._arrays["confidence"]
        if new := len(self._candidates._rows.ids) - ring.shape[1]:  # the updater has grown
            self._arrays["confidence"] = np.pad(ring, ((0, 0), (0, new)))

    def _this_epoch(self) -> NDArray[np.float32]:
        ring = self._arrays["confidence"]
        return ring[len(self._history) % len(ring)]  # type: ignore[no-any-return]

    def _digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        kept = probs * self._candidates._rows.dense(rows)
        return (normalise_(backend_of(kept), kept).astype(np.float32),)

    def _record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        places, values = self._candidates._rows.pick(rows, digest[0])
        if not self._observed.any():
            self._this_epoch()[:] = 0  # the oldest epoch leaves the window
        self._this_epoch()[places] = values

    def _rewrite(self) -> tuple[Rows, int, int]:
        current = self._candidates._rows
        epoch = len(self._history)
        ring = self._arrays["confidence"]
        if epoch < self._settings["warmup_epochs"] or epoch % len(ring):
            return current, 0, 0
        total = ring.sum(0, dtype=np.float64)
        owners = current.owners()
        best = np.maximum.reduceat(total, current.starts[:-1])
        stays = (total >= self.remove_threshold * best[owners]) | ~self._observed[owners]
        removed = int((~stays).sum())
        if self.remove_threshold < 0.4 and removed < 1e-4 * current.num_rows * current.width:
            self._settings["remove_threshold"] *= 1 + self._settings["threshold_growth"]
        self._arrays["confidence"] = ring[:, stays]
        return current.keep(stays), 0, removed
