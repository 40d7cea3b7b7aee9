"""SoLar, with its confidence, class shares and queue."""

from typing import NamedTuple

from torch import Tensor

from pllkit import functional as F
from pllkit._backend import Array
from pllkit._checks import check_count, check_number, check_shape
from pllkit.functional import best_candidate, read_logits, read_outside, select_by_class, solar_loss, transport_target
from pllkit.nn._base import ExampleLoss, Reduction, confidence_table
from pllkit.nn._stores import Queue, Summary


class Selection(NamedTuple):
    target: Tensor  # [B, K]
    selected: Tensor  # [B], bool


class SolarLoss(ExampleLoss):
    r"""For long-tailed classes: learn from trusted targets :math:`Q` that follow the class shares, and else as PRODEN.

    .. math:: \ell = \eta \, \mathrm{mean}_\text{selected} [\mathrm{CE}(Q, z) + \mathrm{CE}(Q, z^\text{strong})]
        + (1 - \eta) \, \mathrm{mean}_\text{others} \mathrm{CE}(w, z)

    The loop adds mixup of the selected rows, and calls :meth:`move_prior` after each epoch.

    Args:
        num_examples: Rows in the training set.
        num_classes: Number of classes, ``K``.
        queue_size: How many earlier rows share in the class totals, once there are that many.
        power: Sharpens the probabilities before they are scaled.
        iterations: Sinkhorn's steps.
        threshold: A row is always selected if its target and its prediction agree by more than this.
        max_candidates: As in :class:`ProdenLoss`.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        Wang et al., "SoLar: Sinkhorn Label Refinery for Imbalanced Partial-Label Learning", NeurIPS 2022.

    Example:
        >>> SolarLoss(10, 2).select(torch.zeros(2, 2), torch.tensor([[True, False], [True, True]])).target.round()
        tensor([[1., 0.],
                [0., 1.]])
    """

    part_of_method = "solar"

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        queue_size: int = 64 * 256,
        power: float = 3.0,
        iterations: int = 50,
        threshold: float = 0.99,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(confidence_table(num_examples, num_classes, max_candidates), reduction, sync)
        self.power = check_number("power", power, ends="()")
        self.iterations = check_count("iterations", iterations)
        self.threshold = check_number("threshold", threshold, 0, 1, "[]")
        self._queue = Queue(queue_size, num_classes, 1)  # probabilities on the set, and their total
        self._prior = Summary(num_classes, largest=1.001)
        self._prior.values.fill_(1 / num_classes)

    def select(self, logits: Tensor, mask: Tensor, share: float = 0.2) -> Selection:
        r"""Return the targets of a batch, flat, and the rows to trust: about ``share``, :math:`\rho`, of each class."""
        xp, logits = read_logits(logits.detach())
        outside = read_outside(xp, mask, logits).reshape(-1, logits.shape[-1])
        logits, prior = logits.reshape(outside.shape), xp.cast(self._prior.read(), logits)
        earlier, totals = self._queue.pool(self._queue.values[:0], self._queue.confidence[:0])
        earlier = xp.cast(earlier * (totals > 0).all(), logits)
        target = transport_target(xp, logits, outside, earlier, prior, self.power, self.iterations)
        return Selection(target, select_by_class(xp, logits, target, prior, share, self.threshold))

    def forward(
        self,
        logits: Tensor,
        mask: Tensor,
        index: Tensor,
        strong_logits: Tensor | None = None,
        selection: Selection | None = None,
        *,
        weight: float = 0.9,
    ) -> Tensor:
        r"""Return the loss, at ``weight`` :math:`\eta`. Without ``strong_logits`` it is PRODEN's."""
        logits, mask, rows = self._read_batch(logits, mask, index)
        confidence = self._weights(mask, rows)
        if strong_logits is None:
            return self._finish(F.soft_cross_entropy(logits, confidence), mask, rows)
        xp, strong_logits = read_logits(strong_logits, "strong_logits")
        check_shape("strong_logits", tuple(strong_logits.shape), tuple(logits.shape))
        target, selected = self.select(logits, mask) if selection is None else selection
        weak, strong, outside, confidence = (
            xp.cast(part, logits).reshape(target.shape) for part in (logits, strong_logits, ~mask, confidence)
        )
        losses = solar_loss(xp, weak, strong, outside, confidence, target, selected, weight)
        return self._finish(losses.reshape(logits.shape[:-1]), mask, rows)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor) -> None:
        """Write confidence and queue. Does nothing in ``eval()`` mode, and skips rows that are not finite."""
        if self.training:
            logits, mask, rows = self._read_batch(logits, mask, index)
            self._write(rows, F.candidate_posterior(logits, mask))
            self._push((logits.detach().softmax(-1) * mask).float().reshape(-1, logits.shape[-1]))

    def move_prior(self, logits: Tensor, mask: Array, rate: float) -> None:
        """Move the class shares by ``rate`` towards those of the best candidates, given all rows' logits ``[N, K]``."""
        xp, logits = read_logits(logits.detach())
        counts = best_candidate(xp, logits, read_outside(xp, mask, logits)).sum(0).float()
        self._prior.values.lerp_(counts / counts.sum().clamp_min(1), rate)

    def restart(self) -> None:
        """Forget everything but the class shares."""
        for store in (self._table, self._queue):
            for tensor in store.saved().values():
                tensor.zero_()

    def _push(self, probs: Tensor) -> None:
        (probs,) = self._gather(probs)
        self._queue.push(probs, probs.sum(-1, True))

    def _write_nothing(self) -> None:
        super()._write_nothing()
        self._push(self._queue.values[:0])
