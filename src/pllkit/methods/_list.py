"""The one list of methods. A method is a line here and, unless it is just a loss, a file beside this one."""

from collections.abc import Callable
from functools import partial

from pllkit import nn
from pllkit._checks import check_choice
from pllkit.methods._able import Able
from pllkit.methods._alim import Alim
from pllkit.methods._base import Method
from pllkit.methods._crosel import Crosel
from pllkit.methods._dirk import Dirk
from pllkit.methods._dirk_ref import DirkRef
from pllkit.methods._fredis import Fredis
from pllkit.methods._idgp import Idgp
from pllkit.methods._irnet import Irnet
from pllkit.methods._label_updater import WithLabelUpdater
from pllkit.methods._mcl import Mcl
from pllkit.methods._noise_aware_ensemble import NoiseAwareEnsemble
from pllkit.methods._non_negative import NonNegative
from pllkit.methods._one_view import WithLoss
from pllkit.methods._papi import Papi
from pllkit.methods._pico import Pico
from pllkit.methods._pico_plus import PicoPlus
from pllkit.methods._plcr import Plcr
from pllkit.methods._pop import Pop
from pllkit.methods._records import Records
from pllkit.methods._ruled_out import RuledOut
from pllkit.methods._solar import Solar
from pllkit.methods._valen import Valen

_METHODS: dict[str, Callable[..., Method]] = {
    "noise_aware": WithLoss(nn.NoiseAwareLoss),
    "noise_aware_ensemble": NoiseAwareEnsemble,
    "cc": WithLoss(nn.CcLoss),
    "proden": WithLoss(nn.ProdenLoss),
    "rc": WithLoss(nn.RcLoss),
    "lws": WithLoss(nn.LwsLoss),
    "cavl": WithLoss(nn.CavlLoss),
    "plcr": Plcr,
    "fredis": Fredis,
    "dirk": Dirk,
    "dirk_ref": DirkRef,
    "mae": WithLoss(partial(nn.AverageLoss, base="mae")),
    "mse": WithLoss(partial(nn.AverageLoss, base="mse")),
    "gce": WithLoss(partial(nn.AverageLoss, base="gce")),
    "ce": WithLoss(partial(nn.AverageLoss, base="ce")),
    "exp": WithLoss(nn.ExpLoss),
    "log": WithLoss(nn.LogLoss),
    "pico": Pico,
    "able": Able,
    "alim": Alim,
    "pop": Pop,
    "irnet": Irnet,
    "idgp": Idgp,
    "valen": Valen,
    "pc": partial(RuledOut, kind="pc"),
    "forward": partial(RuledOut, kind="forward"),
    "scl_nl": partial(RuledOut, kind="scl_nl"),
    "scl_exp": partial(RuledOut, kind="scl_exp"),
    "l_w": partial(RuledOut, kind="l_w"),
    "op_w": partial(RuledOut, kind="op_w"),
    "nn": partial(NonNegative, ascent=False),
    "ga": partial(NonNegative, ascent=True),
    "mcl_gce": partial(Mcl, base="gce"),
    "mcl_mse": partial(Mcl, base="mse"),
    "pico_plus": PicoPlus,
    "records": Records,
    "solar": Solar,
    "crosel": Crosel,
    "papi": Papi,
    "adaptive": WithLoss(nn.AdaptiveLoss),
    "label_updater": WithLabelUpdater,
}


def names() -> list[str]:
    """Return the name of every method.

    Example:
        >>> names()[:4]
        ['noise_aware', 'noise_aware_ensemble', 'cc', 'proden']
    """
    return list(_METHODS)


def get(name: str) -> Callable[..., Method]:
    """Return what makes the method of that name, from a network, its candidate sets and any settings.

    Example:
        >>> from pllkit import CandidateSet
        >>> method = get("lws")(torch.nn.Linear(4, 2), CandidateSet.from_lists([[0], [0, 1]]), leverage=2.0)
        >>> method.loss_fn.leverage
        2.0
    """
    check_choice("method", name, _METHODS)
    return _METHODS[name]
