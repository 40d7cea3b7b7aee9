"""What every way of fitting starts from, and what it gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from pllkit._checks import row_blocks
from pllkit.estimator._evidence import Evidence
from pllkit.estimator._features import Features, FeatureScaler
from pllkit.estimator._folds import Folds, Ids
from pllkit.estimator._neighbours import Graph

T = TypeVar("T")

# The sample is all that is ever scaled at once. Its bounds keep it under a gigabyte, and the search for its rows'
# neighbours, which takes rows x rows x columns products, to a few seconds.
SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS, _SEARCH_PRODUCTS = 25_000, 1000, 5_000_000, 4e10


@dataclass
class Sample:
    """Some rows, or all of small data, with their features and their neighbours among each other."""

    rows: Tensor
    features: Features
    groups: Tensor

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.features["even"], self.groups)


@dataclass
class Problem:
    """Rows, what is known of their labels, and the means to work on them.

    Attributes:
        table: The validated features, or ``None``.
        answers: The checked label of each row, or -1.
        drawn: Which rows were drawn at random and then checked.
        groups: Rows with one number are held out together.
    """

    table: Any
    evidence: Evidence
    answers: Tensor
    drawn: Tensor
    groups: Ids
    device: torch.device
    seed: int
    verbose: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.evidence.shape

    @property
    def checked(self) -> Tensor:
        """The numbers of the rows that have an answer."""
        return (self.answers >= 0).nonzero()[:, 0]

    @property
    def teaching(self) -> Tensor:
        """The answers that parts shared by all folds may learn from. Those drawn at random must judge these parts."""
        return torch.where(self.drawn, -1, self.answers)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def folds(self, count: int) -> Folds:
        return Folds(self.groups, count, self.seed)

    def track(self, steps: Sequence[T], description: str) -> Iterable[T]:
        """Show the progress through some steps, and the time left."""
        bar: Iterable[T] = tqdm(steps, desc=description, leave=False, disable=not self.verbose)
        return bar

    @cached_property
    def scaler(self) -> FeatureScaler:
        return FeatureScaler.fit(self.table, self.seed)

    def features(self, rows: Tensor) -> Features:
        return self.scaler(self.table[rows.numpy()], torch.float32, self.device)

    def blocks(self, rows: Tensor) -> list[Tensor]:
        """Cut some rows into blocks whose features, kernels and probabilities each take a few megabytes."""
        return [rows[block] for block in row_blocks(len(rows), max(len(self.scaler.mean), self.shape[1], 512), 1 << 21)]

    @cached_property
    def sample(self) -> Sample:
        """Checked rows come first, and the others are drawn at random."""
        size = min(SAMPLE_ROWS, int((_SEARCH_PRODUCTS / len(self.scaler.mean)) ** 0.5), _SAMPLE_CELLS // self.shape[1])
        order = self.rng().random(self.shape[0]) - (self.answers >= 0).numpy()
        rows = torch.as_tensor(np.sort(np.argsort(order)[: max(size, _FEWEST_ROWS)]))
        return Sample(rows, self.features(rows), torch.as_tensor(self.groups)[rows])

    @property
    def others(self) -> Tensor:
        """The rows outside the sample."""
        return torch.ones(self.shape[0], dtype=torch.bool).index_fill_(0, self.sample.rows, False).nonzero()[:, 0]


class Predictor(Protocol):
    def __call__(self, rows: Any, device: torch.device | None = None, /) -> Tensor:
        """From validated raw rows to log-probabilities on the host. ``device`` is where the work may be done."""


@dataclass
class Fit:
    """A fitted model, and what it believes of the training rows. The tables are probabilities, on the host.

    Attributes:
        weights: The models in the predictor.
        held_out: From each row's features alone, ``[N, K]``.
        belief: From features and annotations, ``[N, K]``. A checked row's is what it would be without its own answer.
        evidence: The model of the annotations, as fitted.
        gains: How many nats the features explain of the annotations of each row of the sample, where that was measured.
    """

    predictor: Predictor
    weights: dict[str, float]
    held_out: Tensor
    belief: Tensor
    evidence: Evidence
    gains: Tensor = field(default_factory=lambda: torch.zeros(0))
    warnings: list[str] = field(default_factory=list)
    verifiable: bool = True
    """Whether the data can support an estimate of the missing rate."""
