"""The blend for large data. It reads the rows a block at a time, and keeps one belief for all folds.

Each row is predicted by models that are fitted to the other folds' sums. Its label still comes back to it through
their beliefs, though faintly. So the first fold teaches no other, and the weights are fitted on that one alone.
"""

from functools import cached_property

import torch
from torch import Tensor

from pllkit.estimator._blend import Blend, gains, impose, posterior
from pllkit.estimator._features import Features
from pllkit.estimator._folds import Folds
from pllkit.estimator._neighbours import fading, mean_over, search
from pllkit.estimator._problem import Fit, Problem
from pllkit.estimator._recipe import Model, predictor_of, ridge_bases
from pllkit.estimator._smoothers import FADE, Basis, CentreModel, KernelModel, NeighbourModel, log_share

_FOLDS, _ROUNDS = 10, 6
_ANCHORS = 800
_RIDGE = 0.3  # what small data usually chooses; with this many rows it hardly matters
_JITTER = 1e-5  # of the mean diagonal; more than the rounding of the blocks' sums in float32
_NEIGHBOURS = 10  # the further ones would have a tenth of the weight, and twice the memory


class _Sums:
    """A model that needs only sums over its rows: of the targets, and of their products with a basis."""

    def __init__(self, width: int, problem: Problem) -> None:
        shape = (_FOLDS, width + 1, problem.shape[1])
        self.sums = torch.zeros(shape, dtype=torch.float32, device=problem.device)

    def basis(self, features: Features) -> Tensor:
        """``[n, width]``, from which the models of all folds predict."""
        raise NotImplementedError

    def add(self, fold: int, basis: Tensor, targets: Tensor) -> None:
        self.sums[fold, :-1] += basis.T @ targets
        self.sums[fold, -1] += targets.sum(0)

    def solve(self, folds: list[int]) -> "CentreModel | KernelModel":
        raise NotImplementedError


class _Centres(_Sums):
    def basis(self, features: Features) -> Tensor:
        return features["even"]

    def solve(self, folds: list[int]) -> CentreModel:
        sums = self.sums[folds].sum(0)
        return CentreModel.of(sums[:-1].T, sums[-1])


class _Ridge(_Sums):
    def __init__(self, form: Basis, problem: Problem) -> None:
        rows = problem.sample.features[form.scale]
        anchors = rows[torch.as_tensor(problem.rng().permutation(len(rows))[:_ANCHORS]).long()]
        self.scale, (self.kernel, self.penalty) = form.scale, form.kernel(anchors)
        super().__init__(len(self.penalty), problem)
        self.mean = (anchors if self.kernel is None else self.kernel(anchors)).mean(0)
        self.grams = self.penalty.new_zeros(_FOLDS, len(self.penalty) + 1, len(self.penalty) + 1)
        self.has_grams = False

    def basis(self, features: Features) -> Tensor:
        return features[self.scale] if self.kernel is None else self.kernel(features[self.scale])

    def add(self, fold: int, basis: Tensor, targets: Tensor) -> None:
        basis = basis - self.mean
        super().add(fold, basis, targets)
        if not self.has_grams:
            with_constant = torch.cat([basis, torch.ones_like(basis[:, :1])], 1)
            self.grams[fold] += with_constant.T @ with_constant

    def solve(self, folds: list[int]) -> KernelModel:
        self.has_grams, gram = True, self.grams[folds].sum(0)
        gram[:-1, :-1] += _RIDGE * self.penalty
        gram.diagonal().add_(_JITTER * gram.diagonal()[:-1].mean())
        solution = torch.linalg.solve(gram, self.sums[folds].sum(0).double()).float()
        return KernelModel(self.scale, self.kernel, solution[:-1], solution[-1] - self.mean @ solution[:-1])


