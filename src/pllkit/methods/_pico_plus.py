"""PiCO+ (Wang et al., arXiv:2201.08984): PiCO that doubts the sets of examples far from their prototype."""

from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import HIDDEN, Array, Backend, torch_backend
from pllkit._checks import check_count, check_number
from pllkit.candidates import CandidateSet
from pllkit.functional import (
    BASE_TEMPERATURE,
    best_candidate,
    cross_entropy,
    mean_contrast,
    negatives,
    nonempty,
    read_members,
)
from pllkit.methods._mixing import draw_mix, group_weights
from pllkit.methods._networks import Projected, queue_length
from pllkit.methods._pico import _PUBLISHED_QUEUE as PICO_QUEUE, PrototypeMethod
from pllkit.methods._run import Batch
from pllkit.methods._settings import takes_settings_of
from pllkit.nn import ExampleLoss, ExampleTable, PicoLoss, Queue, Summary, move_prototypes, void_unless_finite

# The authors' settings.
_MIXUP_CONCENTRATION = 4.0
_RELIABLE_WEIGHT = 2.0  # of the cross-entropy on reliable rows
_DOUBTFUL_WEIGHT = 0.1  # of every term that leans on the other rows' guesses
_LATE_CONTRAST_WEIGHT = 0.5  # of reliable rows' contrast, once neighbours count


def classification_loss(xp: Backend, logits: Array, target: Array, reliable: Array) -> Array:
    """Return ``[B]`` losses whose mean is a weighted sum of the reliable rows' mean and the others'."""
    present = xp.cast(target.sum(-1) > 0, logits)
    weights = _RELIABLE_WEIGHT * group_weights(reliable, present)
    weights = weights + _DOUBTFUL_WEIGHT * group_weights(1 - reliable, present)
    return weights * xp.run(cross_entropy, logits, target)


def contrast_loss(
    queries: Array,
    labels: Array,
    pool: Array,
    pool_labels: Array,
    pool_reliable: Array,
    *,
    neighbours: int,
    temperature: float,
) -> Array:
    """Return ``[B]``: PiCO's term at a small weight, plus one whose positives can be trusted.

    Those are a row's own key and, for a reliable row, the reliable members with its label. With ``neighbours``, another
    row also takes that many nearest members, counting itself. The pool is the batch's keys, then the queue.
    """
    xp, anchors, pool, members, absent = read_members(queries, labels, pool, pool_labels)
    count, absent_weight = len(anchors), xp.cast(absent, members)
    reliable = pool_reliable[:count, None]
    both_reliable = reliable * xp.concat([reliable[:, 0], pool_reliable], 0)
    row, column = xp.arange(count, anchors)[:, None], xp.arange(len(members), anchors)
    positive = (column == row + count) | (both_reliable * (1 - negatives(xp, members, absent, count)) > 0)
    weight = 1.0
    if neighbours:
        vectors = xp.concat([xp.constant(anchors), pool], 0)
        closeness = xp.add_product(xp.matmul(vectors[:count], vectors.T), absent_weight.T, HIDDEN)
        nearest = xp.mark(xp.lib.argsort(-closeness)[:, :neighbours], len(members))
        positive = positive | (nearest & (reliable == 0) & (column != row))
        weight = (_LATE_CONTRAST_WEIGHT * reliable + _DOUBTFUL_WEIGHT * (1 - reliable))[:, 0]
    positives = xp.cast(positive & ~absent[:count] & ~absent.T, members)
    trusted = mean_contrast(xp, anchors, pool, absent[:, 0], positives, temperature) * temperature / BASE_TEMPERATURE
    plain = F.pico_contrast_loss(queries, labels, pool, pool_labels, temperature=temperature)
    return _DOUBTFUL_WEIGHT * plain + weight * trusted


