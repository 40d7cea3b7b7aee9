"""scikit-learn's digits, with the votes of a made-up crowd in which most workers are careless."""

import numpy as np
from sklearn.datasets import load_digits

from pllkit import Annotations

SKILLS = [0.9, 0.8, 0.3, 0.2, 0.2, 0.1, 0.1, 0.1]  # how often a worker looks; otherwise they pick at random
TRAINING_ROWS = 1440


def make(seed):
    """Return the training pixels, three votes on each row, the test pixels and their true labels."""
    rng = np.random.default_rng(seed)
    x, labels = load_digits(return_X_y=True)
    x, (train, test) = (x / 16).astype(np.float32), np.split(rng.permutation(len(x)), [TRAINING_ROWS])
    shape = len(train), len(SKILLS)
    votes = np.where(rng.random(shape) < SKILLS, labels[train, None], rng.integers(10, size=shape))
    asked = rng.random(shape).argsort(1) < 3
    return x[train], Annotations.from_matrix(np.where(asked, votes, -1)), x[test], labels[test]


def score(scores, labels):
    accuracy = float((np.asarray(scores).argmax(1) == labels).mean())
    print(f"test accuracy {accuracy:.2%}")
    return accuracy
