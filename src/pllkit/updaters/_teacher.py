"""A model of the annotations that learns from a network's predictions for the rows that it trains on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._storage import Arrays
from pllkit.labels import (
    Centres,
    Guesses,
    Ids,
    Job,
    LabelModel,
    Neighbours,
    People,
    Plan,
    Table,
    as_guesses,
    impose,
    log,
    runs_of_rows,
    shares_of,
    softmax,
)
from pllkit.updaters._vectors import VectorSpace

_SHARPNESS = 1.5  # of a prediction, which is an epoch old and was made under dropout or augmentation
_GUESS_SHARPNESS = 4  # a network learns a model's doubts as readily as its guesses, and gains nothing by them
_FIRST_ROUNDS, _FIRST_CELLS = 10, 100_000_000  # on the annotations alone; large data gets fewer


class Teacher:
    """It works a block of rows at a time, so without features it keeps no table of rows by classes.

    Attributes:
        source: The model of the annotations as they were given.
        model: The same or, if a model made them, the guesses that were settled from them.
        speaks: Whether anything is known of each row's label.
    """

    def __init__(self, new_model: Callable[[], LabelModel], features: Any, answers: Ids) -> None:
        self.source = self.model = model = new_model()
        told = features is not None or model.known.otherwise is not None or model.known.shares is not None
        self.speaks = ~model.silent | told
        if features is None:
            self._start_alone(answers)
        else:
            self._start_as_for_a_file(new_model, VectorSpace(features, model.shape), answers)

    def _start_alone(self, answers: Ids) -> None:
        model = self.model
        for done in range(int(np.clip(_FIRST_CELLS // (model.shape[0] * model.shape[1]), 1, _FIRST_ROUNDS))):
            for rows in runs_of_rows(model.shape):
                belief = model.lesson(rows, self._usual(), model.log_likelihood(rows)) if done else model.own(rows)
                model.observe(rows, impose(belief, answers[rows]))
            model.update()
        if model.known.source == "model" and not isinstance(model, Guesses):
            self.model = as_guesses(lambda rows: self.belief(rows, log(self._usual())), model)

    def _start_as_for_a_file(self, new_model: Callable[[], LabelModel], space: VectorSpace, answers: Ids) -> None:
        (num_rows, num_features), width = space.points.shape, self.model.shape[1]
        plan = Plan.for_learners(np.arange(num_rows), width, num_features, len(space.sample) < num_rows, 0)
        learners = {"centres": Centres(space, plan), "neighbours": Neighbours(space, plan)}
        end = Job(new_model, plan, space, learners).fit(answers)
        self.source = self.model = model = end.model
        if model.known.source == "model":
            self.model = as_guesses(end.belief.__getitem__, model, everywhere=True)
        else:  # these predictions are held out, as the network's are not, so they go on counting beside those
            model.mends = log(end.held_out) - log(end.held_out.mean(0)) + (0 if model.mends is None else model.mends)

    def _usual(self) -> Table:
        return softmax(log(self.model.shares) + self.model.lift)

    def logits(self, predictions: Table, predicted: NDArray[np.bool_]) -> Table:
        """A row that has no prediction yet gets the shares of the classes."""
        logits = np.where(predicted[:, None], _SHARPNESS * log(predictions), log(self.model.shares))
        return np.asarray(logits + self.model.lift)

    def observe(self, rows: Ids, predictions: Table, predicted: NDArray[np.bool_], answers: Ids) -> None:
        """Let the model note some rows for its next update."""
        model = self.model
        lesson = model.lesson(rows, softmax(self.logits(predictions, predicted)), model.log_likelihood(rows))
        model.observe(rows, impose(lesson, answers), np.where(predicted[:, None], predictions, model.shares))

    def belief(self, rows: Ids, logits: Table) -> Table:
        if isinstance(self.model, Guesses):
            return shares_of(self.model.own(rows) ** _GUESS_SHARPNESS)
        return self.model.belief(rows, logits, self.model.worth(rows) * self.model.log_likelihood(rows))

    def state(self) -> Arrays:
        arrays = {name: np.asarray(getattr(self.model, name)) for name in self.model.learnt}
        if isinstance(self.model, People):
            arrays |= {f"seen.{part}": getattr(self.model.seen, part) for part in ("data", "indices", "indptr")}
        return arrays

    def load(self, arrays: Arrays) -> None:
        for name in self.model.learnt:
            setattr(self.model, name, arrays[name] if arrays[name].ndim else arrays[name].item())
        if isinstance(self.model, People):
            parts = tuple(arrays[f"seen.{part}"] for part in ("data", "indices", "indptr"))
            self.model.learn(scipy.sparse.csr_array(parts, shape=self.model.seen.shape))
