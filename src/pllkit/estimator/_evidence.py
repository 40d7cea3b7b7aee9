"""Models of how likely a row's candidates, or its votes, are under each true label.

Each has a flat vector of parameters, which is 0 at the prior's mode and is fitted along with the blend.
"""

import copy
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize, softplus

from pllkit.metrics import estimate_noise

_USUAL_LOGIT = -3.0  # of the missing rate


class Evidence(Protocol):
    num_parameters: int
    shares: Tensor
    """A first guess at each row's label, ``[N, K]``."""

    def reconsider(self, log_probs: Tensor, log_likelihood: Tensor) -> Tensor:
        """Adapt the prior to the held-out predictions so far. Return parameters that trust the annotations less."""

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

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.shares = normalize(mask.float(), p=1)
        self.num_parameters = 1 + mask.shape[1]
        self.surest_misses = self.information = 0.0
        sets, self.set_of_row, counts = torch.unique(mask, dim=0, return_inverse=True, return_counts=True)
        self.inside, self.set_shares = sets.float(), counts.float() / len(mask)
        self.outside = normalize(~sets * self.shares.mean(0), p=1)

    def reconsider(self, log_probs: Tensor, log_likelihood: Tensor) -> Tensor:
        self.surest_misses = estimate_noise((3 * log_probs).softmax(1), self.mask).missing_rate
        self.information = max(0.0, float((log_probs + log_likelihood).logsumexp(1).sum()))  # nats, over all rows
        start = torch.zeros(self.num_parameters, dtype=torch.float32)
        start[0] = start.new_tensor(self.surest_misses).logit(0.01) - _USUAL_LOGIT
        return start

    def penalty(self, parameters: Tensor) -> Tensor:
        # The likelihood is often nearly flat in the missing rate. Where the features tell little, trust the sets.
        # Where they tell much, the surest predictions are right, so the rate is how often those miss the set.
        rate = torch.sigmoid(parameters[0] + _USUAL_LOGIT)
        bump = min(8.0, 0.02 * self.information) - ((rate - self.surest_misses) / 0.03).square() / 2
        log_prior = softplus(bump) - (5 + 300 / (5 + self.information)) * rate
        return 0.1 * parameters[0].square() + 3 * parameters[1:].square().sum() - log_prior

    def take(self, rows: Tensor) -> "SetEvidence":
        part = copy.copy(self)
        used, part.set_of_row, counts = torch.unique(self.set_of_row[rows], return_inverse=True, return_counts=True)
        part.inside, part.outside, part.set_shares = self.inside[used], self.outside[used], counts.float() / len(rows)
        return part

    def __call__(self, parameters: Tensor) -> Tensor:
        inside = normalize(self.inside * parameters[1:].exp(), p=1)
        given_set = normalize(inside.lerp(self.outside, torch.sigmoid(parameters[0] + _USUAL_LOGIT)), p=1) + 1e-20
        return torch.log(given_set / (self.set_shares @ given_set))[self.set_of_row]


class VoteEvidence:
    """Votes are Dirichlet-multinomial around the true label, on a row that is either easy or hard.

    Each of the two kinds has one accuracy for all classes, and each class has its own spread of wrong votes. Were a
    class free to have its own accuracy, it would become the class of all hard rows. The concentration is learnt too:
    where voters err together, ten equal votes count for less than ten independent ones.
    """

    def __init__(self, counts: Tensor) -> None:
        self.counts = counts
        self.shares = normalize(counts + 1e-3, p=1)
        self.num_parameters = 4 + counts.shape[1] ** 2
        self.rows, self.voted = counts.nonzero(as_tuple=True)

    def reconsider(self, log_probs: Tensor, log_likelihood: Tensor) -> Tensor:
        return torch.tensor([-1.0, -1.0] + [0.0] * (self.num_parameters - 2), dtype=torch.float32)

    def penalty(self, parameters: Tensor) -> Tensor:
        return 0.5 * parameters[:4].square().sum() + parameters[4:].square().sum()

    def take(self, rows: Tensor) -> "VoteEvidence":
        return VoteEvidence(self.counts[rows])

    def __call__(self, parameters: Tensor) -> Tensor:
        width = self.counts.shape[1]
        skills, hard, spread, confusions = parameters.split_with_sizes([2, 1, 1, width**2])
        right = torch.eye(width, dtype=torch.float32)
        wrong = (confusions.view(width, width) - 1e4 * right).softmax(1)
        skills = torch.sigmoid(skills + skills.new_tensor([1.0, -1.0]))[:, None, None]
        accuracy = 1 / width + (1 - 1 / width) * skills  # no worse than chance
        concentration = 8 * spread.exp()
        alpha = concentration * wrong.lerp(right, accuracy) + 1e-6  # [kind, true label, vote]
        of_voted = alpha.permute(2, 0, 1)[self.voted]
        terms = (of_voted + self.counts[self.rows, self.voted, None, None]).lgamma() - of_voted.lgamma()
        by_kind = terms.new_zeros(len(self.counts), 2, width).index_add(0, self.rows, terms)
        norm = (concentration + self.counts.sum(1, keepdim=True)).lgamma() - concentration.lgamma()
        return (by_kind + logsigmoid(torch.stack([-hard, hard]))).logsumexp(1) - norm
