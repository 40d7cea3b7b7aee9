"""The update round of FREDIS."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_count, check_number
from pllkit._storage import Arrays
from pllkit.candidates import CandidateSet, Ints, Rows
from pllkit.updaters._base import Updater
from pllkit.updaters._fredis_default import OwnThresholds
from pllkit.updaters._fredis_paper import GivenThresholds

# For whichever of them is left out, once one is given. The paper's final values, 0.9 and 0.1, would cross.
_THRESHOLDS = {
    "refine_threshold": 0.01,
    "remove_threshold": 0.5,
    "threshold_step": 0.05,
    "final_refine_threshold": 0.05,
    "final_remove_threshold": 0.1,
}


class FredisUpdater(Updater):
    r"""Adds likely labels to the candidate sets and removes unlikely ones.

    Show it the network's plain probabilities, and step after every epoch from the first. By default it sets its
    thresholds from what it sees:

    - It adds a label that is twice as likely as every candidate of its row, even allowing for the shares of the
      classes. The surest come first, and only as many as the sets are shown to lack: none in the first round, and
      none where the surest predictions are all in their sets.
    - It removes the safest candidates first: those that, on the mean of the rounds, are far behind their row's best
      and no likelier than a typical non-candidate. It goes further only to pay for additions.
    - No class is erased. The report's ``lost`` names any that has shrunk to a quarter.

    **Given any threshold, it follows the paper.** With probabilities :math:`f`, a label's gap is
    :math:`\max_k f_k - f_j`. Eligible are

    .. math:: \text{additions: } j \notin S,\ \text{gap} \le \zeta; \qquad
        \text{removals: } j \in S,\ \text{gap} \ge \bar\zeta

    and a step applies a uniform random subset of each, of at most 16 additions a row. If it changes nothing, both
    thresholds move towards their final values, and stop before they cross. That rule needs a trained network.

    These hold under both rules:

    - No row ends empty.
    - :math:`\sigma \times` additions :math:`\le` removals, on the changes that each step really makes.
    - A step ends, and changes only rows observed since the last step.
    - One seed gives one result, however the rows were batched or ordered, and across save and load.

    Between steps it keeps 4 bytes a candidate and 9 a row, beside the sets as first given and as they are now.
    A step needs some 50 bytes a candidate while it runs.

    Args:
        candidates: The sets to start from.
        refine_threshold: :math:`\zeta`; 0.01 if only another threshold is given.
        remove_threshold: :math:`\bar\zeta`, above :math:`\zeta`; likewise 0.5.
        removal_ratio: :math:`\sigma`. At 0 there is no ratio, and every eligible change is made.
        removal_share: The share of the eligible removals that a step makes, unless its additions need more. The rest
            are saved to pay for later additions.
        max_additions: A cap on the additions of a step. The authors use 100 to 1,000 for 54,000 rows.
        threshold_step: How far the thresholds move after a step that changed nothing; likewise 0.05.
        final_refine_threshold: :math:`\zeta` rises no higher; likewise 0.05.
        final_remove_threshold: :math:`\bar\zeta` falls no lower; likewise 0.1.
        seed: Of the paper's random subsets.
        sync: Under ``torch.distributed``, send each observation to all ranks.

    References:
        Qiao et al., "FREDIS: A Fusion Framework of Refinement and Disambiguation for Unreliable Partial Label
        Learning", ICML 2023. The authors' code also lowers its threshold until the removals pay for the additions.

    Example:
        >>> updater = FredisUpdater(CandidateSet.from_lists([["a", "b"], ["b", "c"], ["c"]]))
        >>> print(updater.step([[0.9, 0.02, 0.08], [0.05, 0.5, 0.45], [0.05, 0.9, 0.05]]))
        round 1: 0 added, 1 removed, 3 rows observed, 1.33 candidates a row
        >>> updater.candidates.to_lists()
        [['a'], ['b', 'c'], ['c']]
    """

    _format = "pllkit.FredisUpdater"

    def __init__(
        self,
        candidates: CandidateSet,
        *,
        refine_threshold: float | None = None,
        remove_threshold: float | None = None,
        removal_ratio: float = 1.5,
        removal_share: float = 0.3,
        max_additions: int | None = None,
        threshold_step: float | None = None,
        final_refine_threshold: float | None = None,
        final_remove_threshold: float | None = None,
        seed: int | np.random.Generator = 0,
        sync: bool = True,
    ) -> None:
        thresholds = _read_thresholds(
            refine_threshold=refine_threshold,
            remove_threshold=remove_threshold,
            threshold_step=threshold_step,
            final_refine_threshold=final_refine_threshold,
            final_remove_threshold=final_remove_threshold,
        )
        if isinstance(seed, np.random.Generator):
            seed = int(seed.integers(2**63))
        settings = {
            "removal_ratio": check_number("removal_ratio", removal_ratio),
            "removal_share": check_number("removal_share", removal_share, 0, 1, "[]"),
            "max_additions": None if max_additions is None else check_count("max_additions", max_additions, 0),
            "seed": check_count("seed", seed, 0),
        }
        super().__init__(candidates, settings | thresholds, sync)
        self._arrays = self._blank(self._settings)

    @property
    def refine_threshold(self) -> float | None:
        """The threshold for additions that the next step will use, or ``None`` where the updater sets its own."""
        threshold: float | None = self._settings["refine_threshold"]
        return threshold

    @property
    def remove_threshold(self) -> float | None:
        """The threshold for removals that the next step will use, or ``None`` where the updater sets its own."""
        threshold: float | None = self._settings["remove_threshold"]
        return threshold

    def _blank(self, settings: Mapping[str, Any]) -> Arrays:
        rule = OwnThresholds if settings["remove_threshold"] is None else GivenThresholds
        return rule.blank(self._candidates._rows)

    def _rule(self) -> OwnThresholds | GivenThresholds:
        current = self._candidates._rows
        if self.remove_threshold is None:
            return OwnThresholds(current, self._given._rows, self._settings, self._arrays)
        return GivenThresholds(current, self._settings, self._arrays, len(self._history))

    def _begin_round(self) -> None:
        if self.remove_threshold is not None:
            self._arrays = self._blank(self._settings)
        elif len(self._arrays["top"]) < len(self._candidates):  # the updater has grown
            grown = self._blank(self._settings)
            for name, array in self._arrays.items():
                grown[name][: len(array)] = array
            self._arrays = grown

    def _digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        return self._rule().digest(probs, rows)

    def _record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        self._rule().record(rows, *digest)

    def _rewrite(self) -> tuple[Rows, int, int]:
        rule = self._rule()
        if isinstance(rule, GivenThresholds):
            return rule.rewrite()
        return rule.rewrite(self._observed, self._least_weights, sum(report.added for report in self._history))

    def _arrays_to_load(self, version: int, settings: Mapping[str, Any], stored: Arrays) -> Arrays:
        return {name: stored[name] for name in ("observed", *self._blank(settings))}


def _read_thresholds(**given: float | None) -> dict[str, Any]:
    if all(value is None for value in given.values()):
        return given
    thresholds = {
        name: _THRESHOLDS[name] if value is None else check_number(name, value, 0, 1, "[]")
        for name, value in given.items()
    }
    if thresholds["refine_threshold"] >= thresholds["remove_threshold"]:
        raise ValueError(
            f"refine_threshold ({thresholds['refine_threshold']}) must be below remove_threshold"
            f" ({thresholds['remove_threshold']}), or a label could be both added and removed."
        )
    return thresholds
