"""One small adapter for each way of calling the modules of :mod:`pllkit.nn` and the updaters.

A view of a row is the row with fresh Gaussian noise; a weak view has half of it. Schedules that the papers give in
epochs are given here as shares of the run.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from pllkit import functional as F
from pllkit import nn, updaters
from pllkit._checks import check_number
from pllkit.candidates import CandidateSet
from pllkit.estimator._training import Method, Run
from pllkit.metrics import estimate_noise

Maker = Callable[..., Any]

_WEAK = 0.5
_EMBEDDING = 32


class Parts:
    """Builds a method's losses and updaters, handing each the sizes and the ``method_params`` that it takes."""

    def __init__(self, run: Run, params: Mapping[str, Any]) -> None:
        self.run, self.params = run, params
        self.fixed = {
            "num_examples": run.num_examples,
            "num_classes": run.num_classes,
            "feature_dim": _EMBEDDING,
            "reduction": "mean",
            "sync": False,
            "seed": run.seed,
        }
        self.known: set[str] = set()

    def __call__(self, make: Maker, *args: Any, **defaults: Any) -> Any:
        names = set(list(inspect.signature(make).parameters)[len(args) :])
        self.known |= names - self.fixed.keys()
        offered = {**self.fixed, **defaults, **self.params}
        return make(*args, **{name: value for name, value in offered.items() if name in names})

    def for_each_fold(self, make: Maker, **defaults: Any) -> list[Any]:
        """For a loss that compares examples with each other, which must not reach across folds."""
        return [self(make, num_examples=self.run.rows_per_fold, **defaults) for _ in range(self.run.folds)]


class Adapter(Method):
    def __init__(self, run: Run, parts: Parts, loss: Maker) -> None:
        super().__init__(run)
        self.set_up(parts, loss)

    def set_up(self, parts: Parts, loss: Maker) -> None:
        self.loss_fn: Any = parts(loss)

    def by_fold(self, modules: list[Any], *tables: Tensor) -> Iterator[tuple[Any, ...]]:
        return zip(modules, *(table.chunk(self.run.folds) for table in tables), strict=True)


class SameLogits(Adapter):
    """The usual protocol: the logits that gave the loss also update it."""

    def views(self, index: Tensor) -> Tensor:
        return self.logits(index)

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        logits = self.views(index)
        self.last = logits.detach()
        return self.loss_fn(logits, mask, index)

    def after_step(self, index: Tensor, mask: Tensor) -> None:
        self.loss_fn.update(self.last, mask, index)


class FreshLogits(SameLogits):
    def after_step(self, index: Tensor, mask: Tensor) -> None:
        self.loss_fn.update(self.logits(index, 0), mask, index)


class Ensemble(SameLogits):
    def set_up(self, parts: Parts, loss: Maker) -> None:
        super().set_up(parts, loss)
        self.final_weight = self.loss_fn.ensemble_weight

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        self.loss_fn.ensemble_weight = self.final_weight if self.run.progress >= 0.2 else 0.0
        return super().loss(index, mask)


class ThreeViews(SameLogits):
    def views(self, index: Tensor) -> Tensor:
        return torch.stack([self.logits(index, noise) for noise in (_WEAK, 1, 1)])


class Plcr(ThreeViews):
    def set_up(self, parts: Parts, loss: Maker) -> None:
        super().set_up(parts, loss)
        self.final_weight = self.loss_fn.consistency_weight

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        self.loss_fn.consistency_weight = self.final_weight * min(1, 2 * self.run.progress)
        return super().loss(index, mask)