class _Neighbours:
    """Means over the nearest rows of the sample, so that the search grows only as fast as the rows."""

    def __init__(self, problem: Problem, folds: Folds) -> None:
        self.problem, self.groups = problem, folds.groups
        teaches = folds.of_row[problem.sample.rows] > 0
        self.rows, self.reference = problem.sample.rows[teaches], problem.sample.features["even"][teaches]

    def find(self, rows: Tensor) -> Tensor:
        groups = self.groups[rows], self.groups[self.rows]
        return search(self.problem.features(rows)["even"], self.reference, _NEIGHBOURS, groups).int().cpu()

    @cached_property
    def nearest(self) -> Tensor:
        """For all rows. This is the slowest step, and is never taken if the neighbours get no weight."""
        blocks = self.problem.blocks(torch.arange(len(self.groups)))
        return torch.cat([self.find(rows) for rows in self.problem.track(blocks, "finding neighbours")])

    @staticmethod
    def scores(targets: Tensor, nearest: Tensor) -> Tensor:
        nearest = nearest.to(targets.device)
        return log_share(mean_over(targets, nearest, fading(nearest >= 0, FADE, targets)))


def fit_in_blocks(problem: Problem) -> Fit:
    evidence, folds, device = problem.evidence.fresh(), problem.folds(_FOLDS), problem.device
    blend = Blend(evidence, problem.teaching, folds.order[folds.of_row[folds.order] == 0])
    learners: dict[str, _Sums] = {name: _Ridge(form, problem) for name, form in ridge_bases(problem.scaler).items()}
    learners["centres"] = _Centres(len(problem.scaler.mean), problem)
    neighbours = _Neighbours(problem, folds)
    judging, judged_nearest = problem.features(blend.rows), neighbours.find(blend.rows)
    belief, held_out = (torch.empty(problem.shape, dtype=torch.float32) for _ in range(2))
    blocks = [(fold, rows) for fold, held in enumerate(folds.held) for rows in problem.blocks(held)]

    def targets_of(rows: Tensor) -> Tensor:
        return impose(belief[rows], problem.answers[rows]).to(device)

    for fold, rows in problem.track(blocks, "preparing"):
        belief[rows], features = evidence.guess(rows), problem.features(rows)
        for learner in learners.values():
            learner.add(fold, learner.basis(features), targets_of(rows))

    steps = [(done, fold, rows) for done in range(_ROUNDS) for fold, rows in blocks]
    for done, fold, rows in problem.track(steps, "fitting"):
        if rows is blocks[0][1]:
            if done and evidence.learns:
                evidence.learn(belief)
            teachers = [[other for other in range(1, folds.count) if other != held] for held in range(folds.count)]
            models = {name: [learner.solve(some) for some in teachers] for name, learner in learners.items()}
            known = targets_of(neighbours.rows)
            judged = {name: by_fold[0](judging) for name, by_fold in models.items()}
            blend.fit(judged | {"neighbours": neighbours.scores(known, judged_nearest)})
            log_likelihood = blend.log_likelihood()
            for learner in learners.values():
                learner.sums.zero_()
        features = problem.features(rows)
        bases = {name: learner.basis(features) for name, learner in learners.items()}
        scores = {name: models[name][fold].of_basis(basis) for name, basis in bases.items()}
        if blend.weights["neighbours"] > 0:
            scores["neighbours"] = neighbours.scores(known, neighbours.nearest[rows])
        logits = blend.logits(scores).cpu()
        belief[rows], held_out[rows] = posterior(logits, log_likelihood(rows)), posterior(logits)
        for name, learner in learners.items():
            learner.add(fold, bases[name], targets_of(rows))

    final: dict[str, Model] = {name: learner.solve(list(range(folds.count))) for name, learner in learners.items()}
    final["neighbours"] = NeighbourModel("even", neighbours.reference, targets_of(neighbours.rows), _NEIGHBOURS)
    predictor, weights = predictor_of(problem.scaler, final, blend.weights, blend.bias)
    rows = problem.sample.rows
    return Fit(predictor, weights, held_out, belief, evidence, gains(held_out[rows].log(), log_likelihood(rows)))
