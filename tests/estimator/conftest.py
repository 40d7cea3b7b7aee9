import numpy as np
import pytest
from sklearn.datasets import make_blobs

from pllkit.corruption import flip


@pytest.fixture(scope="session")
def blobs():
    """Four classes that a line can part: features, a mask with false candidates, and the true labels."""
    centres = [[0, 0, 0], [5, 0, 0], [0, 5, 0], [0, 0, 5]]
    features, labels = make_blobs(96, centers=centres, cluster_std=0.7, random_state=0)
    return features, flip(labels, 4, flip_rate=0.3, seed=np.random.default_rng(0)).to_numpy(), labels
