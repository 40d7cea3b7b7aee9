"""Renews the soft labels from a model of the annotations, a network's predictions and the rows' vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._storage import Arrays
from pllkit.labels import (
    SHARES_FIRMNESS,
    WIDEST,
    Given,
    Ids,
    Job,
    People,
    Plan,
    Sets,
    Table,
    clamp_checked,
    e_step,
    err_at_random,
    least_slip,
    log,
    put_first,
    runs_of_rows,
    sample_of,
    shares_of,
    softmax,
)
from pllkit.updaters._balance import class_offsets
from pllkit.updaters._forecast import Forecast, Predictions
from pllkit.updaters._soft import SoftTable
from pllkit.updaters._start import first_model, load_model, load_parameters, state_of
from pllkit.updaters._vectors import RowVectors, narrowed

_SUGGESTION_SHARPNESS = 4  # a network learns the clusters' doubts as readily as their labels, and gains nothing by them
_EVIDENCE_NATS = 5.0  # more than for a file, since the test is repeated at every step
_LEAST_SLIP = 1e-3
_JUDGED_CELLS = 2_000_000  # rows x classes, which are enough to tell a weak network
_SAMPLE_CELLS = 8_000_000  # rows x classes, on which the few numbers of each class are fitted


class Teacher:
    """Holds all that a :class:`LabelUpdater` learns, and works on it a block of rows at a time.

    Args:
        answers: The checked label of each row, or -1.
        accept: Take the suggestions without answers.

    Attributes:
        labelled: Whether anything was said of each row's label, by its annotations or by the user.
        encoded: Whether each row has an encoder's vector.
        may_overrule: Whether there has been evidence against the labels on which the annotations agree.
        is_final: Whether suggestions were accepted. A network would only confirm those, so the steps change nothing.
    """

    def __init__(self, given: Given, answers: Ids, features: NDArray[Any] | None, accept: bool) -> None:
        num_rows, num_classes = given.shape
        self.given = given
        self.answers = answers
        self.model = first_model(given, answers)
        is_told = given.known.otherwise is not None or given.known.shares is not None
        self.labelled = ~self.model.silent | (answers >= 0) | is_told
        self.encoded = np.full(num_rows, features is not None)
        self.may_overrule = accept
        self.is_final = False
        self.beliefs = SoftTable(num_rows, num_classes)
        self.predictions = Predictions(num_rows, num_classes)
        self.vectors = RowVectors(num_rows)

        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(self.labelled))
        self.sample = np.sort(shuffled[: _SAMPLE_CELLS // num_classes + 1])
        for rows in runs_of_rows(given.shape):
            evidence = self.model.evidence_weight(rows) * self.model.log_likelihood(rows)
            self._write(rows, self.model.belief(rows, self.model.prior_logits, evidence))
        if features is not None:
            self.vectors = RowVectors.of_encoder(features)
        if features is not None and not (self.beliefs.is_dense or accept):
            self.renew(is_first=True)  # the default model's dense tables would not fit
        elif features is not None or (accept and given.are_rules):
            self._start_as_for_a_file(features, accept)

    def _start_as_for_a_file(self, features: NDArray[Any] | None, accept: bool) -> None:
        job = Job(self.given, Plan.of(self.given.shape))
        if features is not None and len(features) > 1:
            job = Job.with_features(self.given, narrowed(features, WIDEST), np.arange(len(features)), seed=0)
        job.look_alike_rounds = 1  # the steps are the further rounds, and could not undo what those had merged
        estimate, verdict, _ = job.contest(self.answers, self.answers >= 0, accept)
        accepted = verdict.status == "accepted"
        if accepted or (self.answers >= 0).any():
            estimate = job.fit(self.answers, accepted)
        self.may_overrule = accepted or job.errs_at_random
        self.is_final = accepted and job.has_proposal
        for rows in runs_of_rows(self.given.shape):
            belief = estimate.belief[rows]
            if self.given.is_single and not self.may_overrule:  # a network that learnt their doubt would confirm it
                belief = clamp_checked(belief, np.where(self.given.agreed[rows] >= 0, belief.argmax(1), -1))
            if self.is_final:
                belief = shares_of(belief**_SUGGESTION_SHARPNESS)
            self._write(rows, belief)
        self._recount()

    def _recount(self) -> None:
        """An M step on the beliefs as they are."""
        for rows in runs_of_rows(self.model.shape):
            self.model.accumulate(rows, self.beliefs.read(rows))
        self.model.m_step()

    @property
    def learns_vectors(self) -> bool:
        """Whether the network's vectors are of use."""
        return not (self.is_final or self.encoded.any())

    @property
    def speaks(self) -> NDArray[np.bool_]:
        """Whether each row has a target."""
        return np.asarray(self.labelled | self.encoded)

    def posterior(self) -> Callable[[Ids], Table]:
        """Return the belief about some rows by which the annotators are judged: for a crowd, Bayes' rule alone."""
        if self.is_final or not isinstance(self.model, People):
            return self.beliefs.read
        forecast = self._forecast()
        return lambda rows: softmax(forecast.logits(rows) + self.model.log_likelihood(rows))

    def _forecast(self, competence: float = 1.0) -> Forecast:
        teaching = np.flatnonzero(self.labelled & self.vectors.present)
        ridge = None
        if len(teaching) > 1:
            ridge = self.vectors.ridge(self.beliefs, teaching)
        # Where only the features speak for a row, the network has nothing to add but its own first guess.
        heard = self.predictions.present & (self.labelled | ~self.encoded)
        return Forecast(self.model, self.predictions, self.beliefs, ridge, self.sample, heard, competence)

    def _competence(self) -> float:
        """From 0 to 1: whether the network may be right on most rows. Only sets are weak enough to be drowned by it."""
        if not isinstance(self.model, Sets):
            return 1.0
        rows = sample_of(self.sample[self.predictions.present[self.sample]], self.model.shape[1], _JUDGED_CELLS)
        if not len(rows):
            return 1.0
        logits = log(self.predictions.read(rows))
        logits += class_offsets(logits, self.beliefs.read(rows).mean(0))  # class weights are no fault of the network
        return self.model.competence(rows, softmax(logits))

    def renew(self, is_first: bool) -> None:
        """One round of expectation-maximisation, from each row's last prediction.

        The first round's predictions are not judged, since most of them date from before the network had learnt.
        """
        model = self.model
        if self.is_final or not len(self.sample):
            return
        competence = 1.0 if is_first else self._competence()
        forecast = self._forecast(competence)
        self._weigh_the_evidence(forecast.of_sample, competence)
        offsets = np.zeros(model.shape[1], np.float32)
        if model.known.shares is not None:
            evidence = model.evidence_weight(self.sample) * model.log_likelihood(self.sample)
            offsets = class_offsets(forecast.of_sample + evidence, model.known.shares, SHARES_FIRMNESS)
        for rows in runs_of_rows(model.shape):
            logits = forecast.logits(rows)
            logits += offsets
            evidence = e_step(model, rows, logits, self.answers)
            self._write(rows, model.belief(rows, logits, evidence))
        model.m_step()

    def _weigh_the_evidence(self, logits: Table, competence: float) -> None:
        """Learn from the sample's ``logits`` how far the annotations may be wrong."""
        labels = self.given.agreed[self.sample]
        agreed = labels >= 0
        if not self.may_overrule:  # once seen it stands, since it fades as the network memorises the labels
            self.may_overrule = err_at_random(logits[agreed], labels[agreed], _EVIDENCE_NATS)
        if isinstance(self.model, Sets):
            self.model.learn_from_network(self.sample, softmax(logits), competence)
        if isinstance(self.model, Sets) and self.given.is_single and agreed.any():
            shown = least_slip(logits[agreed], labels[agreed], _EVIDENCE_NATS)
            self.model.slip = min(self.model.slip, max(shown, _LEAST_SLIP))

    def _write(self, rows: Ids, belief: Table) -> None:
        if not self.may_overrule:
            put_first(belief, self.given.agreed[rows])
        self.beliefs.write(rows, *self.beliefs.pack(clamp_checked(belief, self.answers[rows])))

    def go_on_from(self, earlier: "Teacher") -> None:
        """Take over what was learnt on the first of the rows."""
        count = len(earlier.answers)
        self.predictions.present[:count] = earlier.predictions.present
        self.may_overrule |= earlier.may_overrule
        keeps_beliefs = not self.is_final  # else all rows have just been settled anew
        if not self.encoded.any():
            self.vectors.load(earlier.vectors.state())
            self.encoded[:count] = earlier.encoded
            self.is_final |= earlier.is_final
        for rows in runs_of_rows(earlier.beliefs.shape):
            self.predictions.write(rows, *self.predictions.pack(earlier.predictions.read(rows)))
            if keeps_beliefs:
                self._write(rows, earlier.beliefs.read(rows))
        self._recount()  # the annotators may be new
        load_parameters(self.model, state_of(earlier.model))

    def _tables(self) -> Arrays:
        tables = {"beliefs": self.beliefs, "predictions": self.predictions}
        arrays = {f"{name}.{part}": array for name, table in tables.items() for part, array in table.arrays.items()}
        return arrays | {"predicted": self.predictions.present, "encoded": self.encoded}

    def state(self) -> Arrays:
        flags = {"may_overrule": np.array(self.may_overrule), "is_final": np.array(self.is_final)}
        return self._tables() | flags | self.vectors.state() | state_of(self.model)

    def load(self, arrays: Arrays) -> None:
        for name, array in self._tables().items():
            array[:] = arrays[name]
        self.may_overrule = bool(arrays["may_overrule"])
        self.is_final = bool(arrays["is_final"])
        self.vectors.load(arrays)
        load_model(self.model, arrays)
