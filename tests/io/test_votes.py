"""Votes with their annotators, ranks and scores, and how they survive being written."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from pllkit import Annotations
from pllkit.io import read, write
from tests.io.support import counts

SUFFIXES = [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"]
VOTE_ROWS = "7,Ana,cat,1.5,3\n9,Ana,dog,2.5,4\n7,Bo,dog,1.5,5\n9,Cy,,2.5,6\n7,Cy,cat,,7\n8,Bo,fox,3.5,8\n"
LONG = "{},{},{},size,seconds\n" + VOTE_ROWS
VOTES = [[("Ana", "cat"), ("Bo", "dog"), ("Cy", "cat")], [("Ana", "dog")], [("Bo", "fox")]]


def votes_of(data):
    """Each row's (annotator, label) pairs."""
    annotations = data.annotations
    found = [[] for _ in range(len(annotations))]
    for row, label, source, _ in zip(*annotations._entries, strict=True):
        found[row].append((str(annotations.annotators[source]), str(annotations.classes[label])))
    return list(map(sorted, found))


def results(data):
    labels = [row[0] for row in data.candidates.to_lists()]
    return {"label": labels, "probability": 0.5, "runner_up": labels, "missing_probability": 0.25}


@pytest.mark.parametrize(
    "header", ["task,worker,label", "question,worker,answer", "Item,Rater,Rating", "item_id,annotatorId,guess"]
)
def test_usual_headers_need_no_arguments(load, header):
    data = load(LONG.format(*header.split(",")), ignore="seconds", features="size")
    assert votes_of(data) == VOTES
    assert data.annotations.items == ("7", "9", "8")
    assert data.annotations.candidates == data.candidates
    assert counts(data) == [[2, 1, 0], [0, 1, 0], [0, 0, 1]]
    assert (data.feature_names, data.features[:, 0].tolist()) == (("size",), [1.5, 2.5, 3.5])
    assert list(data.table) == [header.split(",")[0], header.split(",")[2], "size"]
    assert [data.place(row) for row in range(3)] == ["line 2", "line 3", "line 7"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("again", [{}, {"candidates": "what"}, None], ids=["no flags", "candidates", "same flags"])
def test_gathered_votes_survive_writing(load, tmp_path, suffix, again):
    flags = {"item": "q", "annotator": "who", "candidates": "what", "ignore": "seconds"}
    data = load(LONG.format("q", "who", "what"), **flags)
    write(tmp_path / f"out{suffix}", data, results(data))
    back = read(tmp_path / f"out{suffix}", **(flags if again is None else again))
    assert (votes_of(back), back.annotations.annotators) == (VOTES, data.annotations.annotators)
    assert (back.features, back.truth) == (None, None)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_votes_without_annotators_are_counts(load, tmp_path, suffix):
    data = load("q,what\n1,a\n2,b\n1,a\n1,b\n", item="q")
    assert (counts(data), data.annotations.annotators) == ([[2, 1], [0, 1]], None)
    write(tmp_path / f"out{suffix}", data, results(data))
    for arguments in ({"item": "q"}, {"candidates": "what"}):
        back = read(tmp_path / f"out{suffix}", **arguments)
        assert (counts(back), back.features) == ([[2, 1], [0, 1]], None)


NAMES = st.text("abé猫 ,;|'\"\\[]{}:=+07", min_size=1, max_size=4).map(str.strip).filter(bool)


@given(st.lists(st.tuples(st.integers(0, 3), NAMES.filter(lambda name: name[0] not in "[{"), NAMES), min_size=1))
def test_any_names_are_gathered_as_from_long_gathers_them(votes):
    frame = pd.DataFrame([(item, who, [label]) for item, who, label in votes], columns=["q", "who", "what"])
    data = read(frame, item="q", annotator="who", candidates="what")
    items = list(dict.fromkeys(item for item, _, _ in votes))
    assert votes_of(data) == [sorted((who, label) for q, who, label in votes if q == item) for item in items]


def test_votes_may_be_marks_across_columns(load, tmp_path):
    flags = {"candidates": ["joy", "fear"]}
    data = load("id,rater_id,joy,fear\na,1,1,1\na,2,0,1\nb,1,1,0\n", **flags)
    assert votes_of(data) == [[("1", "fear"), ("1", "joy"), ("2", "fear")], [("1", "joy")]]
    write(tmp_path / "out.csv", data, results(data))
    assert votes_of(read(tmp_path / "out.csv", **flags)) == votes_of(data)


def test_rows_that_are_no_votes_stay_rows(load):
    once = load("task,worker,label\n1,5,a\n2,5,b\n")
    assert (list(once.table), once.features) == (["task", "worker", "label"], None)
    assert len(load("subject,rater,x,labels\n1,5,0.1,a\n1,5,0.2,b\n1,5,0.3,b\n").candidates) == 3
    assert len(load("task,worker,label\n1,5,a\n1,6,b\n", ignore="worker").candidates) == 2


def test_a_column_that_may_have_been_a_feature_is_not_dropped_quietly(load):
    assert "['seconds'] differ" in " ".join(load(LONG.format("task", "worker", "label")).notes)


def test_minus_one_is_no_vote_unless_it_is_the_opposite_of_one(load):
    assert load("task,worker,label\n1,5,-1\n1,6,1\n").annotations.counts().toarray().tolist() == [[1, 1]]
    text = "task,worker,label\n1,5,-1\n1,6,1\n1,7,0\n"
    with pytest.warns(UserWarning, match="classes="):
        assert load(text).candidates.classes == ("0", "1")
    assert load(text, classes=[-1, 0, 1]).annotations.counts().toarray().tolist() == [[1, 1, 1]]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("task,worker,label\n1,a,x\n,b,y\n1,b,x\n", {}, r"line 3 is blank under \['task'\]"),
        ("task,worker,label\n1,a,x\n2,a,\n2,b,\n", {}, "line 3 has no candidate.*on_empty"),
        ("task,worker,label\n1,a,x\n1,b,z\n", {"classes": ["x", "y"]}, "line 3 names 'z'"),
        ("task,worker,label,t\n1,a,x,x\n1,b,y,y\n", {"truth": "t"}, "'t' differs between line 2 and line 3"),
        ("task,worker,label\n1,a,x\n1,b,y\n", {"ranked": True}, "no order"),
        ("task,worker,label\n1,a,x\n1,b,y\n", {"annotator": "who"}, "no column 'who'"),
        ("task,worker,label\n1,a,x\n1,b,y\n", {"item": "task", "candidates": "task"}, "another role"),
        ("q,who,label\n1,a,x\n1,b,y\n", {"annotator": "who"}, "item="),
        ("a,b\n1,0\n1,1\n", {"candidates": ["a", "b"], "ranked": True}, "no order"),
        ('labels\n"{""a"": ""x""}"\n"{""a"": ""x"\n', {}, "line 3.*not a whole object"),
    ],
)
def test_faults_are_named(load, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        load(text, **arguments)


def test_one_column_for_each_annotator(load, tmp_path):
    data = load("rater 1,rater 2\ncat,dog\n,dog\n")
    assert votes_of(data) == [[("rater 1", "cat"), ("rater 2", "dog")], [("rater 2", "dog")]]
    np.savez(tmp_path / "a.npz", votes=[[0, 1], [-1, 2], [2, 2]])
    assert read(tmp_path / "a.npz").annotations == Annotations.from_matrix([[0, 1], [-1, 2], [2, 2]])


def test_counts_and_plain_sets(load):
    counted = load("a,b\n3,0\n1,2\n", candidates=["a", "b"], classes=["a", "b"]).annotations
    assert counted.take([0]) == Annotations.from_counts([[3, 0]], classes=["a", "b"])
    assert load("labels\na;b\nb\n").annotations is None


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("labels\nc;a\nb\n\"['b', 'c', 'a']\"\n", {}),
        ("choice1,choice2,choice3\nc,a,\nb,,\nb,c,a\n", {}),
        ("q,label\n1,c\n2,b\n3,b\n1,a\n3,c\n3,a\n", {"item": "q"}),
    ],
    ids=["cell", "columns", "rows"],
)
def test_ranks_keep_their_order(load, tmp_path, text, arguments, suffix):
    data = load(text, ranked=True, **arguments)
    assert data.annotations == Annotations.from_ranked([["c", "a"], ["b"], ["b", "c", "a"]])
    write(tmp_path / f"out{suffix}", data, results(data))
    assert read(tmp_path / f"out{suffix}", ranked=True, **arguments).annotations == data.annotations


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_rules_are_annotators_that_abstain(load, tmp_path, suffix):
    rules = [[0, -1, 1], [-1, -1, -1], [-1, 1, 1]]
    records = {
        str(i): {"label": i % 2, "weak_labels": row, "data": {"text": f"text {i}", "feature": [0.5, i + 0.25]}}
        for i, row in enumerate(rules)
    }
    data = load(json.dumps(records), "train.json", text="text", features="feature")
    assert data.annotations == Annotations.from_matrix(rules)
    write(tmp_path / f"out{suffix}", data, results(data))
    for back in (data, read(tmp_path / f"out{suffix}", text="data.text", features="data.feature")):
        assert votes_of(back) == [[("0", "0"), ("2", "1")], [], [("1", "1"), ("2", "1")]]
        assert (back.texts, back.truth.tolist()) == (["text 0", "text 1", "text 2"], [0, 1, 0])
        assert back.features.tolist() == [[0.5, 0.25], [0.5, 1.25], [0.5, 2.25]]


