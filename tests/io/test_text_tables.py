"""CSV files as people save them give the same result as their clean twin."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from pllkit.io import read

INPUTS = Path(__file__).parent / "inputs"
EXPECTED = json.loads((INPUTS / "expected.json").read_text(encoding="utf-8"))
CLEAN = "weight,height,labels\n1.5,20,cat;dog\n2.25,31,fox\n0.5,12,cat;dog;fox\n3.0,44,dog\n"
SETS = [["cat", "dog"], ["fox"], ["cat", "dog", "fox"], ["dog"]]
FEATURES = [[1.5, 20.0], [2.25, 31.0], [0.5, 12.0], [3.0, 44.0]]


@pytest.mark.filterwarnings("ignore:.*differ only in case")
@pytest.mark.parametrize("name", EXPECTED)
def test_samples_give_their_expected_results(name):
    case = EXPECTED[name]
    if "error_mentions" in case:
        with pytest.raises(ValueError, match=name) as error:
            read(INPUTS / name, **case["arguments"])
        assert all(word in str(error.value) for word in case["error_mentions"])
    else:
        data = read(INPUTS / name, **case["arguments"])
        assert list(map(sorted, data.candidates.to_lists())) == list(map(sorted, case["candidates"]))
        if data.annotations is not None:
            data = read(INPUTS / name, features=["weight", "height"], **case["arguments"])
        assert data.features.tolist() == case["features"]


def with_delimiter(delimiter, **options):
    return pd.read_csv(INPUTS / "clean.csv").to_csv(sep=delimiter, **{"index": False, **options})


TWINS = {
    "tabs": with_delimiter("\t"),
    "semicolons": with_delimiter(";"),
    "pipes": with_delimiter("|"),
    "spaces": with_delimiter(" "),
    "decimal commas": with_delimiter(";", decimal=","),
    "quoted decimal commas": with_delimiter(",", decimal=","),
    "all quoted": with_delimiter(",", quoting=1),
    "quoted after a space": with_delimiter(",", quoting=1).replace(",", ", "),
    "pandas index": with_delimiter(",", index=True),
    "pandas index saved twice": with_delimiter(",", index=True).replace(",weight", "Unnamed: 0,weight"),
    "R row names": "\n".join(f"{i},{line}" if i else line for i, line in enumerate(CLEAN.splitlines())),
    "sep line": "sep=;\n" + with_delimiter(";"),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": with_delimiter("\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "title": "Survey, spring; site 4\n\n" + CLEAN,
    "title called labels": "Labels\n" + CLEAN,
    "title above semicolons": "Survey, spring, site 4\n" + with_delimiter(";", decimal=","),
    "export details": "Exported by,Ana\nRows,4\n\n" + CLEAN,
    "blank rows": CLEAN.replace("fox\n", "fox\n\n  \n,,\n"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows only": CLEAN.replace("dog\n", "dog,\n"),
    "header case": CLEAN.replace("labels", " LABELS "),
    "stray separators": CLEAN.replace("cat;dog", ";cat;;dog;"),
    "line breaks": CLEAN.replace("cat;dog;fox", '"cat\r\ndog\nfox\n"').replace("cat;dog", '"cat\ndog"'),
    "commas with a stray semicolon": CLEAN.replace("cat;dog;fox", '"cat,dog,,fox;"').replace("cat;dog", '"cat, dog"'),
    "full-width digits": CLEAN.replace("20", "\uff12\uff10"),
    "signs": CLEAN.replace("20", "+2e1"),
}


@pytest.mark.parametrize("arguments", [{}, {"candidates": "labels"}], ids=["found", "named"])
@pytest.mark.parametrize("name", TWINS)
def test_a_twin_reads_like_the_clean_file(load, name, arguments):
    data = load(TWINS[name], **arguments)
    assert data.candidates.to_lists() == SETS
    assert data.features.tolist() == FEATURES
    assert data.feature_names == ("weight", "height")


def test_gzip_is_unpacked(load):
    assert load(gzip.compress(CLEAN.encode()), "data.csv.gz").candidates.to_lists() == SETS


@pytest.mark.parametrize("title", ["", "Survey\n\n"])
@pytest.mark.parametrize("mark", [";", ",", "|", ", "])
def test_a_file_may_hold_candidates_alone(load, mark, title):
    data = load(title + "labels\n" + "\n".join(map(mark.join, SETS)))
    assert data.candidates.to_lists() == SETS
    assert data.features is None


@pytest.mark.parametrize("name", ["candidate labels", "species"])
def test_a_lone_column_is_not_split(load, name):
    data = load(f"{name}\nred fox;owl\nowl;red fox\nred fox;bat\n", candidates=name)
    assert data.candidates.to_lists() == [["owl", "red fox"], ["owl", "red fox"], ["bat", "red fox"]]


@pytest.mark.parametrize(
    "cell",
    [
        "['a b', 'c,d']", '["a b","c,d"]', "('a b', 'c,d',)", "{'c,d', 'a b'}", "['a b' 'c,d']", "['a b'\n 'c,d']",
        "array(['a b', 'c,d'], dtype='<U3')", "[np.str_('a b'), np.str_('c,d')]", "frozenset({'a b', 'c,d'})",
        '"a b", "c,d"', "[a b; c,d]", "a b|c,d", '{"choices": ["a b", "c,d"]}', "['a b', None, 'c,d']",
    ],
)  # fmt: skip
def test_printed_collections_are_read(cell):
    assert read(pd.DataFrame({"labels": [cell]})).candidates.to_lists() == [["a b", "c,d"]]


@pytest.mark.parametrize("cell", ["[0, 12]", "[ 0 12]", "[ 0. 12.]", "(0, 12)", "[np.int64(0), np.int64(12)]", "0;12"])
def test_printed_numbers_are_names(cell):
    assert read(pd.DataFrame({"labels": [cell, "3"]})).candidates.to_lists() == [["0", "12"], ["3"]]


@pytest.mark.parametrize("name", ["(none)", "[unknown] bird", "(a) or (b)", "'tis", "set(up) cost", "C++", "n/a"])
def test_odd_names_stay_whole(name):
    assert read(pd.DataFrame({"labels": [name, f"{name};z"]})).candidates.to_lists() == [[name], [name, "z"]]


NAMES = st.text("abé猫 ,;|'\"\\[]()07", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(st.sets(NAMES, min_size=1, max_size=3), min_size=1, max_size=4), st.sampled_from([repr, json.dumps]))
def test_any_names_survive_being_printed(rows, spell):
    data = read(pd.DataFrame({"labels": [spell(sorted(row)) for row in rows]}))
    assert list(map(set, data.candidates.to_lists())) == rows


def test_a_cell_is_never_run(tmp_path):
    code = f"[open({str(tmp_path / 'made')!r}, 'w')]"
    assert len(read(pd.DataFrame({"labels": [code]})).candidates) == 1
    assert not (tmp_path / "made").exists()


def test_many_distinct_cells_take_the_same_meaning(load):
    rng = np.random.default_rng(0)
    rows = [sorted({f"c{k}" for k in rng.integers(0, 300, 3)}) for _ in range(6000)]
    cells = [[";".join, str, " | ".join][i % 3](row) for i, row in enumerate(rows)]
    values = np.where(rng.random(6000) < 0.1, np.nan, rng.normal(size=6000))
    data = load(pd.DataFrame({"x": values, "labels": cells}).to_csv(sep=";", decimal=","))
    assert data.candidates.to_lists() == rows
    np.testing.assert_array_equal(data.features[:, 0], values)


def test_commas_belong_to_names_beside_another_separator(load):
    data = load('labels\n"Doe, Jane;Poe"\n"Roe, Rick"\n')
    assert data.candidates.to_lists() == [["Doe, Jane", "Poe"], ["Roe, Rick"]]


def test_classes_settle_commas_in_names(load):
    data = load('labels\n"Doe, Jane"\n"Roe, Rick, Doe, Jane"\n', classes=["Doe, Jane", "Roe, Rick"])
    assert data.candidates.to_lists() == [["Doe, Jane"], ["Doe, Jane", "Roe, Rick"]]


def test_mixed_separators_are_announced_and_can_be_overruled(load):
    text = 'labels\ncat;dog\n"cat, dog"\n'
    with pytest.warns(UserWarning, match="separator="):
        assert load(text).candidates.to_lists() == [["cat", "dog"]] * 2
    assert load(text, separator=";").candidates.to_lists()[1] == ["cat, dog"]


def test_merged_spellings_are_announced(load):
    with pytest.warns(UserWarning, match="Café = café|café = Café"):
        data = load("labels\nCafé\ncafe\u0301;tea\n café\n")
    assert data.candidates.classes == ("café", "tea")


@pytest.mark.parametrize(("yes", "no"), [(1, 0), ("TRUE", "FALSE"), ("Yes", "no"), ("x", ""), (1.0, 0.0), (1, -1)])
def test_one_column_per_class(load, yes, no):
    rows = [",".join(str(yes if name in row else no) for name in ("cat", "dog", "fox")) for row in SETS]
    data = load("\n".join(["Cat,DOG, fox", *rows]), candidates=["cat", "dog", "fox"])
    assert data.candidates.to_lists() == SETS
    assert data.annotations is None


def test_votes_are_counted(load):
    assert read(INPUTS / "one_column_per_vote.csv").annotations.counts().toarray().tolist() == [
        [2, 1, 0],
        [0, 0, 2],
        [1, 1, 1],
        [0, 1, 0],
    ]
    assert load("rater 1,rater 2\n0,1.0\n1,\n-1,0\n").annotations.counts().toarray().tolist() == [
        [1, 1],
        [0, 1],
        [1, 0],
    ]
    assert load("ana,bo\ncat,dog\ncat,cat\n", candidates=["ana", "bo"]).annotations.counts().toarray().tolist() == [
        [1, 1],
        [2, 0],
    ]
    assert load(
        "a,b\n3,0\n1,2\n", candidates=["a", "b"], classes=["a", "b"]
    ).annotations.counts().toarray().tolist() == [[3, 0], [1, 2]]
    assert load(
        "labels,vote1,vote2\ncat,cat,NA\n", candidates=["vote1", "vote2"], classes=["cat"]
    ).annotations.counts().toarray().tolist() == [[1]]


def test_masks_in_cells_mark_classes_by_position(load):
    data = load('labels\n"[1, 1, 0]"\n"[0, 0, 1]"\n', classes=["cat", "dog", "fox"])
    assert data.candidates.to_lists() == SETS[:2]


def test_only_measurements_are_features(load):
    data = load(
        "id,zip,photoId,file,seen,width,empty,wet,labels\n"
        "1,01234,5,a.jpg,02.01.2024,n/a,,TRUE,cat\n2,99999,6,b.jpg,03.01.2024,2.5,,false,dog\n3,12345,7,c.jpg,,,,,dog\n"
    )
    assert data.feature_names == ("width", "wet")
    np.testing.assert_array_equal(data.features, [[np.nan, 1], [2.5, 0], [np.nan, np.nan]])
    assert data.table["zip"].tolist() == ["01234", "99999", "12345"]


def test_features_and_ignore_choose_columns(load):
    assert load(CLEAN, features=["Height"]).feature_names == ("height",)
    assert load(CLEAN, ignore="height").feature_names == ("weight",)
    assert load(CLEAN, features=[]).features is None


@pytest.mark.parametrize(
    ("text", "arguments", "values"),
    [
        ('x,labels\n"1,234.5",a\n"2,000",b\n', {}, [1234.5, 2000]),
        ("x;labels\n1.234,5;a\n2.000;b\n", {}, [1234.5, 2000]),
        ("x;labels\n1,234;a\n2,000;b\n", {}, [1.234, 2]),
        ("x;labels\n1\u202f234,5;a\n\u22122;b\n", {}, [1234.5, -2]),
        ("x,labels\n1.234,a\n2.000,b\n", {}, [1.234, 2]),
        ("x,labels\n1.234,a\n2.000,b\n", {"decimal": ","}, [1234, 2000]),
        ('x,labels\n"1,234",a\n12,b\n', {"decimal": "."}, [1234, 12]),
    ],
)
def test_decimal_and_thousands_marks(load, text, arguments, values):
    assert load(text, **arguments).features[:, 0].tolist() == values


def test_true_labels(load):
    data = load("x,labels,True label\n1,cat;dog,dog\n2,cat,\n3,dog,owl\n")
    assert data.candidates.classes == ("cat", "dog", "owl")
    assert data.truth.tolist() == [1, -1, 2]
    assert load("labels,t\ncat;dog,1\ncat,0\n", truth="t").truth.tolist() == [1, 0]


def test_a_plain_label_column_does_not_leak_into_the_features(load):
    data = load("x,y,candidates,label\n1,0.5,0;1,1\n2,1.5,2,2\n")
    assert (data.feature_names, data.truth.tolist()) == (("x", "y"), [1, 2])
    assert load("x,candidates,label\n1,cat;dog,0\n2,dog,1\n").feature_names == ("x",)


def test_integer_classes_are_ids_or_text(load):
    assert load("labels\n0;2\n", classes=range(3)).candidates.classes == (0, 1, 2)
    assert load("labels\n10;30\n", classes=[10, 20, 30]).candidates.to_lists() == [["10", "30"]]
    assert load("labels\n0;2\n", classes=["a", "b", "c"]).candidates.to_lists() == [["a", "c"]]


def test_empty_rows_can_be_unlabelled():
    assert read(INPUTS / "empty_cell.csv", on_empty="full").candidates.to_lists()[2] == ["cat", "dog", "fox"]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", {}, "empty"),
        (" \n,,\n", {}, "empty"),
        ("x,labels\n", {}, "no rows"),
        ('x,labels\n\n1,"cat\ndog"\n\n2,\n', {}, "line 6 has no candidate.*on_empty"),
        (CLEAN + "1.5,2", {}, "line 6.*truncated"),
        (CLEAN + '1.5,2,"cat;d', {}, "line 6.*truncated"),
        (CLEAN.replace("31,fox", '31,"fox'), {}, "line 3.*quote"),
        (CLEAN + "1.5,2,cat,dog\n", {}, "line 6 has 4 cells.*quotes"),
        ("labels,x,y\ncat,1,2\ndog,1\nfox,3,4\n", {}, "line 3 has 2 cells"),
        (CLEAN.replace("2.25", "about 2"), {}, "'about 2' on line 3, column 'weight'.*ignore="),
        (CLEAN.replace("2.25", "inf"), {}, "line 3, column 'weight', is infinite"),
        ('x,labels\n"1,234",a\n12,b\n', {}, "line 2.*decimal="),
        ("x;y;labels\n1,5;1.234;a\n2,5;12;b\n", {}, "line 2.*decimal="),
        ('labels\ncat;dog\n"cat, fox"\n', {}, "line 3.*separator="),
        ("labels\n\"['cat', 'do\"\n", {}, "line 2.*cut short"),
        ("labels\n\"[['cat'], ['dog']]\"\n", {}, "line 2.*nested"),
        (CLEAN.partition("\n")[2], {}, "looks like data"),
        ("a,b\n1,2\n", {}, "candidates="),
        ("labels,Labels\na,b\n", {}, "candidates="),
        ("labels,labels\na,b\n", {"candidates": "labels"}, "2 columns"),
        ("a,b\n1,0\nmaybe,1\n", {"candidates": ["a", "b"]}, "'maybe' on line 3"),
        ("a,b\n3,0\n1,2\n", {"candidates": ["a", "b"]}, "keys="),
        ("labels,truth\na;b,a;b\n", {}, "line 2.*more than one true label"),
        (CLEAN, {"features": ["labels"], "candidates": "labels"}, "another role"),
        (bytes(range(256)) * 4, {}, "binary"),
        (b"<!DOCTYPE html><html>", {}, "web page"),
        (b"\x80\x04\x95\x05\x00", {}, "pickle"),
        (CLEAN.encode("utf-16-be"), {}, "encoding="),
    ],
)
def test_doubts_and_faults_are_named(load, content, arguments, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        load(content, **arguments)


@pytest.mark.parametrize(
    "arguments",
    [{"on_empty": "drop"}, {"separator": ""}, {"delimiter": ";;"}, {"decimal": ";"}, {"encoding": "zip"},
     {"class_axis": 2}, {"candidates": []}, {"classes": ["a", "a"]}, {"truth": ["a"]}],
)  # fmt: skip
def test_bad_arguments_are_named(load, arguments):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(arguments))} must"):
        load(CLEAN, **arguments)


def test_other_encodings_can_be_named(load):
    assert load("\n".join(["labels", "дичь;ёж"]).encode("cp1251"), encoding="cp1251").candidates.classes == (
        "дичь",
        "ёж",
    )
