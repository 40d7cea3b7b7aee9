"""ABLE, with its confidence."""

from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_number
from pllkit.functional import unit
from pllkit.nn._base import ExampleLoss, Reduction, confidence_table


class AbleLoss(ExampleLoss):
    r"""PRODEN on a weak view, plus :func:`~pllkit.functional.able_contrast_loss` :math:`C` on the vectors of two views.

    .. math:: \ell_i = \mathrm{CE}(w_i, z_i) + \lambda C_i

    Besides logits and mask ``[..., K]`` and the index ``[...]``, the loss takes ``view_features`` ``[2, ..., D]``,
    which it scales to unit length. ``contrast_weight`` is :math:`\lambda`; the other arguments are as in
    :class:`PicoLoss`.

    References:
        Xia et al., "Ambiguity-Induced Contrastive Learning for Instance-Dependent Partial Label Learning", IJCAI 2022.

    Example:
        >>> AbleLoss(10, 2)(torch.zeros(2, 2), torch.eye(2).bool(), torch.tensor([3, 7]), torch.eye(2).expand(2, 2, 2))
        tensor(0.6931)
    """

    part_of_method = "able"

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        temperature: float = 0.07,
        contrast_weight: float = 1.0,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(confidence_table(num_examples, num_classes, max_candidates), reduction, sync)
        self.temperature = check_number("temperature", temperature, ends="()")
        self.contrast_weight = check_number("contrast_weight", contrast_weight)

    def forward(self, logits: Tensor, mask: Tensor, index: Tensor, view_features: Tensor) -> Tensor:
        """Return the loss, and leave the state as it is."""
        logits, mask, rows = self._read_batch(logits, mask, index)
        weights, vectors = self._weights(mask, rows), unit(torch_backend(), torch_backend().working(view_features))
        contrast = F.able_contrast_loss(vectors, logits, mask, weights, temperature=self.temperature)
        return self._finish(F.soft_cross_entropy(logits, weights) + self.contrast_weight * contrast, mask, rows)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor, view_features: Tensor | None = None) -> None:
        """Store the confidence of the same logits, as :class:`ProdenLoss` does. ``view_features`` is ignored."""
        if self.training:
            logits, mask, rows = self._read_batch(logits, mask, index)
            self._write(rows, F.candidate_posterior(logits, mask))
