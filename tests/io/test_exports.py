"""What labelling tools, databases and spreadsheets export."""

import json
import warnings
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from pllkit.io import read, write
from tests.io.support import counts

RESULTS = {"label": "a", "probability": 0.5, "runner_up": "b", "missing_probability": 0.25}


def sets(data):
    return ["".join(sorted(map(str, row))) for row in data.candidates.to_lists()]


def written(data, path, **arguments):
    write(path, data, {name: [value] * len(data.candidates) for name, value in RESULTS.items()})
    return read(path, **arguments)


TOOLS = {
    "Mechanical Turk": "HITId,MaxAssignments,WorkerId,AssignmentStatus,WorkTimeInSeconds,Input.x,Answer.kind,Reject\n"
    "H1,2,W1,Approved,9,1.5,a\nH1,2,W2,Submitted,9,1.5,b\nH2,2,W1,Rejected,7,2.5,a\nH2,2,W2,Approved,7,2.5,b\n",
    "CrowdFlower": "_unit_id,_id,_tainted,_trust,_worker_id,_country,kind,kind_gold,size\n"
    "5,1,false,1,8,DE,a,0,1.5\n5,2,false,1,9,FR,b,0,1.5\n6,3,true,1,8,DE,a,1,2.5\n6,4,false,1,9,FR,b,1,2.5\n",
    "Label Studio": "agreement,annotation_id,annotator,id,kind,lead_time,size\n"
    "50,1,8,5,a,3.5,1.5\n50,2,9,5,b,3.5,1.5\n100,3,9,6,b,4.5,2.5\n",
    "Prodigy": "\n".join(
        json.dumps({"size": size, "_task_hash": int(size), "_annotator_id": who, "accept": [label], "answer": answer})
        for size, who, label, answer in [
            (1.5, "x", "a", "accept"), (1.5, "y", "b", "accept"), (2.5, "x", "a", "reject"), (2.5, "y", "b", "accept")
        ]
    ),
    "LeWiDi": json.dumps({
        str(key): {"size": size, "annotators": who, "annotations": votes, "number of annotations": 2,
                   "soft_label": {"a": 0.5, "b": 0.5}}
        for key, size, who, votes in [(1, 1.5, "Ann1,Ann2", "a,b"), (2, 2.5, "Ann2", "b")]
    }),
}  # fmt: skip


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tools_own_numbers_and_rejected_votes_are_left_out(load, tmp_path, tool):
    data = load(TOOLS[tool], "export.txt")
    for found in (data, written(data, tmp_path / "out.csv"), written(data, tmp_path / "out.xlsx")):
        assert counts(found) == [[1, 1], [0, 1]]
        assert (len(found.annotations.annotators), found.features) == (2, None)


def test_a_rejected_task_is_left_out(load):
    tasks = [("a", "accept"), ("a", "reject"), ("b", "accept"), ("b", "ignore")]
    lines = [json.dumps({"_input_hash": 7, "accept": [label], "answer": answer}) for label, answer in tasks]
    data = load("\n".join(lines), "a.jsonl")
    assert (sets(data), data.features) == (["a", "b"], None)
    assert "2 of 4" in " ".join(data.notes)


def test_other_labels_are_no_features(load):
    data = load("x,clean_label,worse_label,noisy_label1,noisy_label2\n1.5,0,1,0,1\n2.5,2,2,2,2\n")
    assert (sets(data), data.truth.tolist(), data.feature_names) == (["01", "2"], [0, 2], None)
    assert load("x,clean_label,worse_label,labels\n1.5,0,1,0;1\n2.5,2,2,2\n").feature_names == ("x",)


def test_numbered_votes_under_numbered_items(load):
    data = load(json.dumps({"0": {"0": 1, "1": 2}, "1": {"0": 0, "1": 0}}), "answers.json")
    assert (sets(data), data.annotations.annotators) == (["12", "0"], ("0", "1"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["{a,b}", "{a}", r'{"c \"d\"",NULL,a}'], [["a", "b"], ["a"], ["a", 'c "d"']]),
        (['c("a", "b c")', "a", 'c("a", NA)', 'list("a")'], [["a", "b c"], ["a"], ["a"], ["a"]]),
        (["c(1, 3)", "1:3", "c(2L, 3L)", "2"], [["1", "3"], ["1", "2", "3"], ["2", "3"], ["2"]]),
        (["1:3", "c(x)"], [["1:3"], ["c(x)"]]),
        (["a", "C", "C#", "F##a"], [["a"], ["C"], ["C#"], ["F##a"]]),
        (["room#1", "room#2", "room"], [["room#1"], ["room#2"], ["room"]]),
        (["a, b (c, d)", "b (c, d)", "[a, b (c, d)]"], [["a", "b (c, d)"], ["b (c, d)"], ["a", "b (c, d)"]]),
        ([":(,:)", ":)"], [[":(", ":)"], [":)"]]),
    ],
    ids=["Postgres", "R", "R's numbers", "not R", "sharps", "numbered rooms", "a form", "not a form"],
)
def test_lists_as_tools_print_them(cells, expected):
    assert read(pd.DataFrame({"labels": cells})).candidates.to_lists() == expected


