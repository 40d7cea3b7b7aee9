"""Finds out whether the candidates were made from the features, as a model's guesses are."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from pllkit.estimator._clusters import find_clusters
from pllkit.estimator._evidence import SetEvidence, dense
from pllkit.estimator._neighbours import search
from pllkit.estimator._problem import Problem, Sample
from pllkit.estimator._smoothers import FADE

# Sets made by models reached 0.89 to 0.99, 0.47 to 0.87 and 0.01 to 0.41 on the next three. Random and class-dependent
# sets stayed below 0.002 on the last, and the real sets from captions fell short of one of the first two.
_COVERED, _SINGLES_COVERED = 0.85, 0.75  # the share of predictions that are candidates; one label is harder to hit
_EXPLAINED = 0.45  # the share of the candidates' variance that the features explain
_RIVALS_EXPLAINED = 0.007  # the same share of what is left once each row's class is known
_SAME_FEATURES = 0.08  # above this on the last, the model knew little that the features do not hold
_SUREST = 0.3  # of the rows
_LEAST_EXPLAINED = 0.15  # for ranked lists, or lists of one length, whose model may have seen other features
_SYSTEMATIC = 0.15  # the share of the clusters' disagreements with the first candidate that the features foresee
_LEAST_SYSTEMATIC = 0.03  # and of all rows
_DISAGREED = 0.15  # a model that the clusters contradict less often than this is at least as good as they are
_MEANS_STEPS = 5
_LEAST_VARIANCE = 0.05  # a row; where the classes leave less than this to explain, a share of it means nothing
_FEWEST_ROWS = 100
_RIDGE = 1.0
_WIDEST = 512  # columns that are probed; a random subspace of an embedding predicts nearly as well as all of it


@dataclass(frozen=True)
class Imitation:
    """How far the candidates are a function of the features.

    Attributes:
        found: The features predict more of them than the classes would let them.
        correctable: The candidates are a model's shortlist, and its errors cut across the clusters of the rows.
    """

    found: bool = False
    correctable: bool = False


class _Probe:
    """Predicts a table for each row of the sample from the others', by ridge regression and by neighbours."""

    def __init__(self, sample: Sample) -> None:
        rows, self.graph = sample.features["even"], sample.graph
        if rows.shape[1] > _WIDEST:
            mix = torch.randn(rows.shape[1], _WIDEST, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
            rows = rows @ mix.to(rows) / _WIDEST**0.5
        root = torch.linalg.cholesky(rows.T @ rows + _RIDGE * torch.eye(rows.shape[1]).to(rows))
        self.basis = torch.linalg.solve_triangular(root, rows.T, upper=False).T
        _, group = torch.unique(sample.groups.to(rows.device), return_inverse=True)
        self.group, self.sums = (
            group,
            rows.new_zeros(int(group.max()) + 1, rows.shape[1]).index_add_(0, group, self.basis),
        )

    def __call__(self, table: Tensor) -> Tensor:
        """Return the best mix of the two predictions."""
        centred = table - table.mean(0)
        own = (self.basis * self.sums[self.group]).sum(1, keepdim=True).clamp(max=0.99)  # a row's copies count too
        ridge = (self.basis @ (self.basis.T @ centred) - own * centred) / (1 - own)
        both = torch.stack([ridge, self.graph.mean(centred, FADE)]).flatten(1)
        weights = torch.linalg.solve(both @ both.T + 1e-3 * torch.eye(2).to(both), both @ centred.flatten())
        return torch.matmul(weights.clamp(min=0), both).view_as(table) + table.mean(0)


def _explained(table: Tensor, predicted: Tensor, least_variance: float = 1e-9) -> float:
    variance = (table - table.mean(0)).square().sum()
    return float((variance - (table - predicted).square().sum()) / variance.clamp(min=least_variance * len(table)))


def _rivals_explained(probe: _Probe, listed: Tensor, predicted: Tensor) -> float:
    """How much the features explain of which labels are listed, once each row's class is known.

    The classes are taken to be the clusters of k-means on the lists and their predictions, starting from the likeliest
    candidate. That one alone would be a toss-up where two classes are mostly listed together.
    ``listed`` is the inverse of each label's rank, or 0.
    """
    if len(torch.unique(listed.cpu(), dim=0)) <= listed.shape[1]:  # each class may have a list of its own
        return 0.0
    labels, points = (predicted + listed).argmax(1), predicted + normalize(listed, p=1)
    for _ in range(_MEANS_STEPS):
        labels = search(points, _class_means(points, labels), 1)[:, 0]
    rivals = listed - _class_means(listed, labels)[labels]
    return _explained(rivals, probe(rivals), least_variance=_LEAST_VARIANCE)


def _class_means(table: Tensor, labels: Tensor) -> Tensor:
    sums = table.new_zeros(table.shape[1], table.shape[1]).index_add_(0, labels, table)
    return sums / torch.bincount(labels, minlength=len(sums)).clamp(min=1)[:, None]


def detect_imitation(problem: Problem) -> Imitation:
    evidence, sample = problem.evidence, problem.sample
    if not isinstance(evidence, SetEvidence):
        return Imitation()
    ranks = dense(evidence.ranks, sample.rows).to(problem.device)
    telling = ranks.any(1)
    if telling.sum() < _FEWEST_ROWS:
        return Imitation()
    probe, guess = _Probe(sample), evidence.guess(sample.rows).to(problem.device)
    predicted = probe(guess)
    covered = (ranks > 0).gather(1, predicted.argmax(1, keepdim=True))[telling].float().mean()
    listed = (ranks > 0) & (ranks <= min(3, guess.shape[1] - 1))  # a full ranking lists every class, so take its top
    shortlists = bool(listed.sum() > 1.5 * telling.sum())
    explained = _explained(guess, predicted)
    predictable = covered > (_COVERED if shortlists else _SINGLES_COVERED) and explained > _EXPLAINED
    sizes = (ranks > 0).sum(1)[telling]
    as_models_list = shortlists and (evidence.ranked or bool(sizes.min() == sizes.max()))
    if not (predictable or (as_models_list and explained > _LEAST_EXPLAINED)):
        return Imitation()

    rivals = _rivals_explained(probe, listed / ranks.clamp(min=1).to(guess), predicted) if shortlists else 0.0
    if shortlists and rivals < _RIVALS_EXPLAINED:
        return Imitation()

    logits, first = find_clusters(problem).logits, guess.argmax(1)
    agrees = (guess.gather(1, logits.argmax(1, keepdim=True))[:, 0] == guess.amax(1))[telling].float()
    if shortlists and rivals < _SAME_FEATURES:
        return Imitation(True, _clusters_are_better(agrees, logits[telling]))
    if shortlists and not evidence.ranked:
        return Imitation(True, True)
    foreseen = probe(one_hot(first, guess.shape[1]).to(guess)).argmax(1)
    unforeseen, disagreed = float((foreseen != first)[telling].float().mean()), 1 - float(agrees.mean())
    systematic = disagreed - unforeseen > max(_SYSTEMATIC * disagreed, _LEAST_SYSTEMATIC)
    if shortlists:
        return Imitation(True, systematic or disagreed > _DISAGREED)
    return Imitation(systematic, systematic and evidence.ranked)


def _clusters_are_better(agrees: Tensor, logits: Tensor) -> bool:
    """Whether the clusters are right more often than a model that saw other features, and so may know more.

    Where the clusters are surest they are right, so the agreement there is the model's accuracy. Over all rows it is
    about the product of the two accuracies.
    """
    best, second = logits.topk(2).values.T
    surest = (best - second).argsort(descending=True)[: int(_SUREST * len(agrees))]
    return bool(agrees[surest].mean().square() < agrees.mean())
