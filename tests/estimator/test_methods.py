"""The estimator with a named method: its folds, and the user's own network, views, loss and optimiser."""

import inspect
import pickle

import numpy as np
import pytest
import torch

from pllkit import CandidateSet, PartialLabelClassifier, functional, methods, nn
from pllkit.estimator._named import fit_method
from pllkit.estimator._options import Options
from pllkit.estimator._predictors import NetworkModel

FOLDS = [(np.arange(30, 96), np.arange(30)), (np.arange(30), np.arange(30, 96))]
# OP-W and GA learn slowly. By default PiCO+ doubts 40% of the sets, which on 66 rows can be a whole class.
ON_TINY_DATA = {"op_w": {"epochs": 40}, "ga": {"epochs": 40}, "pico_plus": {"method_params": {"reliable_share": 0.95}}}


def fit_folds(features, mask, name, folds=FOLDS, **options):
    options = Options(name, **{"model": "mlp", "input_noise": 0.2, "epochs": 20} | options)
    return fit_method(features, mask, options, 0, lambda: None, folds)


def fit(blobs, method, **params):
    params = {"model": "linear", "input_noise": 0.1, "epochs": 5, "random_state": 0} | params
    return PartialLabelClassifier(method, **params).fit(*blobs[:2]).held_out_probs_


def convolutional(num_classes):
    layers = torch.nn.Conv2d(1, 8, 2), torch.nn.BatchNorm2d(8), torch.nn.ReLU(), torch.nn.Flatten()
    return torch.nn.Sequential(*layers, torch.nn.Linear(32, num_classes))


@pytest.fixture(scope="module")
def images(blobs):
    """Each class lights one pixel."""
    pixels = np.random.default_rng(0).integers(60, size=(96, 9)) + 190 * np.eye(9, dtype=int)[2 * blobs[2]]
    return pixels.reshape(96, 1, 3, 3).astype(np.uint8)


