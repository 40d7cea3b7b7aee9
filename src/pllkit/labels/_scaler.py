"""Turns a feature table into the scaled forms that the models read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit.labels._tables import as_dense, sample_of

Scale = Literal["standard", "rank", "range", "even"]
Floats = NDArray[np.float64]

WIDEST = 4096  # columns; a wider table is first reduced
_REDUCED_WIDTH = 512  # about as many as an embedding has
_FITTED_ROWS = 10_000  # means and quantiles need no larger sample
_FITTED_CELLS = 8_000_000  # bounds the memory of that sample
_QUANTILES = 100  # finer ranks do not change a distance
_CLIP = 8.0  # standard deviations; one wild value must not decide every distance
_WILD = 100  # spans of the middle 98% of a column; a value further out is a typing error or a code for "missing"
LARGEST = 1e100  # its square is still finite
_EMBEDDING_WIDTH = 16  # narrower rows of one length are more likely angles or one-hot codes


class ScaledRows(dict[Scale, NDArray[Any]]):
    """Some rows in each of the scales. Each is made when it is first read."""

    def __init__(self, make: Callable[[Scale], NDArray[Any]]) -> None:
        self.make = make

    def __missing__(self, scale: Scale) -> NDArray[Any]:
        self[scale] = self.make(scale)
        return self[scale]

    def take(self, rows: Any) -> "ScaledRows":
        return ScaledRows(lambda scale: self[scale][rows])


@dataclass
class FeatureScaler:
    """Imputes, then scales each column in ways that do not depend on its unit. It holds nothing but arrays.

    Unit variance keeps linear structure, ranks tame skewed columns, and a unit range keeps pixels comparable. The
    ``"even"`` form is the last, shrunk to rows of about length 1. An embedding, known by its rows all having one
    length, keeps its own geometry there.
    """

    projection: Floats | None
    fill: Floats
    low: Floats
    high: Floats
    mean: Floats
    range: Floats
    deviation: Floats
    quantiles: Floats
    rank_mean: Floats
    rank_scale: float
    even_span: Floats
    is_embedding: bool

    @classmethod
    def fit(cls, table: Any, seed: int) -> "FeatureScaler":
        wide = table.shape[1] > WIDEST
        most = _FITTED_ROWS if wide else min(_FITTED_ROWS, _FITTED_CELLS // table.shape[1])
        if table.shape[0] > most:
            table = table[np.sort(np.random.default_rng(seed).permutation(table.shape[0])[:most])]
        projection = _fit_projection(table, seed) if wide else None
        values = _projected(table, projection)
        fill = np.nan_to_num(_quantiles(values.clip(-LARGEST, LARGEST), np.array([0.5]))[0])  # 0 for an empty column
        values = np.where(np.isnan(values), fill, values)
        low, high = _plausible_bounds(values)
        values = values.clip(low, high)
        mean = values.mean(0)
        span = np.ptp(values, axis=0)
        unit = np.where(span > 0, span, 1)
        variances = ((values - mean) / unit).var(0)  # in spans, so that no square can overflow
        quantiles = _quantiles(values, np.linspace(0, 1, min(_QUANTILES, len(values))))
        ranks = _ranks(sample_of(values, values.shape[1]), quantiles)
        return cls(
            projection,
            fill,
            low,
            high,
            mean,
            span,
            deviation=np.where(span > 0, np.sqrt(variances), 1) * unit,
            quantiles=quantiles,
            rank_mean=ranks.mean(0),
            rank_scale=float(np.sqrt(ranks.var(0).mean())) or 1.0,  # one for all: rare flags stay small
            even_span=unit * (float(np.sqrt(variances.sum())) or 1.0),
            is_embedding=_is_embedding(values[:, span > 0]),
        )

    @property
    def varies(self) -> NDArray[np.bool_]:
        return self.range > 0

    def __call__(self, table: Any, dtype: Any = np.float32) -> ScaledRows:
        values = _projected(table, self.projection)
        values = np.where(np.isnan(values), self.fill, values).clip(self.low, self.high)
        return ScaledRows(lambda scale: np.ascontiguousarray(self._form(values, scale), dtype))

    def _form(self, values: Floats, scale: Scale) -> Floats:
        if scale == "rank":
            form = (_ranks(values, self.quantiles) - self.rank_mean) * (self.varies / self.rank_scale)
        elif scale == "standard":
            form = ((values - self.mean) * (self.varies / self.deviation)).clip(-_CLIP, _CLIP)
        elif scale == "range":
            form = (values - self.mean) * (self.varies / np.where(self.varies, self.range, 1))
        elif self.is_embedding:
            form = (values - self.mean) * self.varies
            form /= np.linalg.norm(form, axis=1, keepdims=True).clip(1e-12)
        else:
            form = ((values - self.mean) * (self.varies / self.even_span)).clip(-_CLIP, _CLIP)
        return np.asarray(form)


def _projected(table: Any, projection: Floats | None) -> Floats:
    if projection is not None:
        table = _without_nan(table) @ projection
    return np.asarray(as_dense(table), np.float64)


def _ranks(values: Floats, quantiles: Floats) -> Floats:
    """Each value's place among its column's quantiles, from 0 to 1. Equal quantiles share their middle place."""
    levels = np.linspace(0, 1, len(quantiles))
    ranks = np.empty(values.shape[::-1])
    for column, (cells, knots) in enumerate(zip(values.T.copy(), quantiles.T.copy(), strict=True)):
        ranks[column] = (np.interp(cells, knots, levels) + np.interp(-cells, -knots[::-1], levels[::-1])) / 2
    return np.where(values <= quantiles[0], 0.0, np.where(values >= quantiles[-1], 1.0, ranks.T))


def _fit_projection(table: Any, seed: int) -> Floats:
    """The matrix that takes a wide table to its leading singular directions, once each column's largest value is 1."""
    from sklearn.utils.extmath import randomized_svd  # a training loop never comes here, and may lack scikit-learn

    table = _without_nan(table)
    largest = as_dense(abs(table).max(axis=0)).ravel()
    gains = 1 / np.where(largest > 0, largest, 1).astype(np.float64)
    scaled = table @ scipy.sparse.diags(gains)
    directions = randomized_svd(scaled, min(_REDUCED_WIDTH, table.shape[0]), n_iter=5, random_state=seed)[2]
    return np.asarray(directions.T * gains[:, None])


