"""How annotations arise from the true label, and the loop that settles the labels. It needs NumPy and SciPy alone."""

from pllkit.labels._answers import REACH, corrected
from pllkit.labels._base import Known, LabelModel, Source
from pllkit.labels._choose import model_of
from pllkit.labels._clusters import mend
from pllkit.labels._counts import Crowd
from pllkit.labels._guesses import Guesses, as_guesses
from pllkit.labels._loop import Learner, Settled, settle
from pllkit.labels._near import (
    CENTRE_SHARPNESS,
    LINEAR_BELOW,
    NEIGHBOURS,
    Centres,
    Neighbours,
    Space,
    fading,
    log_share,
)
from pllkit.labels._people import People
from pllkit.labels._plan import Block, Plan
from pllkit.labels._rules import Rules
from pllkit.labels._sets import Sets
from pllkit.labels._tables import Ids, Table, impose, log, sharpen, softmax
from pllkit.labels._told import class_places, place_of, read_checked, read_known
from pllkit.labels._votes import Votes

__all__ = [
    "CENTRE_SHARPNESS",
    "LINEAR_BELOW",
    "NEIGHBOURS",
    "REACH",
    "Block",
    "Centres",
    "Crowd",
    "Guesses",
    "Ids",
    "Known",
    "LabelModel",
    "Learner",
    "Neighbours",
    "People",
    "Plan",
    "Rules",
    "Sets",
    "Settled",
    "Source",
    "Space",
    "Table",
    "Votes",
    "as_guesses",
    "class_places",
    "corrected",
    "fading",
    "impose",
    "log",
    "log_share",
    "mend",
    "model_of",
    "place_of",
    "read_checked",
    "read_known",
    "settle",
    "sharpen",
    "softmax",
]
