"""Losses that keep nothing between steps."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._checks import check_choice, check_number
from pllkit.functional import BASES, Base
from pllkit.nn._base import Loss, Reduction, StatelessLoss


class CcLoss(StatelessLoss):
    r""":func:`~pllkit.functional.cc_loss` as a module. Logits and mask are ``[..., K]``.

    .. math:: \ell(z, S) = -\log \sum_{j \in S} \mathrm{softmax}(z)_j

    Args:
        dim: Where the classes are in the logits and the mask, such as 1 for images ``[B, K, H, W]``.
        weight: Of each class, ``[K]``. A row weighs the mean of its candidates' weights, and ``"mean"`` divides by
            the sum of those, as torch's cross-entropy does.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.

    References:
        Feng et al., "Provably Consistent Partial-Label Learning", NeurIPS 2020.

    Example:
        >>> CcLoss()(torch.zeros(2, 2), torch.tensor([[True, False], [False, False]]))  # the second row is padding
        tensor(0.6931)
    """

    def losses(self, logits: Tensor, mask: Tensor) -> Any:
        return F.cc_loss(logits, mask)

    def posterior(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> Any:
        """Return :func:`~pllkit.functional.candidate_posterior`, shaped as ``logits``. ``index`` is ignored."""
        return self._classes_back(F.candidate_posterior(*self._classes_last(logits, mask)))


class AverageLoss(StatelessLoss):
    r""":func:`~pllkit.functional.average_loss` as a module, with its arguments. Logits and mask are ``[..., K]``.

    .. math:: \ell = \frac{1}{|S|} \sum_{j \in S} l(j)

    References:
        Lv et al., "On the Robustness of Average Losses for Partial-Label Learning", TPAMI 2024.

    Example:
        >>> AverageLoss(base="mae")(torch.zeros(1, 4), torch.tensor([[True, True, False, False]]))
        tensor(1.5000)
    """

    def __init__(
        self,
        *,
        base: Base = "gce",
        exponent: float = 0.7,
        dim: int = -1,
        weight: Any = None,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(dim=dim, weight=weight, reduction=reduction)
        check_choice("base", base, BASES)
        self.base = base
        self.exponent = check_number("exponent", exponent, 0, 1, "(]")

    def losses(self, logits: Tensor, mask: Tensor) -> Any:
        return F.average_loss(logits, mask, base=self.base, exponent=self.exponent)


class ExpLoss(StatelessLoss):
    r""":func:`~pllkit.functional.exp_loss` as a module. Logits and mask are ``[..., K]``; full sets count in the mean.

    .. math:: \ell = \frac{K - 1}{K - |S|} \exp\Big(-\sum_{j \in S} p_j\Big)

    References:
        Feng et al., "Learning with Multiple Complementary Labels", ICML 2020.

    Example:
        >>> ExpLoss()(torch.zeros(1, 2), torch.tensor([[True, False]]))
        tensor(0.6065)
    """

    def losses(self, logits: Tensor, mask: Tensor) -> Any:
        return F.exp_loss(logits, mask)


class LogLoss(StatelessLoss):
    r""":func:`~pllkit.functional.log_loss` as a module. Logits and mask are ``[..., K]``; full sets count in the mean.

    .. math:: \ell = -\frac{K - 1}{K - |S|} \log \sum_{j \in S} p_j

    References:
        Feng et al., "Learning with Multiple Complementary Labels", ICML 2020.

    Example:
        >>> LogLoss()(torch.zeros(1, 3), torch.tensor([[True, True, False]]))
        tensor(0.8109)
    """

    def losses(self, logits: Tensor, mask: Tensor) -> Any:
        return F.log_loss(logits, mask)


class DirkLoss(Loss):
    r""":func:`~pllkit.functional.dirk_loss` as a module, for use with an :class:`EmaTeacher`.

    .. math:: \ell = -\sum_j \mathrm{rectify}(z^\text{teacher}, S)_j \log \mathrm{softmax}(z)_j

    Args:
        candidate_mass: As in :func:`~pllkit.functional.rectify`.
        dim: Where the classes are, as in :class:`CcLoss`.
        weight: Of each class, likewise.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.

    References:
        Wu, Wang and Zhang, "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning", AAAI 2024.

    Example:
        >>> DirkLoss()(torch.zeros(1, 3), torch.tensor([[0.0, 1.0, 2.0]]), torch.tensor([[True, True, False]]))
        tensor(1.0986)
    """

    part_of_method = "dirk"

    def __init__(
        self, *, candidate_mass: float | None = None, dim: int = -1, weight: Any = None, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(reduction)
        self._set_classes(dim, weight)
        if candidate_mass is not None:
            check_number("candidate_mass", candidate_mass, 0, 1, "(]")
        self.candidate_mass = candidate_mass

    def forward(self, logits: Tensor, teacher_logits: Tensor, mask: Tensor) -> Tensor:
        """Return the loss. The student's logits, the teacher's and the bool mask are all ``[..., K]``."""
        if getattr(teacher_logits, "dtype", None) in (torch.bool, bool):
            raise TypeError(
                "DirkLoss takes (logits, teacher_logits, mask), and not (logits, mask, index) as other losses do. Get"
                " the teacher's logits from an EmaTeacher, or train pllkit.methods.get('dirk'), which has one."
            )
        logits, teacher_logits, mask = self._classes_last(logits, teacher_logits, mask)
        return self._reduce(F.dirk_loss(logits, teacher_logits, mask, candidate_mass=self.candidate_mass), mask)
