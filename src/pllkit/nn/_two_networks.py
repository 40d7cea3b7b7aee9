"""IDGP and VALEN, which train a second network beside the classifier."""

import math

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit.functional import TINY, hide, normalise_, read_constant, read_logits, read_outside
from pllkit.nn._base import ExampleLoss, Reduction, confidence_table, void_unless_finite
from pllkit.nn._stores import ExampleTable


class _TwoTableLoss(ExampleLoss):
    _row_totals = (1.0, 1.0)

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(confidence_table(num_examples, num_classes, max_candidates), reduction, sync)
        self._second_table = confidence_table(num_examples, num_classes, max_candidates)

    def _tables(self) -> tuple[ExampleTable, ...]:
        return self._table, self._second_table


class IdgpLoss(_TwoTableLoss):
    r""":func:`~pllkit.functional.idgp_loss`, with both of its tables stored for each example.

    .. math:: d \leftarrow \mathrm{softmax}_S(z), \qquad b \leftarrow \sigma(a) \, m

    Besides logits :math:`z` and mask ``[..., K]`` and the index ``[...]``, both calls take the second network's
    ``auxiliary_logits`` :math:`a`. For several views, add up the loss of each and update from the first. The
    arguments are as in :class:`ProdenLoss`.

    References:
        Qiao, Xu and Geng, "Decompositional Generation Process for Instance-Dependent Partial Label Learning",
        ICLR 2023.

    Example:
        >>> batch = torch.zeros(1, 2), torch.tensor([[True, False]]), torch.tensor([7])
        >>> IdgpLoss(10, 2)(*batch, torch.zeros(1, 2), warmup=True)
        tensor(2.0794)
    """

    part_of_method = "idgp"
    _row_totals = (1.0, math.inf)  # the second holds a chance for each label, not a distribution

    def forward(
        self,
        logits: Tensor,
        mask: Tensor,
        index: Tensor,
        auxiliary_logits: Tensor,
        *,
        consistency_weight: float = 1.0,
        warmup: bool = False,
    ) -> Tensor:
        """Return the sum of both networks' losses, and leave the state as it is."""
        logits, mask, rows = self._read_batch(logits, mask, index)
        inside = torch_backend().cast(mask, self._table.values)
        chances = self._second_table.read(rows).view(mask.shape)
        tables = self._weights(mask, rows), chances.add_(chances.sum(-1, True) == 0).mul_(inside)  # unwritten: the mask
        losses = F.idgp_loss(
            logits, auxiliary_logits, mask, *tables, consistency_weight=consistency_weight, warmup=warmup
        )
        return self._finish(losses, mask, rows)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor, auxiliary_logits: Tensor) -> None:
        """Write both tables. Does nothing in ``eval()`` mode, and skips rows that are not finite."""
        if self.training:
            logits, mask, rows = self._read_batch(logits, mask, index)
            auxiliary = read_constant(torch_backend(), "auxiliary_logits", auxiliary_logits, logits)
            chances = auxiliary.sigmoid().clamp_min(TINY) * mask  # a row of zeros would read as unwritten
            self._write(rows, F.candidate_posterior(logits, mask), void_unless_finite(chances, auxiliary))


class ValenLoss(_TwoTableLoss):
    r""":func:`~pllkit.functional.valen_loss`, with both of its tables stored for each example.

    .. math:: o \leftarrow \mathrm{softmax}_S(z), \qquad d \leftarrow t \, m \Big/ \sum_j t_j m_j

    Warm up with ``warmup=True``, which is PRODEN. After that, draw :math:`t` with :meth:`sample`, add
    :func:`~pllkit.functional.valen_sample_loss` and your decoder's error to this loss, and give :math:`t` to
    ``update``. Logits, mask and ``encoder_logits`` are ``[..., K]`` and the index ``[...]``. The arguments are as
    in :class:`ProdenLoss`.

    References:
        Xu et al., "Instance-Dependent Partial Label Learning", NeurIPS 2021.

    Example:
        >>> loss_fn, encoded = ValenLoss(10, 2), torch.zeros(1, 2)
        >>> batch = torch.zeros(1, 2), torch.tensor([[True, False]]), torch.tensor([7])
        >>> loss_fn(*batch, encoded)
        tensor(1.3863)
        >>> loss_fn.update(*batch, loss_fn.sample(encoded, batch[1]))
    """

    part_of_method = "valen"

    def sample(self, encoder_logits: Tensor, mask: Tensor) -> Tensor:
        r"""Draw :math:`t \sim \mathrm{Dir}(\mathrm{softmax}_S(a) + 0.01)` with gradient, from torch's generator."""
        _, encoded = read_logits(encoder_logits, "encoder_logits")
        scores = hide(torch_backend(), encoded, read_outside(torch_backend(), mask, encoded))
        shifted = scores - scores.detach().amax(-1, True)
        weights = shifted.clamp_min(-80).exp()
        alpha = weights / weights.detach().sum(-1, True) + 0.01  # as in the authors' code, the divisor is a constant
        return torch.distributions.Dirichlet(alpha, validate_args=False).rsample()

    def forward(
        self, logits: Tensor, mask: Tensor, index: Tensor, encoder_logits: Tensor, *, warmup: bool = False
    ) -> Tensor:
        """Return the loss, and leave the state as it is. In warm-up both networks learn the classifier's confidence."""
        logits, mask, rows = self._read_batch(logits, mask, index)
        confidence = self._weights(mask, rows)
        if warmup:
            losses = F.soft_cross_entropy(logits, confidence) + F.soft_cross_entropy(encoder_logits, confidence)
        else:
            losses = F.valen_loss(logits, encoder_logits, mask, self._second_table.read_within(rows, mask), confidence)
        return self._finish(losses, mask, rows)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor, sample: Tensor | None = None) -> None:
        """Write both tables; without a ``sample``, in warm-up, :math:`d = o`. Does nothing in ``eval()`` mode."""
        if self.training:
            logits, mask, rows = self._read_batch(logits, mask, index)
            enhanced = confidence = F.candidate_posterior(logits, mask)
            if sample is not None:  # a draw that underflows on the whole set leaves the row as it was
                enhanced = normalise_(torch_backend(), read_constant(torch_backend(), "sample", sample, logits) * mask)
            self._write(rows, confidence, enhanced)
