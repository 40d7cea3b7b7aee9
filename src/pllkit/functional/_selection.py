"""What the methods share that split a batch into groups, or blend its rows."""

from typing import NamedTuple

from pllkit._backend import Array, Backend


class Mix(NamedTuple):
    """A draw of mixup: row ``i`` keeps ``share`` of itself, and takes the rest from row ``partner[i]``."""

    share: float
    partner: Array

    def blend(self, rows: Array) -> Array:
        return self.share * rows + (1 - self.share) * rows[self.partner]


def group_weights(xp: Backend, group: Array, present: Array) -> Array:
    """Return weights that turn a mean over the rows ``present`` into one over the ``group``.

    Both are 1.0 or 0.0 for each row. The mean over an empty group is 0.
    """
    group = group * present
    return group * present.sum() / xp.clip(group.sum(), 1)
