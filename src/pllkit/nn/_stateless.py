"""Losses that keep nothing between steps."""

from typing import Any

from torch import Tensor

from pllkit import functional as F
from pllkit._checks import check_number
from pllkit.nn._base import Loss, Reduction, StatelessLoss


class CcLoss(StatelessLoss):
    r""":func:`~pllkit.functional.cc_loss` as a module. Logits and mask are ``[..., K]``.

    .. math:: \ell(z, S) = -\log \sum_{j \in S} \mathrm{softmax}(z)_j

    Args:
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.

    References:
        Feng et al., "Provably Consistent Partial-Label Learning", NeurIPS 2020.

    Example:
        >>> CcLoss()(torch.zeros(2, 2), torch.tensor([[True, False], [False, False]]))  # the second row is padding
        tensor(0.6931)
    """

    def __init__(self, *, reduction: Reduction = "mean") -> None:
        super().__init__(reduction)

    def _losses(self, logits: Tensor, mask: Tensor) -> Any:
        return F.cc_loss(logits, mask)


class DirkLoss(Loss):
    r""":func:`~pllkit.functional.dirk_loss` as a module, for use with an :class:`EmaTeacher`.

    .. math:: \ell = -\sum_j \mathrm{rectify}(z^\text{teacher}, S)_j \log \mathrm{softmax}(z)_j

    Args:
        candidate_mass: As in :func:`~pllkit.functional.rectify`.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.

    References:
        Wu, Wang and Zhang, "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning", AAAI 2024.

    Example:
        >>> DirkLoss()(torch.zeros(1, 3), torch.tensor([[0.0, 1.0, 2.0]]), torch.tensor([[True, True, False]]))
        tensor(1.0986)
    """

    def __init__(self, *, candidate_mass: float | None = None, reduction: Reduction = "mean") -> None:
        super().__init__(reduction)
        if candidate_mass is not None:
            check_number("candidate_mass", candidate_mass, 0, 1, "(]")
        self.candidate_mass = candidate_mass

    def forward(self, logits: Tensor, teacher_logits: Tensor, mask: Tensor) -> Tensor:
        """Return the loss. The student's logits, the teacher's and the bool mask are all ``[..., K]``."""
        return self._reduce(F.dirk_loss(logits, teacher_logits, mask, candidate_mass=self.candidate_mass), mask)
