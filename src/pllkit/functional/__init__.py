"""Every loss and confidence rule as a pure function on torch, NumPy or JAX arrays.

Logits ``[..., K]`` and a bool mask of the same shape go in; one loss per example, ``[...]``, comes out in the array
type of the logits. Half precision is computed and returned in float32. Targets, teachers and pools get no gradient,
and the settings of a loss get theirs if they ask for one. A row with no candidate has loss 0 and gradient 0. Shapes
and settings on the host are checked on every call and other values never, so no call waits for a GPU. A logit of
``-inf`` is harmless on a class that has no weight in the target; on one that has, the loss is huge or infinite.
"""

from pllkit.functional import _set_model
from pllkit.functional._able import able_contrast_loss
from pllkit.functional._alim import alim_target, candidate_lead
from pllkit.functional._average import BASES, Base, average_loss
from pllkit.functional._cavl import cavl_loss, cavl_target
from pllkit.functional._cc import cc_loss
from pllkit.functional._complementary import exp_loss, log_loss
from pllkit.functional._contrast import BASE_TEMPERATURE, mean_contrast, negatives, read_members, unit
from pllkit.functional._dirk import dirk_loss, rectify
from pllkit.functional._idgp import idgp_loss
from pllkit.functional._inputs import (
    check_setting,
    read_constant,
    read_logits,
    read_mask,
    read_outside,
    refuse_annotations,
)
from pllkit.functional._lws import LINKS, Link, lws_loss, lws_weights, lws_weights_within
from pllkit.functional._mcl import mcl_loss
from pllkit.functional._missing_rate import (
    MAX_RATE,
    NUM_BINS,
    SUREST_SHARE,
    evidence,
    missing_rate_of,
    missing_rates,
    tally,
)
from pllkit.functional._noise_aware import check_rates, noise_aware_loss, noise_aware_posterior
from pllkit.functional._pico import moved_prototypes, pico_contrast_loss, pico_warmup_loss
from pllkit.functional._proden import candidate_posterior, soft_cross_entropy
from pllkit.functional._ref import ref_loss, ref_warmup_loss
from pllkit.functional._ruled_out import Kind, non_negative_loss, ruled_out_loss
from pllkit.functional._sets import (
    TINY,
    best_candidate,
    hide,
    minus_entropy,
    nonempty,
    normalise_,
    restrict_,
    restricted_softmax,
    scale_rows_,
)
from pllkit.functional._terms import cross_entropy
from pllkit.functional._valen import valen_loss, valen_sample_loss
from pllkit.functional._views import fredis_loss, plcr_loss, view_consensus

set_model = _set_model

__all__ = [
    "able_contrast_loss",
    "alim_target",
    "average_loss",
    "candidate_posterior",
    "cavl_loss",
    "cc_loss",
    "dirk_loss",
    "exp_loss",
    "fredis_loss",
    "idgp_loss",
    "log_loss",
    "lws_loss",
    "lws_weights",
    "mcl_loss",
    "noise_aware_loss",
    "noise_aware_posterior",
    "non_negative_loss",
    "pico_contrast_loss",
    "pico_warmup_loss",
    "plcr_loss",
    "rectify",
    "ref_loss",
    "ref_warmup_loss",
    "ruled_out_loss",
    "soft_cross_entropy",
    "valen_loss",
    "valen_sample_loss",
    "view_consensus",
]
