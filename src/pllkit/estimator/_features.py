"""Turns a feature table into the scaled forms that the models read."""

from typing import Any, Literal

import numpy as np
import scipy.sparse
import torch
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, QuantileTransformer, StandardScaler
from torch import Tensor

Scale = Literal["standard", "rank", "range"]
Features = dict[Scale, Tensor]

_WIDEST, _REDUCED_WIDTH = 4096, 512
_CLIP = 8.0  # standard deviations; one wild value must not decide every distance


class FeatureScaler:
    """Imputes, then scales each column in three ways, none of which depends on its unit.

    Unit variance keeps linear structure, ranks tame skewed columns, and a unit range keeps pixels comparable.
    """

    def __init__(self, table: Any, seed: int) -> None:
        self.reducer: tuple[Any, Any] | None = None
        if table.shape[1] > _WIDEST:
            scaler = MaxAbsScaler().fit(table)
            svd = TruncatedSVD(min(_REDUCED_WIDTH, table.shape[0]), random_state=seed)
            self.reducer = scaler, svd.fit(_without_nan(scaler.transform(table)))
        table = self._dense(table)
        self.imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        self.standard = StandardScaler()
        self.rank = QuantileTransformer(n_quantiles=min(100, len(table)), random_state=seed)
        for step in (self.imputer, self.standard, self.rank):
            step.set_output(transform="default")  # whatever the user's sklearn.set_config says
        table = self.imputer.fit_transform(table)
        self.standard.fit(table)
        self.range = np.ptp(table, axis=0)
        self.varies = self.range > 0
        ranks = self.rank.fit_transform(table)
        self.rank_mean = ranks.mean(0)
        self.rank_scale = float(np.sqrt(ranks.var(0).mean())) or 1.0  # one for all: rare flags stay small

    def _dense(self, table: Any) -> Any:
        if self.reducer is not None:
            scaler, svd = self.reducer
            return np.asarray(svd.transform(_without_nan(scaler.transform(table))))
        return table.toarray() if scipy.sparse.issparse(table) else table

    def __call__(self, table: Any, dtype: torch.dtype) -> Features:
        table = self.imputer.transform(self._dense(table))
        forms: dict[Scale, Any] = {
            "standard": self.standard.transform(table).clip(-_CLIP, _CLIP),
            "rank": (self.rank.transform(table) - self.rank_mean) / self.rank_scale,
            "range": (table - self.standard.mean_) / np.where(self.varies, self.range, 1),
        }
        return {scale: torch.as_tensor(form * self.varies, dtype=dtype).contiguous() for scale, form in forms.items()}


def _without_nan(table: Any) -> Any:
    if not scipy.sparse.issparse(table):
        return np.nan_to_num(table)
    np.nan_to_num(table.data, copy=False)
    return table
