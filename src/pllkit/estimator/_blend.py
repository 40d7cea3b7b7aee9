"""Weighs several models by how well their held-out predictions explain the candidates."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.optimize
import torch
from numpy.typing import NDArray
from torch import Tensor

from pllkit.estimator._evidence import Evidence

_FITTED_ROWS, _FITTED_CELLS = 2000, 200_000  # whichever is more; the few parameters need no larger sample


def pool(scores: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Join the log-probabilities ``[M, N, K]`` of ``M`` models into one table of them, ``[N, K]``."""
    return torch.log_softmax(torch.tensordot(weights.to(scores), scores, 1) + bias.to(scores), -1)


def posterior(logits: Tensor, log_likelihood: Tensor) -> Tensor:
    """Bayes' rule. The floor keeps out subnormal numbers, which make matrix products many times slower."""
    return (logits + log_likelihood).log_softmax(-1).clamp(min=-30).exp()


class Blend:
    """One non-negative weight a model and one bias a class, fitted together with the evidence's parameters.

    Attributes:
        log_probs: The blend's held-out prediction for each row, from the features alone.
        log_likelihood: The evidence of each row's candidates.
    """

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        self.evidence = evidence
        num_rows, self.num_classes = evidence.shares.shape
        self.rows = torch.as_tensor(rng.permutation(num_rows)[: max(_FITTED_ROWS, _FITTED_CELLS // self.num_classes)])
        self.parameters = torch.zeros(self.num_classes + evidence.num_parameters, dtype=torch.float32)
        self.weights: dict[str, float] = {}
        self.log_shares = (evidence.shares.mean(0) + 1e-6).log()

    @property
    def posterior(self) -> Tensor:
        """The belief about each row's label, from its held-out prediction and its candidates."""
        return posterior(self.log_probs, self.log_likelihood)

    def fit(self, held_out: dict[str, Tensor], *, quick: bool = False) -> None:
        """Raise the likelihood of the candidates, going on from the last call."""
        scores = torch.stack(list(held_out.values()))
        newcomer = 0.1 if self.weights else 1 / len(scores)
        weights = scores.new_tensor([self.weights.get(name, newcomer) for name in held_out])
        best = self._descend(scores, torch.cat([weights, self.parameters]), 8 if quick else 20)
        self._adopt(held_out, scores, best[1])
        if not quick:
            # Vague predictions with sound sets, and sharp ones with unsound sets, are two separate optima.
            doubting = self.evidence.reconsider(self.log_probs, self.log_likelihood)
            sharp = torch.cat([2 * best[1][: len(scores)], torch.zeros_like(self.bias), doubting])
            tries = self._descend(scores, best[1], 10), self._descend(scores, sharp, 30)
            self._adopt(held_out, scores, min(tries, key=lambda found: found[0])[1])

    def _split(self, scores: Tensor, point: Tensor) -> tuple[Tensor, ...]:
        return point.split_with_sizes([len(scores), self.num_classes, self.evidence.num_parameters])

    def _descend(self, scores: Tensor, start: Tensor, max_steps: int) -> tuple[float, Tensor]:
        """Return the loss and the point that L-BFGS reaches."""
        evidence, sample = self.evidence.take(self.rows), scores[:, self.rows] - scores.mean(1, keepdim=True)
        units = torch.cat([1 / (sample.std(-1).mean(-1) + 0.1), torch.full_like(self.parameters, 2.0)])

        def objective(values: NDArray[Any]) -> tuple[float, NDArray[Any]]:
            scaled = torch.tensor(values, dtype=torch.float32, requires_grad=True)
            weights, bias, rest = self._split(scores, scaled * units)
            fit = (pool(sample, weights, self.log_shares + bias) + evidence(rest)).logsumexp(1).sum()
            prior = evidence.penalty(rest) + 0.1 * bias.square().sum() + 0.05 * weights.square().sum()
            loss = (prior - fit) / len(self.rows)
            return loss.item(), torch.autograd.grad(loss, scaled)[0].double().numpy()

        bounds = [(0.0, math.inf)] * len(scores) + [(-3.5, 3.5)] * len(self.parameters)
        first, options = (start / units).double().numpy(), {"maxiter": max_steps}
        found = scipy.optimize.minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return found.fun, torch.tensor(found.x, dtype=torch.float32) * units

    def _adopt(self, names: Iterable[str], scores: Tensor, point: Tensor) -> None:
        weights, bias, rest = self._split(scores, point)
        self.weights = dict(zip(names, weights.tolist(), strict=True))
        self.parameters = point[len(scores) :]
        self.bias: Tensor = self.log_shares + bias - weights @ scores.mean(1)
        self.log_probs: Tensor = pool(scores, weights, self.bias)
        self.log_likelihood: Tensor = self.evidence(rest)
