"""Votes, ranks and scores."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, strategies as st
from sklearn.model_selection import train_test_split

from pllkit import Annotations, CandidateSet
from pllkit.candidates._scores import cpl_mask
from tests.support import ROOT

MATRICES = st.lists(st.lists(st.integers(-1, 3), min_size=3, max_size=3), min_size=1, max_size=8)


def listed(annotations):
    return list(zip(*(part.tolist() for part in annotations._entries), strict=True))


@pytest.mark.parametrize("blank", [None, float("nan"), pd.NA, " ", -1])
def test_a_long_table_has_one_row_an_item_and_a_blank_is_no_vote(blank):
    votes = Annotations.from_long(pd.Series([9, 4, 9, 5]), ["Bo", "Ana", "Ana", "Bo"], ["elm", "ash", "oak", blank])
    assert (votes.items, votes.annotators, votes.classes) == ((9, 4, 5), ("Bo", "Ana"), ("ash", "elm", "oak"))
    assert listed(votes) == [(0, 1, 0, 1), (0, 2, 1, 1), (1, 0, 1, 1)]
    assert votes.candidates.to_lists() == [["elm", "oak"], ["ash"], ["ash", "elm", "oak"]]


@given(MATRICES, st.data())
def test_taking_rows_of_votes_is_taking_rows_of_their_matrix(matrix, data):
    rows = data.draw(st.lists(st.integers(0, len(matrix) - 1), min_size=1, max_size=6))
    votes = Annotations.from_matrix(matrix, classes=range(4))
    assert votes.take(rows) == Annotations.from_matrix(np.array(matrix)[rows], classes=range(4))
    assert votes.candidates == CandidateSet.from_padded(matrix, num_classes=4, on_empty="full")


def test_ranks_keep_their_order_and_a_repeat_keeps_its_first_place():
    ranked = Annotations.from_ranked([["c", "a", "c", "b"], [], ["b"]])
    assert listed(ranked) == [(0, 2, 0, 1), (0, 0, 1, 1), (0, 1, 2, 1), (2, 1, 0, 1)]


def test_counts_are_read_dense_or_sparse_and_named_by_their_columns():
    counts = np.array([[3, 0], [1, 2]])
    assert listed(Annotations.from_counts(counts)) == [(0, 0, 0, 3), (1, 0, 0, 1), (1, 1, 0, 2)]
    named = Annotations.from_counts(pd.DataFrame(counts, columns=["no", "yes"]))
    assert named == Annotations.from_counts(scipy.sparse.csr_array(counts), classes=["no", "yes"])


def test_the_top_scores_are_kept_best_first():
    scored = Annotations.from_scores([[-1.0, 4.0, 2.0], [0.5, -np.inf, -np.inf]], top=2)
    assert listed(scored) == [(0, 1, 0, 4), (0, 2, 1, 2), (1, 0, 0, 0.5)]


@pytest.mark.parametrize("case", json.loads((ROOT / "tests" / "golden" / "cpl.json").read_text())["cases"])
def test_cpls_rule_matches_its_authors_numbers(case):
    mask = cpl_mask(np.array(case["inputs"]["probs"]), case["params"]["alpha"], case["params"]["beta"])
    assert mask.astype(int).tolist() == case["outputs"]["mask"]


def test_a_row_that_cpls_rule_empties_keeps_its_best_label():
    probs = np.random.default_rng(0).dirichlet([8] + [1] * 9, 300)  # the model favours class 0
    emptied = ~cpl_mask(probs, 0.75, 0.8).any(1)
    sets = Annotations.from_scores(probs).candidates
    assert emptied.any()
    assert sets.take(emptied).to_lists() == probs[emptied].argmax(1)[:, None].tolist()


def test_memory_follows_the_entries():
    votes = Annotations.from_long(range(1000), range(1000), range(1000))
    assert sum(part.nbytes for part in votes._entries) == 14 * 1000


def test_scikit_learn_splits_annotations_with_their_annotators():
    votes = Annotations.from_long(range(8), list("abababab"), list("xxyyxxyy"))
    rows, _, part, _ = train_test_split(np.arange(8), votes, random_state=0)
    assert part == votes.take(rows)


def test_pickled_annotations_of_version_1_still_open():
    expected = Annotations.from_long(["p", "p", "q"], ["Ana", "Bo", "Bo"], ["cat", "dog", "dog"])
    assert pickle.loads((ROOT / "tests" / "formats" / "annotations-v1.pickle").read_bytes()) == expected
    assert pickle.loads(pickle.dumps(expected)) == expected


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: Annotations([[1, 0]]), TypeError, "from_long"),
        (lambda: Annotations.from_long([1, 2], ["a"], ["x", "y"]), ValueError, "annotators has 1 entries"),
        (lambda: Annotations.from_long([1, None], ["a", "b"], ["x", "y"]), ValueError, r"items is blank .* \[1\]"),
        (lambda: Annotations.from_long([1], ["a"], ["z"], classes=["x"]), ValueError, r"unknown classes \['z'\]"),
        (lambda: Annotations.from_matrix([[0, -2]]), ValueError, "or -1 for none"),
        (lambda: Annotations.from_counts([[1, 0], [2, -1]]), ValueError, r"negative or not finite in rows \[1\]"),
        (lambda: Annotations.from_ranked(["cat"]), TypeError, "must be a list"),
        (lambda: Annotations.from_scores([[3.0, -1.0]]), ValueError, "pass top="),
        (lambda: Annotations.from_scores([[1.0, 0], [np.nan, 1]], top=1), ValueError, r"NaN or infinity in rows \[1\]"),
        (lambda: Annotations.from_scores([[0.5, 0.5]], classes=["a"]), ValueError, "has 2 columns"),
    ],
)
def test_bad_input_is_named(make, error, words):
    with pytest.raises(error, match=words):
        make()