def test_an_empty_printed_list_has_no_candidate():
    assert sets(read(pd.DataFrame({"labels": ["a;b", "{}", "character(0)"]}), on_empty="full")) == ["ab"] * 3


@pytest.mark.parametrize(
    ("text", "arguments", "hint"),
    [
        ("labels\na#b\nb\n", {}, "separator='#'"),
        ("labels\nlogin\nLogin.\n", {}, "free_text=True"),
        ("labels\na/b\nb\na\nb/a\n", {}, "separator='/'"),
        ("photo,who,guess\n1,1,a\n1,2,b\n2,1,a\n2,2,a\n", {"candidates": "guess"}, "item='photo' and annotator='who'"),
    ],
)
def test_a_likely_misreading_is_refused(load, text, arguments, hint):
    with pytest.raises(ValueError, match=hint):
        load(text, **arguments)


def test_rules_in_columns_are_votes(load):
    assert load("lf_a,lf_b\n1,-1\n-1,-1\n1,1\n").annotations.counts().toarray().tolist() == [[1], [0], [2]]
    assert load("p,q\n1,-1\n0,1\n", candidates=["p", "q"]).annotations.counts().toarray().tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("% leaves\n@RELATION leaves\n@attribute a {0,1}\n@data\n1\n", {}, "ARFF"),
        ("0,1 1:0.5 7:2\n2 3:1\n", {}, "LIBSVM"),
        ("2 9 3\n0,1 1:0.5\n2 3:1\n", {"candidates": "0"}, "LIBSVM"),
        ("one short text\t0\tq1\nanother\t0,1\tq2\n", {}, "add a header"),
        ("1.5,2,a\n2.5,3,a;b\n", {"candidates": "a"}, "Add a header"),
        ("ana,bo\n0,0\n1,0\n", {"candidates": ["ana", "bo"]}, "line 2 has no mark.*keys='annotators'"),
        ("labels\na\n#REF!\n", {}, "line 3 holds the spreadsheet error #REF!"),
        ("vote1,vote2\na,b\nb,#N/A\n", {}, "line 3 holds the spreadsheet error"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(load, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        load(text, **arguments)


def test_names_that_are_also_values_can_be_a_header(load):
    assert sets(load("0,1,2\n1,0,1\n0,1,0\n", candidates=["0", "1", "2"])) == ["02", "1"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert sets(load("message,spam\nhi,ham\nbuy,spam\n", candidates="spam")) == ["ham", "spam"]


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def test_a_merged_cell_fills_its_range(tmp_path):
    rows = [["Spring survey"], ["task", "worker", "label", "x"], [1, "p", "a", 1.5], [None, "q", "b"], [2, "p"]]
    data = read(workbook(tmp_path / "a.xlsx", rows, ["A1:D1", "A3:A4", "C4:C5", "D3:D1000"]), features="x")
    assert (sets(data), data.features.tolist()) == (["ab", "b"], [[1.5], [1.5]])


def test_an_escaped_underscore_among_shared_texts(tmp_path):
    """Excel keeps texts in one list, and not in the cells as we do."""
    path = workbook(tmp_path / "a.xlsx", [["labels"], ["WORD"]])
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    changes = {
        b't="inlineStr"><is><t>WORD</t></is>': b't="s"><v>0</v>',
        b"</Types>": f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'.encode(),
    }
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in set(old.namelist()) - {"xl/sharedStrings.xml"}:
            content = old.read(name)
            for before, after in changes.items():
                content = content.replace(before, after)
            new.writestr(name, content)
        space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
        new.writestr("xl/sharedStrings.xml", f'<sst xmlns="{space}"><si><t>_x005F_x0041_</t></si></sst>')
    assert read(tmp_path / "b.xlsx").candidates.classes == ("_x0041_",)


NAMES = {"_type": "ClassLabel", "names": ["z", "b", "unused", "a"]}


@pytest.mark.parametrize("lists", [{"_type": "List", "feature": NAMES}, [NAMES]], ids=["new", "old"])
def test_class_label_names_are_read(tmp_path, lists):
    features = {"labels": lists, "label": NAMES}
    table = pa.table({"labels": [[0, 3], [1], None], "label": [3, -1, 0]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), tmp_path / "a.parquet")
    data = read(tmp_path / "a.parquet", on_empty="full")
    assert (data.candidates.classes, sets(data)[:2]) == (tuple(NAMES["names"]), ["az", "b"])
    assert data.truth.tolist() == [3, -1, 0]
    assert sets(written(data, tmp_path / "b.csv", on_empty="full"))[:2] == ["az", "b"]


def test_a_folder_of_parts(tmp_path):
    for number, labels in ((2, "a"), (10, "b")):
        pd.DataFrame({"labels": [labels]}).to_parquet(tmp_path / f"train-{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert sets(read(tmp_path)) == ["a", "b"]
    pd.DataFrame({"labels": ["c"]}).to_parquet(tmp_path / "test-0.parquet")
    with pytest.raises(ValueError, match=r"splits \['test', 'train'\]"):
        read(tmp_path)
    frame = pd.DataFrame({"labels": ["a", "b"], "site": ["north west", "south"]})
    frame.to_parquet(tmp_path / "sites", partition_cols=["site"])
    assert read(tmp_path / "sites").table.to_dict("list") == frame.to_dict("list")


def task(number, *annotations):
    return {"id": number, "data": {"text": f"text {number}"}, "annotations": list(annotations)}


def annotation(who, *values, **more):
    return {"completed_by": who, "result": [{"from_name": "kind", "value": value} for value in values], **more}


def test_label_studio_keeps_annotators_and_ground_truth(load, tmp_path):
    a, b = {"choices": ["a"]}, {"choices": ["b"]}
    tasks = [task(5, annotation(1, a), annotation(2, b, ground_truth=True)), task(6, annotation({"id": 2}, a))]
    data = load(json.dumps(tasks), "a.json", text="text")
    for found in (data, written(data, tmp_path / "out.xlsx", text="text")):
        assert (counts(found), found.annotations.annotators) == ([[1, 1], [1, 0]], ("1", "2"))
        assert (found.checked.tolist(), found.texts, found.features) == ([1, -1], ["text 5", "text 6"], None)


@pytest.mark.parametrize("form", ["JSON", "JSON-MIN", "CSV"])
def test_a_parent_in_a_taxonomy_means_any_of_its_leaves(load, form):
    paths = [[["pet"]], [["pet", "a"]], [["pet"], ["pet", "b"]], [["wild", "c"]]]
    flat = [{"id": i, "annotation_id": i, "kind": [{"taxonomy": path}]} for i, path in enumerate(paths)]
    text = {
        "JSON": json.dumps([task(i, annotation(1, {"taxonomy": path})) for i, path in enumerate(paths)]),
        "JSON-MIN": json.dumps(flat),
        "CSV": pd.DataFrame([{**row, "kind": json.dumps(row["kind"])} for row in flat]).to_csv(index=False),
    }
    assert sets(load(text[form], "a.txt", candidates="kind")) == ["ab", "a", "b", "c"]


def test_choices_on_regions_are_not_merged(load):
    boxes = [{"x": x, "y": 0, "choices": [name]} for x, name in enumerate("ab")]
    with pytest.raises(ValueError, match="record 1 answers for several regions"):
        load(json.dumps([task(5, annotation(1, *boxes))]), "a.json")


def test_a_batch_is_known_below_a_title_and_in_capitals(load):
    header, _, rows = TOOLS["Mechanical Turk"].partition("\n")
    data = load(f"Batch 12\n\n{header.upper()}\n{rows}")
    assert (counts(data), data.feature_names) == ([[1, 1], [0, 1]], None)


def test_a_true_label_that_no_rule_gives_is_a_class(load):
    rows = {"0": {"label": 2, "weak_labels": [0, -1]}, "1": {"label": "n/a", "weak_labels": [1, 1]}}
    assert load(json.dumps(rows), "a.json").truth.tolist() == [2, -1]


@pytest.mark.parametrize(
    ("document", "arguments"),
    [
        ({"q1": {"labels": ["a", "b"]}, "q2": {"labels": ["b"]}}, {}),
        ({"0": {"kinds": "a;b"}, "1": {"kinds": "b"}}, {"candidates": "kinds"}),
        ({"q1": {"Ana": "a", "Bo": "b"}, "q2": {"Bo": "b"}}, {"item": "id", "keys": "annotators"}),
        ({"Ana": {"q1": "a"}, "Bo": {"q1": "b", "q2": "b"}}, {"keys": "annotators"}),
        ({"q1": {"a": 2, "b": 1}, "q2": {"b": 3}}, {"keys": "classes"}),
        ({"kinds": {"0": "a;b", "1": "b"}, "x": {"0": None, "1": None}}, {"candidates": "kinds"}),
        ({"info": {"year": 1}, "people": [{"name": "Ana"}], "rows": [{"labels": ["a", "b"]}, {"labels": ["b"]}]}, {}),
    ],
    ids=["records", "numbered", "by item", "by annotator", "counts", "columns", "wrapped"],
)
def test_json_shapes_are_read_or_asked_about(load, document, arguments):
    assert sets(load(json.dumps(document), "a.json", **arguments)) == ["ab", "b"]
    if arguments:
        with pytest.raises(ValueError, match="object of objects"):
            load(json.dumps(document), "a.json")


@pytest.mark.parametrize(
    ("cell", "message"), [("=B3", "cell A3 holds a formula"), ("#VALUE!", "row 3 of sheet 'Sheet' holds the spread")]
)
def test_a_formula_without_a_result_is_never_a_value(tmp_path, cell, message):
    with pytest.raises(ValueError, match=message):
        read(workbook(tmp_path / "a.xlsx", [["labels", "x"], ["a", 1], [cell, 2]]), on_empty="full")


def test_doccano_is_known_by_its_columns(load):
    assert sets(load("id,text,label,Comments\n1,one,a#b,\n2,two,b,\n")) == ["ab", "b"]