@pytest.mark.parametrize(
    ("name", "cells", "arguments", "sets", "votes"),
    [
        ("labels", ["a;a;b", "b"], {}, ["ab", "b"], [[2, 1], [0, 1]]),
        ("labels", ["0,2,-1", "1,-1,-1"], {}, ["02", "1"], None),
        ("labels", ["-1,0,0", "1,-1,2"], {}, ["0", "12"], [[2, 0, 0], [0, 1, 1]]),
        ("labels", ["-1;0", "1"], {}, [["-1", "0"], "1"], None),
        ("labels", ["-1;0", "0;1"], {}, [["-1", "0"], "01"], None),
        ("votes", ["0,-1", "1,1,2"], {}, ["0", "12"], [[1, 0, 0], [0, 2, 1]]),
        ("votes", ["0,0,1", "1,1,1"], {}, ["01", "1"], [[2, 1], [0, 3]]),
        ("annotations", ["0,0,1", "1,1,1"], {}, ["01", "1"], [[2, 1], [0, 3]]),
        ("labels", ["0,0,1", "0,0,0"], {"classes": [0, 1]}, ["01", "0"], [[2, 1], [3, 0]]),
        ("labels", [{"a": 3}, {"a": 1, "b": 2}], {"keys": "classes"}, ["a", "ab"], [[3, 0], [1, 2]]),
        ("labels", ["{'a': 3, 'b': 0}", '{"a": 1, "b": 2}'], {"classes": ["a", "b"]}, ["a", "ab"], [[3, 0], [1, 2]]),
        ("labels", [{"a": True, "b": False}, {"a": True, "b": True}], {}, ["a", "ab"], None),
        ("labels", [{"0": 2}, {"1": 3}], {"classes": [0, 1]}, ["0", "1"], [[2, 0], [0, 3]]),
        ("labels", [{"0": 1}, {"1": 2}], {"keys": "annotators"}, ["1", "2"], [[1, 0], [0, 1]]),
        ("labels", [{"w7": 0, "w8": 1}, {"w8": 1}], {"classes": [0, 1]}, ["01", "1"], [[1, 1], [0, 1]]),
    ],
)
def test_votes_in_one_cell(name, cells, arguments, sets, votes):
    data = read(pd.DataFrame({name: cells}), **arguments)
    assert [list(map(str, row)) for row in data.candidates.to_lists()] == list(map(list, sets))
    assert (data.annotations and counts(data)) == votes


