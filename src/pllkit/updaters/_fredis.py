"""The update round of FREDIS."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_count, check_number
from pllkit.candidates import CandidateSet, Ints, Rows, id_type
from pllkit.updaters._base import Updater

_ADDITIONS_PER_ROW = 16  # flat probabilities make every label eligible; this bounds what is kept of them


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of SplitMix64, in place. It is one-to-one, so draws never tie."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values


class FredisUpdater(Updater):
    r"""Adds likely labels to the candidate sets and removes unlikely ones.

    Given probabilities :math:`f`, a label's gap is :math:`\max_k f_k - f_j`. Eligible are

    .. math:: \text{additions: } j \notin S,\ \text{gap} \le \zeta; \qquad
        \text{removals: } j \in S,\ \text{gap} \ge \bar\zeta

    and a step applies a uniform random subset of each, with :math:`\sigma \times` additions :math:`\le` removals.
    If it changes nothing, both thresholds move towards their final values. These always hold:

    - No row ends empty. Where a row would lose every candidate and gain none, its likeliest one stays.
    - The ratio holds on the changes really made.
    - A step ends, and changes only eligible pairs in rows observed since the last step.
    - The thresholds stop before they cross, so no label is eligible both ways.
    - One seed gives one result, however the rows were batched or ordered, and across save and load.

    Where true labels may be missing, show it :func:`~pllkit.functional.noise_aware_posterior`. Raw probabilities
    ignore the set, so the updater would throw away true candidates that the model finds hard.

    Between steps it keeps a byte per candidate and 3 bytes a row, and 2 more a row for each eligible addition of the
    row that has most. At most 16 of a row's additions are kept, drawn at random. Ids take twice the bytes above
    32,768 classes. A step needs some 50 bytes per candidate while it runs.

    Args:
        candidates: The sets to start from.
        refine_threshold: :math:`\zeta`.
        remove_threshold: :math:`\bar\zeta`, above :math:`\zeta`.
        removal_ratio: :math:`\sigma`. At 0 there is no ratio, and every eligible change is made.
        removal_share: The share of the eligible removals that a step makes, unless its additions need more. The rest
            are saved to pay for later additions.
        max_additions: A cap on the additions of a step. The authors use 100 to 1,000 for 54,000 rows.
        threshold_step: How far the thresholds move after a step that changed nothing.
        final_refine_threshold: :math:`\zeta` rises no higher.
        final_remove_threshold: :math:`\bar\zeta` falls no lower.
        seed: Of the random subsets.
        sync: Under ``torch.distributed``, send each observation to all ranks.

    References:
        Qiao et al., "FREDIS: A Fusion Framework of Refinement and Disambiguation for Unreliable Partial Label
        Learning", ICML 2023. Our default thresholds differ from the paper's, whose final values cross.

    Example:
        >>> updater = FredisUpdater(CandidateSet.from_lists([["a", "b"], ["b", "c"]]))
        >>> print(updater.step([[0.05, 0.05, 0.9], [0.05, 0.5, 0.45]]))
        round 1: 1 added, 2 removed, 2 rows observed, 1.50 candidates a row
        >>> updater.candidates.to_lists()
        [['c'], ['b', 'c']]
    """

    _format = "pllkit.FredisUpdater"

    def __init__(
        self,
        candidates: CandidateSet,
        *,
        refine_threshold: float = 0.01,
        remove_threshold: float = 0.5,
        removal_ratio: float = 1.5,
        removal_share: float = 0.3,
        max_additions: int | None = None,
        threshold_step: float = 0.05,
        final_refine_threshold: float = 0.05,
        final_remove_threshold: float = 0.1,
        seed: int | np.random.Generator = 0,
        sync: bool = True,
    ) -> None:
        settings: dict[str, Any] = {
            "refine_threshold": check_number("refine_threshold", refine_threshold, 0, 1, "[]"),
            "remove_threshold": check_number("remove_threshold", remove_threshold, 0, 1, "[]"),
            "removal_ratio": check_number("removal_ratio", removal_ratio),
            "removal_share": check_number("removal_share", removal_share, 0, 1, "[]"),
            "max_additions": None if max_additions is None else check_count("max_additions", max_additions, 0),
            "threshold_step": check_number("threshold_step", threshold_step, 0, 1, "[]"),
            "final_refine_threshold": check_number("final_refine_threshold", final_refine_threshold, 0, 1, "[]"),
            "final_remove_threshold": check_number("final_remove_threshold", final_remove_threshold, 0, 1, "[]"),
            "seed": int(seed.integers(2**63))
            if isinstance(seed, np.random.Generator)
            else check_count("seed", seed, 0),
        }
        if refine_threshold >= remove_threshold:
            raise ValueError(
                f"refine_threshold ({refine_threshold}) must be below remove_threshold ({remove_threshold}),"
                " or a label could be both added and removed."
            )
        super().__init__(candidates, settings, sync)
        self._begin_round()

    @property
    def refine_threshold(self) -> float:
        """The threshold for additions that the next step will use."""
        return float(self._settings["refine_threshold"])

    @property
    def remove_threshold(self) -> float:
        """The threshold for removals that the next step will use."""
        return float(self._settings["remove_threshold"])

    def _begin_round(self) -> None:
        rows = self._candidates._rows
        self._arrays = {
            "removable": np.zeros(len(rows.ids), bool),  # one flag for each current candidate
            "addable": np.zeros((rows.num_rows, 0), id_type(rows.width)),  # class ids, padded with -1
            "likeliest": np.zeros(rows.num_rows, id_type(rows.width)),  # set where every candidate is removable
        }

    def _draw(self, cells: Ints) -> NDArray[np.uint64]:
        """A random number for each pair ``row * K + id``, which depends on the seed, the round and the pair alone."""
        entropy = [self._settings["seed"], len(self._history)]
        draws = cells.astype(np.uint64)
        draws *= np.uint64(0x9E3779B97F4A7C15)
        draws += np.random.SeedSequence(entropy).generate_state(1, np.uint64)
        return _scramble(draws)

    def _digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        mask = self._candidates._rows.dense(rows)
        gap = np.take_along_axis(probs, probs.argmax(-1, keepdims=True), -1) - probs  # faster than max
        removable, addable = gap >= self.remove_threshold, (gap <= self.refine_threshold) & ~mask
        doomed = np.flatnonzero(~(mask & ~removable).any(-1))
        likeliest = np.zeros(len(rows), np.int32)
        likeliest[doomed] = (probs[doomed] - 2 * (~mask[doomed]).view(np.int8)).argmax(-1)
        return removable.view(np.int8) - addable.view(np.int8), likeliest

    def _record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        (moves, likeliest), current = digest, self._candidates._rows
        places, of_candidates = current.pick(rows, moves)
        self._arrays["removable"][places] = of_candidates == 1
        self._arrays["likeliest"][rows] = likeliest

        additions = Rows.from_cells(np.flatnonzero(moves < 0), len(rows), current.width)
        owners, most = additions.owners(), int(additions.sizes.max(initial=0))
        ids = additions.ids
        if most > _ADDITIONS_PER_ROW:
            ids = ids[np.lexsort((self._draw(rows[owners] * current.width + ids), owners))]
        slots = np.arange(len(ids)) - additions.starts[owners]
        fits = slots < _ADDITIONS_PER_ROW
        table = self._arrays["addable"]
        if (growth := min(most, _ADDITIONS_PER_ROW) - table.shape[1]) > 0:
            table = self._arrays["addable"] = np.pad(table, ((0, 0), (0, growth)), constant_values=-1)
        table[rows] = -1
        table[rows[owners[fits]], slots[fits]] = ids[fits]

    def _rewrite(self) -> tuple[Rows, int, int]:
        current, ratio = self._candidates._rows, self._settings["removal_ratio"]
        removable = self._arrays["removable"].copy()
        doomed = np.logical_and.reduceat(removable, current.starts[:-1])

        # Take the longest run of additions, in random order, that the removals can pay for. An addition to a doomed
        # row frees that row's last candidate for removal.
        row, slot = np.nonzero(self._arrays["addable"] >= 0)
        ids = self._arrays["addable"][row, slot]
        order = np.argsort(self._draw(row * current.width + ids))[: self._settings["max_additions"]]
        row, ids = row[order], ids[order]
        frees = np.zeros(len(row), bool)
        rescued, first = np.unique(row, return_index=True)
        frees[first] = doomed[rescued]
        available = np.count_nonzero(removable) - doomed.sum() + np.cumsum(frees)
        added = int(np.flatnonzero(ratio * np.arange(1, len(row) + 1) <= available).max(initial=-1)) + 1
        row, ids = row[:added], ids[:added]

        doomed[row] = False
        sizes, places = current.locate(np.flatnonzero(doomed))
        removable[places] = current.ids[places] != np.repeat(self._arrays["likeliest"][doomed], sizes)
        places = np.flatnonzero(removable)
        share = self._settings["removal_share"] if ratio else 1
        removed = math.ceil(max(ratio * added, share * len(places)))
        if removed < len(places):
            draws = self._draw(current.cells()[places])
            places = places.compress(draws < np.partition(draws, removed)[removed])

        if not added and not removed:
            self._relax()
        stays = np.ones(len(current.ids), bool)
        stays[places] = False
        return current.keep(stays).add(row, ids), added, removed

    def _relax(self) -> None:
        refine, remove, step = self.refine_threshold, self.remove_threshold, self._settings["threshold_step"]
        refine = max(refine, min(refine + step, self._settings["final_refine_threshold"]))
        remove = min(remove, max(remove - step, self._settings["final_remove_threshold"]))
        if remove - refine > 1e-6:  # a margin, since gaps may be float32
            self._settings.update(refine_threshold=refine, remove_threshold=remove)
