"""Data beyond the limits of the sample, with those limits lowered, and fits on each device."""

import numpy as np
import pytest
import torch

from pllkit import Annotations, CandidateSet, PartialLabelClassifier
from pllkit.corruption import unreliable
from tests.sources import accuracy, gaussian_classes, guessed_by_a_model, voted


@pytest.fixture(params=[False, True], ids=["whole", "in blocks"])
def in_blocks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("pllkit.labels._space.CACHED_ROWS", 1000)
        monkeypatch.setattr("pllkit.labels._plan._WEIGHED_CELLS", 1000)
    monkeypatch.setattr("pllkit.labels._ridge._EXACT_ROWS", 1000)
    monkeypatch.setattr("pllkit.labels._ridge._ANCHORS", 100)


@pytest.mark.parametrize("source", ["sets", "votes", "model"])
def test_every_source_is_resolved_in_blocks_too(in_blocks, source, tmp_path):
    features, guesses, truth = guessed_by_a_model(0, rows=2500, spread=1.3)
    np.save(tmp_path / "x.npy", features.astype(np.float32))
    labels = {
        "sets": unreliable(truth, 5, missing_rate=0.2, flip_rate=0.3, seed=0),
        "votes": Annotations.from_matrix(voted(truth, np.linspace(0.3, 0.8, 10), 2, seed=0)),
        "model": guesses,
    }[source].take(slice(2000))
    checked = np.where(np.arange(2000) >= 1990, truth[:2000], -1)
    model = PartialLabelClassifier(random_state=0, accept_suggestions=True)
    model.fit(np.load(tmp_path / "x.npy", mmap_mode="r")[:2000], labels, checked=checked)
    assert min(accuracy(model, truth[:2000]), model.score(features[2000:], truth[2000:])) > 0.92
    if source == "sets":
        assert model.missing_rate_ == pytest.approx(0.2, abs=0.04)
    model.save(tmp_path / "model")
    loaded = PartialLabelClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(features[:50]), model.predict_proba(features[:50]), atol=1e-6)


def test_classes_that_lie_in_many_islands_are_told_apart(in_blocks, monkeypatch):
    monkeypatch.setattr("pllkit.labels._ridge._ANCHORS", 600)
    rng = np.random.default_rng(0)
    island = rng.integers(150, size=2000)
    features, truth = rng.normal(size=(150, 8))[island] + rng.normal(size=(2000, 8)) / 20, island % 3
    model = PartialLabelClassifier(random_state=0).fit(
        features, unreliable(truth, 3, missing_rate=0.1, flip_rate=0.2, seed=0)
    )
    assert accuracy(model, truth) > 0.82


def test_noise_is_left_out(in_blocks):
    features, _, truth = gaussian_classes(0, rows=2000, width=50, spread=0)
    model = PartialLabelClassifier(random_state=0).fit(features, truth)
    assert accuracy(model, truth) == 1
    assert any("features tell nothing" in warning for warning in model.warnings_)


def test_real_votes_get_the_same_labels_when_they_are_treated_as_large(data_folder, monkeypatch):
    music = np.load(data_folder / "crowd" / "music.npz")
    votes = Annotations.from_matrix(music["votes"])
    whole = PartialLabelClassifier(random_state=0).fit(music["x"], votes)
    monkeypatch.setattr("pllkit.labels._plan.LARGE_CELLS", 1000)
    large = PartialLabelClassifier(random_state=0).fit(music["x"], votes)
    assert accuracy(large, music["y"]) == pytest.approx(accuracy(whole, music["y"]), abs=0.015)
    assert accuracy(large, music["y"]) > 0.81


def test_a_job_that_cannot_fit_is_refused_with_its_size_and_a_way_out(monkeypatch):
    monkeypatch.setattr("pllkit.estimator._memory.memory_limit", lambda: 8e9)
    sets = CandidateSet.from_labels(np.arange(100_000) % 20_000)
    with pytest.raises(MemoryError, match=r"100,000 rows of 20,000 classes need about 32.5 GB.*8.0 GB.*sample"):
        PartialLabelClassifier().fit(np.zeros((100_000, 1)), sets)


@pytest.mark.parametrize("method", ["auto", "cc"])
def test_torchs_default_device_changes_nothing(method, tmp_path):
    features, _, truth = gaussian_classes(0, rows=60)
    epochs = None if method == "auto" else 2
    expected = (
        PartialLabelClassifier(method, epochs=epochs, random_state=0).fit(features, truth).predict_proba(features)
    )
    tensor = torch.from_numpy(features).requires_grad_()  # like one on a GPU, it is not an array as it stands
    with torch.device("meta"):
        PartialLabelClassifier(method, epochs=epochs, random_state=0, device="cpu").fit(tensor, truth).save(
            tmp_path / "m"
        )
        model = PartialLabelClassifier.load(tmp_path / "m")
        np.testing.assert_array_equal(model.predict_proba(tensor), expected)
    assert model.device is None


def test_a_network_predicts_on_the_device_that_is_set_now():
    features, _, truth = gaussian_classes(0, rows=60)
    model = PartialLabelClassifier("cc", network=lambda classes: torch.nn.Linear(10, classes), epochs=1).fit(
        features, truth
    )
    expected, model._predictor.device = model.predict(features), "meta"  # as if it had been fitted there
    assert (model.set_params(device="cpu").predict(features) == expected).all()
