"""What CroSel remembers of one network's predictions."""

import torch
from torch import Tensor

from pllkit._backend._torch_eager import torch_backend
from pllkit._checks import check_count, check_number, check_shape
from pllkit.functional._crosel import stable_rows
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
        >>> history.update(torch.tensor([[0.0, 9.0], [0.0, 1.0]]))
        >>> history.select(torch.ones(2, 2).bool())
        (tensor([0]), tensor([1]))
    """

    def __init__(self, num_examples: int, *, passes: int = 3, threshold: float = 0.9) -> None:
        super().__init__()
        shape = check_count("passes", passes), check_count("num_examples", num_examples)
        self.threshold = check_number("threshold", threshold, 0, 1)
        self._labels, self._probs = Summary(*shape), Summary(*shape)

    def update(self, logits: Tensor) -> None:
        """Add a pass, the logits ``[N, K]`` of every example, and forget the oldest."""
        check_shape("logits", tuple(logits.shape), (self._probs.values.shape[1], logits.shape[-1]))
        probs, labels = logits.detach().float().softmax(-1).nan_to_num(0.0).max(-1)
        for store, newest in ((self._labels, labels), (self._probs, probs)):
            store.values.copy_(torch.cat([store.values[1:], newest.to(store.values)[None]]))

    def select(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows that the network is sure of, and their labels. ``mask`` is ``[N, K]``."""
        labels, probs = self._labels.values.long(), self._probs.values
        stable = stable_rows(torch_backend(), labels, probs, mask.to(labels.device), self.threshold)
        rows = (stable & (probs[0] > 0)).nonzero()[:, 0]
        return rows, labels[0, rows]
