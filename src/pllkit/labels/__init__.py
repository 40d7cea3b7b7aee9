"""How annotations arise from the true label, and the loop that settles the labels. It needs NumPy and SciPy alone."""

from pllkit.labels._base import SHARES_FIRMNESS, Known, LabelModel, Source
from pllkit.labels._checked import OTHER, UNSURE, did_you_mean, in_row_order, read_aligned, read_checked, read_drawn
from pllkit.labels._default import Job
from pllkit.labels._em import Estimate, e_step
from pllkit.labels._given import Given
from pllkit.labels._learners import Centres, Learner, Neighbours
from pllkit.labels._people import People
from pllkit.labels._plan import FOLDS, LARGE_CELLS, Block, Plan, assign_folds
from pllkit.labels._pool import Pool
from pllkit.labels._popularity import shares_if_random, weigh_candidates
from pllkit.labels._predictors import CentreModel, Ensemble, Kernel, KernelModel, NeighbourModel
from pllkit.labels._ridge import Ridge
from pllkit.labels._scaler import LARGEST, WIDEST, FeatureScaler, Scale, ScaledRows
from pllkit.labels._sets import BEYOND_CHANCE, Sets
from pllkit.labels._slips import err_at_random, least_slip
from pllkit.labels._space import NEIGHBOURS, FeatureSpace
from pllkit.labels._suggest import CONTESTED_ROWS, Verdict, is_clearly_more
from pllkit.labels._tables import (
    Ids,
    Table,
    as_dense,
    clamp_checked,
    log,
    put_first,
    ramp,
    runs_of_rows,
    sample_of,
    shares_of,
    sharpen,
    softmax,
)
from pllkit.labels._told import class_places, place_of, read_known
