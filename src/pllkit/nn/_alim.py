"""ALIM, with its confidence and its adaptive weight."""

from typing import Any

from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_number
from pllkit.functional import candidate_lead, read_constant, scale_rows_
from pllkit.nn._base import ExampleLoss, Reduction, void_unless_finite
from pllkit.nn._stores import ExampleTable, Summary


class AlimLoss(ExampleLoss):
    r"""Cross-entropy against a moving average of :func:`~pllkit.functional.alim_target`, which may leave the set.

    .. math:: \ell_i = \mathrm{CE}(w_i, z_i), \qquad w_i \leftarrow \phi w_i + (1 - \phi) \, t_i

    The loss uses the :math:`w` that ``update`` is about to store, so call the loss first. Logits and mask are
    ``[..., K]`` and the index ``[...]``. To run it on another base method, give both calls that method's
    ``teacher_logits``, such as ``pico.prototype_logits(features) / 0.07``; the targets then come from those.

    Args:
        num_examples: Rows in the training set.
        num_classes: Number of classes, ``K``.
        noncandidate_weight: :math:`\lambda`, until :meth:`adapt` sets it.
        momentum: :math:`\phi`. The authors lower it from 0.95 to 0.8 over the run, which suits hard targets.
        hard: As in :func:`~pllkit.functional.alim_target`. Without PiCO's prototypes behind them, hard targets lock in
            the picks of a poor network.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        Xu et al., "ALIM: Adjusting Label Importance Mechanism for Noisy Partial Label Learning", NeurIPS 2023.

    Example:
        >>> loss_fn, mask = AlimLoss(2, 2), torch.tensor([[True, False]] * 2)
        >>> loss_fn.update(torch.tensor([[0.1, 0.9], [0.2, 0.8]]).log(), mask, torch.arange(2))
        >>> round(loss_fn.adapt(missing_rate=0.5), 4)
        0.25
    """

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        noncandidate_weight: float = 0.0,
        momentum: float = 0.5,
        hard: bool = False,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(ExampleTable(num_examples, num_classes), reduction, sync)
        self.momentum = check_number("momentum", momentum, 0, 1)
        self.hard = hard
        self._leads = ExampleTable(num_examples, 1)
        self._weight = Summary(largest=1.001)
        self._weight.values.fill_(check_number("noncandidate_weight", noncandidate_weight, 0, 1, "[]"))

    def adapt(self, missing_rate: float) -> float:
        r"""Set :math:`\lambda` so that about ``missing_rate`` of the targets leave their set, and return it.

        Call it at the end of each epoch, once the model is fair. It reads each example's last update.
        """
        check_number("missing_rate", missing_rate, 0, 1)
        leads = self._leads.values[:-1]
        leads = leads[leads > 0].sort().values
        if not len(leads):
            raise ValueError("adapt() needs the predictions of an epoch; call update() first.")
        return float(self._weight.values.copy_(leads[int(len(leads) * missing_rate)] * (missing_rate > 0)))

    def _tables(self) -> tuple[ExampleTable, ...]:
        return self._table, self._leads

    def _weights(self, mask: Tensor, rows: Tensor) -> Any:
        xp, stored = torch_backend(), self._table.read(rows).view(mask.shape)
        inside, total = xp.cast(mask, stored), xp.sum(stored)
        if not xp.surely_above(total, 0):
            stored = xp.add_product_(stored, inside, (total == 0) / xp.clip_(xp.sum(inside), 1))
        return scale_rows_(xp, stored, xp.max(inside))

    def _scores(self, logits: Tensor, teacher_logits: Tensor | None) -> Any:
        return read_constant(
            torch_backend(), "teacher_logits", logits if teacher_logits is None else teacher_logits, logits
        )

    def _next_weights(self, scores: Tensor, mask: Tensor, rows: Tensor) -> Any:
        weight: Any = self._weight.read()
        target = F.alim_target(scores, mask, noncandidate_weight=weight, hard=self.hard)
        return self._weights(mask, rows).lerp_(target.float(), 1 - self.momentum)

    def forward(self, logits: Tensor, mask: Tensor, index: Tensor, teacher_logits: Tensor | None = None) -> Tensor:
        """Return the loss, and leave the state as it is."""
        logits, mask, rows = self._read_batch(logits, mask, index)
        weights = self._next_weights(self._scores(logits, teacher_logits), mask, rows)
        return self._finish(F.soft_cross_entropy(logits, weights), mask, rows)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor, teacher_logits: Tensor | None = None) -> None:
        """Write the batch's new weights. Does nothing in ``eval()`` mode, and skips rows that are not finite."""
        if self.training:
            logits, mask, rows = self._read_batch(logits, mask, index)
            scores = self._scores(logits, teacher_logits)
            weights = self._next_weights(scores, mask, rows)
            leads = candidate_lead(torch_backend(), scores, torch_backend().cast(~mask, scores))
            self._write(rows, void_unless_finite(weights, scores), leads * weights.sum(-1, True).round_())
