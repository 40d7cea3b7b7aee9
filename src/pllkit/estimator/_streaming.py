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
from pllkit.estimator._recipe import Model, has_settled, num_anchors, predictor_of, ridge_bases
from pllkit.estimator._ridge import Basis
from pllkit.estimator._smoothers import FADE, CentreModel, KernelModel, NeighbourModel, log_share

_FOLDS, _ROUNDS = 10, 6
_RIDGE = 0.3  # what small data usually chooses; with this many rows it hardly matters
_JITTER = 1e-5  # of the mean diagonal; more than the rounding of the blocks' sums in float32
_WORTH_A_SEARCH = 0.005  # nats a row; neighbours that add less change few labels, and take longer than all the rest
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
        anchors = rows[torch.as_tensor(problem.rng().permutation(len(rows))[: num_anchors(problem)]).long()]
        self.scale, (self.kernel, self.penalty) = form.scale, form.kernel(anchors)
        super().__init__(len(self.penalty), problem)
        self.mean = (anchors if self.kernel is None else self.kernel(anchors)).mean(0)
        self.grams = self.penalty.new_zeros(_FOLDS, len(self.penalty) + 1, len(self.penalty) + 1)
        self.roots: dict[tuple[int, ...], Tensor] = {}

    def basis(self, features: Features) -> Tensor:
        return features[self.scale] if self.kernel is None else self.kernel(features[self.scale])

    def add(self, fold: int, basis: Tensor, targets: Tensor) -> None:
        basis = basis - self.mean
        super().add(fold, basis, targets)
        if not self.roots:  # the first pass
            with_constant = torch.cat([basis, torch.ones_like(basis[:, :1])], 1)
            self.grams[fold] += with_constant.T @ with_constant

    def solve(self, folds: list[int]) -> KernelModel:
        if tuple(folds) not in self.roots:
            gram = self.grams[folds].sum(0)
            gram[:-1, :-1] += _RIDGE * self.penalty
            gram.diagonal().add_(_JITTER * (gram.diagonal()[:-1].mean() + 1))
            self.roots[tuple(folds)] = torch.linalg.cholesky(gram)
        solution = torch.cholesky_solve(self.sums[folds].sum(0).double(), self.roots[tuple(folds)]).float()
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
        """For all rows. This is the slowest step, and is taken only if the neighbours get some weight."""
        blocks = self.problem.blocks(torch.arange(len(self.groups)))
        return torch.cat([self.find(rows) for rows in self.problem.track(blocks, "finding neighbours")])

    @staticmethod
    def scores(targets: Tensor, nearest: Tensor) -> Tensor:
        nearest = nearest.to(targets.device)
        return log_share(mean_over(targets, nearest, fading(nearest >= 0, FADE, targets)))


class _Passes:
    """The state between passes over the rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.folds = problem, problem.folds(_FOLDS)
        first_fold = self.folds.order[self.folds.of_row[self.folds.order] == 0]
        self.blend = Blend(problem.evidence.fresh(), problem.teaching, first_fold)
        self.learners: dict[str, _Sums] = {"centres": _Centres(len(problem.scaler.mean), problem)}
        self.learners |= {name: _Ridge(form, problem) for name, form in ridge_bases(problem.scaler).items()}
        self.neighbours = _Neighbours(problem, self.folds)
        self.judged, self.judged_nearest = problem.features(self.blend.rows), self.neighbours.find(self.blend.rows)
        self.belief, self.held_out = (torch.empty(problem.shape, dtype=torch.float32) for _ in range(2))
        self.blocks = [(fold, rows) for fold, held in enumerate(self.folds.held) for rows in problem.blocks(held)]

    def targets(self, rows: Tensor) -> Tensor:
        return impose(self.belief[rows], self.problem.answers[rows]).to(self.problem.device)

    def _bases(self, rows: Tensor) -> dict[str, Tensor]:
        features = self.problem.features(rows)
        return {name: learner.basis(features) for name, learner in self.learners.items()}

    def _add(self, fold: int, rows: Tensor, bases: dict[str, Tensor]) -> None:
        targets = self.targets(rows)
        for name, learner in self.learners.items():
            learner.add(fold, bases[name], targets)

    def guess(self) -> None:
        for fold, rows in self.problem.track(self.blocks, "preparing"):
            self.belief[rows] = self.blend.evidence.guess(rows)
            self._add(fold, rows, self._bases(rows))

    def _weigh(self, scores: dict[str, Tensor], of_neighbours: Tensor) -> None:
        """Let the neighbours in only if they add enough to be worth their search."""
        self.blend.fit(scores)
        gain_without = self.blend.gain
        self.blend.fit(scores | {"neighbours": of_neighbours})
        if self.blend.gain - gain_without < _WORTH_A_SEARCH * len(self.blend.rows):
            self.blend.fit(scores, quick=True)

    def improve(self, description: str) -> None:
        """Fit the models and their weights to the belief, and make a new belief from their predictions."""
        folds = range(self.folds.count)
        teachers = [[other for other in folds[1:] if other != held] or [0] for held in folds]
        models = {name: [learner.solve(some) for some in teachers] for name, learner in self.learners.items()}
        known = self.targets(self.neighbours.rows)
        judged = {name: by_fold[0](self.judged) for name, by_fold in models.items()}
        self._weigh(judged, self.neighbours.scores(known, self.judged_nearest))
        log_likelihood = self.blend.log_likelihood()
        for learner in self.learners.values():
            learner.sums.zero_()
        for fold, rows in self.problem.track(self.blocks, description):
            bases = self._bases(rows)
            scores = {name: models[name][fold].of_basis(basis) for name, basis in bases.items()}
            if self.blend.weights.get("neighbours"):
                scores["neighbours"] = self.neighbours.scores(known, self.neighbours.nearest[rows])
            logits = self.blend.logits(scores).cpu()
            self.belief[rows], self.held_out[rows] = posterior(logits, log_likelihood(rows)), posterior(logits)
            self._add(fold, rows, bases)

    def models(self) -> dict[str, Model]:
        """Fitted to all folds."""
        folds, near = list(range(self.folds.count)), self.neighbours
        models: dict[str, Model] = {name: learner.solve(folds) for name, learner in self.learners.items()}
        return models | {"neighbours": NeighbourModel("even", near.reference, self.targets(near.rows), _NEIGHBOURS)}


def fit_in_blocks(problem: Problem) -> Fit:
    passes = _Passes(problem)
    blend, belief = passes.blend, passes.belief
    passes.guess()
    for done in range(_ROUNDS):
        before = belief[blend.rows]
        passes.improve(f"fitting, pass {done + 1} of at most {_ROUNDS}")
        if has_settled(before, belief[blend.rows]) or done == _ROUNDS - 1:
            break
        if blend.evidence.learns:
            blend.evidence.learn(impose(belief, problem.teaching))
    predictor, weights = predictor_of(problem.scaler, passes.models(), blend.weights, blend.bias)
    rows = problem.sample.rows
    explained = gains(passes.held_out[rows].log(), blend.log_likelihood()(rows))
    return Fit(predictor, weights, passes.held_out, belief, blend.evidence, explained)