def _without_nan(table: Any) -> Any:
    if not scipy.sparse.issparse(table):
        return np.nan_to_num(table)
    table = table.copy()
    np.nan_to_num(table.data, copy=False)
    return table


def _quantiles(values: Floats, levels: Floats) -> Floats:
    """As ``np.nanquantile`` along the columns, which takes ten times as long."""
    ordered = np.sort(values, axis=0)
    last = (~np.isnan(values)).sum(0).clip(1) - 1
    below, above = (rounded(levels[:, None] * last).astype(int) for rounded in (np.floor, np.ceil))
    low = np.take_along_axis(ordered, below, 0)
    high = np.take_along_axis(ordered, above, 0)
    return np.asarray(low + (levels[:, None] * last - below) * (high - low))


def _plausible_bounds(values: Floats) -> tuple[Floats, Floats]:
    ordered = np.sort(values.clip(-LARGEST, LARGEST), axis=0)
    skipped = min(1 + len(values) // 100, (len(values) - 1) // 2)
    low = ordered[skipped]
    high = ordered[-1 - skipped]
    margin = np.where(high > low, _WILD * (high - low), LARGEST)  # a rare flag has no span to go by
    return low - margin, high + margin


def _is_embedding(values: Floats) -> bool:
    lengths = np.linalg.norm(values, axis=1)
    lengths = lengths[lengths > 0]  # a blank text may have no vector
    if values.shape[1] < _EMBEDDING_WIDTH or not len(lengths):
        return False
    # One huge column, such as a date, also gives every row nearly the same length.
    spread_out = np.abs(values).mean(0).max() < 0.9 * lengths.mean()
    return bool(spread_out and np.ptp(lengths) < 0.02 * lengths.mean())
