"""The benchmarks of weak labels and of the review score what they say they do."""

import importlib
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.sources import gaussian_classes
from tests.support import ROOT


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    yield importlib.import_module
    torch.set_flush_denormal(False)  # the examples turn it on


def test_the_plain_labels_are_scored_beside_pllkits_and_an_absent_peer_is_left_out(script, monkeypatch):
    weak_labels = script("weak_labels")
    monkeypatch.setattr(weak_labels, "PEERS", {"Absent": (None, "no_such_module", "no-such-package")})
    features, _, truth = gaussian_classes(0, rows=100, classes=2, spread=5.0)
    votes = np.where(np.arange(100) < 5, 1 - truth, truth)[:, None]
    case = script("weak_sets").Case("one", "votes", votes, np.where(np.arange(100) < 50, truth, -1), features)
    (row,) = weak_labels.measure([case], [0]).to_dict("records")
    assert (row["first guess or majority"], row["logistic regression on it"]) == (90, 100)
    assert row["change"] == pytest.approx(row["pllkit"] - 90)
    assert "Absent" not in row


def test_one_row_in_ten_is_left_of_the_rare_class(script):
    sets, truth = script("weak_sets"), np.arange(120) % 4
    case = sets.one_in_ten(sets.Case("even", "ranks", truth[:, None], truth), 2)
    assert np.bincount(case.truth).tolist() == [90, 10]
    assert (case.labels[:, 0] == case.truth).all()


def test_rounds_keep_earlier_answers_and_only_answers_reveal_the_truth(script):
    review = script("review")
    case = review.made_up_guesses(0)
    _, first, second = review.review_rounds(case, (0, 10, 30), 0)
    assert [(result.checked >= 0).sum() for result in (first, second)] == [10, 30]
    assert (second.checked == first.checked)[first.checked >= 0].all()
    hidden = replace(case, truth=np.where(first.checked >= 0, case.truth, 0))
    _, again = review.review_rounds(hidden, (0, 10), 0)
    assert np.array_equal(again.label_probs, first.label_probs)


def test_the_table_of_kinds_has_each_contender_and_balances_only_those_that_can(script, capsys):
    flags = "--kinds long_tail --seeds 0 --data digits --limit 100 --imbalance 10 --epochs 2"
    script("adaptive").main(flags.split())
    names = [line.split("|")[1].strip() for line in capsys.readouterr().out.splitlines() if " / " in line]
    assert len(names) == 14
    assert {"`CcLoss`", "`AdaptiveLoss`, auto, balanced", "`solar`", "and `with_checked`"} <= set(names)
    assert "`CcLoss`, balanced" not in names
