"""The order of the questions, and what happens when the disk or a second tab gets in the way."""

import errno
import os
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pllkit import io
from pllkit.evaluation import Resolution, Verdict
from pllkit.review import Questions, Session
from pllkit.review._server import make_app

ROWS = 200


@pytest.fixture
def data():
    labels = ["a", "b", "c", "a"] * (ROWS // 4)
    return io.read(pd.DataFrame({"id": range(ROWS), "labels": labels, "gold": "a", "old system": "B"}))


@pytest.fixture
def first():
    """Every label is a. The first 40 rows have the suggestion c, and the doubt grows with the row."""
    rows = np.arange(ROWS)
    return Resolution(
        ("a", "b", "c"),
        np.tile([0.9, 0.07, 0.03], (ROWS, 1)),
        np.zeros(ROWS),
        _blind_doubt=rows / ROWS,
        suggestions=np.where(rows < 40, 2, -1),
        verdict=Verdict("open", 40),
    )


def ask(questions, count):
    asked = []
    for _ in range(count):
        asked.append(questions.next())
        questions.answers[asked[-1].row] = "a"
        questions.marks[asked[-1].row] = asked[-1].mark
    return asked


def test_contested_rows_come_first_then_random_then_doubtful_ones(data, first):
    questions = Questions(data, first, None, seed=0)
    contested = ask(questions, 10)
    accepted = np.where(np.arange(ROWS)[:, None] < 40, [0.03, 0.07, 0.9], first.label_probs)
    questions.learn_from(replace(first, label_probs=accepted, suggestions=np.full(ROWS, -1)))
    contested += ask(questions, 10)
    assert all(question.mark == "contested" and question.row < 40 for question in contested)
    for half in (contested[:10], contested[10:]):
        assert {question.offered for question in half} == {(0, 2), (2, 0)}
    random = ask(questions, 40)
    assert {question[1:] for question in random} == {("random", ())}
    assert [question.row for question in random] != sorted(question.row for question in random)
    left = sorted(set(range(ROWS)) - {question.row for question in contested + random})
    assert ask(questions, 2) == [(left[-1], "useful", (0, 1)), (left[-2], "useful", (0, 1))]
    ask(questions, len(left) - 2)
    assert questions.next() is None


def test_random_rows_among_the_doubtful_ones_that_were_all_checked_measure_no_longer(data, first):
    questions = Questions(data, first, None, seed=0)
    drawn = {question.row for question in ask(questions, 60)[20:]}
    ask(questions, 50)
    next_row = questions.next().row
    assert set(np.flatnonzero(questions.final_marks() == "random")) == {row for row in drawn if row < next_row} != drawn


def test_any_first_few_random_rows_are_a_fair_sample(data, first):
    rows = [question.row for seed in range(150) for question in ask(Questions(data, first, 60, seed), 24)[20:]]
    assert np.mean(np.array(rows) < 40) == pytest.approx(20 / 180, abs=0.04)
    assert np.mean(np.array(rows) >= 120) == pytest.approx(80 / 180, abs=0.06)


@pytest.fixture
def open_page(data, first):
    def open_page(fit=lambda data: first, save=lambda data, result, final: []):
        session = Session(data, first, Questions(data, first, None, 0), io.Journal("sheet.csv"), fit, save)
        client = make_app(session, "title", "token", stop=lambda: None).test_client()
        return lambda action, **body: (
            (client.get if action == "state" else client.post)(f"/token/{action}", json=body).json
        )

    return open_page


def fail_to_save(data, result, final):
    raise OSError("sheet.csv was not written: it is open in Excel.")


def test_a_full_disk_takes_no_answer_and_the_page_stays(open_page, data, monkeypatch):
    call = open_page(save=fail_to_save)
    one = call("state")["question"]
    two = call("answer", row=one["row"], answer="b")["question"]

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        state = call("answer", row=two["row"], answer="c")
    assert "not saved (No space left on device)" in state["problem"]
    assert (state["question"], state["answered"], os.listdir()) == (two, 1, ["sheet.csv.answers"])
    call("answer", row=two["row"], answer="other")
    assert "open in Excel" in call("finish")["problem"]
    assert "problem" not in call("answer", row=call("state")["question"]["row"], answer="?")
    answers = io.answers_in(io.Journal("sheet.csv").applied_to(data))
    assert (answers[one["row"]], answers[two["row"]], pd.notna(answers).sum()) == ("b", "other", 3)


def test_a_second_tab_overwrites_nothing_and_undo_brings_the_row_back(open_page, data):
    call = open_page(save=fail_to_save)
    one = call("state")["question"]
    assert one["fields"] == [["id", str(one["row"])]]  # no label, truth or guess
    two = call("answer", row=one["row"], answer="b")["question"]
    assert "Another tab" in call("answer", row=one["row"], answer="c")["problem"]
    assert call("answer", row=two["row"], answer="c")["last"] == {"row": two["row"], "answer": "c"}
    assert "Another tab" in call("undo", row=one["row"])["problem"]
    assert call("undo", row=two["row"])["question"] == two
    assert list(filter(None, io.answers_in(io.Journal("sheet.csv").applied_to(data)))) == ["b"]


def test_answers_do_not_wait_for_a_fit_and_none_is_dropped_by_it(open_page, first):
    has_begun = threading.Event()
    may_end = threading.Event()
    saved = []

    def fit(data):
        has_begun.set()
        assert may_end.wait(60)
        return first

    def save(data, result, final):
        pending = {change.key for change in io.Journal("sheet.csv").changes}
        saved.append(((data.checked >= 0).sum(), len(pending)))
        return ["done"]

    call = open_page(fit, save)
    for _ in range(5):
        state = call("answer", row=call("state")["question"]["row"], answer="a")
        assert has_begun.wait(60)
    assert (state["answered"], state["refitting"]) == (5, True)
    may_end.set()
    assert call("finish")["summary"] == ["done"]
    assert [counts for counts in saved if counts[0]][:2] == [(1, 5), (5, 4)]
    assert os.listdir() == []
    assert "being finished" in call("answer", row=state["question"]["row"], answer="a")["problem"]
