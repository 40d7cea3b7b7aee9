"""The noise-aware loss, steadied by an average of each example's earlier predictions."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_count, check_number
from pllkit.functional import TINY, check_setting, cross_entropy, evidence, normalise_, scale_rows_
from pllkit.nn._base import Reduction, TableLoss
from pllkit.nn._noise_aware import RateLearner
from pllkit.nn._stores import Summary

_FULL_WEIGHT = 0.5
_START = 0.2  # of the run; the first predictions are too poor to be kept to
_LEAST_CHANCE = 1e-3
_SIZE_ROWS = 200  # the mean size of the sets follows about this many rows


class NoiseAwareEnsembleLoss(TableLoss, RateLearner):
    r"""The loss of pllkit's recipe: :class:`NoiseAwareLoss`, with part of its target from earlier epochs.

    .. math:: \ell_i = \mathrm{CE}\big((1 - w) \, q(z_i) + w \, q(\log \bar p_i / T), \; z_i\big), \qquad
        \bar p_i \leftarrow m \, \bar p_i + (1 - m) \, \mathrm{softmax}(z_i)

    :math:`q` is :func:`~pllkit.functional.noise_aware_posterior`, and takes no gradient. :math:`\bar p` has seen other
    augmentations of the example, so the second part asks for consistency without a second view or a teacher's pass.
    At :math:`w = 0` the gradient is that of :class:`NoiseAwareLoss`, and the missing rate is learnt as there.

    Use it with strong augmentation or dropout, on the sets as first given. :meth:`confidence` returns
    :math:`q(\log \bar p / T)`, the belief about each true label. Logits and mask are ``[..., K]`` and the index
    ``[...]``. It stores ``K`` floats for each example.

    Args:
        num_examples: Rows in the training set.
        num_classes: Number of classes, ``K``.
        epochs: The length of the run, in passes over the rows; also an attribute. The default suits a network that
            learns in a few passes. Give it for one that is trained from scratch on images.
        ensemble_weight: :math:`w`, in [0, 1]; also an attribute. By default the loss sets it. It is 0 for a fifth of
            ``epochs``, and then grows with the passes. It ends at 0.5, or at what a set says of its true label in nats
            if that is less, since more would drown weak sets and hold a slow network to its first guesses.
        temperature: :math:`T`. Predictions on augmented views are too unsure, and below 1 it makes up for that.
        momentum: :math:`m`.
        missing_rate: The share of sets that lack the true label, if known.
        flip_rate: The chance of each wrong label being a candidate, if known.
        max_weight: As in :func:`~pllkit.functional.noise_aware_loss`.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        pllkit's own. The average is that of Laine and Aila, "Temporal Ensembling for Semi-Supervised Learning",
        ICLR 2017.

    Example:
        >>> loss_fn = NoiseAwareEnsembleLoss(1, 2, missing_rate=0.2, temperature=0.5)
        >>> mask, index = torch.tensor([[True, False]]), torch.tensor([0])
        >>> loss_fn.update(torch.tensor([[0.2, 0.8]]).log(), mask, index)
        >>> loss_fn.confidence(mask, index)  # odds of 4, squared, and a quarter of that for being outside the set
        tensor([[0.2000, 0.8000]])
    """

    _always_dense = True

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        epochs: int = 5,
        ensemble_weight: float | None = None,
        temperature: float = 0.8,
        momentum: float = 0.5,
        missing_rate: float | None = None,
        flip_rate: float | None = None,
        max_weight: float = 0.8,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(num_examples, num_classes, reduction=reduction, sync=sync)
        if ensemble_weight is not None:
            check_number("ensemble_weight", ensemble_weight, 0, 1, "[]")
        self.epochs = check_count("epochs", epochs)
        self.ensemble_weight = ensemble_weight
        self.temperature = check_number("temperature", temperature, ends="()")
        self.momentum = check_number("momentum", momentum, 0, 1)
        self._set_rates(missing_rate, flip_rate, max_weight)
        self._passes = Summary()
        self._mean_size = Summary()

    def _own_weight(self, missing_rate: Any) -> Any:
        listed = 1 - torch.as_tensor(missing_rate, device=self._passes.device).clamp_min(_LEAST_CHANCE)
        joins = ((self._mean_size.read() - listed) / (self._table.num_classes - 1)).clamp(_LEAST_CHANCE).minimum(listed)
        nats = listed * (listed / joins).log() + (1 - listed) * ((1 - listed) / (1 - joins)).log()
        progress = (self._passes.read() / self.epochs).clamp_max(1)
        return nats.clamp(0, _FULL_WEIGHT) * progress * (progress >= _START)

    def _weights(self, mask: Tensor, rows: Tensor) -> Any:
        logits = self._table.read(rows).view(mask.shape).clamp_min(TINY).log_().div_(self.temperature)
        return F.noise_aware_posterior(logits, mask, **self._settings(logits))

    def losses(self, logits: Tensor, mask: Tensor, weights: Tensor) -> Any:
        settings = self._settings(logits)
        if self.ensemble_weight is None:
            weight = self._own_weight(settings["missing_rate"]).to(logits.dtype)
        else:
            weight = self.ensemble_weight
            check_setting("ensemble_weight", weight, 0, 1, "[]")
        own = F.noise_aware_posterior(logits, mask, **settings)
        return torch_backend().run(cross_entropy, logits, own.lerp(weights.to(own.dtype), weight))

    def update(self, logits: Tensor, mask: Tensor, index: Tensor) -> None:
        """Average in the batch's predictions, and learn the rate. Does nothing in ``eval()`` mode."""
        if self.training:
            logits, mask, rows = self._read_batch(logits.detach(), mask, index)
            xp, mask = torch_backend(), mask.reshape(-1, mask.shape[-1])
            probs = logits.softmax(-1).reshape(mask.shape).float()
            average = normalise_(xp, self._table.read(rows).lerp(probs, 1 - self.momentum))
            inside = xp.cast(mask, probs)
            self._write(rows, scale_rows_(xp, average, xp.max(inside)), evidence(xp, probs, mask), inside.sum(-1))

    def _write(self, rows: Tensor, *weights: Tensor) -> None:
        average, seen, sizes = weights
        rows, average, seen, sizes = self._gather(*self._table.pack(rows, average), seen, sizes)
        self._table.write(rows, average)
        if self._given_rate is None:
            self._learn_rate(seen)
        self._count(rows < self._table.num_examples, seen[:, 0], sizes)
        self._note_write()

    def _count(self, stored: Tensor, telling: Tensor, sizes: Tensor) -> None:
        """Count the passes over the rows, and track the mean size of the sets that say something."""
        self._passes.values += stored.sum() / self._table.num_examples
        mean_size = self._mean_size.values
        mean_size += (telling * (sizes - mean_size)).sum() / (telling.sum() + _SIZE_ROWS)

    def _write_nothing(self) -> None:
        empty = self._table.values.new_empty
        self._write(empty(0, dtype=torch.int64), empty(0, self._table.num_classes), empty(0, 3), empty(0))
