"""The model of the annotations before any network has spoken, and its place in a checkpoint."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._storage import Arrays
from pllkit.candidates import Annotations, CandidateSet
from pllkit.labels import (
    Centres,
    Guesses,
    Ids,
    Job,
    Known,
    LabelModel,
    Neighbours,
    People,
    Plan,
    Sets,
    Table,
    as_guesses,
    impose,
    log,
    model_of,
    runs_of_rows,
    softmax,
    weigh_candidates,
)
from pllkit.updaters._space import VectorSpace

_FIRST_ROUNDS = 10
_FIRST_CELLS = 100_000_000  # in all those rounds together, so large data gets fewer
_FEW_SECOND_VOTES = 1 / 3  # of the rows; where fewer have two votes, the votes cannot judge each other


def first_models(
    annotations: Annotations | CandidateSet, known: Known, answers: Ids, features: NDArray[Any] | None
) -> tuple[LabelModel, LabelModel]:
    """Return the model of the annotations as they were given, and the one that the targets come from."""
    new_model = partial(model_of, annotations, np.ones(annotations.shape[1], bool), known)
    if known.source == "model" and features is not None:
        return _settle_guesses(new_model, annotations.shape, answers, features)
    source = new_model()
    model = source
    if _has_lone_votes(source):
        model = Sets(source.said, known)
    elif _are_bare_sets(source):
        source = model = Sets(weigh_candidates(source.said), known)
    _learn_alone(model, answers)
    if known.source == "model" and not isinstance(model, Guesses):
        return source, as_guesses(lambda rows: _belief_alone(model, rows), model)
    return source, model


def usual_logits(model: LabelModel) -> Table:
    """Of a row that nothing has predicted."""
    return log(softmax(log(model.shares) + model.lift))


def _belief_alone(model: LabelModel, rows: Ids) -> Table:
    return model.belief(rows, usual_logits(model), model.worth(rows) * model.log_likelihood(rows))


def _has_lone_votes(model: LabelModel) -> bool:
    """A vote that nobody contradicts would pass for certain. It is no surer than a bare label."""
    if not (isinstance(model, People) and model.known.source == "people" and model.known.scale is None):
        return False
    votes = np.diff(model.votes.table.indptr)
    return bool((votes > 1).sum() < _FEW_SECOND_VOTES * (votes > 0).sum())


def _are_bare_sets(model: LabelModel) -> bool:
    """Whether nothing ranks the candidates, and the user has told nothing of the classes."""
    is_told = model.known.shares is not None or model.known.otherwise is not None
    return isinstance(model, Sets) and not is_told and bool((model.said.data == 1).all())


def _learn_alone(model: LabelModel, answers: Ids) -> None:
    for done in range(int(np.clip(_FIRST_CELLS // (model.shape[0] * model.shape[1]), 1, _FIRST_ROUNDS))):
        usual = softmax(usual_logits(model))
        for rows in runs_of_rows(model.shape):
            belief = model.lesson(rows, usual, model.log_likelihood(rows)) if done else model.own(rows)
            model.observe(rows, impose(belief, answers[rows]))
        model.update()


def _settle_guesses(
    new_model: Callable[[], LabelModel], shape: tuple[int, int], answers: Ids, features: NDArray[Any]
) -> tuple[LabelModel, LabelModel]:
    """As for a file, by the clusters of the rows."""
    num_rows, num_classes = shape
    space = VectorSpace(features, num_classes)
    plan = Plan.for_learners(np.arange(num_rows), num_classes, features.shape[1], len(space.sample) < num_rows, 0)
    learners = {"centres": Centres(space, plan), "neighbours": Neighbours(space, plan)}
    end = Job(new_model, plan, space, learners).fit(answers)
    return end.model, as_guesses(end.belief.__getitem__, end.model, everywhere=True)


def state_of(model: LabelModel) -> Arrays:
    arrays = {name: np.asarray(getattr(model, name)) for name in model.learnt}
    if isinstance(model, People):
        arrays |= {f"seen.{part}": getattr(model.seen, part) for part in ("data", "indices", "indptr")}
    return arrays


def load_model(model: LabelModel, arrays: Arrays) -> None:
    for name in model.learnt:
        setattr(model, name, arrays[name] if arrays[name].ndim else arrays[name].item())
    if isinstance(model, People):
        parts = tuple(arrays[f"seen.{part}"] for part in ("data", "indices", "indptr"))
        model.learn(scipy.sparse.csr_array(parts, shape=model.seen.shape))
