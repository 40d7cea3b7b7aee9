"""Every name that ``method=`` takes."""

import inspect
import warnings

import numpy as np
import pytest
import torch

from pllkit import PartialLabelClassifier, nn
from pllkit.estimator._folds import Folds
from pllkit.estimator._methods import METHODS
from pllkit.estimator._training import Run, Setting, train


def run_on(features, mask, epochs):
    table = torch.tensor((features - features.mean(0)) / features.std(0), dtype=torch.float32)
    return Run({"rank": table}, torch.tensor(mask), Folds(len(mask), 2, 0), Setting("mlp", "rank", 0.2), epochs, 0)


@pytest.mark.parametrize("name", METHODS)
def test_each_method_learns_the_true_labels(blobs, name):
    features, mask, labels = blobs
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # a loss warns if its adapter never updates it
        _, held_out = train(run_on(features, mask, 20), lambda run: METHODS[name].build(run, {}))
    assert (held_out.argmax(1).numpy() == labels).mean() > 0.85


@pytest.mark.parametrize("name", ["proden", "dirk_ref", "pico", "able", "valen"])
def test_a_fold_learns_nothing_from_the_rows_it_holds_out(blobs, name):
    features, mask, _ = blobs
    held = Folds(len(mask), 2, 0).held[0]
    changed = mask.copy()
    changed[held] = np.roll(mask[held], 1, axis=1)
    first, second = (
        train(run_on(features, sets, 5), lambda run: METHODS[name].build(run, {}))[1] for sets in (mask, changed)
    )
    torch.testing.assert_close(first[held], second[held])
    assert not torch.allclose(first, second)


@pytest.mark.parametrize(("name", "params"), [("fredis", {}), ("pop", {"remove_threshold": 0.5}), ("irnet", {})])
def test_an_updater_rewrites_the_sets_that_the_loss_sees(blobs, name, params):
    features, mask, labels = blobs
    mask = mask.copy()
    mask[::12] = np.eye(4, dtype=bool)[labels[::12] - 1]
    run = run_on(features, mask, 12)
    method = METHODS[name].build(run, params)
    train(run, lambda _: method)
    truth = torch.eye(4, dtype=torch.bool)[labels][run.rows]
    assert (method.mask != truth).sum() < (run.mask != truth).sum()


def test_every_loss_of_the_package_has_a_name():
    losses = {value for name, value in vars(nn).items() if inspect.isclass(value) and name.endswith("Loss")}
    assert losses - {entry.loss for entry in METHODS.values()} == {nn.RefLoss}  # a part of "dirk_ref"


def test_a_loss_of_ones_own_trains_like_a_named_one(blobs):
    class Mine(nn.ProdenLoss):
        pass

    def fit(method, **params):
        model = PartialLabelClassifier(method, model="linear", input_noise=0.1, epochs=5, random_state=0, **params)
        return model.fit(*blobs[:2]).held_out_probs_

    np.testing.assert_array_equal(fit(Mine), fit("proden"))
    assert (fit(Mine, method_params={"momentum": 0.9}) != fit("proden")).any()


def test_held_out_candidates_pick_the_network_that_fits():
    features = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    labels = (features[:, 0] * features[:, 1] > 0).astype(int)  # no line parts these
    model = PartialLabelClassifier("cc", input_noise=0.1, epochs=20, random_state=0).fit(features, labels)
    assert list(model.model_weights_) == ["mlp on ranks, noise 0.1"]
