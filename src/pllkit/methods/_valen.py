"""VALEN (Xu et al., NeurIPS 2021): an encoder infers each example's label distribution, and teaches the classifier."""

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._networks import Features, fresh_copy
from pllkit.methods._run import Batch, Run, send
from pllkit.nn import ValenLoss

_NEIGHBOURS = 4  # the example itself and its three nearest, as in the paper
_DECODER_WIDTH = 256
_DECODER_WEIGHT = 0.01  # the authors'
_ROWS_PER_SEARCH = 1024  # bounds the table of distances


class Graph(torch.nn.Module):
    """Each example's nearest neighbours, itself included, as lists."""

    neighbours: Tensor

    def __init__(self, num_examples: int) -> None:
        super().__init__()
        shape = num_examples, min(_NEIGHBOURS, num_examples)
        self.register_buffer("neighbours", torch.zeros(shape, dtype=torch.int64))

    @property
    def linked(self) -> bool:
        return bool(self.neighbours.any())

    def link(self, features: Tensor) -> None:
        count = self.neighbours.shape[1]
        parts = torch.split(features, _ROWS_PER_SEARCH)
        nearest = [torch.cdist(part, features).topk(count, largest=False) for part in parts]
        self.neighbours.copy_(torch.cat([part.indices for part in nearest]))

    def forward(self, index: Tensor) -> Tensor:
        """The batch's part of the row-normalised graph, ``[B, B]``."""
        index = send(index, self.neighbours.device)
        return (self.neighbours[index][:, :, None] == index).float().mean(1)


class Valen(Method):
    """The share ``warmup`` of the run is PRODEN. The network's features then give the graph of neighbours."""

    def __init__(
        self,
        network: torch.nn.Module,
        candidates: CandidateSet,
        *,
        warmup: float = 0.25,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__(network, candidates)
        self.warmup = check_number("warmup", warmup, 0, 1, "[]")
        self.features = Features(network, candidates.num_classes)
        self.encoder = fresh_copy(network)
        self.graph = Graph(len(candidates))
        self.loss_fn = ValenLoss(*candidates.shape, max_candidates=max_candidates)

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        self.decoder = torch.nn.Sequential(
            torch.nn.Linear(self.candidates.num_classes, _DECODER_WIDTH),
            torch.nn.ReLU(),
            torch.nn.Linear(_DECODER_WIDTH, run.inputs[0].numel()),
        )

    def before_epoch(self, progress: float) -> None:
        if progress >= self.warmup and not self.graph.linked:
            self.graph.link(self.run.predict(self.features))

    def loss(self, batch: Batch, progress: float) -> Tensor:
        view, warmup = batch.view("weak"), progress < self.warmup
        logits, encoded = self.network(view), self.encoder(view)
        self.last_logits, self.last_sample = logits.detach(), None
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index, encoded, warmup=warmup)
        if warmup:
            return loss
        sample = self.loss_fn.sample(encoded, batch.mask)
        self.last_sample = sample.detach()
        sample_losses: Tensor = F.valen_sample_loss(sample, batch.mask, self.graph(batch.index))
        decoder_loss = torch.nn.functional.mse_loss(self.decoder(sample), view.flatten(1))
        return loss + sample_losses.mean() + _DECODER_WEIGHT * decoder_loss

    def after_step(self, batch: Batch, progress: float) -> None:
        self.loss_fn.update(self.last_logits, batch.mask, batch.index, self.last_sample)
