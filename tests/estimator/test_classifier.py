"""The estimator as scikit-learn and its users see it."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
import torch
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pllkit import CandidateSet, PartialLabelClassifier

NAMES = ["ant", "bee", "cat", "dog"]


def quick(**params):
    network = {"method": "cc", "model": "linear", "input_noise": 0.1, "epochs": 10}
    return PartialLabelClassifier(**({} if params.get("model") == "auto" else network) | {"random_state": 0} | params)


@pytest.fixture(scope="module")
def reference(blobs):
    return quick().fit(*blobs[:2])


@pytest.fixture(scope="module")
def default(blobs):
    return PartialLabelClassifier(random_state=0).fit(*blobs[:2])


@parametrize_with_checks([quick(epochs=25), PartialLabelClassifier(random_state=0)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def lists(mask, names=NAMES):
    return [[names[column] for column in np.flatnonzero(row)] for row in mask]


@pytest.mark.parametrize(
    ("convert", "classes"),
    [
        (lambda mask: CandidateSet(mask, NAMES), NAMES),
        (lists, NAMES),
        (lambda mask: pd.Series(map(set, lists(mask)), index=np.arange(len(mask))[::-1]), NAMES),
        (lambda mask: pd.DataFrame(mask.astype(int), columns=NAMES), NAMES),
        (lambda mask: lists(mask, [10, 20, 30, 40]), [10, 20, 30, 40]),
        (lambda mask: mask.astype(int).tolist(), [0, 1, 2, 3]),
        (scipy.sparse.csr_matrix, [0, 1, 2, 3]),
        (torch.as_tensor, [0, 1, 2, 3]),
    ],
    ids=["CandidateSet", "names", "Series of sets", "DataFrame", "codes", "nested mask", "sparse", "torch"],
)
def test_every_form_of_y_gives_the_same_model(blobs, reference, convert, classes):
    features, mask, _ = blobs
    model = quick().fit(features, convert(mask))
    assert model.classes_.tolist() == classes
    np.testing.assert_array_equal(model.predict_proba(features), reference.predict_proba(features))
    assert model.score(features, convert(mask)) == reference.score(features, mask)


@pytest.mark.parametrize("convert", [pd.DataFrame, scipy.sparse.coo_array, lambda x: x * [1e6, 1, 1e-6] + [1e9, 0, 0]])
def test_the_form_and_units_of_x_do_not_matter(blobs, reference, convert):
    features, mask, _ = blobs
    with sklearn.config_context(transform_output="pandas"):
        probs = quick().fit(convert(features), mask).predict_proba(convert(features))
    np.testing.assert_allclose(probs, reference.predict_proba(features), atol=1e-4)


def test_missing_and_constant_features_are_handled(blobs):
    features, mask, labels = blobs
    table = np.c_[features, features, np.full(len(mask), np.nan), np.ones(len(mask))]
    table[::7, 0] = np.nan
    before = table.copy()
    model = PartialLabelClassifier(random_state=0).fit(table, mask)
    np.testing.assert_array_equal(table, before)
    table[:, -2:] = 1e12
    assert model.score(table, labels) > 0.95


def test_a_very_wide_sparse_table_is_reduced(blobs):
    _, mask, labels = blobs
    words = scipy.sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels * 1500)), (len(labels), 5000))
    with sklearn.config_context(transform_output="pandas"):
        assert quick(epochs=30).fit(words, mask).score(words, labels) == 1


def test_sorted_classes_give_scikit_learns_scorers_the_right_columns(blobs):
    features, mask, labels = blobs
    names = ["low", "never", "medium", "high", "extreme"]
    sets, truth = CandidateSet(np.insert(mask, 1, False, axis=1), names), np.delete(names, 1)[labels]
    ordered = quick(epochs=60).fit(features, sets)
    assert ordered.classes_.tolist() == sorted(names)
    assert (ordered.classes_[ordered.label_probs_.argmax(1)] == truth).mean() > 0.95
    covered = np.mean([name in row for name, row in zip(ordered.predict(features), sets.to_lists(), strict=True)])
    assert ordered.score(features, sets.to_numpy()) == ordered.score(features, sets) == covered
    ordered.fit(features, CandidateSet(mask, np.delete(names, 1)))
    assert get_scorer("roc_auc_ovr")(ordered, features, truth) > 0.99


def test_score_is_the_covering_rate_and_goes_by_name(blobs):
    features, mask, _ = blobs
    model = quick().fit(features, lists(mask))
    first, second = model.predict(features[:2]).tolist()
    assert model.score(features[:2], [[first, "yak"], ["yak"]]) == 0.5
    assert model.score(features[:2], [first, "yak"], sample_weight=[3, 1]) == 0.75
    assert model.score(features[:2], [NAMES.index(first), NAMES.index(second)]) == 1
    with pytest.raises(ValueError, match="was fitted on"):
        model.score(features[:2], ["yak", "emu"])


def test_grid_search_over_a_pipeline_needs_no_true_labels(blobs):
    features, mask, labels = blobs
    grid = {"partiallabelclassifier__input_noise": [1e3, 0.1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), quick(epochs=None)), grid, cv=2, error_score="raise")
    search.fit(features, CandidateSet(mask, NAMES))
    assert search.best_params_ == {"partiallabelclassifier__input_noise": 0.1}
    assert (search.predict(features) == np.array(NAMES)[labels]).mean() > 0.9


def test_a_class_that_is_never_a_candidate_gets_nothing(blobs, reference):
    features, mask, _ = blobs
    model = quick().fit(features, np.insert(mask, 1, False, axis=1))
    np.testing.assert_array_equal(model.label_probs_, np.insert(reference.label_probs_, 1, 0, axis=1))
    assert not model.predict_proba(features)[:, 1].any()


def test_a_seed_decides_the_fit_whatever_the_global_state(blobs, default):
    def states():
        return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            again = PartialLabelClassifier(random_state=0).fit(*blobs[:2])
    finally:
        torch.set_default_dtype(torch.float32)
    unseeded = quick(method="valen", random_state=None).fit(*blobs[:2])
    assert states() == before
    np.testing.assert_array_equal(again.label_probs_, default.label_probs_)
    assert (unseeded.label_probs_ != quick(method="valen", random_state=None).fit(*blobs[:2]).label_probs_).any()


def test_a_prediction_does_not_depend_on_the_other_rows(blobs, default):
    features = blobs[0]
    np.testing.assert_allclose(default.predict_proba(features[5:6]), default.predict_proba(features)[5:6], atol=1e-9)


def test_a_pickle_predicts_alike_and_a_later_format_is_refused(blobs, default):
    restored = pickle.loads(pickle.dumps(default))
    np.testing.assert_array_equal(restored.predict_proba(blobs[0]), default.predict_proba(blobs[0]))
    with pytest.raises(ValueError, match="format version 99, from a later pllkit"):
        PartialLabelClassifier().__setstate__(default.__getstate__() | {"_format_version": 99})


def test_a_failed_fit_leaves_the_model_as_it_was(blobs):
    features, mask, _ = blobs
    model = quick().fit(features, mask)
    before = model.predict_proba(features)
    with pytest.raises(ValueError, match="takes only"):
        model.set_params(method_params={"nonsense": 1}).fit(features[:, :2], mask)
    np.testing.assert_array_equal(model.predict_proba(features), before)


@pytest.mark.parametrize(
    "rows", [[["a"], ["b"]], [["a", "b"]] * 3, [["a"], ["b"], ["a"], ["b"], ["a", "b"], ["b"], ["c"]]], ids=len
)
def test_tiny_and_useless_data_give_probabilities(rows):
    model = PartialLabelClassifier(random_state=0).fit(np.ones((len(rows), 2)), rows)
    np.testing.assert_allclose(model.predict_proba([[0.0, 1.0]]).sum(), 1)
    assert all(label in row for label, row in zip(model.classes_[model.label_probs_.argmax(1)], rows, strict=True))


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"method": "prodn"}, ValueError, "method must be one of 'auto'"),
        ({"method": torch.nn.CrossEntropyLoss()}, TypeError, "not an instance"),
        ({"model": "tree"}, ValueError, "model must be one of"),
        ({"epochs": 0}, ValueError, "epochs must be at least 1"),
        ({"input_noise": -1}, ValueError, "input_noise must be in"),
        ({"random_state": "0"}, TypeError, "random_state must be an integer"),
        ({"method": "auto", "method_params": {"leverage": 2}}, ValueError, "takes no method_params"),
        ({"method": "lws", "method_params": {"beta": 2}}, ValueError, r"takes only \['leverage', 'link'\]"),
    ],
)
def test_a_bad_setting_is_named(blobs, params, error, message):
    with pytest.raises(error, match=message):
        quick(**params).fit(*blobs[:2])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones((2, 3), bool), r"pass y\.T"),
        ([["a"], [], ["b"]], r"no candidate in rows \[1\]"),
        (["a", None, "b"], r"no label in rows \[1\]"),
        (["a", float("nan"), "b"], r"no label in rows \[1\]"),
        (pd.Series(["a", None, "b"]), r"no label in rows \[1\]"),
        (np.array([[0, 2], [1, -1], [2, -1]]), "from_padded"),
        (["a", "a", "a"], "only one class, 'a'"),
        (["a", "b"], "X has 3 rows and y has 2"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(np.eye(3), y)


@pytest.mark.parametrize("name", ["epochs", "input_noise"])
def test_an_argument_that_the_default_model_would_ignore_is_refused(name):
    with pytest.raises(ValueError, match=f"takes no {name}"):
        PartialLabelClassifier(**{name: 1}).fit(np.eye(3), [0, 1, 0])
