"""The table behind ``method=``: one small adapter for each way of calling the modules of :mod:`pllkit.nn`.

A view of a row is the row with fresh Gaussian noise; a weak view has half of it. Schedules that the papers give in
epochs are given here as shares of the run.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit import nn
from pllkit.candidates import CandidateSet
from pllkit.estimator._training import Method, Run
from pllkit.updaters import FredisUpdater

_WEAK = 0.5
_EMBEDDING, _QUEUE = 32, 512


class Parts:
    """Builds a method's losses and updaters, handing each the sizes and ``method_params`` that it takes."""

    def __init__(self, run: Run, defaults: Mapping[str, Any], params: Mapping[str, Any]) -> None:
        self.given = {
            "num_examples": run.num_examples,
            "num_classes": run.num_classes,
            "feature_dim": _EMBEDDING,
            "sync": False,
            "seed": run.seed,
        }
        self.chosen = {**defaults, **params}
        self.known: set[str] = set()

    def __call__(self, make: Callable[..., Any], *args: Any, **sizes: Any) -> Any:
        arguments = inspect.signature(make).parameters
        self.known |= set(list(arguments)[len(args) :]) - {*self.given, "reduction"}
        offered = {**self.chosen, **self.given, **sizes}
        return make(*args, **{name: value for name, value in offered.items() if name in arguments})


class SameLogits(Method):
    """The usual protocol: the logits that gave the loss also update it."""

    def __init__(self, run: Run, parts: Parts, loss: Callable[..., Any]) -> None:
        super().__init__(run)
        self.loss_fn = parts(loss)

    def views(self, index: Tensor) -> Tensor:
        return self.logits(index)

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        self.last = self.views(index)
        return self.loss_fn(self.last, mask, index)

    def after_step(self, index: Tensor, mask: Tensor) -> None:
        self.loss_fn.update(self.last.detach(), mask, index)


class FreshLogits(SameLogits):
    def after_step(self, index: Tensor, mask: Tensor) -> None:
        self.loss_fn.update(self.logits(index, 0), mask, index)


class ThreeViews(SameLogits):
    def views(self, index: Tensor) -> Tensor:
        return torch.stack([self.logits(index, noise) for noise in (_WEAK, 1, 1)])


class Plcr(ThreeViews):
    def __init__(self, run: Run, parts: Parts, loss: Callable[..., Any]) -> None:
        super().__init__(run, parts, loss)
        self.final_weight = self.loss_fn.consistency_weight

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        self.loss_fn.consistency_weight = self.final_weight * min(1, 2 * self.run.progress)
        return super().loss(index, mask)


class Fredis(ThreeViews):
    """Half the run is warm-up; then the sets are rewritten after each epoch."""

    def __init__(self, run: Run, parts: Parts, loss: Callable[..., Any]) -> None:
        super().__init__(run, parts, loss)
        self.updater = parts(FredisUpdater, CandidateSet(run.mask))

    def after_step(self, index: Tensor, mask: Tensor) -> None:
        super().after_step(index, mask)
        if self.run.progress >= 0.5:
            self.updater.observe((self.last[0] / self.loss_fn.temperature).softmax(-1), index)

    def after_epoch(self) -> None:
        if self.run.progress >= 0.5:
            self.updater.step()
            self.mask = torch.as_tensor(self.updater.candidates.to_numpy())


class Dirk(Method):
    def __init__(self, run: Run, parts: Parts, loss: Callable[..., Any]) -> None:
        super().__init__(run)
        self.loss_fn, self.teacher = parts(loss), parts(nn.EmaTeacher, self.network)

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        self.student, self.taught = self.network(self.run.inputs(index)), self.teacher(self.run.inputs(index, _WEAK))
        return self.loss_fn(self.student[0], self.taught[0], mask)

    def after_step(self, index: Tensor, mask: Tensor) -> None:
        self.teacher.update()


class DirkRef(Dirk):
    """Each fold has its own queue, since each has its own embedding."""

    extra_heads = (_EMBEDDING,)

    def __init__(self, run: Run, parts: Parts, loss: Callable[..., Any]) -> None:
        super().__init__(run, parts, loss)
        self.contrasts = [parts(nn.RefLoss) for _ in range(run.folds)]

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        loss = super().loss(index, mask)
        confidence = F.rectify(self.taught[0], mask, candidate_mass=self.loss_fn.candidate_mass)
        tables = (table.chunk(self.run.folds) for table in (self.student[1], self.taught[1], confidence))
        for contrast, vectors, keys, belief in zip(self.contrasts, *tables, strict=True):
            loss = loss + 0.1 / self.run.folds * contrast(vectors, keys, belief, warmup=self.run.epoch == 0)
            contrast.update(keys, belief)
        return loss


@dataclass(frozen=True)
class Entry:
    adapter: Callable[[Run, Parts, Callable[..., Any]], Method]
    loss: Callable[..., Any]
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def build(self, run: Run, params: Mapping[str, Any]) -> Method:
        parts = Parts(run, self.defaults, params)
        method = self.adapter(run, parts, self.loss)
        if unknown := sorted(set(params) - parts.known):
            raise ValueError(f"method_params has {unknown}, but this method takes only {sorted(parts.known)}.")
        return method


METHODS: dict[str, Entry] = {
    "noise_aware": Entry(SameLogits, nn.NoiseAwareLoss),
    "cc": Entry(SameLogits, nn.CcLoss),
    "proden": Entry(SameLogits, nn.ProdenLoss),
    "rc": Entry(FreshLogits, nn.RcLoss),
    "lws": Entry(FreshLogits, nn.LwsLoss, {"link": "cross_entropy"}),
    "cavl": Entry(FreshLogits, nn.CavlLoss),
    "plcr": Entry(Plcr, nn.PlcrLoss),
    "fredis": Entry(Fredis, nn.FredisLoss),
    "dirk": Entry(Dirk, nn.DirkLoss),
    "dirk_ref": Entry(DirkRef, nn.DirkLoss, {"queue_size": _QUEUE}),
}
