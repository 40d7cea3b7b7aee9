"""The noise-aware loss, and the learning of its missing rate."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import Array, backend_of, torch_backend
from pllkit.functional import MAX_RATE, NUM_BINS, check_rates, evidence, missing_rates, read_logits, read_mask, tally
from pllkit.nn._base import Loss, Reduction
from pllkit.nn._stores import Summary

_WINDOW = 10_000  # rows; older evidence fades by a factor e over this many
_ERRORS = 2.5  # standard errors; the largest of many estimates is kept, and chance alone raises that
_SURE = 0.8  # the surest rows' confidence from which their misses are believed, and not taken for errors


class RateLearner(Loss):
    """Holds the settings of the noise-aware likelihood, and learns the missing rate unless it is given."""

    def _set_rates(self, missing_rate: float | None, flip_rate: float | None, max_weight: float) -> None:
        check_rates(missing_rate or 0.0, flip_rate, max_weight)
        self.flip_rate = flip_rate
        self.max_weight = max_weight
        self._given_rate = missing_rate
        if missing_rate is None:
            self._evidence = Summary(3, NUM_BINS)
            self._rate = Summary(largest=1.001 * MAX_RATE)
            self._least_rate = Summary(largest=1.001 * MAX_RATE)

    @property
    def missing_rate(self) -> float:
        """The rate in use, given or learnt. Reading a learnt one waits for the device."""
        return float(self._rate.values) if self._given_rate is None else self._given_rate

    def _settings(self, logits: Tensor) -> dict[str, Any]:
        rate: Any = self._given_rate
        if rate is None:
            self._rate.check_device(logits)
            rate = self._rate.read()
            rate = rate.item() if torch_backend().on_host(rate) else rate  # a plain number is quicker to check
        return {"missing_rate": rate, "flip_rate": self.flip_rate, "max_weight": self.max_weight}

    def _learn_rate(self, rows: Array) -> None:
        """Take in every rank's rows of ``evidence``."""
        totals: Array = self._evidence.values
        least: Array = self._least_rate.values
        if torch_backend().on_host(rows):  # some fifty tiny operations, which cost NumPy less
            rows, totals, least = rows.numpy(), totals.numpy(), least.numpy()
        xp = backend_of(totals)
        totals *= xp.exp(rows[:, 0].sum() / -_WINDOW)
        totals += tally(xp, rows)
        rates = missing_rates(xp, totals, _ERRORS)
        # Memorising a set hides that it lacks its label, so what a sure network has once shown stands.
        least[...] = xp.lib.maximum(least, rates.shown) * (rates.confidence > _SURE)
        self._rate.values.copy_(torch.as_tensor(xp.lib.maximum(least, rates.estimate)))


class NoiseAwareLoss(RateLearner):
    r""":func:`~pllkit.functional.noise_aware_loss`, the default for sets that may lack the true label.

    .. math:: \ell = -\log \Big( \sum_{j \in S} p_j + e \sum_{j \notin S} p_j \Big)

    Unless it is given, the missing rate behind :math:`e` is learnt: it starts at 0, and ``update`` tracks
    :func:`~pllkit.metrics.estimate_noise` over the last 10,000 rows or so. That estimate would sink as a network
    memorises its rows, so it stays above what the surest predictions have shown before. Use the sets as first given,
    not an updater's. Logits and mask are ``[..., K]``; there is no per-example state, and no index is needed.

    Args:
        missing_rate: The share of sets that lack the true label, if known.
        flip_rate: The chance of each wrong label being a candidate, if known.
        max_weight: A cap on :math:`e`.
        dim: Where the classes are, as in :class:`CcLoss`.
        weight: Of each class, likewise.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        pllkit's own.

    Example:
        >>> loss_fn = NoiseAwareLoss()
        >>> mask = torch.tensor([[True, False]] * 3 + [[False, True]])
        >>> loss_fn.update(torch.tensor([[9.0, 0.0]] * 4), mask)  # sure of a class that one set in four lacks
        >>> loss_fn.missing_rate
        0.25
    """

    def __init__(
        self,
        *,
        missing_rate: float | None = None,
        flip_rate: float | None = None,
        max_weight: float = 0.8,
        dim: int = -1,
        weight: Any = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(reduction, sync)
        self._set_classes(dim, weight)
        self._set_rates(missing_rate, flip_rate, max_weight)
        if missing_rate is None:
            self._expect_update_within(_WINDOW)

    def forward(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> Tensor:
        """Return the loss, and leave the state as it is. ``index`` is ignored."""
        logits, mask = self._classes_last(logits, mask)
        losses = F.noise_aware_loss(logits, mask, **self._settings(logits))
        self._note_read(len(logits))
        return self._reduce(losses, mask)

    def posterior(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> Tensor:
        """Return :func:`~pllkit.functional.noise_aware_posterior` at the current rate, shaped as ``logits``."""
        logits, mask = self._classes_last(logits, mask)
        posterior: Tensor = F.noise_aware_posterior(logits, mask, **self._settings(logits))
        return self._classes_back(posterior)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> None:
        """Learn the missing rate from this batch. Does nothing in ``eval()`` mode, or if the rate was given."""
        if self.training and self._given_rate is None:
            logits, mask = self._classes_last(logits, mask)
            xp, logits = read_logits(logits.detach())
            self._rate.check_device(logits)
            mask = read_mask(xp, mask, logits).reshape(-1, logits.shape[-1])
            self._write(evidence(xp, logits.softmax(-1).reshape(mask.shape), mask).float())

    def _write(self, rows: Array) -> None:
        self._learn_rate(*self._gather(rows))
        self._note_write()

    def _write_nothing(self) -> None:
        if self._given_rate is None:
            self._write(self._rate.values.new_empty(0, 3))