@pytest.mark.parametrize("name", methods.names())
def test_each_method_trains_a_table_and_keeps_plain_arrays(blobs, name, device):
    features, mask, labels = blobs
    predictor, _, held_out = fit_folds(features, mask, name, FOLDS[:1], device=device, **ON_TINY_DATA.get(name, {}))
    assert (held_out[:30].argmax(1).numpy() == labels[:30]).mean() > 0.7
    assert isinstance(predictor.model, NetworkModel)
    torch.testing.assert_close(
        torch.tensor(predictor(features[:30])).exp().float(), held_out[:30].exp(), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("name", methods.names())
def test_each_method_trains_a_network_of_ones_own_on_images(blobs, images, name, device):
    own = {"network": convolutional, "model": "auto", "epochs": 4, "batch_size": 16, "learning_rate": 0.03}
    own |= ON_TINY_DATA.get(name, {})
    predictor, _, held_out = fit_folds(images, blobs[1], name, FOLDS[:1], device=device, **own)
    assert (held_out[:30].argmax(1).numpy() == blobs[2][:30]).mean() > 0.5
    torch.testing.assert_close(
        torch.tensor(predictor(images[:30])).exp().float(), held_out[:30].exp(), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("name", ["proden", "pico", "valen"])
def test_a_fold_learns_nothing_from_the_rows_it_holds_out(blobs, name):
    features, mask, _ = blobs
    changed = mask.copy()
    changed[:30] = np.roll(mask[:30], 1, axis=1)
    first, second = (fit_folds(features, sets, name, epochs=5).held_out for sets in (mask, changed))
    torch.testing.assert_close(first[:30], second[:30])
    assert not torch.allclose(first[30:], second[30:])


def test_every_loss_of_the_package_is_in_a_method():
    losses = {value for name, value in vars(nn).items() if inspect.isclass(value) and name.endswith("Loss")}
    sets = CandidateSet(np.eye(3, dtype=bool))
    built = [methods.get(name)(torch.nn.Linear(2, 3), sets) for name in methods.names()]
    assert losses <= {kind for method in built for part in method.modules() for kind in type(part).__mro__}


def test_a_loss_of_ones_own_trains_like_a_named_one(blobs):
    class Mine(nn.ProdenLoss):
        pass

    np.testing.assert_array_equal(fit(blobs, Mine), fit(blobs, "proden"))
    assert (fit(blobs, Mine, method_params={"momentum": 0.9}) != fit(blobs, "proden")).any()


def test_a_loss_of_ones_own_takes_a_setting_that_is_named_like_a_method_s(blobs):
    given = set()

    class Mine(nn.CcLoss):
        def __init__(self, dim=None):
            super().__init__()
            given.add(dim)

    fit(blobs, Mine, method_params={"dim": 7})
    assert 7 in given


def test_a_loss_is_updated_from_fresh_logits_if_it_says_so(blobs):
    np.testing.assert_array_equal(fit(blobs, nn.RcLoss), fit(blobs, "rc"))
    assert (fit(blobs, nn.RcLoss) != fit(blobs, "proden")).any()


def test_a_loss_without_update_and_a_method_of_ones_own_train(blobs):
    class Bare(torch.nn.Module):
        def forward(self, logits, mask, index):
            return functional.cc_loss(logits, mask).mean()

    class Mine(methods.Method):
        def loss(self, batch, progress):
            return functional.cc_loss(self.network(batch.view("weak")), batch.mask).mean()

    for method in (Bare, Mine):
        np.testing.assert_allclose(fit(blobs, method), fit(blobs, "cc"), atol=1e-6)


def test_a_loss_that_needs_more_than_logits_names_its_method(blobs):
    with pytest.raises(TypeError, match=r"DirkLoss needs more .* PartialLabelClassifier\('dirk'\)"):
        fit(blobs, nn.DirkLoss)


def test_held_out_candidates_pick_the_network_that_fits():
    features = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    labels = (features[:, 0] * features[:, 1] > 0).astype(int)  # no line parts these
    model = PartialLabelClassifier("cc", input_noise=0.1, epochs=20, random_state=0).fit(features, labels)
    assert list(model.model_weights_) == ["mlp on ranks, noise 0.1"]


def test_images_views_and_the_batch_size_reach_the_network(blobs, images, device):
    seen = []

    def views(inputs, strength):
        seen.append((strength, len(inputs), float(inputs.max()), inputs.device.type))
        return inputs

    options = {"views": views, "batch_size": 20, "learning_rate": 0.03, "epochs": 3, "random_state": 0}
    model = PartialLabelClassifier("plcr", network=convolutional, device=device, **options).fit(images, blobs[1])
    strengths, sizes, peaks, devices = map(set, zip(*seen, strict=True))
    assert (strengths, sizes, devices) == ({"weak", "strong"}, {19, 20}, {device})
    assert 0.9 < max(peaks) <= 1
    assert model.score(images, blobs[2]) > 0.9
    restored = pickle.loads(pickle.dumps(model.set_params(views=None)))
    np.testing.assert_allclose(restored.predict_proba(images / 255), model.predict_proba(images), atol=1e-3)
    with pytest.raises(ValueError, match=r"rows of shape \[1, 2, 3\], but the model takes \[1, 3, 3\]"):
        model.predict(images[:, :, :2])


def test_a_table_reaches_a_network_of_ones_own_whole_and_standardised(blobs):
    features, mask, labels = blobs
    table = np.c_[1e6 * features, np.full(96, np.nan), np.zeros((96, 5000))]
    table[0, 0] = np.nan
    options = {"learning_rate": 0.1, "epochs": 10, "input_noise": 0, "random_state": 0}
    model = PartialLabelClassifier("cc", network=lambda count: torch.nn.Linear(5004, count), **options)
    assert model.fit(table, mask).score(table, labels) > 0.9


@pytest.mark.parametrize("setting", [{"learning_rate": 1e-6}, {"weight_decay": 1e4}], ids=str)
def test_the_optimisers_settings_take_effect(blobs, setting):
    assert fit(blobs, "cc", epochs=40).max() > 0.4
    assert fit(blobs, "cc", epochs=40, **setting).max() < 0.4


def test_the_best_checkpoint_is_kept(blobs):
    features, mask, _ = blobs
    shown = []

    def third_is_best(log_probs):
        shown.append(log_probs)
        return float(len(shown) == 3)

    options = Options("cc", model="linear", input_noise=0.1, epochs=6)
    held_out = fit_method(features, mask, options, 0, lambda: None, FOLDS[:1], third_is_best).held_out
    assert len(shown) == 6
    assert torch.equal(held_out[:30], shown[2])


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"method": "auto", "learning_rate": 0.1}, ValueError, "takes no learning_rate"),
        ({"network": torch.nn.Linear(3, 4)}, TypeError, "makes a new module"),
        ({"network": lambda count: None}, TypeError, "must return a torch module"),
        ({"network": lambda count: torch.nn.Linear(3, 9)}, ValueError, r"it gave \[2, 9\]"),
        ({"network": convolutional, "model": "mlp"}, ValueError, "pass one of them"),
        ({"views": "crop"}, TypeError, "views must be a function"),
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"learning_rate": 0}, ValueError, "learning_rate must be in"),
        ({"learning_rate": 1e30}, ValueError, "diverged"),
        ({"device": "abacus"}, ValueError, "device must be one that torch can use"),
    ],
)
def test_a_bad_training_setting_is_named(blobs, params, error, message):
    with pytest.raises(error, match=message):
        PartialLabelClassifier(**{"method": "cc", "epochs": 3} | params).fit(*blobs[:2])


def test_images_without_a_network_are_refused(blobs, images):
    with pytest.raises(ValueError, match="Flatten them, or name a method and pass a network="):
        PartialLabelClassifier("cc").fit(images, blobs[1])
