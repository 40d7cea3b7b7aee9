"""The command and its server, without a browser."""

import os
import signal
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.cli.test_review import load
from tests.encoders.tiny import image_model


def answers_in(path):
    return dict(load(path).query("checked != ''")[["task", "checked"]].to_numpy())


def answers_to(questions, truth):
    return {f"t{question['row']}": truth[question["row"]] for question in questions}


def test_a_review_measures_the_labels_and_writes_its_outputs(start, votes, truth):
    review = start("votes.csv --review 20")
    questions = review.answer(truth, 23)
    assert [question["mark"] for question in questions] == ["random"] * 20 + ["useful"] * 3
    row = questions[0]["row"]
    assert (questions[0]["fields"], questions[0]["offered"]) == ([["task", f"t{row}"], ["body", f"ticket {row}"]], [])
    assert questions[-1]["fields"][-1][0] == "given"
    assert len(questions[-1]["offered"]) == 2
    printed = review.finish()
    drawn = (load("votes_review.csv")["review"] == "random").sum()
    assert 15 <= drawn <= 20
    assert f"from {drawn} checked at random" in printed
    assert answers_in("votes_review.csv") == answers_to(questions, truth)
    assert f"23 items were checked, {drawn} of them drawn at random" in Path("votes_review.html").read_text()
    assert sorted(os.listdir()) == ["votes.csv", "votes_review.csv", "votes_review.html"]


def test_answers_outlive_a_kill_and_new_votes(start, run, votes, truth):
    review = start("votes.csv")
    questions = review.answer(truth, 5)
    review.kill()
    late = pd.DataFrame({"task": ["new", "t3"], "body": ["fresh", "ticket 3"], "worker": "di", "label": "login"})
    pd.concat([late, votes[::-1]]).to_csv("votes.csv", index=False)
    review = start("votes.csv")
    assert review.call("state")["answered"] == 5
    review.process.send_signal(signal.SIGINT)
    assert "Wrote 91 rows" in review.printed()
    assert answers_in("votes_review.csv") == answers_to(questions, truth)
    assert not list(Path().glob("*.answers"))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_the_page_and_a_spreadsheet_can_follow_each_other(start, run, votes, truth, suffix):
    sheet = f"sheet.{suffix}"
    run(f"resolve votes.csv --review 8 -o {sheet}")
    table = load(sheet)
    marked = set(table.index[table["review"] != ""])
    typed = min(marked)
    table.loc[typed, "checked"] = "?"
    (table.to_csv if suffix == "csv" else table.to_excel)(sheet, index=False)

    review = start(sheet)
    questions = review.answer(truth, 7)
    assert {question["row"] for question in questions} == marked - {typed}
    review.kill()
    assert run(f"resolve {sheet} -o final.csv")[0] == 0
    assert answers_in("final.csv") == answers_to(questions, truth) | {f"t{typed}": "?"}


def test_no_other_command_replaces_the_pages_sheet(start, run, votes, truth):
    review = start("votes.csv")
    questions = review.answer(truth, 2)
    status, said = run("review votes.csv --no-browser")
    assert (status, "another pllkit review is writing" in said) == (1, True)
    review.finish()
    assert "add --answers votes_review_kept.csv" in run("resolve votes.csv -o votes_review.csv")[1]
    assert answers_in("votes_review_kept.csv") == answers_to(questions, truth)


def test_the_server_wants_its_token_and_its_own_host(start, run, votes):
    review = start("votes.csv")
    parts = urlsplit(review.address)
    row = review.call("state")["question"]["row"]
    for path in ("/", "/state", "/wrong/state", "/page.js", f"{parts.path}../__init__.py", f"{parts.path}image/0"):
        assert review.fetch(f"http://{parts.netloc}{path}")[0] == 404
    assert review.fetch(review.address, Host="elsewhere.example")[0] == 400
    body = {"row": row, "answer": "login"}
    assert review.fetch(f"{review.address}answer", body, **{"Content-Type": "text/plain"})[0] == 415
    assert review.fetch(f"{review.address}answer", body | {"row": "0"})[0] == 400
    assert "not one of the classes" in review.call("answer", body | {"answer": "=1+1"})["problem"]
    assert review.call("state")["answered"] == 0
    assert f"cannot listen on port {parts.port}" in run(f"review votes.csv -o other.csv --port {parts.port}")[1]


def test_a_folder_of_photos_leads_to_a_measure_and_a_model(start, run):
    rng = np.random.default_rng(0)
    truth = ["dark, plain"] * 12 + ["light"] * 12
    for row, name in enumerate(truth):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 60, (40, 40, 3), np.uint8) + 190 * (name == "light")
        Image.fromarray(pixels).save(f"photos/{name}/{row:02}.tif")
    image_model(Path("tiny"))
    review = start("photos --encoder tiny --review 8 --save-model photos.model")
    questions = review.answer(truth, 8)
    assert all(question["has_image"] and not question["fields"] for question in questions)  # a path names the class
    assert review.fetch(f"{review.address}image/0")[1][:2] == b"\xff\xd8"
    assert review.fetch(f"{review.address}image/24")[0] == 404
    Path("photos/light/23.tif").rename("aside.tif")
    Path("photos/light/23.tif").write_text("a secret")
    assert b"a secret" not in review.fetch(f"{review.address}image/23")[1]
    Path("aside.tif").replace("photos/light/23.tif")
    assert "95% interval" in review.finish()
    assert "An estimated 100.0%" in run("resolve photos_review.csv -o final.csv")[1]
    assert run("predict photos.model photos -o predicted.csv")[0] == 0
    assert load("predicted.csv")["label"].tolist() == truth


def test_a_file_without_labels_is_sent_to_propose(run):
    Path("tickets.csv").write_text("id,body\n1,my card was charged twice\n2,I cannot log in\n")
    assert "pllkit propose" in run("review tickets.csv --text body --no-browser")[1]
    assert os.listdir() == ["tickets.csv"]
