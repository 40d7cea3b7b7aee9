"""What a fit cannot vouch for. Nothing here changes a belief."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from pllkit.estimator._labels import Labels
from pllkit.labels import NEIGHBOURS, Crowd, Ids, Job, People, Rules, Sets, Settled, Table, log, softmax
from pllkit.metrics import estimate_noise

_ROWS = 5000  # that are looked at
_CHANCE_GAIN = 8.0  # nats that four weights fitted to noise stay below
_SHARED_ERRORS = 0.03  # a correlation; independent annotators stay below it
_OPEN_RANGE = 0.15  # between the fitted missing rate and how often the surest predictions miss the set
_MANY_COPIES = 0.1  # of the rows
_ENOUGH_CHECKED = 30  # random rows; with fewer, the accuracy is not known to within 15 points
_STRAY_GAIN = 0.35  # of the usual row's
_APART = 0.85  # the share of a cluster's neighbours that are in it; where two classes overlap, it is far less

_FROM_A_MODEL = (
    "The labels come from models, which make the same errors on similar rows. Such errors leave no trace, so the"
    " missing rate and the probabilities cannot be verified without rows that were drawn at random and checked."
)
_FROM_RULES = (
    "The votes come from rules, which make the same errors on similar rows. The missing rate and the probabilities"
    " cannot be verified without rows that were drawn at random and checked."
)
_MAYBE_A_MODEL = (
    "Every row has the same number of labels, as a model's guesses do, but they were taken to be from people. If a"
    " model made them, the probabilities are far too high. Say which it was: give the source as 'model' or 'people'."
)
_ERR_TOGETHER = (
    "The annotators tend to err on the same rows, so their agreement proves less than it seems to. The probabilities"
    " are likely to be too high until rows drawn at random have been checked."
)
_WEAK_FEATURES = (
    "The features predict the labels too weakly to show how many rows lack their true label. The fit assumes {:.0%},"
    " but up to {:.0%} would look the same."
)
_NOTHING_TO_COMPARE = (
    "There are no features, and too few votes on each row to check one against another. The probabilities only restate"
    " the annotations, and the missing rate is assumed, not measured."
)
_NO_SIGNAL = (
    "The features tell nothing about the labels. The labels come from the annotations, and a prediction for a new row"
    " is no better than the commonest class."
)
ONLY_CORRECTIONS = (
    "Of the rows that were drawn at random, only those with a wrong label seem to have been answered, so the accuracy"
    " cannot be estimated. Answer the others too, also where the label is right."
)
PLAIN_KEPT = (
    "In the checked rows, changing the majority vote or first guess spoils {:,} labels and mends {:,}. So the labels"
    " were left as they were given."
)


def diagnose(job: Job, labels: Labels, end: Settled, has_features: bool, repeated: int) -> tuple[list[str], bool]:
    """Return sentences for the user, and whether the data can support an estimate of the missing rate."""
    num_rows = labels.shape[0]
    rows = np.arange(num_rows) if job.space is None else job.space.sample
    rows = rows[:: 1 + len(rows) // _ROWS]
    useless = has_features and _gains(end, rows).sum() < min(_CHANCE_GAIN, len(rows) / 20)
    doubt = _doubt(labels, end, rows, has_features and not useless)
    checked, drawn = int((labels.drawn & (labels.answers >= 0)).sum()), int(labels.drawn.sum())
    warnings = [doubt] if doubt and checked < _ENOUGH_CHECKED and (labels.answers < 0).any() else []
    warnings += [_NO_SIGNAL] if useless else _strays(job, end)
    if isinstance(end.model, People | Rules):
        warnings += end.model.votes.notes()
    if repeated > _MANY_COPIES * num_rows:
        warnings.append(
            f"{repeated:,} of the {num_rows:,} rows repeat the features and candidates of an earlier row. Copies were"
            " held out together, so that they do not confirm each other."
        )
    if 0 < checked < drawn:
        warnings.append(
            f"{drawn - checked:,} of the {drawn:,} rows that were drawn at random have no answer. The estimated"
            " accuracy is too high if they were skipped for being hard, and too low if for being right."
        )
    return warnings, doubt is None


def _doubt(labels: Labels, end: Settled, rows: Ids, telling_features: bool) -> str | None:
    """Why the probabilities may be too high until random rows have been checked."""
    model, sets = end.model, labels.targets.sets
    if model.known.source != "people":
        return _FROM_A_MODEL if model.known.source == "model" else _FROM_RULES
    if isinstance(model, People) and model.error_correlation(rows, end.belief[rows]) > _SHARED_ERRORS:
        return _ERR_TOGETHER
    if not telling_features:
        return None if isinstance(model, Crowd) and model.totals.mean() >= 2 else _NOTHING_TO_COMPARE
    if not isinstance(model, Sets):
        return None
    if labels.guessed and len(np.unique(sets.sizes[~model.silent])) == 1:
        return _MAYBE_A_MODEL
    mask = sets[rows][:, labels.seen]
    least = float((end.belief[rows] * ~mask).sum(1).mean())
    most = estimate_noise(softmax(3 * log(end.held_out[rows])), mask).missing_rate  # it caps a vague model's rate
    return _WEAK_FEATURES.format(least, most) if most - least > _OPEN_RANGE else None


def _gains(end: Settled, rows: Ids) -> Table:
    """How many nats better each row's prediction explains its annotations than the mean prediction does."""
    likelihood, prediction = softmax(end.model.log_likelihood(rows)), end.held_out[rows]
    return log((prediction * likelihood).sum(1)) - log(likelihood @ prediction.mean(0))


def _strays(job: Job, end: Settled) -> list[str]:
    """Look for rows that lie apart from all others, and whose annotations the features do not explain."""
    if job.space is None or len(job.space.sample) < end.model.shape[0]:
        return []
    blocks, said = job.plan.blocks, ~end.model.silent
    order = np.concatenate([block.rows for block in blocks]).argsort()
    nearest = np.concatenate([job.space.nearest(block) for block in blocks])[order]
    gains = np.concatenate([_gains(end, block.rows) for block in blocks])[order]
    low = said & (gains[nearest].mean(1) < _STRAY_GAIN * np.median(gains[said]))
    row, place = np.nonzero(low[:, None] & low[nearest])
    links = scipy.sparse.coo_array((np.ones(len(row)), (row, nearest[row, place])), shape=(len(low),) * 2)
    cluster, strays = connected_components(links, directed=False)[1], 0
    for number in np.flatnonzero(np.bincount(cluster) > NEIGHBOURS):
        inside = np.flatnonzero(cluster == number)
        apart = (cluster[nearest[inside]] == number).mean() > _APART and 2 * len(inside) < len(low)
        strays += len(inside) * bool(apart and end.model.own(inside).mean(0).max() < 0.5)
    advice = "They may belong to none of the listed classes."
    return [f"{strays:,} rows form a cluster of their own in which the candidates look random. {advice}"] * (strays > 0)
