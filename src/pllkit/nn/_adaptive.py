"""The loss that learns how its candidate sets were made."""

import math
import warnings
from typing import Any, Literal

import torch
from torch import Tensor

from pllkit._backend import Backend
from pllkit._checks import check_choice, first_few
from pllkit.functional import cross_entropy, read_logits, read_mask, scale_rows_
from pllkit.nn._base import Reduction
from pllkit.nn._set_learner import Parts, SetLearner
from pllkit.nn._stores import CheckedLabels

Noise = Literal["auto", "random", "class", "skewed", "instance", "long_tail"]

_PARTS = {
    "auto": Parts(popularity=True, pairs=True, doubt=True, sizes=True),
    "random": Parts(),
    "class": Parts(popularity=True, pairs=True),
    "skewed": Parts(popularity=True, skew=True),
    "instance": Parts(sizes=True),
    "long_tail": Parts(popularity=True),
}
_MAX_AUTO_PAIRS = 128  # classes; with more, the K x K products cost several times the rest of the loss
_REPLAYED_SHARE = 0.05  # of a batch: checked rows help by being in every step, not by their weight


class AdaptiveLoss(SetLearner):
    r"""For sets whose false candidates may not be random: it learns how they were made, beside the network.

    .. math:: \ell = \mathrm{CE}(q, z), \qquad q_y \propto p_y \sum_{g \in S} P(g \mid y) \, P(S \mid g)

    One label :math:`g` is given first, and is the true one but for a learnt share of the rows. The other classes then
    join one by one. :math:`q` takes no gradient. ``noise`` says what their chances depend on:

    - ``"random"``: on nothing. It is close to :class:`NoiseAwareLoss`.
    - ``"skewed"``: on the class that joins, so the more sets a class is in, the less it counts.
    - ``"long_tail"``: the same, but a class in under about 40% of the sets is taken to be merely common, unless
      another is seen to be a false candidate of most rows.
    - ``"class"``: on that class and on :math:`g`. This ``K x K`` table joins in over the second pass, or from row
      10,000 on if that is later.
    - ``"instance"``: on the example. If the network is surer of the larger sets, a small set marks a hard example, and
      the network's favourite counts for less in it. This joins in as the table does.
    - ``"auto"``: the last three together. The table counts where classes have a companion in most of their sets, and
      as far as they explain which candidates come together. It needs 100 rows a class, and at most 128 classes.

    Shuffle the rows, and use the sets as first given. Logits and mask are ``[..., K]``.

    Args:
        num_examples: Rows in the training set.
        num_classes: Number of classes, ``K``.
        noise: The kind of sets.
        checked: A trusted class id for each example, ``[N]``, with -1 where there is none. It overrules the set. Pass
            each batch's index through :meth:`with_checked` to give these rows their weight. No checkpoint holds them.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.
        sync: Under ``torch.distributed``, send each update to all ranks.

    References:
        pllkit's own. :meth:`balanced` is the adjustment of Menon et al., "Long-Tail Learning via Logit Adjustment",
        ICLR 2021.

    Example:
        >>> loss_fn, mask = AdaptiveLoss(300, 4), torch.eye(4, dtype=torch.bool).repeat(75, 1)
        >>> mask[:, 0] = True  # class 0 is in every set
        >>> loss_fn.update(torch.zeros(300, 4), mask)
        >>> loss_fn.posterior(torch.zeros(4), mask[1]).argmax()  # so the other candidate is the likelier
        tensor(1)
    """

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        noise: Noise = "auto",
        checked: Any = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(reduction, sync)
        check_choice("noise", noise, _PARTS)
        self.noise = noise
        self._checked = CheckedLabels(num_examples, num_classes, checked)
        parts = _PARTS[noise]
        if noise == "auto" and num_classes > _MAX_AUTO_PAIRS:
            parts = parts._replace(pairs=False, doubt=False)
        self._set_model(num_examples, num_classes, parts)
        self._expect_update_within(num_examples)

    def forward(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> Tensor:
        """Return the loss, and leave the state as it is. ``index`` is needed only with ``checked``."""
        xp, logits, mask, rows = self._read_batch(logits, mask, index)
        losses = xp.run(cross_entropy, logits, self._posterior(xp, logits.detach(), mask, rows))
        self._note_read(mask.numel() // mask.shape[-1])
        return self._reduce(losses, mask)

    def posterior(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> Tensor:
        """Return the belief about each true label, ``[..., K]``. Padding gives zeros."""
        return self._posterior(*self._read_batch(logits.detach(), mask, index))

    def update(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> None:
        """Learn from this batch. Does nothing in ``eval()`` mode, and skips rows that are not finite."""
        if self.training:
            _, logits, mask, _ = self._read_batch(logits.detach(), mask, index)
            if mask.ndim != 2:
                logits, mask = logits.reshape(-1, mask.shape[-1]), mask.reshape(-1, mask.shape[-1])
            self._write(logits.float(), mask)

    def balanced(self, logits: Tensor) -> Tensor:
        """Return ``logits`` ``[..., K]`` without the learnt class shares, for a test set with even classes."""
        xp, logits = read_logits(logits)
        self._checked.check_batch(logits)
        adjusted: Tensor = logits - xp.cast(self.class_shares * self._checked.num_classes, logits).log()
        return adjusted

    def with_checked(self, index: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Return a batch's row numbers ``[B]``, and 5% more that are drawn from the checked rows, evenly by class.

        A loss sees only its batch, so this is how a few checked rows can count at every step. Every class needs one:
        the classes that were repeated would take over the others. Otherwise it warns, and adds nothing.

        Example:
            >>> AdaptiveLoss(4, 2, checked=[0, 1, -1, -1]).with_checked(torch.tensor([2, 3])).shape
            torch.Size([3])
        """
        index = torch.as_tensor(index)
        if index.ndim != 1:
            raise ValueError(f"index must hold one batch's row numbers, shape [B], got shape {list(index.shape)}.")
        if not (self._checked.any and len(index)):
            return index
        if len(lacking := self._checked.lacking):
            message = f"classes {first_few(lacking)} have no checked row, so none is repeated. Check a few of each."
            warnings.warn(message, stacklevel=2)
            return index
        return torch.cat([index, self._checked.draw(math.ceil(_REPLAYED_SHARE * len(index)), generator).to(index)])

    def _load_kept(self, source: str, given: dict[str, Any], version: int, assign: bool) -> None:
        super()._load_kept(source, given, version, assign)
        self._checked.move(self._offsets.device)  # with assign=True, the others may have left the meta device

    def _read_batch(
        self, logits: Tensor, mask: Tensor, index: Tensor | None
    ) -> tuple[Backend, Tensor, Tensor, Tensor | None]:
        xp, logits = read_logits(logits)
        mask = read_mask(xp, mask, logits)
        self._checked.check_batch(logits)
        rows = self._checked.rows_for(index, logits) if index is not None or self._checked.any else None
        return xp, logits, mask, rows

    def _posterior(self, xp: Backend, logits: Tensor, mask: Tensor, rows: Tensor | None) -> Tensor:
        inside = xp.cast(mask, logits)
        belief = self._believe(xp, logits, inside)
        if self._checked.any and rows is not None:
            labels = self._checked.values.index_select(0, rows).view(*logits.shape[:-1], 1)
            belief = torch.where(labels >= 0, xp.one_hot(labels.clamp_min(0).long(), logits), belief)
        scaled: Tensor = scale_rows_(xp, belief, xp.max(inside))
        return scaled
