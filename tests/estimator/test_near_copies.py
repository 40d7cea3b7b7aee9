"""Near copies that share their candidates are held out together, and rows that only look like them are not."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs

from pllkit import CandidateSet
from pllkit.corruption import unreliable
from pllkit.estimator import PartialLabelClassifier


def fit(features, mask):
    return PartialLabelClassifier(random_state=0).fit(features, CandidateSet(mask))


def test_near_copies_do_not_confirm_each_other_s_false_candidates():
    pixels, truth = load_digits(return_X_y=True)
    mask = unreliable(truth[:300], 10, missing_rate=0.2, flip_rate=0.3, seed=0).to_numpy()
    rows = np.repeat(np.arange(300), 4)
    noise = 0.05 * pixels.std(0) * np.random.default_rng(0).normal(size=(len(rows), 64))
    model = fit(pixels[rows] + noise, mask[rows])
    assert (model.label_probs_.argmax(1) == truth[rows]).mean() > 0.9


@pytest.mark.parametrize("kind", ["clean labels", "sets drawn for each row"])
def test_tight_clusters_of_a_class_are_still_learnt(kind):
    features, clusters = make_blobs(1000, 20, centers=50, random_state=0)
    truth = clusters % 5
    mask = np.eye(5, dtype=bool)[truth]
    if kind != "clean labels":
        mask = unreliable(truth, 5, missing_rate=0.1, flip_rate=0.2, seed=0).to_numpy()
    model = fit(features[:500], mask[:500])
    assert (model.predict(features[500:]) == truth[500:]).mean() > 0.9


def test_a_small_class_whose_rows_all_have_one_set_is_still_learnt():
    features, truth = make_blobs(600, 20, centers=30, random_state=1)
    mask = np.eye(30, dtype=bool)[truth] | np.eye(30, dtype=bool)[(truth + 1) % 30]
    model = fit(features[:300], mask[:300])
    assert model.score(features[300:], CandidateSet(mask[300:])) > 0.9