class PicoPlusLoss(PicoLoss):
    r"""PiCO for sets that may lack the true label: only the examples nearest to their prototype keep to their set.

    .. math:: \ell = 2 \, \mathrm{mean}_\text{reliable} \mathrm{CE}(w, z)
        + 0.1 \, \mathrm{mean}_\text{others} \mathrm{CE}(g, z) + \mathrm{mean}(0.1 \, C + a \, C')

    :math:`g` is the prototypes' guess among all labels, :math:`C` PiCO's contrastive term, and :math:`C'` one whose
    positives can be trusted. The loop adds mixup of :meth:`target`, and calls :meth:`select` before each epoch after
    the warm-up, in which this is :class:`PicoLoss`. The arguments and shapes are those of that class. Set the
    attribute ``neighbours`` once a doubtful example's nearest vectors should count as positives.
    """

    part_of_method = "pico_plus"

    def __init__(self, num_examples: int, num_classes: int, **settings: Any) -> None:
        super().__init__(num_examples, num_classes, **settings)
        self.neighbours = 0
        self._closeness = ExampleTable(num_examples, 1)  # (2 + cosine) / 3, since a table takes only positive values
        self._reliable = Summary(num_examples, largest=1)
        self._reliable.values.fill_(1)
        self._queued_reliable = Queue(self._queue.size, 1, 1)  # moves in step with the queue of keys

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
        reliable = self._reliable.read()[rows]
        confidence = _flat(confidence)
        guess = (_flat(self.prototype_logits(features)) / BASE_TEMPERATURE).softmax(-1) * confidence.sum(-1, True)
        return torch.where(reliable[:, None] > 0, confidence, guess)

    def _labels(self, logits: Tensor, mask: Tensor, reliable: Tensor) -> Any:
        """One-hot ``[B, K]`` on the best candidate of a reliable row, and on the best of all labels otherwise."""
        xp = torch_backend()
        outside = _flat(xp.cast(~mask, logits))
        best = best_candidate(xp, _flat(logits.detach()), outside * reliable[:, None])
        return (best * nonempty(xp, outside)).float()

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


class PicoPlus(PrototypeMethod):
    """The share ``warmup`` of the run is PiCO's warm-up. Each later epoch trusts ``reliable_share`` of the sets.

    From the share ``neighbour_start`` of the run, each other row is also drawn to its ``neighbours`` nearest vectors.
    The other settings are PiCO's; its ``contrast_weight`` counts in the warm-up alone.

    The authors warm up for 5 epochs of a long run. In a short run, selecting that early
    leaves the looser classes without a reliable row, and the network then stops predicting them.
    """

    loss_fn: PicoPlusLoss

    @takes_settings_of(PicoLoss)
    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        warmup: float = 0.5,
        reliable_share: float = 0.6,
        neighbour_start: float = 0.75,
        neighbours: int = 16,
        feature_dim: int = 128,
        queue_size: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, candidates)
        self.warmup = check_number("warmup", warmup, 0, 1, "(]")
        self.reliable_share = check_number("reliable_share", reliable_share, 0, 1, "(]")
        self.neighbour_start = check_number("neighbour_start", neighbour_start, 0, 1, "[]")
        self.neighbours = check_count("neighbours", neighbours)
        self.projected = Projected(network, candidates.num_classes, feature_dim)
        queue_size = queue_length(queue_size, PICO_QUEUE, candidates)
        self.loss_fn = PicoPlusLoss(*candidates.shape, feature_dim=feature_dim, queue_size=queue_size, **settings)

    def before_epoch(self, progress: float) -> None:
        if progress >= self.warmup:
            self.loss_fn.select(self.reliable_share)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        self.loss_fn.neighbours = self.neighbours if progress >= self.neighbour_start else 0
        loss = super().loss(batch, progress)
        if progress >= self.warmup:
            weak, queries = self.last_view, self.last_outputs[1]
            mix, targets = draw_mix(weak, _MIXUP_CONCENTRATION), self.loss_fn.target(batch.mask, batch.index, queries)
            loss = loss + F.soft_cross_entropy(self.network(mix.blend(weak)), mix.blend(targets)).mean()
        return loss
