"""How likely a row's votes are under each true label, given who cast them."""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn.functional import normalize

from pllkit.candidates._annotations import Entries
from pllkit.estimator._evidence import Evidence, Table, blocks_of, sparse_table

_SKILL_VOTES = 5.0  # an annotator starts with this many votes of the crowd's mean accuracy
_CONFUSION_VOTES = 10.0  # the crowd starts with this many wrong votes for each class, spread evenly
_STRENGTHS = (1.0, 16384.0)  # of the pull of an annotator's confusions towards the crowd's, in votes for each class
_STRENGTH_SHARE = (
    0.1  # beliefs that came from the votes hide an annotator's habits, so the likeliest pull is too strong
)
_TESTED_CELLS = 200_000  # some of the annotators are enough to choose it
_RULE_VOTES = 10  # an annotator with this many votes, all for one class, is a rule
_RULE_PRECISION = 0.85  # expected of a rule where classes are even
_RULE_RECALL = 0.8  # a rule that fires on more rows than this share of its class must be wrong on the rest
_RULE_PRIOR_ROWS = 20.0
_CORRELATION_ROWS = 5000
_HIDDEN_CORRELATION = 3.0  # an error that most annotators share passes for the label, so only a part can be measured


class AnnotatorEvidence(Evidence):
    """Dawid and Skene's model, in which each annotator has their own confusions, with three changes.

    An annotator's confusions are pulled towards the crowd's, scaled to that annotator's accuracy, as strongly as the
    annotators prove alike. A rule votes for one class only, so what counts is that it fires. Its silence is left
    out, since rules fall silent together, and classes would form around that. And where annotators
    err on the same rows, their votes count for less.

    Attributes:
        correlation: Between the errors of two annotators on one row.
        discounted: Whether the votes count for less on that ground, as they should beside a prediction.
    """

    learns = discounted = True
    say_in_targets = 0.25  # at full weight, the features would learn the crowd's errors, and could not then mend them

    def __init__(self, votes: Entries, shape: tuple[int, int], num_annotators: int) -> None:
        self.shape, self.num_annotators = shape, num_annotators
        # Every table has a row for each pair of an annotator and a class that they voted for.
        keys, pair_of_vote = np.unique(votes.sources.astype(np.int64) * shape[1] + votes.labels, return_inverse=True)
        self.annotator, self.label = (torch.as_tensor(part) for part in np.divmod(keys, shape[1]))
        self.votes = sparse_table(votes.rows, pair_of_vote, votes.values, (shape[0], len(keys)))
        self.row_votes = torch.tensor(self.votes.sum(1), dtype=torch.float32)[:, None]
        self.pair_votes = torch.tensor(self.votes.sum(0), dtype=torch.float32)
        self.right = self.label[:, None] == torch.arange(shape[1])
        only_class = self._by_annotator(torch.ones_like(self.pair_votes))[self.annotator] == 1
        self.is_rule = only_class & (self.pair_votes >= _RULE_VOTES)
        self.reveals_misses = bool(self.row_votes.mean() >= 2)
        self.mostly_rules = bool(self.pair_votes[self.is_rule].sum() > self.pair_votes.sum() / 2)
        self.strength, self.correlation = 128.0, 0.0
        even = torch.full((shape[1],), 1 / shape[1], dtype=torch.float32)
        usual = torch.where(self.right, _RULE_PRECISION, (1 - _RULE_PRECISION) / (shape[1] - 1)).float()
        self.first_table = self.table = torch.where(self.is_rule[:, None], self._rule_prior(even), usual).log()

    def _by_annotator(self, of_pairs: Tensor) -> Tensor:
        return of_pairs.new_zeros(self.num_annotators, *of_pairs.shape[1:]).index_add_(0, self.annotator, of_pairs)

    def _sum_over_votes(self, table: Tensor, rows: Tensor) -> Tensor:
        return torch.as_tensor(self.votes[rows.numpy()] @ table.numpy(), dtype=torch.float32)

    def guess(self, rows: Tensor) -> Tensor:
        return (self._sum_over_votes(self.first_table, rows) / self.row_votes[rows].clamp(min=1).sqrt()).softmax(1)

    def given(self, parameters: Tensor) -> Table:
        table, worth = self.table, self.worth() if self.discounted else torch.ones_like(self.row_votes)
        return lambda rows: self._sum_over_votes(table, rows) * worth[rows]

    def worth(self) -> Tensor:
        """How many independent votes one vote of each row is worth, ``[N, 1]``."""
        return torch.reciprocal(1 + _HIDDEN_CORRELATION * self.correlation * (self.row_votes - 1).clamp(min=0))

    def sample(self, rows: Tensor) -> Callable[[Tensor], Tensor]:
        table = self.given(torch.empty(0))(rows)
        return lambda _: table

    def learn(self, belief: Tensor) -> None:
        if self.discounted:  # a vaguer belief would flatten the confusions, which would make the belief vaguer still
            belief, withheld = belief.log(), 1 - self.worth()
            for rows in blocks_of(*self.shape):
                belief[rows] = (belief[rows] + withheld[rows] * self._sum_over_votes(self.table, rows)).softmax(1)
        seen = torch.as_tensor(self.votes.T @ belief.numpy())  # [pair, true label]
        confusions, accuracy = self._confusions(seen)
        self.table = torch.where(self.is_rule[:, None], self._firing(seen, belief.mean(0)), confusions).log()
        self.correlation = self._error_correlation(belief, accuracy)

    def _confusions(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        """``P(the annotator's vote is this class | true label)`` for each pair, and each one's accuracy by class."""
        width, seen = self.shape[1], seen * ~self.is_rule[:, None]
        totals = self._by_annotator(seen)
        right, cast = self._by_annotator(seen[self.right]), totals.sum(1)
        mean_skill = (right.sum() + _RULE_PRECISION) / (cast.sum() + 1)
        skills = ((right + _SKILL_VOTES * mean_skill) / (cast + _SKILL_VOTES))[:, None]
        skill = skills[self.annotator]
        wrong = seen.new_full((width, width), _CONFUSION_VOTES / width).index_add_(0, self.label, seen)
        expected = torch.where(
            self.right, skill, (1 - skill) * normalize(wrong.fill_diagonal_(0), p=1, dim=0)[self.label]
        )
        expected.clamp_(min=1e-12)
        step = 1 + seen.numel() // _TESTED_CELLS
        tested = self.annotator % step == 0

        def fit(strength: float) -> float:
            """The Dirichlet-multinomial log-likelihood."""
            prior = strength * expected[tested].double()
            of_votes = (prior + seen[tested]).lgamma() - prior.lgamma()
            return float(of_votes.sum() - ((strength + totals[::step].double()).lgamma() - math.lgamma(strength)).sum())

        self.strength = max(np.clip(self.strength * np.array([1, 0.5, 2, 0.125, 8]), *_STRENGTHS).tolist(), key=fit)
        pull = _STRENGTH_SHARE * self.strength
        accuracy = (pull * skills + self._by_annotator(seen * self.right)) / (pull + totals)
        return (pull * expected + seen) / (pull + totals[self.annotator]), accuracy

    def _rule_prior(self, shares: Tensor) -> Tensor:
        """``P(the rule fires | true label)`` for each pair, as expected from how often it fires."""
        fires, share = self.pair_votes / self.shape[0], shares[self.label]
        lift = (self.shape[1] - 1) * _RULE_PRECISION / (1 - _RULE_PRECISION)
        recall = (lift * fires / (lift * share + 1 - share)).clamp(max=_RULE_RECALL).maximum(fires)
        false_alarms = (fires - share * recall) / (1 - share).clamp(min=1e-6)
        return torch.where(self.right, recall[:, None], false_alarms[:, None]).clamp(min=1e-12)

    def _firing(self, seen: Tensor, shares: Tensor) -> Tensor:
        shares = shares.clamp(min=1e-6)
        trust = (self.pair_votes / (self.pair_votes + _RULE_PRIOR_ROWS))[:, None]
        return torch.lerp(self._rule_prior(shares), seen / (self.shape[0] * shares), trust)

    def _error_correlation(self, belief: Tensor, accuracy: Tensor) -> float:
        """How much more often two wrong votes fall on one row than each annotator's confusions would have them."""
        rows = torch.arange(0, self.shape[0], -(-self.shape[0] // _CORRELATION_ROWS))
        votes = scipy.sparse.coo_array(self.votes[rows.numpy()])
        row, pair = (torch.tensor(part, dtype=torch.int64) for part in (votes.row, votes.col))
        row, pair = row[~self.is_rule[pair]], pair[~self.is_rule[pair]]
        # A label drawn from the belief makes the votes look as they would under the true one.
        draws = torch.rand(len(rows), 1, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
        label = (belief[rows].cumsum(1) < draws).sum(1).clamp(max=self.shape[1] - 1)[row]
        surprise = (self.label[pair] == label).float() - accuracy[self.annotator[pair], label]
        sums = surprise.new_zeros(len(rows)).index_add_(0, row, surprise)
        others = torch.bincount(row, minlength=len(rows))[row] - 1
        together = sums.square().sum() - surprise.square().sum()
        return float((together / ((others * surprise.square()).sum() + 1)).clamp(0, 1))

    def accuracies(self, belief: Tensor) -> tuple[Tensor, Tensor]:
        """Each annotator's number of votes, and the share of them that is right according to a belief."""
        right = torch.zeros_like(self.pair_votes)
        for rows in blocks_of(*self.shape):
            votes = scipy.sparse.coo_array(self.votes[rows.numpy()])
            pair = torch.tensor(votes.col, dtype=torch.int64)
            right.index_add_(0, pair, belief[rows[votes.row], self.label[pair]] * torch.as_tensor(votes.data))
        cast = self._by_annotator(self.pair_votes)
        return cast, self._by_annotator(right) / cast
