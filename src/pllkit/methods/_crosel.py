"""CroSel (Tian et al., CVPR 2024): two networks, each trained on the labels that the other is sure of."""

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import Array
from pllkit._checks import check_count, check_number, check_shape
from pllkit.candidates import CandidateSet
from pllkit.functional import read_logits, read_mask
from pllkit.methods._base import Method
from pllkit.methods._mixing import draw_mix
from pllkit.methods._networks import fresh_copy
from pllkit.methods._run import Batch, send
from pllkit.nn import Stateful, Summary

_MIXUP_CONCENTRATION = 0.75  # the authors'


def crossed_targets(weak_logits: Tensor, strong_logits: Tensor, mask: Tensor) -> Tensor:
    """Return ``[2B, K]``: the targets of the weak views, then of the strong ones. Each is the other view's belief."""
    return torch.cat([F.candidate_posterior(strong_logits, mask), F.candidate_posterior(weak_logits, mask)])


class PredictionHistory(Stateful):
    """Each example's top label and its probability, in the last few passes over the training set.

    Args:
        passes: How many passes must agree. Nothing is selected until there have been that many.
        threshold: What the top probability must exceed, on average.
    """

    def __init__(self, num_examples: int, *, passes: int = 3, threshold: float = 0.9) -> None:
        super().__init__()
        shape = check_count("passes", passes), check_count("num_examples", num_examples)
        self.threshold = check_number("threshold", threshold, 0, 1)
        self._labels = Summary(*shape)
        self._probs = Summary(*shape, largest=1)
        self._selected = Summary(num_examples, largest=1)

    def update(self, logits: Tensor, mask: Array) -> None:
        """Add a pass, the logits ``[N, K]`` of every example, forget the oldest, and select anew."""
        xp, logits = read_logits(logits.detach())
        check_shape("logits", tuple(logits.shape), (self._probs.values.shape[1], logits.shape[-1]))
        mask = read_mask(xp, mask, logits).to(self._selected.device)
        probs, labels = logits.softmax(-1).nan_to_num(0.0).max(-1)
        for store, newest in ((self._labels, labels), (self._probs, probs)):
            store.values.copy_(torch.cat([store.values[1:], newest.to(store.values)[None]]))
        passes = self._labels.values.long()
        is_steady = (passes == passes[0]).all(0)
        is_candidate = mask.gather(1, passes[0, :, None])[:, 0]
        is_sure = self._probs.values.mean(0) > self.threshold
        has_all_passes = self._probs.values[0] > 0
        self._selected.values.copy_(is_steady & is_candidate & is_sure & has_all_passes)

    def selection(self) -> tuple[Tensor, Tensor]:
        """Return the rows that the network is sure of, and their labels."""
        rows = self._selected.values.nonzero()[:, 0]
        return rows, self._labels.values[0, rows].long()


class Crosel(Method):
    """Both networks train with CC for the share ``warmup`` of the run. Their mean logits are the prediction.

    A network is sure of a candidate that it put first after each of the last ``passes`` epochs, with a mean probability
    above ``threshold``. The term that makes two views agree weighs ``consistency_weight`` times the unselected share.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        warmup: float = 0.05,
        passes: int = 3,
        threshold: float = 0.9,
        consistency_weight: float = 1.0,
    ) -> None:
        super().__init__(network, candidates)
        self.warmup = check_number("warmup", warmup, 0, 1, "[]")
        self.consistency_weight = check_number("consistency_weight", consistency_weight)
        self.second = fresh_copy(network)
        self.histories = torch.nn.ModuleList(
            PredictionHistory(len(candidates), passes=passes, threshold=threshold) for _ in range(2)
        )
        # Rows and their labels stay on the host, so that only an epoch's first step waits for the device.
        self._selections: list[tuple[Tensor, Tensor]] = []

    def before_epoch(self, progress: float) -> None:
        self._selections = []

    def classifiers(self) -> list[torch.nn.Module]:
        return [self.network, self.second]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        if progress < self.warmup:
            losses = [F.cc_loss(network(batch.view("weak")), batch.mask).mean() for network in self.classifiers()]
            return torch.stack(losses).sum()
        if not self._selections:
            selections = [history.selection() for history in self._histories()]
            self._selections = [(rows.cpu(), labels.cpu()) for rows, labels in selections]
        first, second = self._selections
        weight = self.consistency_weight * (1 - (len(first[0]) + len(second[0])) / (2 * len(self.candidates)))
        return self._loss_of(self.network, batch, *second, weight) + self._loss_of(self.second, batch, *first, weight)

    def _loss_of(self, network: torch.nn.Module, batch: Batch, rows: Tensor, labels: Tensor, weight: float) -> Tensor:
        """One network's loss on a draw from the selected ``rows``, and on blends of the batch's views."""
        views = torch.cat([batch.view("weak"), batch.view("strong")])
        with torch.no_grad():
            weak_logits, strong_logits = network(views).chunk(2)
        targets = crossed_targets(weak_logits, strong_logits, batch.mask)
        mix = draw_mix(views, _MIXUP_CONCENTRATION)
        drawn = torch.randperm(len(rows))[: len(batch.index)]
        inputs = mix.blend(views)
        if len(drawn):
            inputs = torch.cat([inputs, self.run.batch(rows[drawn], self.candidates).view("weak")])
        mixed_logits, selected_logits = network(inputs).split([len(views), len(drawn)])
        loss: Tensor = weight * F.soft_cross_entropy(mixed_logits, mix.blend(targets)).mean()
        if len(drawn):
            loss = loss + torch.nn.functional.cross_entropy(selected_logits.float(), send(labels[drawn], inputs.device))
        return loss

    def after_epoch(self, progress: float) -> None:
        for network, history in zip(self.classifiers(), self._histories(), strict=True):
            history.update(self.run.predict(network), self.candidates.to_numpy())

    def _histories(self) -> list[PredictionHistory]:
        return list(self.histories)  # type: ignore[arg-type]
