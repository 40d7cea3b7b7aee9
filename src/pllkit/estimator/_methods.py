"""The table behind ``method=``. A new method is a new row, with a new adapter only if it is called in a new way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pllkit import nn
from pllkit.estimator import _adapters as adapters
from pllkit.estimator._training import Method, Run


@dataclass(frozen=True)
class Entry:
    loss: adapters.Maker
    adapter: type[adapters.Adapter] = adapters.SameLogits
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def build(self, run: Run, params: Mapping[str, Any]) -> Method:
        parts = adapters.Parts(run, {**self.defaults, **params})
        method = self.adapter(run, parts, self.loss)
        if unknown := sorted(set(params) - parts.known):
            raise ValueError(f"method_params has {unknown}, but this method takes only {sorted(parts.known)}.")
        return method


_QUICK_TEACHER = {"momentum": 0.9}  # at the paper's 0.99 the teacher trails by a sixth of a run of 600 steps

METHODS = {
    "noise_aware": Entry(nn.NoiseAwareLoss),
    "noise_aware_ensemble": Entry(nn.NoiseAwareEnsembleLoss, adapters.Ensemble),
    "cc": Entry(nn.CcLoss),
    "proden": Entry(nn.ProdenLoss),
    "rc": Entry(nn.RcLoss, adapters.FreshLogits),
    "lws": Entry(nn.LwsLoss, adapters.FreshLogits, {"link": "cross_entropy"}),
    "cavl": Entry(nn.CavlLoss, adapters.FreshLogits),
    "plcr": Entry(nn.PlcrLoss, adapters.Plcr),
    "fredis": Entry(nn.FredisLoss, adapters.Fredis),
    "dirk": Entry(nn.DirkLoss, adapters.Dirk, _QUICK_TEACHER),
    "dirk_ref": Entry(nn.DirkLoss, adapters.DirkRef, _QUICK_TEACHER),
    "mae": Entry(nn.AverageLoss, defaults={"base": "mae"}),
    "mse": Entry(nn.AverageLoss, defaults={"base": "mse"}),
    "gce": Entry(nn.AverageLoss, defaults={"base": "gce"}),
    "ce": Entry(nn.AverageLoss, defaults={"base": "ce"}),
    "exp": Entry(nn.ExpLoss),
    "log": Entry(nn.LogLoss),
    "pico": Entry(nn.PicoLoss, adapters.Pico),
    "able": Entry(nn.AbleLoss, adapters.Able),
    "alim": Entry(nn.AlimLoss, adapters.Alim),
    "pop": Entry(nn.ProdenLoss, adapters.Pop),
    "irnet": Entry(nn.ProdenLoss, adapters.Irnet),
    "idgp": Entry(nn.IdgpLoss, adapters.Idgp),
    "valen": Entry(nn.ValenLoss, adapters.Valen),
}
