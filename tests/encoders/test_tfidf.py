"""The encoder that downloads nothing, and what any saved encoder must hold."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.linear_model import LogisticRegression

from pllkit.encoders import TextEncoder, _from_state, _tfidf
from tests.support import ROOT

TEXTS = ["my card was lost", "I lost the card", "what are your fees?", "which fees are there"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_encoder_gives_the_vectors_that_it_gave(version):
    encoder, vectors = pickle.loads((ROOT / "tests" / "formats" / f"encoder-v{version}.pickle").read_bytes())
    np.testing.assert_allclose(encoder.encode(["lost fees", "the card"]), vectors, atol=1e-6)


@settings(max_examples=20)
@given(first=st.lists(st.text(max_size=12), min_size=1, max_size=4), later=st.lists(st.text(max_size=12), max_size=3))
def test_any_texts_get_unit_rows_that_survive_saving(first, later):
    encoder = TextEncoder("tfidf")
    learnt = encoder.encode(first)
    vectors = encoder.encode(later + first)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert np.array_equal(vectors[len(later) :], learnt)
    values, arrays = encoder._state()
    for copy in (_from_state(json.loads(json.dumps(values)), arrays), pickle.loads(pickle.dumps(encoder))):
        assert np.array_equal(copy.encode(later + first), vectors)


@pytest.mark.parametrize(
    "texts",
    [
        ["我的卡丢了", "卡丢了怎么办", "手续费是多少"],
        ["मेरा कार्ड खो गया", "कार्ड खो गया है", "शुल्क कितना"],
        ["บัตรของฉันหาย", "บัตรหายทำอย่างไร", "ค่าธรรมเนียม"],
        ["Потерял карту", "потеряла карты", "какие сборы"],
    ],
)
def test_like_texts_are_close_in_any_script(texts):
    vectors = TextEncoder("tfidf").encode(texts)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.05


def test_it_learns_from_a_sample_whatever_the_order(monkeypatch):
    monkeypatch.setattr(_tfidf, "_SAMPLE", 3)
    vectors = TextEncoder("tfidf").encode(TEXTS)
    assert vectors.shape == (4, 3)
    assert np.array_equal(TextEncoder("tfidf").encode(TEXTS[::-1])[::-1], vectors)


def test_an_unused_encoder_is_saved_as_one_and_no_texts_teach_it_nothing():
    encoder = TextEncoder("tfidf")
    encoder.encode([])
    assert _from_state(*encoder._state()).encode(TEXTS).shape == (4, 4)


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "sound"}, {"kind": "image"}, {"kind": []}, {"version": 3}, {"version": None}, {"name": 3},
        {"revision": "../main"}, {"weights": 1}, {"vocabulary": None}, {"vocabulary": {"words": [1], "pieces": []}},
        {"vocabulary": {"words": ["a"], "pieces": []}}, {"rarity": None}, {"projection": np.zeros(3, np.float16)},
        {"projection": lambda array: array * np.float16("nan")}, {"projection": lambda array: array[:, :0]},
    ],
)  # fmt: skip
def test_a_damaged_state_is_refused(change):
    encoder = TextEncoder("tfidf")
    encoder.encode(TEXTS)
    values, arrays = encoder._state()
    for key, value in change.items():
        part = arrays if key in arrays else values
        part[key] = value(part[key]) if callable(value) else value
    with pytest.raises(ValueError, match="the saved encoder"):
        _from_state(values, arrays)


def test_news_can_be_told_apart(data_folder):
    table = pd.read_csv(data_folder / "weak/ag_news.train.csv", nrows=800)
    encoder = TextEncoder("tfidf")
    model = LogisticRegression(C=10).fit(encoder.encode(table.text[:500]), table.truth[:500])
    assert model.score(encoder.encode(table.text[500:]), table.truth[500:]) > 0.7
