"""How annotations arise from the true label, and the loop that settles the labels. It needs NumPy and SciPy alone."""

from pllkit.labels._base import Known, LabelModel, Source
from pllkit.labels._choose import model_of
from pllkit.labels._counts import Crowd
from pllkit.labels._default import Job
from pllkit.labels._guesses import Guesses, as_guesses
from pllkit.labels._loop import Learner, Settled
from pllkit.labels._near import CENTRE_SHARPNESS, LINEAR_BELOW, NEIGHBOURS, Centres, Neighbours, log_share, sample_of
from pllkit.labels._people import People
from pllkit.labels._plan import FOLDS, LARGE_CELLS, Block, Plan, deal
from pllkit.labels._pool import Pool
from pllkit.labels._popularity import shares_if_random, weigh_candidates
from pllkit.labels._rules import Rules
from pllkit.labels._sets import Sets
from pllkit.labels._slips import least_slip
from pllkit.labels._tables import Ids, Table, impose, log, ramp, runs_of_rows, shares_of, sharpen, softmax
from pllkit.labels._told import (
    UNSURE,
    class_places,
    did_you_mean,
    in_row_order,
    is_unsure,
    place_of,
    read_checked,
    read_drawn,
    read_known,
)

__all__ = [
    "CENTRE_SHARPNESS",
    "FOLDS",
    "LARGE_CELLS",
    "LINEAR_BELOW",
    "NEIGHBOURS",
    "UNSURE",
    "Block",
    "Centres",
    "Crowd",
    "Guesses",
    "Ids",
    "Job",
    "Known",
    "LabelModel",
    "Learner",
    "Neighbours",
    "People",
    "Plan",
    "Pool",
    "Rules",
    "Sets",
    "Settled",
    "Source",
    "Table",
    "as_guesses",
    "class_places",
    "deal",
    "did_you_mean",
    "impose",
    "in_row_order",
    "is_unsure",
    "least_slip",
    "log",
    "log_share",
    "model_of",
    "place_of",
    "ramp",
    "read_checked",
    "read_drawn",
    "read_known",
    "runs_of_rows",
    "sample_of",
    "shares_if_random",
    "shares_of",
    "sharpen",
    "softmax",
    "weigh_candidates",
]
