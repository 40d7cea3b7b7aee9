"""Where NumPy's default integer has 32 bits, as on Windows with 1.26, older torch refuses it as most kinds of index."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from pllkit import Annotations, PartialLabelClassifier, corruption
from tests.sources import gaussian_classes

NEED_INT64 = "gather", "scatter", "index_copy", "index_fill", "one_hot", "take", "nll_loss", "cross_entropy"


class StrictIndices(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        if getattr(function, "__name__", "").startswith(NEED_INT64):
            indices = arguments if function.__name__ == "one_hot" else arguments[1:3]
            assert not any(getattr(index, "dtype", None) == torch.int32 for index in indices), function.__name__
        return function(*arguments, **options or {})


def narrowed(function):
    def call(*arguments, **options):
        result = function(*arguments, **options)
        typed = "dtype" in options or any(isinstance(part, type | np.dtype | np.ndarray) for part in arguments)
        fits = result.dtype == np.int64 and not typed and (result == result.astype(np.int32)).all()
        return result.astype(np.int32) if fits else result

    return call


class NarrowGenerator(np.random.Generator):
    def permutation(self, rows):
        return narrowed(super().permutation)(rows)


@pytest.mark.parametrize("kind", ["sets", "votes", "ranks", "proden"])
def test_a_fit_gives_the_same_labels(kind, monkeypatch):
    features, _, truth = gaussian_classes(0, rows=150, classes=4, spread=3.0)
    sets = corruption.unreliable(truth, 4, missing_rate=0.1, flip_rate=0.3, seed=0)
    votes = np.where(np.random.default_rng(0).random((150, 3)) < 0.2, 0, truth[:, None])
    scores = features[:, :4] + 3 * np.eye(4)[truth]
    checked = np.where(np.arange(150) < 20, truth, -1)

    def fit(integer):
        labels = {
            "votes": Annotations.from_matrix(votes.astype(integer)),
            "ranks": Annotations.from_scores(scores, top=2),
        }.get(kind, sets)
        settings = {"method": "proden", "epochs": 3} if kind == "proden" else {}
        model = PartialLabelClassifier(random_state=0, **settings)
        return model.fit(features, labels, checked=checked.astype(integer), groups=np.arange(150) // 2).label_probs_

    expected = fit(np.int64)
    for name in ("arange", "full", "array"):
        monkeypatch.setattr(np, name, narrowed(getattr(np, name)))
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: NarrowGenerator(np.random.PCG64(seed)))
    with StrictIndices():
        np.testing.assert_allclose(fit(np.int32), expected, atol=1e-5)
