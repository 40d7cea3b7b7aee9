"""Keeping a model, labelling the next file with it, and the report."""

import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pllkit import PartialLabelClassifier

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(1)>"


def parse(path):
    """The page's tags with their attributes, and its texts."""
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(Path(path).read_text(encoding="utf-8"))
    assert not [tag for tag, attributes in tags if tag == "script" or "onerror" in attributes]
    return tags, texts


def test_columns_are_matched_by_name_and_faults_are_named(run, ok, pets, truth):
    ok("resolve pets.csv -o out.csv --save-model m")
    pets[["c", "a", "b"]].to_csv("new.csv", index=False)
    np.savez("new.npz", X=pets[["a", "b", "c"]].to_numpy())
    expected = PartialLabelClassifier.load("m").predict_proba(pets[["a", "b", "c"]]).max(1)
    for file in ("new.csv", "new.npz"):
        ok(f"predict m {file} -o predicted.csv")
        predicted = pd.read_csv("predicted.csv")
        assert predicted["label"].tolist() == truth.tolist()
        assert predicted["probability"].to_numpy() == pytest.approx(expected, abs=1e-5)

    before, saved = Path("predicted.csv").read_bytes(), Path("m").read_bytes()
    pets[["c"]].to_csv("narrow.csv", index=False)
    Path("cut").write_bytes(saved[: len(saved) // 2])
    Path("flipped").write_bytes(saved[:200] + bytes(byte ^ 1 for byte in saved[200:210]) + saved[210:])
    for line, words in {
        "m narrow.csv": "lacks the columns ['a', 'b']",
        "cut new.csv": "cut is damaged",
        "flipped new.csv": "flipped is damaged",
        "new.csv m": "new.csv is damaged or is not a saved pllkit model",
        "m new.csv --text a": "was not fitted on texts",
    }.items():
        status, _, err = run(f"predict {line} -q -o predicted.csv")
        assert (status, Path("predicted.csv").read_bytes()) == (1, before)
        assert words in err


def test_numbers_join_a_text_only_when_they_are_named(run, ok, pets, truth):
    table = pets.assign(note=np.where(truth == "cat", "it purrs", "it barks"))
    table.to_csv("notes.csv", index=False)
    table[["note", "c"]].rename(columns={"note": "body"}).to_csv("new.csv", index=False)
    _, _, err = run("resolve notes.csv --text note --encoder tfidf -o out.csv --save-model m")
    assert "['a', 'b', 'c'] were left out. To learn from them, pass --features." in err
    ok("resolve notes.csv --text note --encoder tfidf --features c -o out.csv --save-model m")
    assert "there is no column 'note'" in run("predict m new.csv -o predicted.csv")[2]
    ok("predict m new.csv --text body -o predicted.csv")
    assert pd.read_csv("predicted.csv")["label"].tolist() == truth.tolist()


def test_images_are_learnt_from_shown_and_found_from_another_folder(run, ok, pets, truth):
    from tests.encoders.tiny import image_model

    image_model(Path("encoder").resolve())
    Path("out").mkdir()
    files = [f"{row}' onerror='x&.png" for row in range(60)]
    for row, file in enumerate(files):
        Image.new("RGB", (20, 20), tuple(int(v) for v in row + 190 * np.eye(3)[row % 3])).save(file)
    pd.DataFrame({"photo": files, "labels": ["dog", *pets["labels"][1:]]}).to_csv("photos.csv", index=False)
    out = ok(
        "resolve photos.csv --image photo --encoder encoder --review 4 -o out/a.csv --save-model m --report r.html"
    )
    shown = [attributes for tag, attributes in parse("r.html")[0] if tag == "img"]
    assert files[0] in [image["alt"] for image in shown]
    assert all(image["src"].startswith("data:image/jpeg;base64,") for image in shown)

    ok(out.splitlines()[-1])
    ok("predict m out/a.csv -o predicted.csv")
    assert pd.read_csv("predicted.csv")["label_2"].tolist() == truth.tolist()
    shutil.move(files[1], "gone.png")
    status, _, err = run("predict m photos.csv -q -o predicted.csv")
    assert status == 1
    assert "line 3" in err


@pytest.mark.parametrize("command", ["inspect", "resolve -o out.csv"])
def test_the_report_shows_annotators_confusions_and_texts_as_text(ok, command):
    classes, workers = ["<b>cat&amp", "dog"], ["ana", "bo", HOSTILE]
    rows = [
        {"task": row, "worker": worker, "label": classes[(row + (row % 7 == turn)) % 2]}
        | {"text": f"{HOSTILE} {row // 2}"}
        for row in range(42)
        for turn, worker in enumerate(workers[: 2 if row < 2 else 3])  # two ties, to be doubted
    ]
    pd.DataFrame(rows).to_csv("votes.csv", index=False)
    ok(f"{command} votes.csv --text text --encoder tfidf --report r.html")
    tags, texts = parse("r.html")
    assert not {"b", "img"} & {tag for tag, _ in tags}
    annotators, confused, doubtful = map(
        texts.index, ["Annotators", "Classes that get confused", "Rows to check again"]
    )
    assert set(workers) <= set(texts[annotators:confused])
    assert set(classes) <= set(texts[confused : texts.index("The labels as given")])
    assert any(text.startswith(f"{HOSTILE} ") for text in texts[doubtful:annotators])
