"""The default blend's networks: one for each fold, all trained at once as batched matrix products."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from pllkit.estimator._features import Features, Scale
from pllkit.estimator._folds import Folds
from pllkit.estimator._networks import HIDDEN, WEIGHT_DECAY, NetworkModel, Setting, through

_STEPS, _ROWS_PER_STEP = 600, 640  # the rows of all folds together
_LEARNING_RATE = 0.01


class FoldNetworks(torch.nn.Module):
    """``F`` perceptrons side by side: ``[F, B, D]`` in, and ``[F, B, width]`` out of each head.

    The heads share the hidden layers. The first gives the logits.
    """

    def __init__(self, folds: int, widths: Sequence[int], heads: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        shapes = [*pairwise(widths), (widths[-1], sum(heads))]
        weights = [torch.randn(folds, a, b, generator=generator, dtype=torch.float32) / a**0.5 for a, b in shapes]
        weights[-1] *= 0.1
        self.heads = list(heads)
        self.weights = torch.nn.ParameterList(weights)
        self.biases = torch.nn.ParameterList([torch.zeros(folds, 1, b, dtype=torch.float32) for _, b in shapes])

    def forward(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Return each head's output, with the folds end to end: ``[F * B, width]``."""
        outputs = through(list(zip(self.weights, self.biases, strict=True)), rows).flatten(0, 1)
        return outputs.split_with_sizes(self.heads, -1)

    def frozen(self, scale: Scale) -> NetworkModel:
        layers = [(weight.detach(), bias.detach()) for weight, bias in zip(self.weights, self.biases, strict=True)]
        weight, bias = (part[..., : self.heads[0]].clone() for part in layers[-1])
        return NetworkModel(scale, [*layers[:-1], (weight, bias)])


class Run:
    """The training of one setting on every fold.

    The folds' training rows are laid end to end as one data set, so a loss with a row of state for each example
    serves all folds in one call and keeps them apart.
    """

    def __init__(
        self, features: Features, mask: Tensor, folds: Folds, setting: Setting, epochs: int | None, seed: int
    ) -> None:
        self.setting, self.seed = setting, seed
        self.generator = torch.Generator().manual_seed(seed)
        self.features = features[setting.scale]
        self.num_classes, self.split = mask.shape[1], folds
        self.folds, self.rows_per_fold = self.split.train.shape
        self.rows = self.split.train.flatten()
        self.mask, self.num_examples = mask[self.rows], len(self.rows)
        self.batches = math.ceil(self.num_examples / _ROWS_PER_STEP)
        self.epochs = epochs or min(200, max(10, math.ceil(_STEPS / self.batches)))
        self.epoch = 0

    @property
    def progress(self) -> float:
        """The share of the epochs that are done."""
        return self.epoch / self.epochs

    def network(self, *heads: int, inputs: int | None = None) -> FoldNetworks:
        widths = [inputs or self.features.shape[1], *HIDDEN[self.setting.kind]]
        return FoldNetworks(self.folds, widths, heads, self.generator)

    def inputs(self, index: Tensor, noise: float = 1.0) -> Tensor:
        """A view ``[F, B, D]`` of the examples ``index``, with ``noise`` times the setting's input noise."""
        rows = self.features[self.rows[index].view(self.folds, -1)]
        if not noise:
            return rows
        draws = torch.randn(rows.shape, generator=self.generator, dtype=rows.dtype)
        return rows.add_(draws, alpha=noise * self.setting.input_noise)

    def shuffled_batches(self) -> list[Tensor]:
        """Flat indices ``[F * B]``, fold after fold."""
        size = self.rows_per_fold
        order = [torch.randperm(size, generator=self.generator) + fold * size for fold in range(self.folds)]
        return [batch.flatten() for batch in torch.stack(order).tensor_split(self.batches, 1)]


class Method(torch.nn.Module):
    """A way to train. The loop calls ``loss``, steps the optimiser on all parameters, then calls ``after_step``."""

    extra_heads: tuple[int, ...] = ()

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.mask = run.mask
        self.network = run.network(run.num_classes, *self.extra_heads)

    def logits(self, index: Tensor, noise: float = 1.0) -> Tensor:
        logits: Tensor = self.network(self.run.inputs(index, noise))[0]
        return logits

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        raise NotImplementedError

    def after_step(self, index: Tensor, mask: Tensor) -> None:
        """Runs without gradient."""

    def after_epoch(self) -> None:
        """Runs without gradient, and may replace ``self.mask``."""


def train(run: Run, make_method: Callable[[Run], Method]) -> tuple[NetworkModel, Tensor]:
    """Return the fold models, and each row's log-probabilities from the one that did not see it."""
    method = make_method(run)
    trained = {name: value for name, value in method.named_parameters() if value.requires_grad}
    groups = [
        {"params": [value for name, value in trained.items() if ("biases" in name) == is_bias], "weight_decay": decay}
        for is_bias, decay in ((False, WEIGHT_DECAY[run.setting.kind]), (True, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    steps, step = run.epochs * run.batches, 0
    for epoch in range(run.epochs):
        run.epoch = epoch
        for index in run.shuffled_batches():
            step += 1
            for group in optimizer.param_groups:
                warm_up, decay = min(1, 10 * step / steps), (1 + math.cos(math.pi * (step - 1) / steps)) / 2
                group["lr"] = _LEARNING_RATE * warm_up * decay
            mask = method.mask[index]
            optimizer.zero_grad()
            method.loss(index, mask).backward()
            optimizer.step()
            with torch.no_grad():
                method.after_step(index, mask)
        with torch.no_grad():
            method.after_epoch()

    model = method.network.frozen(run.setting.scale)
    held_out = run.split.join(model.by_fold(run.features[run.split.held]))
    if not held_out.isfinite().all():
        raise ValueError(f"training diverged ({run.setting}); check method_params and input_noise.")
    return model, held_out
