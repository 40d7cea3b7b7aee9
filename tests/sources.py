"""Made-up data from each source of labels. Each function ends its result with the true labels."""

import numpy as np

from pllkit import Annotations


def gaussian_classes(seed, rows=400, classes=5, width=10, spread=1.0, shares=None):
    rng = np.random.default_rng(seed)
    centres, truth = spread * rng.normal(size=(classes, width)), rng.choice(classes, rows, p=shares)
    return centres[truth] + rng.normal(size=(rows, width)), centres, truth


def guessed_by_a_model(seed, top=2, **shape):
    """The best guesses of a linear model whose weights are as much error as truth."""
    features, centres, truth = gaussian_classes(seed, **shape)
    weights = centres + centres.std() * np.random.default_rng([seed, 1]).normal(size=centres.shape)
    ranked = np.argsort(-features @ weights.T, 1)[:, :top]
    return features, Annotations.from_ranked(ranked.tolist(), classes=range(len(centres))), truth


def voted(truth, skills, votes_per_row, seed):
    """A matrix of votes, in which each annotator is right with the chance of their skill."""
    rng, classes = np.random.default_rng([seed, 2]), truth.max() + 1
    shape = len(truth), len(skills)
    votes = np.where(
        rng.random(shape) < skills, truth[:, None], (truth[:, None] + rng.integers(1, classes, shape)) % classes
    )
    return np.where(rng.random(shape).argsort(1) < votes_per_row, votes, -1)


def accuracy(model, truth):
    return (model.label_probs_.argmax(1) == truth).mean()


def majority(votes):
    return np.stack([(votes == label).sum(1) for label in range(votes.max() + 1)], 1).argmax(1)
