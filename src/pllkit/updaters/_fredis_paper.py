"""FREDIS's round as the paper has it: given thresholds, and random subsets of the eligible changes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._storage import Arrays
from pllkit.candidates import Ints, Rows, id_type

_ADDITIONS_PER_ROW = 16  # flat probabilities make every label eligible; this bounds what is kept of them


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of SplitMix64, in place. It is one-to-one, so draws never tie."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values


class GivenThresholds:
    """One round of the rule. ``settings`` and ``arrays`` are the updater's, and are changed in place."""

    def __init__(self, current: Rows, settings: dict[str, Any], arrays: Arrays, number: int) -> None:
        self.current = current
        self.settings = settings
        self.arrays = arrays
        self.number = number

    @staticmethod
    def blank(rows: Rows) -> Arrays:
        return {
            "removable": np.zeros(len(rows.ids), bool),  # one flag for each current candidate
            "addable": np.zeros((rows.num_rows, 0), id_type(rows.width)),  # class ids, padded with -1
            "likeliest": np.zeros(rows.num_rows, id_type(rows.width)),  # set where every candidate is removable
        }

    def _draw(self, cells: Ints) -> NDArray[np.uint64]:
        """A random number for each pair ``row * K + id``, which depends on the seed, the round and the pair alone."""
        entropy = [self.settings["seed"], self.number]
        draws = cells.astype(np.uint64)
        draws *= np.uint64(0x9E3779B97F4A7C15)
        draws += np.random.SeedSequence(entropy).generate_state(1, np.uint64)
        return _scramble(draws)

    def digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        mask = self.current.dense(rows)
        gap = np.take_along_axis(probs, probs.argmax(-1, keepdims=True), -1) - probs  # faster than max
        removable = gap >= self.settings["remove_threshold"]
        addable = (gap <= self.settings["refine_threshold"]) & ~mask
        doomed = np.flatnonzero(~(mask & ~removable).any(-1))
        likeliest = np.zeros(len(rows), np.int32)
        likeliest[doomed] = (probs[doomed] - 2 * (~mask[doomed]).view(np.int8)).argmax(-1)
        return removable.view(np.int8) - addable.view(np.int8), likeliest

    def record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        moves, likeliest = digest
        current = self.current
        places, of_candidates = current.pick(rows, moves)
        self.arrays["removable"][places] = of_candidates == 1
        self.arrays["likeliest"][rows] = likeliest

        additions = Rows.from_cells(np.flatnonzero(moves < 0), len(rows), current.width)
        if additions.sizes.max(initial=0) > _ADDITIONS_PER_ROW:
            additions = self._first_drawn(rows, additions)
        table = self.arrays["addable"]
        if (growth := additions.sizes.max(initial=0) - table.shape[1]) > 0:
            table = np.pad(table, ((0, 0), (0, growth)), constant_values=-1)
            self.arrays["addable"] = table
        owners = additions.owners()
        slots = np.arange(len(owners)) - additions.starts[owners]
        table[rows] = -1
        table[rows[owners], slots] = additions.ids

    def _first_drawn(self, rows: Ints, additions: Rows) -> Rows:
        """Keep the additions of each row that have the lowest draws."""
        owners = additions.owners()
        draws = self._draw(rows[owners] * additions.width + additions.ids)
        table = np.full((len(rows), additions.width), np.iinfo(np.uint64).max, np.uint64)
        table[owners, additions.ids] = draws
        table.partition(_ADDITIONS_PER_ROW - 1, 1)
        return additions.keep(draws <= table[owners, _ADDITIONS_PER_ROW - 1])

    def rewrite(self) -> tuple[Rows, int, int]:
        current = self.current
        ratio = self.settings["removal_ratio"]
        removable = self.arrays["removable"].copy()
        doomed = np.logical_and.reduceat(removable, current.starts[:-1])

        # Take the longest run of additions, in random order, that the removals can pay for. An addition to a doomed
        # row frees that row's last candidate for removal.
        row, slot = np.nonzero(self.arrays["addable"] >= 0)
        ids = self.arrays["addable"][row, slot]
        order = np.argsort(self._draw(row * current.width + ids))[: self.settings["max_additions"]]
        row = row[order]
        ids = ids[order]
        frees = np.zeros(len(row), bool)
        rescued, first = np.unique(row, return_index=True)
        frees[first] = doomed[rescued]
        available = np.count_nonzero(removable) - doomed.sum() + np.cumsum(frees)
        added = int(np.flatnonzero(ratio * np.arange(1, len(row) + 1) <= available).max(initial=-1)) + 1
        row = row[:added]
        ids = ids[:added]

        doomed[row] = False
        sizes, places = current.locate(np.flatnonzero(doomed))
        removable[places] = current.ids[places] != np.repeat(self.arrays["likeliest"][doomed], sizes)
        places = np.flatnonzero(removable)
        share = self.settings["removal_share"] if ratio else 1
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
        refine = self.settings["refine_threshold"]
        remove = self.settings["remove_threshold"]
        step = self.settings["threshold_step"]
        refine = max(refine, min(refine + step, self.settings["final_refine_threshold"]))
        remove = min(remove, max(remove - step, self.settings["final_remove_threshold"]))
        if remove - refine > 1e-6:  # a margin, since gaps may be float32
            self.settings.update(refine_threshold=refine, remove_threshold=remove)
