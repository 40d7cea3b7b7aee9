"""What models and platforms write: nested values, written-out answers and scores. And where the reader must ask."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from pllkit.io import read, read_rows, write
from tests.io.support import counts

RESULTS = {"label": "a", "probability": 0.5, "runner_up": "b", "missing_probability": 0.25}


def lists(data):
    return [sorted(map(str, row)) for row in data.candidates.to_lists()]


def scores(data):
    rows, labels, _, values = data.annotations._entries
    assert data.annotations.kind == "scores"
    found = [{} for _ in range(len(data.candidates))]
    for row, label, value in zip(rows, labels, values, strict=True):
        found[row][data.candidates.classes[label]] = round(float(value), 4)
    return found


def lines(*records):
    return "\n".join(map(json.dumps, records))


def again(data, path, **arguments):
    write(path, data, {name: [value] * len(data.candidates) for name, value in RESULTS.items()})
    return read(path, **arguments)


@pytest.mark.parametrize("spell", [dict, json.dumps, repr, lambda cell: f"```json\n{json.dumps(cell)}\n```"])
def test_a_path_leads_into_a_cell_and_its_value_is_never_split(spell):
    cells = [{"body": [{"Topic": topic, "n": 1}], "status": 200} for topic in ("Late, unpaid", "b")]
    frame = pd.DataFrame({"reply": list(map(spell, cells)), "x": [0.5, 1.5]})
    data = read(frame, candidates="reply.body.topic")
    assert (lists(data), data.feature_names, list(data.table)) == ([["Late, unpaid"], ["b"]], None, ["reply", "x"])


def test_a_column_of_that_very_name_wins():
    frame = pd.DataFrame({"a": [{"b": "inner"}], "a.b": ["own"], "Answer.task": ['[{"kind": {"label": "deep"}}]']})
    assert lists(read(frame, candidates="a.b")) == [["own"]]
    assert lists(read(frame, candidates="Answer.task.kind.label")) == [["deep"]]
    with pytest.raises(ValueError, match=r"no column 'a\.c'"):
        read(frame, candidates="a.c")


def test_items_annotators_and_texts_may_be_paths(load, tmp_path):
    votes = [(1, "p", "a"), (1, "q", "b"), (2, "p", "b")]
    text = lines(*({"on": {"id": i, "body": f"text {i}"}, "by": {"name": who, "said": said}} for i, who, said in votes))
    flags = {"item": "on.id", "annotator": "by.name", "candidates": "by.said", "text": "on.body"}
    data = load(text, "a.jsonl", **flags)
    for found in (data, again(data, tmp_path / "out.csv", **flags)):
        assert (counts(found), found.annotations.annotators) == ([[1, 1], [0, 1]], ("p", "q"))
        assert (found.texts, found.features) == (["text 1", "text 2"], None)


def test_where_keeps_rows_in_their_places_and_counts_the_others(load):
    text = "labels,state,x\na,Done,1.5\nb,draft,2.5\nc,2,3.5\n"
    data = load(text, where={"state": ["done", 2]})
    assert (lists(data), data.place(1), data.feature_names) == ([["a"], ["c"]], "line 4", ("x",))
    assert "1 of 3" in " ".join(data.notes)
    with pytest.raises(ValueError, match=r"leaves no row; 'state' holds \['2', 'Done', 'draft'\]"):
        load(text, where={"state": "sent"})
    with pytest.raises(ValueError, match="no column 'status'; pass where="):
        load(text, where={"status": "done"})


def test_where_picks_among_the_votes_in_a_list(load):
    def votes(*given):
        return {"v": [{"who": who, "is": label, "ok": ok} for who, label, ok in given]}

    text = lines(votes(("p", "a", True), ("q", "z", False)), votes(("q", "z", False)), votes(("q", "b", True)))
    data = load(text, "a.jsonl", candidates="v.is", annotator="v.who", where={"v.ok": True})
    assert (lists(data), data.annotations.annotators) == ([["a"], ["b"]], ("p", "q"))


def test_an_item_of_several_columns_keeps_its_parts_apart(load):
    data = load("p,q,worker,label\n1,11,x,a\n11,1,x,b\n1,11,y,b\n", item=["p", "q"])
    assert (counts(data), data.features) == ([[1, 1], [0, 1]], None)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("p,q\n1,0\n0,0\n1,2\n", {"candidates": ["p", "q"], "abstain": 0}),
        ("p,q\n1,skip\nSkip,skip\n1,2\n", {"candidates": ["p", "q"], "abstain": "skip"}),
        ('votes\n"[1, 0]"\n"[0, 0]"\n"[1, 2]"\n', {"abstain": 0}),
        ("task,worker,label\n1,p,1\n1,q,0\n2,p,0\n3,p,1\n3,q,2\n", {"abstain": 0}),
    ],
)
def test_any_mark_can_stand_for_no_vote(load, text, arguments):
    assert load(text, **arguments).annotations.counts().toarray().tolist() == [[1, 0], [0, 0], [1, 1]]


CLASSES = ["login", "card", "card lost", "toxic", "C++"]


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("Login.", "login"),
        ("**CARD**", "card"),
        ("_login_", "login"),
        ("Label: login", "login"),
        ('{"label": "c++"}', "C++"),
        ("card_lost", "card lost"),
        ("I would say card_lost, mostly", None),
        ("Ruled out: login", None),
        ("This is not a toxic message", None),
        ("Toxic: no", None),
        ("LOGIN\n\nThe sentence is on a card, and toxic.", "login"),
        ("It mentions a card.\n**Answer:** login", None),
        ("**Answer:** login\nRunner-up: card", "login"),
        ("Not card; it is login.", None),
        ("Either login or card.", None),
        ("login\ncard", None),
        ("I cannot help with that.", None),
        ("non-toxic", None),
        ("card_dispute", None),
        ("cardigan", None),
    ],
)
def test_a_written_answer_is_a_vote_only_if_it_names_one_class(answer, label):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = read(pd.DataFrame({"a": ["toxic", answer]}), candidates="a", classes=CLASSES, free_text=True)
    assert data.candidates.to_lists()[1] == ([label] if label else CLASSES)
    assert [f"1 of 2, such as [{answer!r}]" in str(one.message) for one in caught] == ([] if label else [True])


def test_written_answers_may_be_votes_or_ranks():
    frame = pd.DataFrame({"p": ["Card.", "1. login\n2. card"], "q": ["login!", "**card**"]})
    with pytest.warns(UserWarning, match="1 of 4"):
        data = read(frame, candidates=["p", "q"], classes=CLASSES[:2], free_text=True)
    assert counts(data) == [[1, 1], [0, 1]]
    ranks = read(frame, candidates="p", classes=CLASSES[:2], free_text=True, ranked=True).annotations
    assert ranks._entries.labels.tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match="needs classes="):
        read(frame, candidates="p", free_text=True)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("x,a,b,label\n5.5,0.25,0.75,b\n7,1,0,a\n", {"candidates": ["a", "b"]}),
        ("x;p_a;p_b\n5,5;0,25;0,75\n7;1;0\n", {"candidates": "p_*"}),
        ("x,labels,scores\n5.5,\"['b', 'a']\",\"[0.75, 2.5e-01]\"\n7,a,1\n", {}),
        ("x,label_1,score_1,label_2,score_2\n5.5,b,0.75,a,0.25\n7,a,1,,\n", {}),
        ("x,top1,top1_prob,top2,top2_prob\n5.5,b,75%,a,25%\n7,a,100%,,\n", {}),
        (
            lines(
                {"x": 5.5, "out": [{"label": "b", "score": 0.75}, {"label": "a", "score": 0.25}]},
                {"x": 7, "out": [{"label": "a", "score": 1}]},
            ),
            {"candidates": "out.label"},
        ),
    ],
)
def test_scores_in_any_layout(load, tmp_path, text, arguments):
    data = load(text, "a.txt", **arguments)
    for found in (data, again(data, tmp_path / "out.csv", **arguments)):
        assert (scores(found), found.feature_names, found.truth) == ([{"b": 0.75, "a": 0.25}, {"a": 1}], None, None)


def test_one_label_with_its_confidence(load):
    assert scores(load("label,confidence\na,90\nb,\nb,70\n")) == [{"a": 0.9}, {"b": 0.8}, {"b": 0.7}]
    for text in ("label,credit_score\na,0.9\nb,0.7\n", "label,score\na,54\nb,73\n", "labels,score\na;b,0.9\nb,0.7\n"):
        assert (load(text).annotations, load(text).features.shape) == (None, (2, 1))
    assert load("label,score\na,0.9\nb,0.7\n", features="score").annotations is None


def test_a_named_column_of_words_is_categories_also_in_the_next_file(load, tmp_path):
    text = "colour,zip,x,labels\nRed,01,1.5,a\nblue,02,2.5,b\nred ,01,3.5,a\n,02,4.5,b\n"
    assert load(text).feature_names == ("x",)
    data = load(text, features=["colour", "zip"])
    assert data.feature_names == ("colour=blue", "colour=red", "zip=01", "zip=02")
    assert data.features.tolist() == [[0, 1, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 0, 0, 1]]
    (tmp_path / "new.csv").write_text("zip,colour\n02,green\n11,RED\n")
    assert read_rows(tmp_path / "new.csv", data.feature_names)[0].features.tolist() == [
        [0, 0, 0, 1],
        [0, 1, 0, 0],
    ]
    with pytest.raises(ValueError, match="too many for categories"):
        load("note,labels\n" + "".join(f"word{i},a\n" for i in range(60)), features="note")


@pytest.mark.parametrize(
    ("text", "arguments", "readings"),
    [
        ("top_1,top_2\na,b\nb,c\n", {}, [{"ranked": True}, {"ranked": False}]),
        (
            "user_name,photo,label\np,7,a\np,8,b\nq,7,a\nq,8,a\n",
            {},
            [{"item": "photo", "annotator": "user_name"}, {"ignore": "user_name"}],
        ),
        (
            lines({"answer": {"aspect": "food", "mood": "good"}}, {"answer": {"aspect": "price", "mood": "bad"}}),
            {"candidates": "answer"},
            [{"candidates": "answer.aspect"}, {"candidates": "answer.mood"}, {"keys": "annotators"}],
        ),
        ("label,score\na,0.9\nb,0.7\n", {}, [{"scores": "score"}, {"features": "score"}]),
        ("a,b\n3,0\n1,2\n", {"candidates": ["a", "b"]}, [{"keys": "classes"}, {"keys": "annotators"}]),
        (
            "label_1,score_1,label_2,score_2\nb,0.1,a,0.7\na,0.2,c,0.5\n",
            {},
            [{"ranked": True}, {"scores": ["score_1", "score_2"]}],
        ),
    ],
)
def test_two_readings_are_refused_and_each_way_out_works(load, text, arguments, readings):
    with pytest.raises(ValueError, match=r"If .*, pass") as error:
        load(text, "a.txt", **arguments)
    assert list(error.value.readings.values()) == readings
    results = [load(text, "a.txt", **arguments | reading) for reading in readings]
    assert len({(data.candidates, data.annotations) for data in results}) == len(readings)


def test_numbered_columns_that_ever_agree_are_annotators(load):
    assert load("label_1,label_2\na,b\nb,b\n").annotations.counts().toarray().tolist() == [[1, 1], [0, 2]]


@pytest.mark.parametrize("arguments", [{"candidates": ["p", "q"]}, {"candidates": "p", "text": "body"}])
def test_numbers_beside_votes_or_texts_are_features_only_if_named(load, arguments):
    rows = [
        "a,a,hi,0,200,0.9,0.9,7,1,2.5",
        "b,b,ho,1,500,0.2,0.1,9,1,1.5",
        "a,a,ha,0,200,0.4,0.8,12,0,3",
        "b,b,,1,200,,0,13,0,4",
    ]
    text = "\n".join(["p,q,body,code,http_status,judge_score,a,seq,wet,size", *rows])
    data = load(text, **arguments)
    assert data.features is None
    assert "'wet', 'size'] were left out" in " ".join(data.notes)
    assert load(text, features=["seq", "code"], **arguments).feature_names == ("seq", "code")


@pytest.mark.parametrize(
    ("text", "second"),
    [
        ('id,annotation_id,kind\n1,1,"Late, unpaid"\n2,2,"{""choices"": [""a"", ""b""]}"\n', ["a", "b"]),
        ('HITId,Answer.kind\nH1,"Late, unpaid"\nH2,a|b\n', ["a", "b"]),
    ],
    ids=["Label Studio", "Mechanical Turk"],
)
def test_a_tools_cell_is_split_only_as_that_tool_joins_it(load, text, second):
    assert lists(load(text, candidates=text.split("\n")[0].split(",")[-1])) == [["Late, unpaid"], second]


def test_a_class_label_is_never_split(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet

    names = ["tench, Tinca tinca", "(a; b)"]
    info = json.dumps({"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}})
    table = pa.table({"label": [1, 0]}).replace_schema_metadata({"huggingface": info})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert lists(read(tmp_path / "a.parquet")) == [names[1:], names[:1]]


@pytest.mark.parametrize(
    "more", ["Weight,Height in all,Which?", "kg,cm,species", '"{""a"": 1}","{""a"": 2}","{""a"": 3}"']
)
def test_a_further_header_is_no_row(load, tmp_path, more):
    with pytest.warns(UserWarning, match="Line 2 was skipped as a further header"):
        data = load(f"weight,height,labels\n{more}\n1.5,2,a\n2.5,3,b\n")
    assert (lists(data), data.place(0)) == ([["a"], ["b"]], "line 3")
    np.testing.assert_array_equal(read_rows(tmp_path / "data.csv", ["height"])[0].features, [[2], [3]])


def test_an_annotators_repeats_count_once(load):
    assert load("task,worker,label\n1,p,a\n1,q,b\n1,q,b\n").annotations.counts().toarray().tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("café", "cp1252"),
        ("São João", "cp1252"),
        ("élève naïve", "cp1252"),
        ("今日の天気", "utf-16"),
        ("1\u22122", "utf-8"),
    ],
)
def test_usual_encodings_are_found(load, name, encoding):
    assert lists(load(f"x,labels\n1,{name}\n2,b\n".encode(encoding)))[0] == [name]


def test_where_may_also_say_what_to_leave_out(load):
    text = "labels,round\na,1.0\nb,2.0\nc,\nd,1\n"
    assert lists(load(text, where={"round": 1})) == [["a"], ["d"]]
    assert lists(load(text, where={"round !=": 1.0})) == [["b"], ["c"]]


def test_a_cancelled_vote_is_never_kept_whatever_the_lists_hold(load):
    votes = [(False, ["cat"]), (True, []), (True, ["fox"])]
    record = {"votes": [{"off": off, "result": [{"choice": name} for name in names]} for off, names in votes]}
    data = load(lines(record, record), "a.jsonl", candidates="votes.result.choice", where={"votes.off": False})
    assert lists(data) == [["cat"], ["cat"]]


def test_a_vote_stays_with_its_annotator(load):
    record = {"votes": [{"user": "ana", "picks": []}, {"user": "bo", "picks": [{"name": "cat"}, {"name": "dog"}]}]}
    data = load(lines(record, record), "a.jsonl", candidates="votes.picks.name", annotator="votes.user")
    assert (data.annotations.annotators, counts(data)) == (("bo",), [[1, 1], [1, 1]])


def test_a_misspelt_where_is_refused_also_beside_results(load):
    with pytest.raises(ValueError, match="no column 'staus'"):
        load("status,labels,label,probability,runner_up\nok,a,a,0.9,b\nbad,b,b,0.8,a\n", where={"staus": "ok"})


def test_percentages_are_scores_and_a_word_among_them_is_refused(load):
    assert scores(load("a,b\n70%,30%\n0%,100%\n", candidates=["a", "b"])) == [{"a": 0.7, "b": 0.3}, {"b": 1}]
    with pytest.raises(ValueError, match=r"'about 0\.7' on line 2"):
        load("a,b\nabout 0.7,0.3\n0.1,0.9\n", candidates=["a", "b"])


def test_a_label_without_a_score_comes_after_the_others(load):
    assert list(scores(load("label_1,score_1,label_2,score_2\nb,0.3,a,\na,0.9,c,0.05\n"))[0]) == ["b", "a"]


def test_a_parent_stands_for_its_leaves_and_they_share_its_score(load):
    parents = {"deer": ["roe", "fallow"], "mammal": ["deer", "fox"]}
    assert lists(load("labels\nDeer\nmammal\nowl\n", parents=parents)) == [
        ["fallow", "roe"],
        ["fallow", "fox", "roe"],
        ["owl"],
    ]
    assert scores(load("label,confidence\ndeer,0.8\nfox,0.5\n", parents=parents))[0] == {"roe": 0.4, "fallow": 0.4}
