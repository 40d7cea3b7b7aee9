"""Weighs several models by how well their held-out predictions explain the annotations."""

import math
from collections.abc import Mapping
from typing import Any

import scipy.optimize
import torch
from numpy.typing import NDArray
from torch import Tensor

from pllkit.estimator._evidence import Evidence, Table

_FITTED_ROWS, _FITTED_CELLS = 500, 100_000  # whichever is more; the few parameters need no larger sample
_ROWS_PER_CLASS = 5  # a smaller sample cannot tell anything about one class
_BIAS_PENALTY, _WEIGHT_PENALTY = 0.1, 0.05  # in nats; they only keep a perfect fit finite
_BOUND = 3.5  # of every parameter but the weights, in units of 2
IMPOSSIBLE = -30.0
"""The lowest log-probability. It keeps out subnormal numbers, which make matrix products many times slower."""


def pool(scores: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Join the log-probabilities ``[M, N, K]`` of ``M`` models into one table of them, ``[N, K]``."""
    return torch.log_softmax(torch.tensordot(weights.to(scores), scores, 1) + bias.to(scores), -1)


def posterior(logits: Tensor, log_likelihood: Tensor | float = 0.0) -> Tensor:
    """Bayes' rule."""
    return (logits + log_likelihood).log_softmax(-1).clamp_(min=IMPOSSIBLE).exp_()


def impose(belief: Tensor, answers: Tensor) -> Tensor:
    """Make a belief ``[n, ..., K]`` certain, in place, in the rows whose answer ``[n]`` is not -1."""
    rows = (answers >= 0).nonzero()[:, 0]
    belief[rows] = 0.0
    belief[rows, ..., answers[rows]] = 1.0
    return belief


class Blend:
    """One non-negative weight a model and one bias a class, fitted together with the evidence's parameters.

    Args:
        evidence: The model of the annotations.
        answers: The checked labels that the weights may learn from, ``[N]``, with -1 in other rows.
        shuffled: The rows from whose start the sample is taken.

    Attributes:
        rows: The sample on which the blend is fitted.
        gain: How many nats of the sample's annotations the models explain, beyond what the shares of the classes do.
    """

    def __init__(self, evidence: Evidence, answers: Tensor, shuffled: Tensor) -> None:
        self.evidence = evidence
        self.num_classes = evidence.shape[1]
        size = max(_FITTED_ROWS, _FITTED_CELLS // self.num_classes)
        self.rows = shuffled[:size].sort().values
        possible = torch.ones(len(self.rows), self.num_classes, dtype=torch.float32)
        self.answered = impose(possible, answers[self.rows]).log().clamp(min=IMPOSSIBLE)
        self.parameters = torch.zeros(self.num_classes + evidence.num_parameters, dtype=torch.float32)
        self.weights: dict[str, float] = {}
        self.log_shares = self.bias = (evidence.mean_guess() + 1e-6).log()
        self.gain = 0.0

    def logits(self, scores: Mapping[str, Tensor]) -> Tensor:
        """Join the models' scores ``[..., K]``."""
        first = next(iter(scores.values()))
        total = self.bias.to(first).expand_as(first).clone()
        for name, table in scores.items():
            total.add_(table, alpha=self.weights[name])
        return total

    def log_likelihood(self) -> Table:
        """The evidence of the annotations, as it stands."""
        return self.evidence.given(self.parameters[self.num_classes :])

    def fit(self, held_out: Mapping[str, Tensor], *, quick: bool = False) -> None:
        """Raise the likelihood of the annotations, going on from the last call. The scores are those of ``rows``."""
        tables = [table.cpu() for table in held_out.values()]
        scores = torch.stack(tables) if tables else self.answered.new_zeros(0, *self.answered.shape)
        newcomer = 0.1 if self.weights else 1 / max(len(scores), 1)
        weights = scores.new_tensor([self.weights.get(name, newcomer) for name in held_out])
        search = _Search(self, scores)
        _, best = search.descend(torch.cat([weights, self.parameters]), 6 if quick else 20)
        log_probs, self.gain = search.explain(best)
        if not quick:
            # Vague predictions with sound sets, and sharp ones with unsound sets, are two separate optima.
            doubting = self.evidence.reconsider(self.rows, log_probs, self.gain)
            sharp = torch.cat([2 * best[: len(scores)], torch.zeros_like(self.bias), doubting])
            _, best = min(search.descend(best, 10), search.descend(sharp, 30), key=lambda found: found[0])
            _, self.gain = search.explain(best)
        weights, bias, _ = search.split(best)
        self.weights = dict(zip(held_out, weights.tolist(), strict=True))
        self.parameters = best[len(scores) :]
        self.bias = self.log_shares + bias - weights @ scores.mean(1)


class _Search:
    """The objective of one fit. A point holds the weights, the biases and the evidence's parameters."""

    def __init__(self, blend: Blend, scores: Tensor) -> None:
        self.blend, self.scores = blend, scores - scores.mean(1, keepdim=True)
        self.log_likelihood = blend.evidence.sample(blend.rows)
        spreads = self.scores.square().mean((1, 2)).sqrt()
        self.units = torch.cat([1 / (spreads + 0.1), torch.full_like(blend.parameters, 2.0)])
        free = _BOUND * (len(blend.rows) >= _ROWS_PER_CLASS * blend.num_classes or len(blend.rows) < _FITTED_ROWS)
        self.bounds = [(0.0, math.inf)] * len(scores) + [(-free, free)] * blend.num_classes
        self.bounds += [(-_BOUND, _BOUND)] * blend.evidence.num_parameters

    def split(self, point: Tensor) -> tuple[Tensor, ...]:
        return point.split_with_sizes([len(self.scores), self.blend.num_classes, self.blend.evidence.num_parameters])

    def _tables(self, point: Tensor) -> tuple[Tensor, Tensor]:
        weights, bias, rest = self.split(point)
        return pool(self.scores, weights, self.blend.log_shares + bias), self.log_likelihood(rest) + self.blend.answered

    def explain(self, point: Tensor) -> tuple[Tensor, float]:
        """Return the blend's log-probabilities, and their gain over the shares of the classes."""
        log_probs, log_likelihood = self._tables(point)
        return log_probs, float(gains(log_probs, log_likelihood).sum())

    def _objective(self, values: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        scaled = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        point = scaled * self.units
        (weights, bias, rest), (log_probs, log_likelihood) = self.split(point), self._tables(point)
        prior = _BIAS_PENALTY * bias.square().sum() + _WEIGHT_PENALTY * weights.square().sum()
        loss = prior + self.blend.evidence.penalty(rest) - (log_probs + log_likelihood).logsumexp(1).sum()
        loss = loss / len(log_probs)
        return loss.item(), torch.autograd.grad(loss, scaled)[0].double().numpy()

    def descend(self, start: Tensor, max_steps: int) -> tuple[float, Tensor]:
        """Return the loss and the point that L-BFGS reaches."""
        first, options = (start / self.units).double().numpy(), {"maxiter": max_steps, "ftol": 1e-6}
        found = scipy.optimize.minimize(
            self._objective, first, jac=True, method="L-BFGS-B", bounds=self.bounds, options=options
        )
        return found.fun, torch.tensor(found.x, dtype=torch.float32) * self.units


def gains(log_probs: Tensor, log_likelihood: Tensor) -> Tensor:
    """How many nats better each row's prediction explains its annotations than the mean prediction does, ``[n]``."""
    log_shares = log_probs.logsumexp(0) - math.log(len(log_probs))
    return (log_probs + log_likelihood).logsumexp(1) - (log_shares + log_likelihood).logsumexp(1)
