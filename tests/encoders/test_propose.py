"""Candidates from the names of the classes."""

import numpy as np
import pytest

from pllkit import Annotations
from pllkit.encoders import TextEncoder, propose
from tests.encoders.tiny import text_model


@pytest.mark.parametrize(("count", "top", "size"), [(2, None, 2), (3, None, 2), (4, None, 2), (5, None, 3), (5, 4, 4)])
def test_classes_are_ranked_by_cosine_to_their_words(folder, count, top, size):
    text_model(folder)
    names, texts = ["a_b", "c-d", "e", "f g", "h"][:count], ["c d", "a b", "x y z"]
    encoder = TextEncoder(folder)
    cosines = encoder.encode(texts) @ encoder.encode(["a b", "c d", "e", "f g", "h"][:count]).T
    expected = [[names[label] for label in np.argsort(-row)[:size]] for row in cosines]
    assert [row[0] for row in expected[:2]] == ["c-d", "a_b"]
    proposed = propose([*texts, " ", None], names, top=top, encoder=folder)
    assert proposed == Annotations.from_ranked([*expected, [], []], classes=names)


def test_a_text_that_points_away_from_every_class_gets_none():
    class Fixed(TextEncoder):
        def encode(self, items, **_):
            return np.array([{"a": [1, 0], "b": [0, 1], "away": [-0.6, -0.8], "near": [-0.6, 0.8]}[i] for i in items])

    expected = Annotations.from_ranked([[], ["b", "a"]], classes=["a", "b"])
    assert propose(["away", "near"], ["a", "b"], encoder=Fixed()) == expected


def test_tfidf_proposes_only_names_that_share_something_with_the_text():
    names = ["billing", "lost_card", "card_fee", "猫"]
    proposed = propose(["I lost my card", "billed twice", "zzz", "", "我的猫很好"], names, encoder="tfidf")
    assert proposed == Annotations.from_ranked([["lost_card", "card_fee"], ["billing"], [], [], ["猫"]], classes=names)


@pytest.mark.parametrize(
    ("names", "top", "message"),
    [
        (["a"], None, "two or more"),
        (["a_b", "A b"], None, "read the same"),
        (["a", "_"], None, "no words"),
        ([0, 1], None, "say what they mean"),
        ("a,b", None, "got str"),
        (["a", "b", "c"], 3, "at most 2"),
        (["a", "b", "c"], 0, "at least 1"),
    ],
)
def test_bad_classes_are_refused_before_a_model_is_looked_for(folder, names, top, message):
    with pytest.raises((TypeError, ValueError), match=message):
        propose(["text"], names, top=top, encoder=folder)
