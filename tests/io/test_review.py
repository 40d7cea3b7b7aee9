"""Texts, images, checked labels, and sheets that go through rounds of review."""

import numpy as np
import pandas as pd
import pytest

from pllkit.io import read, write

OURS = ("label", "probability", "runner_up", "missing_probability", "review", "checked")
SHEET = f"x,labels,{','.join(OURS)}\n1.5,0;1,1,0.6,0,0.1,random,{{}}\n2.5,2,2,0.9,1,0.2,,\n3.5,1,1,0.7,2,0.3,Useful ,\n"


def resolved(checked=(None, None), review=("random", "")):
    return dict(zip(OURS, (["cat", "dog"], 0.5, ["dog", "cat"], 0.25, list(review), list(checked)), strict=True))


def test_texts_and_images_are_no_features(load, tmp_path):
    text = "body,file,x,labels\n12,5,1.5,a\n ,b\\c.png,2.5,b\n"
    data = load(text, text="Body", image="file", features="x")
    assert (data.texts, data.feature_names) == (["12", ""], ("x",))
    assert data.images == [tmp_path / "5", tmp_path / "b" / "c.png"]
    assert (load("body,labels\nhello,a\n").texts, data.checked, data.review) == (None, None, None)
    with pytest.raises(ValueError, match="line 3 has no image"):
        load(text, image="body")
    with pytest.raises(ValueError, match=r"no column 'note'.*text="):
        load(text, text="note")


def test_a_text_may_be_a_field_of_an_object():
    frame = pd.DataFrame({"data": [{"text": "hello"}, {}], "labels": ["a", "b"]})
    assert read(frame, text="text").texts == read(frame, text="data.text").texts == ["hello", ""]


def test_images_are_found_from_another_folder(load, tmp_path):
    data = load(f"file,labels\nphotos/a.png,cat\n{tmp_path / 'b.png'},dog\n", image="file")
    (tmp_path / "out").mkdir()
    write(tmp_path / "out" / "a.csv", data, resolved())
    assert [path.resolve() for path in read(tmp_path / "out" / "a.csv", image="file").images] == data.images


@pytest.mark.parametrize(
    ("classes", "answer"),
    [("0;1", "1.0"), ("0;1", "1,0"), ("a;1", " 1.0"), ("a;red fox", " Red  FOX "), ("001;007", "7"), ("a;1.5", "1,5")],
)
def test_an_answer_survives_a_spreadsheet(load, classes, answer):
    first, second = classes.split(";")
    data = load(f'labels,ok\n{first},"{answer}"\n{second},\n{first},?\n', checked="ok")
    assert data.checked.tolist() == [data.candidates.classes.index(second), -1, -1]
    assert data.features is None


def test_an_unknown_answer_is_offered_the_nearest_name(load):
    with pytest.raises(ValueError, match=r"line 3 has 'biling' under 'ok'.*Did you mean 'billing'"):
        load("labels,ok\nlogin;other,\nbilling,biling\n", checked="ok")
    with pytest.raises(ValueError, match="line 2 has '1'"):
        load("labels,ok\nlogin;other,1\n", checked="ok")
    assert load("labels,ok\n0,1\n", checked="ok", classes=["login", "other"]).checked.tolist() == [1]


def test_a_partly_filled_truth_points_to_checked(load):
    text = "labels,gold\na;b,b\na,\n"
    assert any("checked=" in note for note in load(text).notes)
    data = load(text, checked="gold")
    assert (data.truth, data.checked.tolist()) == (None, [1, -1])


@pytest.mark.parametrize("order", [range(8), [7, 6, 0, 2, 1, 3, 5, 4]], ids=["as written", "moved"])
def test_our_columns_are_known(load, order):
    rows = [line.split(",") for line in SHEET.format("2").splitlines()]
    data = load("\n".join(",".join(row[i] for i in order) for row in rows))
    assert sorted(data.result_columns) == sorted(OURS)
    assert (data.feature_names, data.truth) == (("x",), None)
    assert (data.review.tolist(), data.checked.tolist()) == (["random", "", "useful"], [2, -1, -1])
    assert any("Checked labels" in note for note in data.notes)


def test_our_columns_are_known_as_words(load):
    assert load(SHEET.format("").replace("runner_up", "Runner up")).feature_names == ("x",)


def test_an_empty_checked_column_is_read_only_if_asked_for(load):
    assert load(SHEET.format("")).checked is None
    assert load(SHEET.format(""), checked="checked").checked.tolist() == [-1, -1, -1]


def test_an_answer_in_the_wrong_column_is_not_lost(load):
    with pytest.raises(ValueError, match="line 3 holds '2' under 'review'"):
        load(SHEET.format("").replace("0.2,,", "0.2,2,"))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_rounds_of_review_add_no_columns(load, tmp_path, suffix):
    data = load("review,checked,label,candidates\ngood,TRUE,cat,cat;dog\nuseful,FALSE,cat,dog\n", text="review")
    assert data.result_columns == ()
    for number, answers in enumerate([(None, None), ("dog", None), ("dog", "cat")]):
        write(tmp_path / f"{number}{suffix}", data, resolved(answers), replace=data.result_columns)
        data = read(tmp_path / f"{number}{suffix}", text="review")
        assert data.result_columns == ("label_2", *OURS[1:4], "review_2", "checked_2")
        assert list(data.table) == ["review", "checked", "label", "candidates", *data.result_columns]
    assert (data.checked.tolist(), data.truth.tolist(), data.texts) == ([1, 0], [0, 0], ["good", "useful"])


def test_a_column_of_the_users_and_ours_are_joined(load, tmp_path):
    data = load("labels,gold\ncat;dog,cat\ndog,\n", checked="gold")
    write(tmp_path / "a.csv", data, resolved(("cat", "dog")), replace=data.result_columns)
    assert read(tmp_path / "a.csv", checked="gold").checked.tolist() == [0, 1]
    write(tmp_path / "b.csv", data, resolved(("dog", "dog")))
    with pytest.raises(ValueError, match="line 2 is checked as both 'cat' and 'dog'"):
        read(tmp_path / "b.csv", checked="gold")


def test_a_checked_column_of_the_users_is_filled_in_place(load, tmp_path):
    data = load("checked,labels\ncat,cat;dog\n,dog\n", checked="checked")
    write(tmp_path / "a.csv", data, resolved(("cat", "dog")), replace=data.result_columns)
    back = read(tmp_path / "a.csv")
    assert (list(back.table), back.checked.tolist()) == (["checked", "labels", *OURS[:5]], [0, 1])
    with pytest.raises(ValueError, match="replace names"):
        write(tmp_path / "a.csv", data, resolved(), replace=["label"])


def test_checked_labels_in_a_file_of_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", candidates=[[1, 1], [0, 1], [1, 0]], known=[-1, 0, -1])
    assert read(tmp_path / "a.npz", checked="known").checked.tolist() == [-1, 0, -1]
    with pytest.raises(ValueError, match="text= and image= are for a table"):
        read(tmp_path / "a.npz", text="body")


def test_predictions_are_neither_features_nor_truth(load):
    data = load("x,labels,label,probability,runner_up\n1.5,0;1,1,0.6,0\n")
    assert (data.feature_names, data.truth, data.result_columns) == (("x",), None, OURS[:3])