class Rewriting(SameLogits):
    """From ``start`` on, an updater observes each batch and rewrites the sets after each epoch."""

    start = 0.5
    make_updater: Maker

    def set_up(self, parts: Parts, loss: Maker) -> None:
        super().set_up(parts, loss)
        self.updater = parts(self.make_updater, CandidateSet(self.mask), warmup_epochs=self.run.epochs // 5)

    def shown(self, index: Tensor, mask: Tensor) -> Any:
        raise NotImplementedError

    def after_step(self, index: Tensor, mask: Tensor) -> None:
        super().after_step(index, mask)
        if self.run.progress >= self.start:
            self.updater.observe(self.shown(index, mask), index)

    def after_epoch(self) -> None:
        if self.run.progress >= self.start:
            self.updater.step()
            self.mask = torch.as_tensor(self.updater.candidates.to_numpy())


class Fredis(Rewriting, ThreeViews):
    make_updater = updaters.FredisUpdater

    def shown(self, index: Tensor, mask: Tensor) -> Any:
        return (self.last[0] / self.loss_fn.temperature).softmax(-1)


class Pop(Rewriting):
    start, make_updater = 0.0, updaters.PopUpdater

    def shown(self, index: Tensor, mask: Tensor) -> Any:
        return F.candidate_posterior(self.last, mask)


class Irnet(Rewriting):
    make_updater = updaters.IrnetUpdater

    def shown(self, index: Tensor, mask: Tensor) -> Any:
        return torch.stack([self.logits(index, _WEAK) for _ in range(2)]).softmax(-1)


def _alim_rate(missing_rate: float | None = None) -> float | None:
    return None if missing_rate is None else check_number("missing_rate", missing_rate, 0, 1)


class Alim(SameLogits):
    """Unless the missing rate is given, it is estimated once, before the network has memorised its rows."""

    def set_up(self, parts: Parts, loss: Maker) -> None:
        super().set_up(parts, loss)
        self.missing_rate = parts(_alim_rate)

    def after_epoch(self) -> None:
        if self.run.progress >= 0.2:
            if self.missing_rate is None:
                probs = self.logits(torch.arange(self.run.num_examples), 0).softmax(-1)
                self.missing_rate = estimate_noise(probs, self.mask).missing_rate
            self.loss_fn.adapt(self.missing_rate)


class Dirk(Adapter):
    def set_up(self, parts: Parts, loss: Maker) -> None:
        super().set_up(parts, loss)
        self.teacher = parts(nn.EmaTeacher, self.network)

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        self.student, self.taught = self.network(self.run.inputs(index)), self.teacher(self.run.inputs(index, _WEAK))
        return self.loss_fn(self.student[0], self.taught[0], mask)

    def after_step(self, index: Tensor, mask: Tensor) -> None:
        self.teacher.update()


class DirkRef(Dirk):
    extra_heads = (_EMBEDDING,)

    def set_up(self, parts: Parts, loss: Maker) -> None:
        super().set_up(parts, loss)
        self.contrasts = parts.for_each_fold(nn.RefLoss, queue_size=256)

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        loss = super().loss(index, mask)
        confidence = F.rectify(self.taught[0], mask, candidate_mass=self.loss_fn.candidate_mass)
        for contrast, vectors, keys, belief in self.by_fold(
            self.contrasts, self.student[1], self.taught[1], confidence
        ):
            loss = loss + 0.1 / self.run.folds * contrast(vectors, keys, belief, warmup=self.run.epoch == 0)
            contrast.update(keys, belief)
        return loss


class Pico(Adapter):
    extra_heads = (_EMBEDDING,)

    def set_up(self, parts: Parts, loss: Maker) -> None:
        self.losses = parts.for_each_fold(loss, queue_size=256)
        self.teacher = nn.EmaTeacher(self.network)

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        logits, vectors = self.network(self.run.inputs(index))
        keys, warmup, total = self.teacher(self.run.inputs(index))[1], self.run.progress < 0.1, 0.0
        for loss_fn, *batch in self.by_fold(self.losses, logits, mask, index % self.run.rows_per_fold, vectors, keys):
            total = total + loss_fn(*batch, warmup=warmup)
            loss_fn.update(*batch, warmup=warmup)
        return total / self.run.folds

    def after_step(self, index: Tensor, mask: Tensor) -> None:
        self.teacher.update()


class Able(Adapter):
    extra_heads = (_EMBEDDING,)

    def set_up(self, parts: Parts, loss: Maker) -> None:
        self.losses = parts.for_each_fold(loss)

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        (logits, first), (_, second) = (self.network(self.run.inputs(index)) for _ in range(2))
        tables, total = (logits, mask, index % self.run.rows_per_fold, torch.stack([first, second], 1)), 0.0
        for loss_fn, *batch, vectors in self.by_fold(self.losses, *tables):
            total = total + loss_fn(*batch, vectors.transpose(0, 1))
            loss_fn.update(*batch)
        return total / self.run.folds


class Idgp(Adapter):
    def set_up(self, parts: Parts, loss: Maker) -> None:
        super().set_up(parts, loss)
        self.auxiliary = self.run.network(self.run.num_classes)

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        rows, past_warmup = self.run.inputs(index), self.run.progress - 0.1
        batch = self.network(rows)[0], mask, index, self.auxiliary(rows)[0]
        loss = self.loss_fn(*batch, consistency_weight=min(1, max(0, 2 * past_warmup)), warmup=past_warmup < 0)
        self.loss_fn.update(*batch)
        return loss


class Valen(Adapter):
    """The graph links each row to itself and its three nearest, by the features as given."""

    def set_up(self, parts: Parts, loss: Maker) -> None:
        super().set_up(parts, loss)
        run = self.run
        self.encoder = run.network(run.num_classes)
        self.decoder = run.network(run.features.shape[1], inputs=run.num_classes)
        search = NearestNeighbors(n_neighbors=min(4, run.rows_per_fold))
        tables = run.features[run.split.train].numpy()
        self.linked = torch.cat([torch.as_tensor(search.fit(rows).kneighbors(rows)[1]) for rows in tables])

    def loss(self, index: Tensor, mask: Tensor) -> Any:
        run, rows = self.run, self.run.inputs(index)
        logits, encoded, warmup, sample = self.network(rows)[0], self.encoder(rows)[0], run.progress < 0.2, None
        loss = self.loss_fn(logits, mask, index, encoded, warmup=warmup)
        if not warmup:
            with torch.random.fork_rng(devices=[]):  # torch's Dirichlet takes no generator
                torch.default_generator.manual_seed(int(torch.randint(2**31, (), generator=run.generator)))
                sample = self.loss_fn.sample(encoded, mask)
            decoded = self.decoder(sample.view(run.folds, -1, run.num_classes))[0]
            loss = loss + 0.01 * (decoded - rows.flatten(0, 1)).square().mean()
            tables = self.linked[index], index % run.rows_per_fold, sample, mask
            for linked, own, drawn, sets in zip(*(table.chunk(run.folds) for table in tables), strict=True):
                graph = (linked[..., None] == own).float().mean(1)
                loss = loss + F.valen_sample_loss(drawn, sets, graph).mean() / run.folds
        self.loss_fn.update(logits, mask, index, sample)
        return loss
