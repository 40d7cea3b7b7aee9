"""Models that earlier releases stored."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT

FORMATS = ROOT / "tests" / "formats"


@pytest.mark.parametrize("name", ["default", "proden"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_estimator_pickled_in_version_1_predicts_as_it_did(name):
    """The default was fitted with narrow networks and a floor under its weights, so that it holds every member."""
    stored = pickle.loads(gzip.decompress((FORMATS / "estimator-v1.pickle.gz").read_bytes()))
    model, rows = stored["models"][name], pd.DataFrame(stored["rows"], columns=["a", "b", "c"])
    np.testing.assert_allclose(model.predict_proba(rows), stored["probs"][name], atol=1e-6)
    assert model.classes_.tolist() == ["ash", "elm", "oak"]
    assert model.label_probs_.shape == (45, 3)
