"""Thinning a data set out to a long tail."""

import numpy as np
import pytest

from pllkit.corruption import long_tailed
from tests.support import golden


def counts(labels, *arguments, **settings):
    return np.bincount(labels[long_tailed(labels, *arguments, **settings, seed=0)]).tolist()


def test_the_counts_are_those_of_the_authors_code():
    for c in golden("long_tail"):
        num_classes = c.params.pop("num_classes")
        labels = np.arange(c.params["largest"] * num_classes) % num_classes
        assert counts(labels, num_classes, **c.params) == c.counts.tolist()


def test_uneven_classes_an_odd_step_and_whole_numbers():
    labels = np.repeat([2, 0, 1], [49, 100, 70])
    assert counts(labels, 3, ratio=49) == [49, 7, 1]
    assert counts(labels, 3, ratio=4, largest=100) == [100, 50, 25]
    assert counts(labels, 3, ratio=10, profile="step") == [49, 49, 4]


def test_rows_are_distinct_in_order_and_drawn_evenly_by_the_seed():
    labels = np.arange(20) % 2
    draws = [long_tailed(labels, 2, ratio=2, seed=seed) for seed in range(400)]
    assert all((np.diff(rows) > 0).all() for rows in draws)
    assert draws[0].tolist() == long_tailed(labels, 2, ratio=2, seed=0).tolist()
    np.testing.assert_allclose(np.bincount(np.concatenate(draws)) / 400, 1 - labels / 2, atol=0.1)


@pytest.mark.parametrize(
    ("num_classes", "settings", "message"),
    [
        (2, {"ratio": 0.1}, "ratio must be in"),
        (2, {"ratio": 11}, "leaves the last class no row"),
        (2, {"ratio": 2, "largest": 11}, r"more rows than labels has of the classes \[0\]"),
        (2, {"ratio": 2, "profile": "linear"}, "profile must be one of"),
        (3, {"ratio": 2}, r"no rows of the classes \[2\]"),
    ],
)
def test_what_cannot_be_drawn_is_refused(num_classes, settings, message):
    with pytest.raises(ValueError, match=message):
        long_tailed(np.arange(20) % 2, num_classes, **settings, seed=0)
