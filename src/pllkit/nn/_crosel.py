"""What CroSel remembers of one network's predictions."""

import torch
from torch import Tensor

from pllkit._backend import Array
from pllkit._checks import check_count, check_number, check_shape
from pllkit.functional import read_logits, read_mask, stable_rows
from pllkit.nn._stateful import Stateful
from pllkit.nn._stores import Summary


class PredictionHistory(Stateful):
    """Each example's top label and its probability, in the last few passes over the training set.

    Args:
        num_examples: Rows in the training set.
        passes: How many passes must agree. Nothing is selected until there have been that many.
        threshold: What the top probability must exceed, on average.

    References:
        Tian et al., "CroSel: Cross Selection of Confident Pseudo Labels for Partial-Label Learning", CVPR 2024.

    Example:
        >>> history = PredictionHistory(2, passes=1)
        >>> history.update(torch.tensor([[0.0, 9.0], [0.0, 1.0]]), torch.ones(2, 2).bool())
        >>> history.selection()
        (tensor([0]), tensor([1]))
    """

    def __init__(self, num_examples: int, *, passes: int = 3, threshold: float = 0.9) -> None:
        super().__init__()
        shape = check_count("passes", passes), check_count("num_examples", num_examples)
        self.threshold = check_number("threshold", threshold, 0, 1)
        self._labels, self._probs = Summary(*shape), Summary(*shape, largest=1)
        self._selected = Summary(num_examples, largest=1)

    def update(self, logits: Tensor, mask: Array) -> None:
        """Add a pass, the logits ``[N, K]`` of every example, forget the oldest, and select anew."""
        xp, logits = read_logits(logits.detach())
        check_shape("logits", tuple(logits.shape), (self._probs.values.shape[1], logits.shape[-1]))
        mask = read_mask(xp, mask, logits).to(self._selected.device)
        probs, labels = logits.softmax(-1).nan_to_num(0.0).max(-1)
        for store, newest in ((self._labels, labels), (self._probs, probs)):
            store.values.copy_(torch.cat([store.values[1:], newest.to(store.values)[None]]))
        stable = stable_rows(xp, self._labels.values.long(), self._probs.values, mask, self.threshold)
        self._selected.values.copy_(stable & (self._probs.values[0] > 0))

    def selection(self) -> tuple[Tensor, Tensor]:
        """Return the rows that the network is sure of, and their labels."""
        rows = self._selected.values.nonzero()[:, 0]
        return rows, self._labels.values[0, rows].long()
