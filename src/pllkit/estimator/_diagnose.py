"""What a fit cannot vouch for. Nothing here changes a belief."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from pllkit.estimator._labels import Labels
from pllkit.labels import BEYOND_CHANCE, NEIGHBOURS, Estimate, Ids, Job, People, Table, log, sample_of, softmax
from pllkit.metrics import estimate_noise

_CHANCE_GAIN = 8.0  # nats that four weights fitted to noise stay below
_SHARED_ERRORS = 0.03  # a correlation; independent annotators stay below it
_OPEN_RANGE = 0.15  # between the fitted missing rate and how often the surest predictions miss the set
_MANY_COPIES = 0.1  # of the rows
_ENOUGH_CHECKED = 30  # random rows; with fewer, the accuracy is not known to within 15 points
_STRAY_GAIN = 0.35  # of the usual row's
_APART = 0.85  # the share of a cluster's neighbours that are in it; where two classes overlap, it is far less


def diagnose(job: Job, labels: Labels, estimate: Estimate, repeated: int | None) -> tuple[list[str], bool]:
    """Return sentences for the user, and whether the data can support an estimate of the missing rate.

    Args:
        repeated: The number of copies among the features, or ``None`` if there are no features.
    """
    num_rows = labels.shape[0]
    rows = sample_of(np.arange(num_rows), labels.shape[1])
    useless = repeated is not None and _tell_nothing(estimate, rows)
    telling = repeated is not None and not useless
    caveat = _caveat(job, labels, estimate, rows, telling)
    checked = int((labels.drawn & labels.answered).sum())
    drawn = int(labels.drawn.sum())

    warnings = []
    if caveat and checked < _ENOUGH_CHECKED and not labels.answered.all():
        warnings.append(caveat)
    if useless:
        warnings.append(
            "The features tell nothing about the labels. The labels come from the annotations, and a prediction for a"
            " new row is no better than the commonest class."
        )
    else:
        warnings += _strays(job, estimate)
    if labels.given.votes is not None:
        warnings += labels.given.votes.notes()
    if repeated and repeated > _MANY_COPIES * num_rows:
        warnings.append(
            f"{repeated:,} of the {num_rows:,} rows repeat the features and candidates of an earlier row. Copies were"
            " held out together, so that they do not confirm each other."
        )
    if 0 < checked < drawn:
        warnings.append(
            f"{drawn - checked:,} of the {drawn:,} rows that were drawn at random have no answer. The estimated"
            " accuracy is too high if they were skipped for being hard, and too low if for being right."
        )
    # A label that no voter names is likeliest where they all agree, which says nothing of which rows are wrong.
    return warnings, caveat is None and (labels.given.is_single or labels.given.are_sets)


def _caveat(job: Job, labels: Labels, estimate: Estimate, rows: Ids, telling_features: bool) -> str | None:
    """Why the probabilities may be too high until random rows have been checked."""
    given = labels.given
    model = estimate.model
    if given.known.source == "model":
        return _leave_no_trace("The labels come from models, which make")
    if given.known.source == "rules":
        return _leave_no_trace("The votes come from rules, which make")
    if not (given.is_single or given.are_sets):
        if isinstance(model, People) and model.error_correlation(rows, estimate.belief[rows]) > _SHARED_ERRORS:
            return _leave_no_trace("The annotators tend to err on the same rows, and so may make")
        return None
    if not telling_features:
        return (
            "There are no features, and too few votes on each row to check one against another. The probabilities only"
            " restate the annotations."
        )
    if given.is_single:
        if job.errs_at_random:
            return None
        return _leave_no_trace("There is one label a row, and whoever made it may make")
    sets = labels.targets.sets
    if labels.guessed and len(np.unique(sets.sizes[~model.silent])) == 1:
        return _leave_no_trace("Every row has the same number of labels, as a model's guesses do, and a model makes")
    mask = sets[rows][:, labels.seen]
    least = float((estimate.belief[rows] * ~mask).sum(1).mean())
    most = estimate_noise(softmax(3 * log(estimate.held_out[rows])), mask).missing_rate  # it caps a vague model's rate
    if most - least > _OPEN_RANGE:
        return "The features predict the labels too weakly to show how many rows lack their true label."
    return None


def _leave_no_trace(who_makes: str) -> str:
    return (
        f"{who_makes} the same errors on similar rows. Such errors leave no trace, so the probabilities cannot be"
        " verified without rows that were drawn at random and checked."
    )


def _tell_nothing(estimate: Estimate, rows: Ids) -> bool:
    """Whether the predictions neither explain the annotations, nor name more of them than the commonest class does."""
    if _gains(estimate, rows).sum() >= min(_CHANCE_GAIN, len(rows) / 20):
        return False
    named = estimate.model.annotation_probs(rows[~estimate.model.silent[rows]])
    predicted = estimate.held_out[rows[~estimate.model.silent[rows]]].argmax(1)
    lead = named[np.arange(len(named)), predicted] - named[:, named.sum(0).argmax()]
    return bool(lead.sum() <= BEYOND_CHANCE[0] * np.linalg.norm(lead))


def _gains(estimate: Estimate, rows: Ids) -> Table:
    """How many nats better each row's prediction explains its annotations than the mean prediction does."""
    likelihood = softmax(estimate.model.log_likelihood(rows))
    prediction = estimate.held_out[rows]
    return log((prediction * likelihood).sum(1)) - log(likelihood @ prediction.mean(0))


def _strays(job: Job, estimate: Estimate) -> list[str]:
    """Look for rows that lie apart from all others, and whose annotations the features do not explain."""
    labelled = ~estimate.model.silent
    if job.space is None or not job.space.is_searchable or not labelled.any():
        return []
    blocks = job.plan.blocks
    order = np.concatenate([block.rows for block in blocks]).argsort()
    nearest = np.concatenate([job.space.nearest(block) for block in blocks])[order]
    gains = np.concatenate([_gains(estimate, block.rows) for block in blocks])[order]
    low = labelled & (gains[nearest].mean(1) < _STRAY_GAIN * np.median(gains[labelled]))
    row, place = np.nonzero(low[:, None] & low[nearest])
    links = scipy.sparse.coo_array((np.ones(len(row)), (row, nearest[row, place])), shape=(len(low),) * 2)
    _, cluster = connected_components(links, directed=False)
    strays = 0
    for number in np.flatnonzero(np.bincount(cluster) > NEIGHBOURS):
        inside = np.flatnonzero(cluster == number)
        apart = (cluster[nearest[inside]] == number).mean() > _APART and 2 * len(inside) < len(low)
        if apart and estimate.model.annotation_probs(inside).mean(0).max() < 0.5:
            strays += len(inside)
    if strays == 0:
        return []
    return [
        f"{strays:,} rows form a cluster of their own in which the candidates look random. They may belong to none of"
        " the listed classes."
    ]
