"""PiCO+, with PiCO's state and each example's reliability."""

from typing import Any

import torch
from torch import Tensor

from pllkit._backend import torch_backend
from pllkit._checks import check_number
from pllkit.functional import classification_loss, contrast_loss, guided_target, pseudo_labels
from pllkit.nn._base import ExampleLoss, Reduction, void_unless_finite
from pllkit.nn._pico import PicoLoss
from pllkit.nn._prototypes import move_prototypes
from pllkit.nn._stores import ExampleTable, Queue, Summary


class PicoPlusLoss(PicoLoss):
    r"""PiCO for sets that may lack the true label: only the examples nearest to their prototype keep to their set.

    .. math:: \ell = 2 \, \mathrm{mean}_\text{reliable} \mathrm{CE}(w, z)
        + 0.1 \, \mathrm{mean}_\text{others} \mathrm{CE}(g, z) + \mathrm{mean}(0.1 \, C + a \, C')

    :math:`g` is the prototypes' guess among all labels, :math:`C` PiCO's contrastive term, and :math:`C'` one whose
    positives can be trusted. The loop adds mixup of :meth:`target`, and calls :meth:`select` before each epoch after
    the warm-up, in which this is :class:`PicoLoss`. The arguments and shapes are those of that class. Set the
    attribute ``neighbours`` once a doubtful example's nearest vectors should count as positives.

    References:
        Wang et al., "PiCO+: Contrastive Label Disambiguation for Robust Partial Label Learning", arXiv:2201.08984.

    Example:
        >>> loss_fn, vectors = PicoPlusLoss(2, 2, feature_dim=2), torch.eye(2)
        >>> for second in (vectors[1], -vectors[1]):  # the second example leaves its prototype
        ...     features = torch.stack([vectors[0], second])
        ...     loss_fn.update(torch.zeros(2, 2), vectors.bool(), torch.arange(2), features, features, warmup=True)
        >>> loss_fn.select(share=0.5)
        tensor([ True, False])
    """

    part_of_method = "pico_plus"

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        feature_dim: int = 128,
        queue_size: int = 8192,
        temperature: float = 0.07,
        momentum: float = 0.95,
        prototype_momentum: float = 0.99,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        super().__init__(
            num_examples,
            num_classes,
            feature_dim=feature_dim,
            queue_size=queue_size,
            temperature=temperature,
            momentum=momentum,
            prototype_momentum=prototype_momentum,
            max_candidates=max_candidates,
            reduction=reduction,
            sync=sync,
        )
        self.neighbours = 0
        self._closeness = ExampleTable(num_examples, 1)  # (2 + cosine) / 3, since a table takes only positive values
        self._reliable = Summary(num_examples, largest=1)
        self._reliable.values.fill_(1)
        self._queued_reliable = Queue(queue_size, 1, 1)  # moves in step with the queue of keys

    def grow(self, num_examples: int) -> None:
        """:meta private:"""
        super().grow(num_examples)
        flags = self._reliable.values
        self._reliable.values = torch.cat([flags, flags.new_ones(num_examples - len(flags))])

    def select(self, share: float = 0.6) -> Tensor:
        """Flag as reliable that share of the examples which were last nearest to their prototype. Return the flags."""
        closeness, flags = self._closeness.values[:-1, 0], self._reliable.values
        count = int(check_number("share", share, 0, 1, "[]") * len(closeness))
        flags.zero_()[closeness.argsort(descending=True, stable=True)[:count]] = 1
        return flags > 0

    def target(self, mask: Tensor, index: Tensor, features: Tensor) -> Tensor:
        """Return the targets ``[B, K]`` that the loss uses after the warm-up. Call it before ``update``."""
        rows = self._table.rows_for(index, mask)
        confidence = self._next_weights(mask, rows, features, warmup=False)
        scores, reliable = self.prototype_logits(features), self._reliable.read()[rows]
        target: Tensor = guided_target(torch_backend(), _flat(confidence), _flat(scores), reliable)
        return target

    def _labels(self, logits: Tensor, mask: Tensor, reliable: Tensor) -> Any:
        xp = torch_backend()
        return pseudo_labels(xp, _flat(logits), _flat(xp.cast(~mask, logits)), reliable).float()

    def forward(
        self,
        logits: Tensor,
        mask: Tensor,
        index: Tensor,
        features: Tensor,
        teacher_features: Tensor,
        *,
        warmup: bool = False,
    ) -> Tensor:
        """Return the loss, and leave the state as it is."""
        if warmup:
            return super().forward(logits, mask, index, features, teacher_features, warmup=True)
        logits, mask, rows = self._read_batch(logits, mask, index)
        queries, keys, _ = map(_flat, self._read_vectors(logits, mask, features, teacher_features))
        xp, reliable = torch_backend(), self._reliable.read()[rows]
        labels, target = self._labels(logits, mask, reliable), xp.cast(self.target(mask, index, features), logits)
        pool_reliable = self._queued_reliable.pool(reliable[:, None], reliable[:, None])[0][:, 0]
        pool = *self._queue.pool(keys, labels), pool_reliable
        losses = classification_loss(xp, _flat(logits), target, reliable)
        losses = losses + contrast_loss(
            queries, labels, *pool, neighbours=self.neighbours, temperature=self.temperature
        )
        return self._finish(losses.reshape(logits.shape[:-1]), mask, rows)

    def update(
        self,
        logits: Tensor,
        mask: Tensor,
        index: Tensor,
        features: Tensor,
        teacher_features: Tensor,
        *,
        warmup: bool = False,
    ) -> None:
        """Write PiCO's state and each row's nearness, as :meth:`PicoLoss.update` does."""
        if not self.training:
            return
        logits, mask, rows = self._read_batch(logits, mask, index)
        queries, keys, best = self._read_vectors(logits, mask, features.detach(), teacher_features)
        closeness = (best * (2 + self.prototype_logits(queries)) / 3).sum(-1, True)
        reliable = self._reliable.values[rows]
        weights, labels = self._next_weights(mask, rows, queries, warmup), self._labels(logits, mask, reliable)
        weights, closeness, labels = (
            void_unless_finite(part, logits, queries, keys) for part in (weights, closeness, labels.view(mask.shape))
        )
        self._write(rows, weights, closeness)
        queries, labels = queries.nan_to_num(0.0).float(), labels.nan_to_num(0.0).float()
        self._push_flagged(_flat(queries), _flat(keys), _flat(labels), reliable[:, None])

    def _tables(self) -> tuple[ExampleTable, ...]:
        return self._table, self._closeness

    def _push_flagged(self, queries: Tensor, keys: Tensor, labels: Tensor, reliable: Tensor) -> None:
        queries, keys, labels, reliable = self._gather(queries, keys, labels, reliable)
        self._queue.push(keys, labels)
        self._queued_reliable.push(reliable, labels.sum(-1, True))
        move_prototypes(self._prototypes, queries, labels * reliable, self.prototype_momentum)

    def _write_nothing(self) -> None:
        ExampleLoss._write_nothing(self)
        vectors = self._queue.values[:0]
        self._push_flagged(vectors, vectors, self._queue.confidence[:0], self._queued_reliable.values[:0])


def _flat(table: Tensor) -> Tensor:
    return table.reshape(-1, table.shape[-1])
