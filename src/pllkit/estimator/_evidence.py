"""How likely a row's candidates are under each true label."""

import copy
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus
from typing_extensions import Self

from pllkit._checks import row_blocks
from pllkit.functional._missing_rate import SUREST_SHARE
from pllkit.metrics import estimate_noise

Table = Callable[[Tensor], Tensor]
"""Gives the part ``[n, K]`` of a table for the numbers of some rows. The whole may be too large to keep."""

_USUAL_LOGIT = -3.0  # of the missing rate, which is then 5%
_RANKS = 6  # later ranks share the weight of the sixth
_RANK_STEP = 1.3  # before anything is learnt, a candidate is e^1.3 = 3.7 times as likely as the next

# The penalties are in nats, like the log-likelihood of all rows.
_MISSING_PENALTY = 0.1  # only keeps the logit finite
_CLASS_PENALTY = 3.0  # a deviation of 0.4: with more freedom the classes' weights explain the sets in place of features
_RANK_PENALTY = 0.5  # a deviation of 1, also for the weights of the gap and of the size
_BUMP_HEIGHT, _BUMP_PER_NAT = 8.0, 0.06  # the likelihood can still overrule it, and weak features earn little of it
_SURE = 3.0  # sharpens the predictions, since estimate_noise caps its rate by their confidence
_SUREST_ROWS, _MOST_SUREST = 70, 0.75  # in small data, fewer rows than this would give a rate that is mostly chance
_BUMP_WIDTH = 0.03  # the sampling error of the surest predictions' rate, on a few hundred of them
_RATE_COST = 5.0  # a mild preference for sets that hold the label
_BLIND_RATE_COST, _SOME_GAIN = 60.0, 5.0  # a strong one, until the features explain more than chance would


def blocks_of(num_rows: int, width: int) -> list[Tensor]:
    """The numbers of all rows, in blocks of about a million cells."""
    return [torch.arange(block.start, block.stop) for block in row_blocks(num_rows, width, 1 << 20)]


def dense(table: Any, rows: Tensor) -> Tensor:
    """Some rows of a sparse table."""
    return torch.from_numpy(table[rows.numpy()].toarray())


class Evidence:
    """A model of the annotations, given the true label.

    It has a flat vector of parameters, which is 0 at the prior's mode and is fitted along with the blend, or it
    learns from beliefs about the labels, or both.
    """

    shape: tuple[int, int]
    num_parameters = 0
    learns = False
    say_in_targets = 1.0
    """The weight of this evidence in the labels that the models of the features learn."""
    reveals_misses = False
    """Whether the annotations alone show how often they lack the true label, as votes that can disagree do."""

    def guess(self, rows: Tensor) -> Tensor:
        """A first guess at the labels of some rows, ``[n, K]``."""
        raise NotImplementedError

    def given(self, parameters: Tensor) -> Table:
        """Return ``log P(what was seen | label)``, up to a constant for each row."""
        raise NotImplementedError

    def sample(self, rows: Tensor) -> Callable[[Tensor], Tensor]:
        """The same for a few fixed rows, as a quick and differentiable function of the parameters."""
        return lambda parameters: self.given(parameters)(rows)

    def learn(self, belief: Tensor) -> None:
        """Learn from a belief about every row, ``[N, K]``."""

    def reconsider(self, rows: Tensor, log_probs: Tensor, gain: float) -> Tensor:
        """Adapt the prior to the held-out predictions for some rows, which explain ``gain`` nats of the annotations.

        Returns:
            Parameters that trust the annotations less.
        """
        return torch.zeros(self.num_parameters, dtype=torch.float32)

    def penalty(self, parameters: Tensor) -> Tensor:
        """The negative log-prior."""
        return parameters.square().sum()

    def fresh(self) -> Self:
        """A copy that learns apart from this one."""
        return copy.copy(self)

    def mean_guess(self) -> Tensor:
        return cast(Tensor, sum(self.guess(rows).sum(0) for rows in blocks_of(*self.shape))) / self.shape[0]


