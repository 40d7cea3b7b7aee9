"""Renews the soft labels from a model of the annotations, a network's predictions and the rows' vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._storage import Arrays
from pllkit.candidates import Annotations, CandidateSet
from pllkit.labels import Guesses, Ids, Known, Sets, Table, impose, runs_of_rows, shares_of, softmax
from pllkit.updaters._balance import class_offsets
from pllkit.updaters._forecast import Forecast, Predictions
from pllkit.updaters._ridge import Ridge
from pllkit.updaters._soft import SoftTable
from pllkit.updaters._start import first_models, load_model, state_of, usual_logits
from pllkit.updaters._vectors import RowVectors

_GUESS_SHARPNESS = 4  # a network learns a model's doubts as readily as its guesses, and gains nothing by them
_SAMPLE_CELLS = 8_000_000  # rows x classes, on which the few numbers of each class are fitted
_FIRMNESS = 2.0  # with which the targets keep to given shares; a firmer hold would enforce a rough guess


class Teacher:
    """Holds all that a :class:`LabelUpdater` learns, and works on it a block of rows at a time.

    Args:
        answers: The checked label of each row, or -1.

    Attributes:
        source: The model of the annotations as they were given.
        model: The same, or the sets or guesses that stand in for it.
        labelled: Whether anything was said of each row's label, by its annotations or by the user.
        encoded: Whether each row has an encoder's vector.
    """

    def __init__(
        self, annotations: Annotations | CandidateSet, known: Known, answers: Ids, features: NDArray[Any] | None
    ) -> None:
        num_rows, num_classes = annotations.shape
        self.answers = answers
        self.source, self.model = first_models(annotations, known, answers, features)
        is_told = known.otherwise is not None or known.shares is not None
        self.labelled = ~self.model.silent | (answers >= 0) | is_told
        self.encoded = np.full(num_rows, features is not None)
        self.beliefs = SoftTable(num_rows, num_classes)
        self.predictions = Predictions(num_rows, num_classes)
        self.vectors = RowVectors(num_rows)

        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(self.labelled))
        self.sample = np.sort(shuffled[: _SAMPLE_CELLS // num_classes + 1])
        for rows in runs_of_rows(annotations.shape):
            self._write(rows, self._belief(rows, usual_logits(self.model)))
        if features is not None and not isinstance(self.model, Guesses):
            self.vectors = RowVectors.of_encoder(features)
            self.renew()  # once: more rounds on the features alone would lock in the wrong one of two look-alikes

    @property
    def learns_vectors(self) -> bool:
        """Whether the network's vectors are of use. Beside a model's guesses they would only confirm those."""
        return not (isinstance(self.model, Guesses) or self.encoded.any())

    @property
    def speaks(self) -> NDArray[np.bool_]:
        """Whether each row has a target."""
        return np.asarray(self.labelled | self.encoded)

    def posterior(self) -> Callable[[Ids], Table]:
        """Return Bayes' rule for some rows, by which the annotators are judged."""
        if self.model is not self.source:
            return self.beliefs.read
        forecast = self._forecast()
        return lambda rows: self.model.posterior(rows, forecast.logits(rows))

    def _forecast(self) -> Forecast:
        teaching = np.flatnonzero(self.labelled & self.vectors.present)
        ridge = Ridge(self.vectors, self.beliefs, teaching) if len(teaching) > 1 else None
        # Where only the features speak for a row, the network has nothing to add but its own first guess.
        heard = self.predictions.present & (self.labelled | ~self.encoded)
        return Forecast(self.model, self.predictions, self.beliefs, ridge, self.sample, heard)

    def renew(self) -> None:
        """One round of expectation-maximisation, from each row's last prediction."""
        model = self.model
        if isinstance(model, Guesses) or not len(self.sample):
            return
        forecast = self._forecast()
        offsets = np.zeros(model.shape[1], np.float32)
        if isinstance(model, Sets):
            model.learn_slip(self.sample, softmax(forecast.of_sample))
        if model.known.shares is not None:
            evidence = model.worth(self.sample) * model.log_likelihood(self.sample)
            offsets = class_offsets(forecast.of_sample + evidence, model.known.shares, _FIRMNESS)
        for rows in runs_of_rows(model.shape):
            logits = forecast.logits(rows) + offsets
            self._teach_model(rows, logits)
            self._write(rows, self._belief(rows, logits))
        model.update()

    def _teach_model(self, rows: Ids, logits: Table) -> None:
        lesson = self.model.lesson(rows, softmax(logits), self.model.log_likelihood(rows))
        self.model.observe(rows, impose(lesson, self.answers[rows]))

    def _belief(self, rows: Ids, logits: Table) -> Table:
        if isinstance(self.model, Guesses):
            return shares_of(self.model.own(rows) ** _GUESS_SHARPNESS)
        return self.model.belief(rows, logits, self.model.worth(rows) * self.model.log_likelihood(rows))

    def _write(self, rows: Ids, belief: Table) -> None:
        self.beliefs.write(rows, *self.beliefs.pack(impose(belief, self.answers[rows])))

    def go_on_from(self, earlier: "Teacher") -> None:
        """Take over what was learnt on the first of the rows."""
        count = len(earlier.answers)
        # A model's guesses learn nothing in the loop. They were just settled anew, unless their features are lacking.
        keeps_beliefs = not isinstance(self.model, Guesses) or (earlier.encoded.any() and not self.encoded.any())
        self.predictions.present[:count] = earlier.predictions.present
        if not self.encoded.any():
            self.vectors.load(earlier.vectors.state())
            self.encoded[:count] = earlier.encoded
        for rows in runs_of_rows(earlier.beliefs.shape):
            self.predictions.write(rows, *self.predictions.pack(earlier.predictions.read(rows)))
            if keeps_beliefs:
                self._write(rows, earlier.beliefs.read(rows))
        for rows in runs_of_rows(self.model.shape):  # the annotators may be new, so their skills are counted again
            self.model.observe(rows, self.beliefs.read(rows))
        self.model.update()
        for name in set(self.model.learnt) & set(earlier.model.learnt):
            setattr(self.model, name, getattr(earlier.model, name))

    def _tables(self) -> Arrays:
        tables = {"beliefs": self.beliefs, "predictions": self.predictions}
        arrays = {f"{name}.{part}": array for name, table in tables.items() for part, array in table.arrays.items()}
        return arrays | {"predicted": self.predictions.present, "encoded": self.encoded}

    def state(self) -> Arrays:
        return self._tables() | self.vectors.state() | state_of(self.model)

    def load(self, arrays: Arrays) -> None:
        for name, array in self._tables().items():
            array[:] = arrays[name]
        self.vectors.load(arrays)
        load_model(self.model, arrays)