@pytest.mark.parametrize(
    "cells", [["0,0,1", "0,1,0"], [{"0": 2}, {"1": 3}], [{"Ana": 1, "Bo": 2}], [{"a": ["p", "q"]}, {"b": ["p"]}]]
)
def test_cells_in_doubt_are_refused(cells):
    with pytest.raises(ValueError, match=r"keys='classes'.*keys='annotators'"):
        read(pd.DataFrame({"labels": cells}))


def test_probabilities_in_a_cell_are_scores():
    data = read(pd.DataFrame({"labels": [{"a": 0.25, "b": 0.75, "c": 0.0}, {"a": 0.0, "b": 0.125, "c": 0.875}]}))
    assert data.annotations == Annotations.from_scores([[0.25, 0.75, 0], [0, 0.125, 0.875]], top=2, classes=list("abc"))


def test_data_can_be_pickled(load):
    data = load(LONG.format("task", "worker", "label"), ignore="seconds")
    back = pickle.loads(pickle.dumps(data))
    assert (back.annotations, back.place(2)) == (data.annotations, "row 3")


def test_real_votes_and_rules(data_folder):
    dog, frame = read(data_folder / "weak" / "dog.votes.csv"), pd.read_csv(data_folder / "weak" / "dog.votes.csv")
    np.testing.assert_array_equal(counts(dog), pd.crosstab(frame["question"], frame["answer"]))
    assert (len(dog.annotations.annotators), dog.features) == (109, None)
    trec = read(data_folder / "weak" / "trec.train.json", text="text")
    assert (trec.annotations.shape, len(trec.annotations.annotators), trec.features) == ((5033, 6), 68, None)
    assert (trec.texts[0].split()[:3], trec.truth[:2].tolist()) == (["how", "did", "serfdom"], [0, 1])
    music = data_folder / "crowd" / "music.npz"
    assert read(music).annotations == Annotations.from_matrix(
        np.load(music)["votes"], classes=np.load(music)["classes"]
    )


def test_odd_spellings_do_not_part_an_items_votes(load):
    rows = ["1,Zo\u00eb,red fox,2", "1,Bo,red\xa0fox,n/a", "2 ,Zoe\u0308,owl,3", "2,Bo,\u22121,3"]
    data = load("\n".join(["task,worker,label,x", *rows]), features="x")
    assert (counts(data), data.annotations.annotators) == ([[0, 2], [1, 0]], ("Zo\u00eb", "Bo"))
    assert data.features.tolist() == [[2], [3]]


def test_counts_may_be_text_but_not_words():
    assert read(pd.DataFrame({"label_counts": [{"a": "2", "b": 1}]})).annotations.counts().toarray().tolist() == [
        [2, 1]
    ]
    with pytest.raises(ValueError, match="index 1 gives 'a' no number"):
        read(pd.DataFrame({"label_counts": [{"a": 2}, {"a": "n/a"}]}))
