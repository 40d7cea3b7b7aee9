"""The model of the annotations before any network has spoken, and its place in a checkpoint."""

import numpy as np
import scipy.sparse

from pllkit._storage import Arrays
from pllkit.labels import (
    Given,
    Ids,
    LabelModel,
    People,
    Sets,
    clamp_checked,
    e_step,
    runs_of_rows,
    shares_of,
    weigh_candidates,
)

_FIRST_ROUNDS = 10
_FIRST_CELLS = 100_000_000  # in all those rounds together, so large data gets fewer
_KEYS = {"shares": "shares", "lift": "prior_correction", "slip": "slip", "error": "error"}  # and their attributes
_SPARSE_PARTS = "data", "indices", "indptr"
# Of the popularity of classes that come in clusters. A file is fitted with 0 and with 1, but a loop has only one try.
# With 1, popular look-alikes lose their own rows; with 0.5, they take the others'.
_DISCOUNT = 0.8


def first_model(given: Given, answers: Ids) -> LabelModel:
    """Learn what the annotations alone can teach."""
    model = given.model()
    is_told = given.known.shares is not None or given.known.otherwise is not None or given.known.scale is not None
    if given.are_sets and not (given.is_single or is_told):
        model = Sets(weigh_candidates(given.leaders), given.known, discounts_popular=True)
        if given.joining == "clustered":
            model.false_shares = shares_of(model.false_shares**_DISCOUNT)
    rounds = int(np.clip(_FIRST_CELLS // (model.shape[0] * model.shape[1]), 1, _FIRST_ROUNDS))
    for rows in runs_of_rows(model.shape):
        model.accumulate(rows, clamp_checked(model.annotation_probs(rows), answers[rows]))
    model.m_step()
    for _ in range(rounds - 1):
        for rows in runs_of_rows(model.shape):
            e_step(model, rows, np.tile(model.prior_logits, (len(rows), 1)), answers)
        model.m_step()
    return model


def state_of(model: LabelModel) -> Arrays:
    arrays = {key: np.asarray(getattr(model, name)) for key, name in _KEYS.items() if hasattr(model, name)}
    if isinstance(model, People):
        arrays |= {f"seen.{part}": getattr(model.seen, part) for part in _SPARSE_PARTS}
    return arrays


def load_parameters(model: LabelModel, arrays: Arrays) -> None:
    """Those that do not depend on who the annotators are."""
    for key, name in _KEYS.items():
        if hasattr(model, name) and key in arrays:
            setattr(model, name, arrays[key] if arrays[key].ndim else arrays[key].item())


def load_model(model: LabelModel, arrays: Arrays) -> None:
    load_parameters(model, arrays)
    if isinstance(model, People):
        parts = tuple(arrays[f"seen.{part}"] for part in _SPARSE_PARTS)
        model.learn(scipy.sparse.csr_array(parts, shape=model.seen.shape))
