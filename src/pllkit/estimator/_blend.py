"""Weighs several models by how well their held-out predictions explain the candidates."""

from typing import Any

import numpy as np
import scipy.optimize
import torch
from numpy.typing import NDArray
from torch import Tensor

from pllkit.estimator._evidence import Evidence

_FITTED_CELLS = 200_000  # rows x classes; the few parameters need no more
_BOUND = 7.0


def pool(scores: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Join the log-probabilities ``[M, N, K]`` of ``M`` models into one table of them, ``[N, K]``."""
    return (torch.tensordot(weights.to(scores), scores, 1) + bias.to(scores)).log_softmax(-1)


class Blend:
    """One non-negative weight a model and one bias a class, fitted together with the evidence's parameters.

    Attributes:
        log_probs: The blend's held-out prediction for each row, from the features alone.
        log_likelihood: The evidence of each row's candidates.
        posterior: The belief about each row's label, from both.
    """

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        self.evidence = evidence
        num_rows, self.num_classes = evidence.shares.shape
        self.rows = torch.as_tensor(rng.permutation(num_rows)[: max(2000, _FITTED_CELLS // self.num_classes)])
        self.sample = evidence.take(self.rows)
        self.parameters = torch.zeros(self.num_classes + evidence.num_parameters, dtype=torch.float32)
        self.weights: dict[str, float] = {}
        self.posterior = evidence.shares

    def fit(self, held_out: dict[str, Tensor], max_steps: int = 30) -> None:
        """Raise the likelihood of the candidates, going on from the last call."""
        scores = torch.stack(list(held_out.values()))
        centres = scores.mean(1)
        sample = scores[:, self.rows] - centres[:, None]
        base = (self.evidence.shares.mean(0) + 1e-6).log()
        sizes = [len(scores), self.num_classes, self.evidence.num_parameters]
        units = torch.cat([1 / (sample.std(-1).mean(-1) + 0.1), torch.full_like(self.parameters, 2.0)])  # for L-BFGS

        def objective(point: NDArray[Any]) -> tuple[float, NDArray[Any]]:
            scaled = torch.tensor(point, dtype=torch.float32, requires_grad=True)
            weights, bias, rest = (scaled * units).split(sizes)
            fit = (pool(sample, weights, base + bias) + self.sample(rest)).logsumexp(1).sum()
            prior = self.sample.penalty(rest) + 0.1 * bias.square().sum() + 0.05 * weights.square().sum()
            loss = (prior - fit) / len(self.rows)
            return loss.item(), torch.autograd.grad(loss, scaled)[0].double().numpy()

        newcomer = 0.1 if self.weights else 1 / len(scores)
        start = np.r_[[self.weights.get(name, newcomer) for name in held_out], self.parameters.numpy()]
        upper = np.r_[np.full(len(scores), np.inf), np.full(len(self.parameters), _BOUND)] / units.numpy()
        bounds = scipy.optimize.Bounds(np.where(np.isinf(upper), 0, -upper), upper)
        best = scipy.optimize.minimize(
            objective, start / units.numpy(), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": max_steps}
        )
        weights, bias, rest = (torch.tensor(best.x, dtype=torch.float32) * units).split(sizes)
        self.weights = dict(zip(held_out, weights.tolist(), strict=True))
        self.parameters = torch.cat([bias, rest])
        self.bias = base + bias - weights @ centres
        self.log_probs = pool(scores, weights, self.bias)
        self.log_likelihood = self.evidence(rest)
        self.posterior = (self.log_probs + self.log_likelihood).log_softmax(1).clamp(min=-30).exp()