class SetEvidence(Evidence):
    """``P(S | y) = P(S) P(y | S) / P(y)``, with ``P(S)`` the frequency of the set in the data.

    ``P(y | S)`` leaves the missing rate to the labels outside the set, and shares the rest among the candidates, by
    one learnt weight for each class, one for each rank, and one for the distance from the best score. The usual losses
    take every candidate to explain a set equally well. That is wrong where a frequent class is also a frequent false
    candidate, and it lets that class swallow the rare ones. A large set is missed less often: where false candidates
    are random, the odds of a miss go with ``(K - |S|) / |S|``, and the power of that is learnt.

    Args:
        ranks: Sparse ``[N, K]``: each candidate's rank from 1, or 1 for all of a plain set. An empty row says nothing.
        gaps: Likewise, how far each candidate's score is below the best of its row, in units of the mean such gap.
    """

    def __init__(self, ranks: Any, gaps: Any = None) -> None:
        self.ranks, self.gaps, self.shape = ranks, gaps, ranks.shape
        self.ranked = bool(ranks.max() > 1)
        self.num_parameters = 3 + _RANKS + self.shape[1]
        sizes = torch.arange(self.shape[1] + 1, dtype=torch.float32)
        self.size_shares = torch.tensor(np.bincount(np.diff(ranks.indptr), minlength=len(sizes))) * (sizes > 0)
        self.size_shares = normalize(self.size_shares.float(), p=1, dim=0)
        odds = torch.log((self.shape[1] - sizes).clamp(min=1) / sizes.clamp(min=1))
        self.size_odds = odds - odds @ self.size_shares
        self.surest_misses = self.gain = 0.0
        self.class_shares = self.mean_guess() + 1e-6

    def _split(self, parameters: Tensor) -> tuple[Tensor, ...]:
        """The missing rate of each size of set, and the log-weights of the gap, of the ranks and of the classes."""
        missing, slope, gap, ranks, classes = parameters.split_with_sizes([1, 1, 1, _RANKS, self.shape[1]])
        return torch.sigmoid(missing + _USUAL_LOGIT + (1 + slope) * self.size_odds), gap, ranks, classes

    def _inside(self, rows: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return the rows' mask, and ``P(y | S, y in S)`` as a function of the parameters."""
        entries = scipy.sparse.coo_array(self.ranks[rows.numpy()])
        row, label, rank = (torch.tensor(part, dtype=torch.int64) for part in (entries.row, entries.col, entries.data))
        rank = rank.clamp(max=_RANKS) - 1
        step = _RANK_STEP * rank.float()
        gaps = torch.zeros(len(row), dtype=torch.float32) if self.gaps is None else dense(self.gaps, rows)[row, label]
        empty = torch.zeros(entries.shape, dtype=torch.float32)

        def shares(parameters: Tensor) -> Tensor:
            _, gap, ranks, classes = self._split(parameters)
            weights = (classes[label] + ranks[rank] - step - gap * gaps).clamp(-30, 30).exp()
            totals = weights.new_zeros(len(rows)).index_add(0, row, weights)
            return empty.index_put((row, label), weights / totals[row])

        return empty.index_put((row, label), empty.new_ones(())).bool(), shares

    def guess(self, rows: Tensor) -> Tensor:
        mask, shares = self._inside(rows)
        inside = shares(torch.zeros(self.num_parameters, dtype=torch.float32))
        return torch.where(mask.any(1, keepdim=True), inside, 1 / self.shape[1])

    def _given_set(self, rows: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return which rows say anything, and ``P(y | S)`` as a function of the parameters."""
        mask, shares = self._inside(rows)
        telling = mask.any(1, keepdim=True).float()
        outside = normalize(~mask * self.class_shares, p=1) * telling
        has_outside, sizes = outside.sum(1, keepdim=True), mask.sum(1, keepdim=True)

        def given_set(parameters: Tensor) -> Tensor:
            return shares(parameters).lerp(outside, self._split(parameters)[0][sizes] * has_outside) + 1e-20

        return telling, given_set

    def given(self, parameters: Tensor) -> Table:
        totals = cast(Tensor, sum(self._given_set(rows)[1](parameters).sum(0) for rows in blocks_of(*self.shape)))

        def table(rows: Tensor) -> Tensor:
            telling, given_set = self._given_set(rows)
            return _log_ratio(given_set(parameters), totals, telling)

        return table

    def sample(self, rows: Tensor) -> Callable[[Tensor], Tensor]:
        telling, given_set = self._given_set(rows)

        def table(parameters: Tensor) -> Tensor:
            probs = given_set(parameters)
            return _log_ratio(probs, probs.sum(0), telling)

        return table

    def _mask(self, rows: Tensor) -> Tensor:
        mask = dense(self.ranks, rows) > 0
        return mask | ~mask.any(1, keepdim=True)

    def missing_rate(self, belief: Tensor, rows: Tensor) -> float:
        """The share of a belief ``[N, K]`` that lies outside the sets, in some rows."""
        return float((belief[rows] * ~self._mask(rows)).sum(1).mean())

    def reconsider(self, rows: Tensor, log_probs: Tensor, gain: float) -> Tensor:
        sure = (_SURE * log_probs).softmax(1)
        share = max(SUREST_SHARE, min(_SUREST_ROWS / len(rows), _MOST_SUREST))
        self.surest_misses = estimate_noise(sure, self._mask(rows), surest_share=share).missing_rate
        self.gain = max(gain, 0.0)
        start = torch.zeros(self.num_parameters, dtype=torch.float32)
        start[0] = start.new_tensor(self.surest_misses).logit(0.01) - _USUAL_LOGIT
        return start

    def penalty(self, parameters: Tensor) -> Tensor:
        rates, *_, classes = self._split(parameters)
        spread = _MISSING_PENALTY * parameters[0].square() + _CLASS_PENALTY * classes.square().sum()
        spread = spread + _RANK_PENALTY * parameters[1 : -len(classes)].square().sum()
        return spread - self._rate_prior(rates @ self.size_shares)

    def _rate_prior(self, rate: Tensor) -> Tensor:
        """The likelihood is often nearly flat in the missing rate, so this log-prior decides it.

        Where the features tell little, trust the sets. Where they tell much, the surest predictions are right, so the
        rate is about how often those miss the set.
        """
        height = min(_BUMP_HEIGHT, _BUMP_PER_NAT * self.gain)
        bump = softplus(height - ((rate - self.surest_misses) / _BUMP_WIDTH).square() / 2)
        return bump - (_RATE_COST + _BLIND_RATE_COST / (1 + self.gain / _SOME_GAIN)) * rate


def _log_ratio(given_set: Tensor, totals: Tensor, telling: Tensor) -> Tensor:
    """``log P(y | S) / P(y)``, where ``totals`` sums ``P(y | S)`` over the rows."""
    return torch.log(given_set * (totals.sum() / totals)) * telling


def sparse_table(rows: Any, columns: Any, values: Any, shape: tuple[int, int]) -> Any:
    return scipy.sparse.csr_array((values, (np.asarray(rows), np.asarray(columns, np.int32))), shape=shape)
