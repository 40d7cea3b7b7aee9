"""Models of how likely a row's candidates, or its votes, are under each true label.

Each has a flat vector of parameters, which is 0 at the prior's mode and is fitted along with the blend.
"""

from typing import Protocol

import torch
from torch import Tensor


class Evidence(Protocol):
    num_parameters: int
    shares: Tensor
    """A first guess at each row's label, ``[N, K]``."""

    def penalty(self, parameters: Tensor) -> Tensor:
        """The negative log-prior."""

    def take(self, rows: Tensor) -> "Evidence":
        """The same model for some of the rows."""

    def __call__(self, parameters: Tensor) -> Tensor:
        """Return ``log P(what was seen | label)`` up to a constant for each row, ``[N, K]``."""


class SetEvidence:
    """``P(S | y) = P(S) P(y | S) / P(y)``, with ``P(S)`` the frequency of the set in the data.

    ``P(y | S)`` leaves the missing rate to the labels outside the set, and shares the rest among the candidates
    by one learnt weight a class. The usual losses take every candidate to explain a set equally well. That is
    wrong where a frequent class is also a frequent false candidate, and it lets that class swallow the rare ones.
    """

    def __init__(self, mask: Tensor, frequency: Tensor | None = None) -> None:
        self.mask = mask
        self.shares = mask.float() / mask.sum(1, keepdim=True)
        self.frequency = self.shares.mean(0) if frequency is None else frequency
        self.num_parameters = 1 + mask.shape[1]
        sets, self.set_of_row, counts = mask.unique(dim=0, return_inverse=True, return_counts=True)
        self.inside, self.set_shares = sets.float(), counts.float() / len(mask)
        self.outside = torch.nn.functional.normalize(~sets * self.frequency, p=1)

    @staticmethod
    def _missing_rate(parameters: Tensor) -> Tensor:
        return torch.sigmoid(parameters[0] - 3)

    def penalty(self, parameters: Tensor) -> Tensor:
        # Where the features say little, any missing rate fits as well as any other: then trust the sets.
        distrust: Tensor = len(self.mask) ** 0.5 * self._missing_rate(parameters)
        return distrust + 0.25 * parameters[0].square() + 3 * parameters[1:].square().sum()

    def take(self, rows: Tensor) -> "SetEvidence":
        return SetEvidence(self.mask[rows], self.frequency)

    def __call__(self, parameters: Tensor) -> Tensor:
        missing_rate = self._missing_rate(parameters)
        inside = torch.nn.functional.normalize(self.inside * parameters[1:].exp(), p=1)
        given_set = torch.nn.functional.normalize((1 - missing_rate) * inside + missing_rate * self.outside, p=1)
        return (given_set / (self.set_shares @ given_set)).log()[self.set_of_row]


class VoteEvidence:
    """Votes are Dirichlet-multinomial around the true label's row of a confusion matrix.

    The matrix is drawn towards one accuracy for all classes. The concentration is learnt too: where voters err
    together on hard rows, ten equal votes count for less than ten independent ones.
    """

    def __init__(self, counts: Tensor) -> None:
        self.counts = counts
        self.shares = torch.nn.functional.normalize(counts + 1e-3, p=1)
        self.num_parameters = 2 + counts.shape[1] ** 2
        self.rows, self.voted = counts.nonzero(as_tuple=True)

    def penalty(self, parameters: Tensor) -> Tensor:
        return 0.25 * parameters[:2].square().sum() + parameters[2:].square().sum()

    def take(self, rows: Tensor) -> "VoteEvidence":
        return VoteEvidence(self.counts[rows])

    def __call__(self, parameters: Tensor) -> Tensor:
        width = self.counts.shape[1]
        lead = 2.5 * (parameters[0] / 2).exp() * torch.eye(width, dtype=torch.float32)
        concentration = 8 * parameters[1].exp()
        alpha = concentration * (lead + parameters[2:].view(width, width)).softmax(1) + 1e-6
        of_voted = alpha.T[self.voted]
        terms = (of_voted + self.counts[self.rows, self.voted, None]).lgamma() - of_voted.lgamma()
        norm = (concentration + self.counts.sum(1, keepdim=True)).lgamma() - concentration.lgamma()
        return torch.zeros_like(self.counts).index_add(0, self.rows, terms) - norm
