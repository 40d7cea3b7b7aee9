"""How likely a row's counts of votes are under each true label, where voters have no names."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

from pllkit.estimator._evidence import Evidence, Table, dense

_MOST_CONFUSED_CLASSES = 100  # with more, there are too many pairs of classes to learn


class CountEvidence(Evidence):
    """Votes are Dirichlet-multinomial around the true label, on a row that is either easy or hard.

    Each of the two kinds has one accuracy for all classes, and each class has its own spread of wrong votes. Were a
    class free to have its own accuracy, it would become the class of all hard rows. The concentration is learnt too:
    where voters err together, ten equal votes count for less than ten independent ones.
    """

    def __init__(self, counts: Any) -> None:
        self.counts, self.shape, self.reveals_misses = counts, counts.shape, counts.sum() >= 2 * counts.shape[0]
        self.num_parameters = 4 + self.shape[1] ** 2 * (self.shape[1] <= _MOST_CONFUSED_CLASSES)

    def guess(self, rows: Tensor) -> Tensor:
        return normalize(dense(self.counts, rows) + 1e-3, p=1)

    def reconsider(self, rows: Tensor, log_probs: Tensor, gain: float) -> Tensor:
        return torch.tensor([-1.0, -1.0] + [0.0] * (self.num_parameters - 2), dtype=torch.float32)

    def penalty(self, parameters: Tensor) -> Tensor:
        return 0.5 * parameters[:4].square().sum() + parameters[4:].square().sum()

    def given(self, parameters: Tensor) -> Table:
        return lambda rows: self.sample(rows)(parameters)

    def sample(self, rows: Tensor) -> Callable[[Tensor], Tensor]:
        counts, width = dense(self.counts, rows), self.shape[1]
        row, voted = counts.nonzero(as_tuple=True)
        right = torch.eye(width, dtype=torch.float32)

        def table(parameters: Tensor) -> Tensor:
            skills, hard, spread = parameters[:4].split_with_sizes([2, 1, 1])
            confusions = parameters[4:].view(width, width) if len(parameters) > 4 else 0
            wrong = (confusions - 1e4 * right).softmax(1)
            skills = torch.sigmoid(skills + skills.new_tensor([1.0, -1.0]))[:, None, None]
            accuracy = 1 / width + (1 - 1 / width) * skills  # no worse than chance
            concentration = 8 * spread.exp()
            alpha = concentration * wrong.lerp(right, accuracy) + 1e-6  # [kind, true label, vote]
            of_voted = alpha.permute(2, 0, 1)[voted]
            terms = (of_voted + counts[row, voted, None, None]).lgamma() - of_voted.lgamma()
            by_kind = terms.new_zeros(len(counts), 2, width).index_add(0, row, terms)
            norm = (concentration + counts.sum(1, keepdim=True)).lgamma() - concentration.lgamma()
            return (by_kind + logsigmoid(torch.stack([-hard, hard]))).logsumexp(1) - norm

        return table
