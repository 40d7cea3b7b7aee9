"""``torch.nn.Module`` wrappers that hold each method's state. The maths is in :mod:`pllkit.functional`.

``loss_fn(logits, mask, index)`` only reads state, and ``loss_fn.update(logits, mask, index)`` writes it.
Stored confidence is read through the mask of the call, so an updater may rewrite the sets in between.
Where ``loss_fn.fresh_logits`` is true, ``update`` takes the logits of a second pass, after the optimiser's step.
"""

from pllkit.nn._able import AbleLoss
from pllkit.nn._adaptive import AdaptiveLoss, Noise
from pllkit.nn._alim import AlimLoss
from pllkit.nn._base import ExampleLoss, Reduction, StatelessLoss, TableLoss, confidence_table, void_unless_finite
from pllkit.nn._confidence import CavlLoss, LwsLoss, ProdenLoss, RcLoss
from pllkit.nn._dataset import IndexedDataset
from pllkit.nn._ensemble import NoiseAwareEnsembleLoss
from pllkit.nn._noise_aware import NoiseAwareLoss
from pllkit.nn._pico import PicoLoss, move_prototypes
from pllkit.nn._protocol import check_plain_loss, wants_fresh_logits
from pllkit.nn._ref import RefLoss
from pllkit.nn._stateful import Stateful
from pllkit.nn._stateless import AverageLoss, CcLoss, DirkLoss, ExpLoss, LogLoss
from pllkit.nn._stores import ExampleTable, Queue, Summary
from pllkit.nn._teacher import EmaTeacher
from pllkit.nn._two_networks import IdgpLoss, ValenLoss
from pllkit.nn._views import FredisLoss, PlcrLoss, ViewLoss

__all__ = [
    "AbleLoss",
    "AdaptiveLoss",
    "AlimLoss",
    "AverageLoss",
    "CavlLoss",
    "CcLoss",
    "DirkLoss",
    "EmaTeacher",
    "ExpLoss",
    "FredisLoss",
    "IdgpLoss",
    "IndexedDataset",
    "LogLoss",
    "LwsLoss",
    "NoiseAwareEnsembleLoss",
    "NoiseAwareLoss",
    "PicoLoss",
    "PlcrLoss",
    "ProdenLoss",
    "RcLoss",
    "RefLoss",
    "StatelessLoss",
    "TableLoss",
    "ValenLoss",
]
