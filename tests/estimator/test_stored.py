"""Stored models, of this release and of earlier ones."""

import gzip
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch

from pllkit import Annotations, PartialLabelClassifier
from tests.sources import voted
from tests.support import ROOT

FORMATS = ROOT / "tests" / "formats"


@pytest.mark.parametrize("name", ["default", "proden"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_estimator_pickled_in_version_1_predicts_as_it_did(name, tmp_path):
    """The default was fitted with narrow networks and a floor under its weights, so that it holds every member."""
    stored = pickle.loads(gzip.decompress((FORMATS / "estimator-v1.pickle.gz").read_bytes()))
    model, rows = stored["models"][name], pd.DataFrame(stored["rows"], columns=["a", "b", "c"])
    np.testing.assert_allclose(model.predict_proba(rows), stored["probs"][name], atol=1e-6)
    assert model.classes_.tolist() == ["ash", "elm", "oak"]
    assert (model.label_probs_.shape, model.warnings_) == ((45, 3), [])
    model.save(tmp_path / "model")
    np.testing.assert_allclose(model.load(tmp_path / "model").predict_proba(rows), stored["probs"][name], atol=1e-6)


@pytest.fixture(scope="module")
def table(blobs):
    return pd.DataFrame(blobs[0], columns=["a", "b", "c"])


@pytest.fixture(scope="module")
def model(blobs, table):
    votes = Annotations.from_matrix(voted(blobs[2], np.full(3, 0.8), 3, seed=0), classes=["ash", "elm", "oak", "yew"])
    drawn = np.arange(96) < 20
    return PartialLabelClassifier(random_state=0).fit(table, votes, checked=np.where(drawn, blobs[2], -1), drawn=drawn)


def test_a_saved_model_opens_whole(model, table, tmp_path):
    model.save(tmp_path / "trees.model")
    loaded = PartialLabelClassifier.load(tmp_path / "trees.model")
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    assert loaded.predict_set(table) == model.predict_set(table)
    assert (loaded.classes_.tolist(), loaded.feature_names_in_.tolist()) == (model.classes_.tolist(), ["a", "b", "c"])
    assert (loaded.get_params(), loaded.accuracy_interval_) == (model.get_params(), model.accuracy_interval_)
    pd.testing.assert_frame_equal(loaded.annotators_, model.annotators_)
    assert [path.name for path in tmp_path.iterdir()] == ["trees.model"]


def test_built_in_networks_are_saved_and_the_users_own_is_refused(blobs, tmp_path):
    model = PartialLabelClassifier("cc", model="mlp", input_noise=0.1, epochs=1).fit(*blobs[:2])
    model.save(tmp_path / "model")
    own = PartialLabelClassifier("cc", network=lambda classes: torch.nn.Linear(3, classes), epochs=1).fit(*blobs[:2])
    with pytest.raises(ValueError, match="Pickle it"):
        own.save(tmp_path / "model")
    loaded = PartialLabelClassifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(blobs[0]), model.predict_proba(blobs[0]))


def rewrite_header(old, new):
    def damage(path):
        arrays = dict(np.load(path))
        assert old in arrays["header"].tobytes()
        arrays["header"] = np.frombuffer(arrays["header"].tobytes().replace(old, new), np.uint8)
        with open(path, "wb") as file:
            np.savez(file, **arrays)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps(PartialLabelClassifier())), "not a saved"),
        (rewrite_header(b'"version": 3', b'"version": 9'), "from a later pllkit"),
        (rewrite_header(b'{"scaled":', b'{"os.system":'), "damaged"),
        (rewrite_header(b'"num_features": 3', b'"num_features": 4'), "damaged"),
    ],
)
def test_a_file_that_is_no_sound_model_is_refused(model, tmp_path, damage, message):
    model.save(tmp_path / "model")
    damage(tmp_path / "model")
    with pytest.raises(ValueError, match=message):
        PartialLabelClassifier.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["default", "clusters", "shares", "proden"])
@pytest.mark.parametrize("pickled", [False, True], ids=["saved in version 1", "pickled in version 2"])
def test_a_stored_model_predicts_as_it_did(name, pickled, tmp_path):
    """The default had a floor under its weights, so that it holds every member. It was saved with a tfidf encoder."""
    with zipfile.ZipFile(FORMATS / "estimators-v2.zip") as stored:
        expected = np.load(stored.open("expected.npz"))
        rows, probs = expected["rows"], expected[name]
        path = stored.extract(f"{name}.model", tmp_path)
        model = pickle.loads(stored.read(f"{name}.pickle")) if pickled else PartialLabelClassifier.load(path)
    np.testing.assert_allclose(model.predict_proba(rows), probs, atol=1e-6)
    assert model.predict_set(rows).classes == ("ash", "elm", "oak")
    if name == "default" and not pickled:
        assert model.encoders_["note"].encode(["a tall ash"]).any()
    assert (model.source, model.ordered, model.source_, model.n_iter_) == (None, False, None, None)


def open_stored(archive, name, pickled, folder):
    """A model in one of its two forms, and what it gave when it was stored."""
    with zipfile.ZipFile(FORMATS / archive) as stored:
        expected = dict(np.load(stored.open("expected.npz")))
        if pickled:
            return pickle.loads(stored.read(f"{name}.pickle")), expected
        return PartialLabelClassifier.load(stored.extract(f"{name}.model", folder)), expected


@pytest.mark.parametrize("pickled", [False, True], ids=["saved in version 2", "pickled in version 3"])
def test_a_stored_model_keeps_what_it_was_told(pickled, tmp_path):
    model, expected = open_stored("estimators-v3.zip", "told", pickled, tmp_path)
    np.testing.assert_allclose(model.predict_proba(expected["rows"]), expected["told"], atol=1e-6)
    assert (model.source_, model.otherwise, model.ordered, model.converged_) == ("people", "oak", True, True)
    assert model.class_shares == {"ash": 1, "elm": 1, "oak": 1}


@pytest.mark.parametrize("name", ["default", "clusters", "shares"])
def test_an_old_pickle_can_be_pickled_again(name):
    with zipfile.ZipFile(FORMATS / "estimators-v2.zip") as stored:
        expected = np.load(stored.open("expected.npz"))
        model = pickle.loads(pickle.dumps(pickle.loads(stored.read(f"{name}.pickle"))))
        np.testing.assert_allclose(model.predict_proba(expected["rows"]), expected[name], atol=1e-6)


@pytest.mark.parametrize("pickled", [False, True], ids=["saved in version 3", "pickled in version 4"])
def test_a_stored_model_keeps_its_checked_rows_and_the_order_of_its_masks(pickled, tmp_path):
    model, expected = open_stored("estimators-v4.zip", "checked", pickled, tmp_path)
    np.testing.assert_allclose(model.predict_proba(expected["rows"]), expected["probs"], atol=1e-6)
    assert np.array_equal(model.predict_set(expected["rows"], 0.8, by_class=True).to_numpy(), expected["sets"])
    assert model.score(expected["rows"], expected["mask"]) > 0.9
